"""Data sets and file readers."""

from .dataset import Dataset, split
from .loading import load, load_like, load_split
from .named import circles, moons, spirals, xor
from .scaling import Scaler

__all__ = [
    "Dataset",
    "Scaler",
    "circles",
    "load",
    "load_like",
    "load_split",
    "moons",
    "spirals",
    "split",
    "xor",
]
