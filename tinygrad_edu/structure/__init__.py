"""The names, blocks and formulas of a recorded graph. Every tool reads them from here."""

from .backward_pass import BackwardPass
from .blocks import Arrow, Block
from .dense import DenseLayer
from .network import Structure

__all__ = ["Arrow", "BackwardPass", "Block", "DenseLayer", "Structure"]
