"""Limits on the size of gradients, applied between `backward()` and `step()`."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from ..engine.arrays import freeze
from ..engine.value import Value
from .module import Module


def distinct_parameters(parameters: Module | Value | Iterable[Value]) -> list[Value]:
    """The given parameters, each once."""
    if isinstance(parameters, Module):
        parameters = parameters.parameters()
    if callable(parameters):
        raise TypeError("pass model.parameters(), with the brackets, or the model itself")
    listed = [parameters] if isinstance(parameters, Value) else list(parameters)
    for p in listed:
        if not isinstance(p, Value):
            raise TypeError(
                f"parameters are Values, not {type(p).__name__}. Pass model.parameters()"
            )
        if p.op is not None:
            raise ValueError(
                f"only a leaf can be trained, but this Value was computed by {p.op} at {p.line}. "
                "Make it from plain numbers, as in Value(0.1 * array)"
            )
    return list(dict.fromkeys(listed))


def has_fresh_gradient(p: Value) -> bool:
    return p.requires_grad and p.has_grad and not p.used_by


def clip_grad_norm(parameters: Module | Value | Iterable[Value], max_norm: float) -> float:
    """Shrink all gradients by one factor, until their joint length is at most `max_norm`.

    Returns the length from before.
    """
    if not max_norm > 0:
        raise ValueError(f"max_norm must be above 0, not {max_norm}")
    fresh = [p for p in distinct_parameters(parameters) if has_fresh_gradient(p)]
    # Measured in units of the largest element, as the squares of an exploding gradient overflow.
    unit = max((float(np.max(np.abs(p.grad), initial=0)) for p in fresh), default=0.0) or 1.0
    with np.errstate(all="ignore"):
        squares = sum(float(np.sum((np.asarray(p.grad, float) / unit) ** 2)) for p in fresh)
    if math.isnan(squares):
        raise ValueError("a gradient is inf or nan, so it has no length. Try tg.find_nan(loss)")
    length = unit * math.sqrt(squares)
    if length > max_norm:
        for p in fresh:
            p.grad = np.asarray(p.grad, float) / unit * (max_norm / math.sqrt(squares))
    return length


def clip_grad_value(parameters: Module | Value | Iterable[Value], limit: float) -> None:
    """Keep every element of every gradient between `-limit` and `limit`."""
    if not limit > 0:
        raise ValueError(f"the limit must be above 0, not {limit}")
    for p in filter(has_fresh_gradient, distinct_parameters(parameters)):
        p.grad = freeze(np.clip(p.grad, -limit, limit))
