"""NumPy's functions for Values, composed from the built-in ops."""

from . import linalg, shapes, statistics, windows
from .dispatch import FUNCTIONS, call_function, call_ufunc
from .elementwise import clip, floor_divide, leaky_relu

__all__ = [
    "FUNCTIONS",
    "call_function",
    "call_ufunc",
    "clip",
    "floor_divide",
    "leaky_relu",
    "linalg",
    "shapes",
    "statistics",
    "windows",
]
