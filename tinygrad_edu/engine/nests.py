"""A nest is a dict, or a list or tuple too uneven to be one array, such as [(W1, b1), (W2, b2)]."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .numbers import shape_of


def _joint_shape(x: Any) -> tuple[int, ...] | None:
    """The shape that `x` has as one array, or None for a nest."""
    if isinstance(x, dict) or (isinstance(x, tuple) and hasattr(x, "_fields")):
        return None  # an array would lose the names
    if not isinstance(x, list | tuple):
        return shape_of(x)
    shapes = set(map(_joint_shape, x)) or {()}
    inner = shapes.pop()
    return None if shapes or inner is None else (len(x), *inner)


def is_nest(x: Any) -> bool:
    return _joint_shape(x) is None


def map_nest(change: Callable[[Any, str], Any], x: Any, path: str = "") -> Any:
    """`x` in the same form, with `change(part, path)` for each array or number in it."""
    if not is_nest(x):
        return change(x, path)
    if isinstance(x, dict):
        return {key: map_nest(change, part, f"{path}[{key!r}]") for key, part in x.items()}
    parts = [map_nest(change, part, f"{path}[{i}]") for i, part in enumerate(x)]
    return type(x)(*parts) if hasattr(x, "_fields") else type(x)(parts)


def parts_of(x: Any) -> list[Any]:
    """The arrays and numbers in `x`, in order."""
    parts: list[Any] = []
    map_nest(lambda part, _: parts.append(part), x)
    return parts
