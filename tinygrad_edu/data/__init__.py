"""Data sets and file readers."""

from .dataset import Dataset, split
from .named import NAMED, circles, moons, spirals, xor
from .scaling import Scaler

__all__ = ["Dataset", "Scaler", "circles", "load", "moons", "spirals", "split", "xor"]


def load(name: str) -> Dataset:
    """A data set by name."""
    return NAMED[name]()
