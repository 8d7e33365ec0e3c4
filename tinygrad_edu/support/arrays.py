"""The type of a NumPy array of any shape and dtype, and finding its elements."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]


def index_of(place: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The index of element number `place`, counted row by row."""
    return tuple(map(int, np.unravel_index(place, shape)))


def first_index(mask: Any) -> tuple[int, ...]:
    """Where `mask` is first true."""
    return index_of(np.argmax(mask), np.shape(mask))
