"""Identities that save work, such as x * 1 = x. An op that is not in the table stays as it is.

Each takes the op's result in the trace, then its arguments and settings. It returns a term that
gives the same numbers up to rounding, or None.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.arrays import Data, Params, shape_of
from ..engine.op import Op
from ..engine.ops.reductions import axes_of, count

_LONGEST_DOT = 4096  # past this, the pairwise adding of .sum() is worth its time

copy = Op("copy", np.array, None, kind="layout")


def as_float64(x: Any) -> Any:
    return ops.astype(x, dtype="float64")


def simpler(op: Op, args: Sequence[Any], params: Params, out: Data) -> Any:
    return _REWRITES[op](out, *args, **params) if op in _REWRITES else None


def _if_unchanged(out: Data, x: Any, **settings: Any) -> Any:
    return x if x.is_like(out) else None


def _by_one(out: Data, x: Any, y: Any) -> Any:
    return _if_unchanged(out, x) if y.uniform == 1 else None


def _reshape(out: Data, x: Any, shape: Any) -> Any:
    if x.op is ops.reshape:
        return ops.reshape(x.args[0], shape=shape_of(out))
    return _if_unchanged(out, x)


def _transpose(out: Data, x: Any, axes: tuple[int, ...]) -> Any:
    if x.op is ops.transpose:
        return ops.transpose(x.args[0], axes=tuple(x.params["axes"][i] for i in axes))
    return x if list(axes) == list(range(len(axes))) else None


def _matmul(out: Data, a: Any, b: Any) -> Any:
    """A batch of matrices times one matrix is a single product, which is quicker than many."""
    if len(a.shape) <= 2 or len(b.shape) != 2:
        return None
    rows = ops.reshape(a, shape=(math.prod(a.shape[:-1]), a.shape[-1]))
    return ops.reshape(ops.matmul(rows, b), shape=out.shape)


def _sum(out: Data, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """A sum over the first or the last axes is a product with ones, in a third of the time."""
    axes, n, ndim = sorted(axes_of(x.sample, axis)), count(x.sample, axis), len(x.shape)
    if n == 1 and x.dtype == np.result_type(out):
        return ops.reshape(x, shape=shape_of(out))
    if x.dtype.name not in ("float32", "float64") or not 1 < n <= _LONGEST_DOT or not np.size(out):
        return None
    if ndim > 2 and not x.sample.flags.c_contiguous:  # making it a matrix would copy it
        return None

    def ones(*shape: int) -> Any:
        return x.terms.constant(np.ones(shape, x.dtype), f"ones{n}")

    if len(axes) == ndim:
        total = ops.matmul(ops.reshape(x, shape=(n,)), ones(n))
        return None if keepdims else total
    if axes == list(range(len(axes))):
        total = ops.matmul(ones(n), ops.reshape(x, shape=(n, out.size)))
    elif axes == list(range(ndim - len(axes), ndim)):
        total = ops.matmul(ops.reshape(x, shape=(out.size, n)), ones(n, 1) if keepdims else ones(n))
    else:
        return None
    return ops.reshape(total, shape=out.shape)


def _mean(out: Data, x: Any, **settings: Any) -> Any:
    if x.dtype.name not in ("float32", "float64"):
        return None
    return ops.div(ops.sum(x, **settings), count(x.sample, settings.get("axis")))


_REWRITES: dict[Op, Callable[..., Any]] = {
    ops.identity: _if_unchanged,
    ops.detach: _if_unchanged,
    ops.astype: _if_unchanged,
    ops.broadcast_to: _if_unchanged,
    ops.mul: lambda out, x, y: _by_one(out, x, y) or _by_one(out, y, x),
    ops.div: _by_one,
    ops.power: _by_one,
    ops.reshape: _reshape,
    ops.transpose: _transpose,
    ops.matmul: _matmul,
    ops.sum: _sum,
    ops.mean: _mean,
}
