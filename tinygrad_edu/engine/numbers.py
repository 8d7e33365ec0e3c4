"""What a Value may hold: a Python float for a scalar, a NumPy array for anything larger."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from .op import Data, Operand

_HELD_AS_THEY_ARE = {np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)}


def to_numbers(given: Any) -> Data:
    """A private copy of `given`. Masks stay boolean, and arrays of indices stay integer."""
    if type(given) is float:
        return given
    if type(given) is int:
        return float(given)
    if type(given) is np.ndarray and given.dtype in _HELD_AS_THEY_ARE:
        return settle(given.copy("K"))
    if hasattr(given, "compressed") and np.ma.is_masked(given):
        raise TypeError("a masked array would lose its mask; use .filled(...) or .compressed()")
    try:
        array = np.array(given)
    except ValueError as error:
        raise ValueError("the rows of a Value must all have the same length") from error
    if array.dtype.kind == "O" and all(isinstance(x, Real) for x in array.flat):
        array = array.astype(np.float64)  # huge integers, fractions, a table's object column
    if array.dtype.kind not in "fiub":
        found = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind)
        raise TypeError(f"a Value holds real numbers, not {found or repr(given)[:60]}")
    if array.dtype.kind in "iu":  # narrow integers would wrap around, and exp them in float16
        array = array.astype(np.float64 if array.dtype == np.uint64 else np.int64, copy=False)
    return settle(array)


def to_floats(given: Any, dtype: Any = np.float64) -> Data:
    """Like `to_numbers`, but integers and booleans become floats of `dtype`."""
    data = to_numbers(given)
    if not isinstance(data, np.ndarray):
        return float(data)
    return data if data.dtype.kind == "f" else settle(data.astype(dtype))


def settle(result: Data) -> Data:
    """A scalar as a Python float or bool; an array locked, so that graphs can share it."""
    if type(result) is np.ndarray and result.ndim:
        result.setflags(False)  # type: ignore[call-arg]  # write=False, in a third of the time
        return result
    if type(result) is float or type(result) is bool:
        return result
    number = result.item() if hasattr(result, "item") else result
    return number if type(number) is bool else float(number)


def shape_of(x: Data) -> tuple[int, ...]:
    return getattr(x, "shape", ())


def holds_values(given: Any) -> bool:
    """Whether `given` is a Value, or a nested list with one inside."""
    if isinstance(given, np.ndarray):
        return given.dtype.hasobject and any(map(holds_values, given.flat))
    if isinstance(given, list | tuple):
        return any(map(holds_values, given))
    return isinstance(given, Operand)
