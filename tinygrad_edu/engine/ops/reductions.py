"""Ops that combine elements along axes. Each rule spreads the gradient back over them."""

import math
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..numbers import shape_of
from ..op import Data, built_in
from .layout import along, broadcast_to, index, join, reshape, transpose
from .masks import isnan, weigh, where

Axis: TypeAlias = int | tuple[int, ...] | None

reduction = partial(built_in, "reduction")


def axes_of(x: Data, axis: Axis) -> tuple[int, ...]:
    n = len(shape_of(x))
    return tuple(range(n)) if axis is None else normalize_axis_tuple(axis, n)


def count(x: Data, axis: Axis) -> int:
    """How many elements go into each result."""
    shape = shape_of(x)
    return math.prod(shape if axis is None else [shape[i] for i in axes_of(x, axis)])


def _lined_up(y: Data, x: Data, axis: Axis, keepdims: bool) -> Data:
    """A reduction `y` of `x` with its lost axes put back, so that it broadcasts against `x`."""
    if keepdims or not shape_of(y):
        return y
    lost = axes_of(x, axis)
    return reshape(y, shape=tuple(1 if i in lost else n for i, n in enumerate(shape_of(x))))


def _sum(x: Data, axis: Axis = None, keepdims: Data = False) -> Data:
    return np.add.reduce(x, axis, keepdims=keepdims)


def _sum_rule(g: Data, out: Data, x: Data, axis: Axis = None, keepdims: bool = False) -> Data:
    return broadcast_to(_lined_up(g, x, axis, keepdims), shape=shape_of(x))


def _mean(x: Data, axis: Axis = None, keepdims: bool = False) -> Data:
    if getattr(x, "dtype", None) == np.float16:  # its sum overflows long before its mean does
        return np.mean(x, axis=axis, keepdims=keepdims)
    return _sum(x, axis, keepdims) / count(x, axis)


def _mean_rule(g: Data, out: Data, x: Data, axis: Axis = None, keepdims: bool = False) -> Data:
    return _sum_rule(g / max(count(x, axis), 1), out, x, axis, keepdims)


def _extreme_rule(g: Data, out: Data, x: Data, axis: Axis = None, keepdims: bool = False) -> Data:
    winners = (x == _lined_up(out, x, axis, keepdims)) | isnan(x)
    ties = total(winners, axis=axis, keepdims=True)
    return where(winners, _lined_up(g, x, axis, keepdims) / ties, 0.0)


def _norm(x: Data, axis: Axis = None, keepdims: bool = False) -> Data:
    # In units of a power of two near the largest element, so that no square overflows or vanishes.
    _, unit = np.frexp(np.max(np.abs(x), axis=axis, keepdims=True, initial=0))
    length = np.ldexp(np.sqrt(_sum(np.ldexp(x, -unit) ** 2, axis, True)), unit)
    return length if keepdims else np.squeeze(length, axis)


def _norm_rule(g: Data, out: Data, x: Data, axis: Axis = None, keepdims: bool = False) -> Data:
    length = _lined_up(out, x, axis, keepdims)
    slope = x / where(length == 0, 1.0, length)
    return where(length == 0, 0.0, weigh(_lined_up(g, x, axis, keepdims), slope))


def running_product(x: Data, axis: int) -> Data:
    """`cumprod` without division, so right at zeros: each round doubles the factors covered."""
    reach = 1
    while reach < shape_of(x)[axis]:
        done = index(x, key=along(axis, slice(reach)))
        later = index(x, key=along(axis, slice(reach, None)))
        x = join([done, later * index(x, key=along(axis, slice(-reach)))], axis)
        reach *= 2
    return x


def _prod_rule(g: Data, out: Data, x: Data, axis: Axis = None, keepdims: bool = False) -> Data:
    # The slope is the product of the other elements: all those before, times all those after.
    lost = axes_of(x, axis)
    if count(x, axis) < 2:
        return _sum_rule(g, out, x, axis, keepdims)
    kept = [i for i in range(len(shape_of(x))) if i not in lost]
    order = (*kept, *lost)
    moved = transpose(x, axes=order)
    rows = reshape(moved, shape=(*shape_of(moved)[: len(kept)], count(x, axis)))
    first = np.ones((*shape_of(rows)[:-1], 1), x.dtype)
    before = running_product(join([first, rows[..., :-1]], -1), -1)
    after = running_product(join([first, rows[..., :0:-1]], -1), -1)[..., ::-1]
    others = reshape(before * after, shape=shape_of(moved))
    others = transpose(others, axes=tuple(map(order.index, range(len(order)))))
    return weigh(_lined_up(g, x, axis, keepdims), others)


def _cumsum_rule(g: Data, out: Data, x: Data, axis: int) -> Data:
    # Each element feeds every later sum, so its gradient is a running sum taken backwards.
    backwards = along(axis, slice(None, None, -1))
    return index(cumsum(index(g, key=backwards), axis=axis), key=backwards)


total = reduction("sum", _sum, _sum_rule)
mean = reduction("mean", _mean, _mean_rule)
largest = reduction("max", np.max, _extreme_rule, kink="ties share equally")
smallest = reduction("min", np.min, _extreme_rule, kink="ties share equally")
prod = reduction("prod", np.prod, _prod_rule)
norm = reduction("norm", _norm, _norm_rule, kink="0 at the origin, and so `std` of equal numbers")
cumsum = reduction("cumsum", np.cumsum, _cumsum_rule)
