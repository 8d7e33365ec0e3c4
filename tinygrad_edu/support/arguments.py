"""Checking a function's arguments, and finding their names."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np


def whole_size(n: Any, name: str, least: int = 1) -> int:
    """`n` as an int, provided that it is a whole number of `least` or more."""
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, not {n!r}")
    return int(n)


def argument_names(function: Callable[..., Any]) -> list[str]:
    """The names of the positional arguments, or none if Python does not know them."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
