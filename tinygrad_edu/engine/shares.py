"""One step of the backward walk: the share of a node's gradient that goes to one of its inputs."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from . import custom, ops
from .mode import tracing
from .numbers import shape_of, to_floats
from .op import Data, Operand
from .ops.layout import flatten, join

if TYPE_CHECKING:
    from .value import Value


Shares: TypeAlias = "Sequence[tuple[Value, Data]]"


def shares_of(
    node: Value, g: Data, within: Container[Value] | None = None, only: int | None = None
) -> Shares:
    """Each input that needs a gradient, with what flows back to it when `node` has gradient `g`.

    With `only`, the rule of that one input, and its answer before any broadcast is summed away.
    """
    op, sources, seen, params = node.op, node.inputs, node.seen, node.params
    assert op is not None
    on_values, kind = isinstance(g, Operand), op.kind
    out, inputs = (node, node.inputs_as_seen()) if on_values else (node.raw, seen)
    if kind == "elementwise" and type(g) is float:  # Python refuses 1/0, where NumPy gives inf
        g, out = np.float64(g), np.float64(out)
    run_rule = custom.run_rule if kind == "custom" else type(op).run_rule
    shares = []
    for i in op.differentiable(len(sources)) if only is None else [only]:
        source = sources[i]
        if only is None and not (source.requires_grad and (within is None or source in within)):
            continue
        share = run_rule(op, i, g, out, inputs, params)
        # A gradient of zero passes back zero, even where the slope is inf or nan.
        one_to_one = kind == "elementwise" or (kind == "custom" and shape_of(share) == shape_of(g))
        if one_to_one and share is not g and _may_hold_nan(share):
            share = ops.keep_zero(g, share)
        shares.append((source, fit_to(share, seen[i]) if only is None else share))
    return shares


def share_of(node: Value, i: int, g: Data) -> Data:
    """What flows back to input `i` alone."""
    return fit_to(unfitted_share(node, i, g), node.seen[i])


def unfitted_share(node: Value, i: int, g: Data) -> Data:
    return shares_of(node, g, only=i)[0][1]


def _may_hold_nan(share: Data) -> bool:
    """Also keeps `keep_zero` nodes out of a recorded backward pass that has no need of them."""
    if isinstance(share, Operand):
        return tracing() or _may_hold_nan(share.raw)
    return math.isnan(np.vdot(share, share))


def fit_to(share: Data, x: Data) -> Data:
    """Give a gradient the shape and dtype of `x`. What a broadcast copied, it sums."""
    if type(x) is not np.ndarray:
        share = ops.total(share) if shape_of(share) else share
        return share if isinstance(share, Operand) else float(share)
    if share.ndim > x.ndim:
        added = share.ndim - x.ndim
        share = ops.total(share, axis=0 if added == 1 else tuple(range(added)))
    if share.shape != x.shape:
        stretched = tuple(i for i, n in enumerate(share.shape) if n != x.shape[i])
        share = ops.total(share, axis=stretched, keepdims=True)
    return share if share.dtype == x.dtype else ops.astype(share, dtype=x.dtype.name)


def float_shares(node: Value, g: float) -> Shares:
    """The backward half of the fast path for floats. Empty when `shares_of` has to do the work."""
    a = node._inputs
    if type(a) is tuple:
        return ()
    b, out, x = node._second_input, node.raw, node._seen
    rules: Data = node.op.rules  # type: ignore[union-attr]
    try:
        if b is None:
            to_a = float(rules[0](g, out, x))
            return ((a, to_a),) if to_a == to_a else ()
        y = node._second_seen
        to_a = rules[0](g, out, x, y) if a.requires_grad else 0.0
        to_b = rules[1](g, out, x, y) if b.requires_grad else 0.0
    except ZeroDivisionError:
        return ()
    return ((a, float(to_a)), (b, float(to_b))) if to_a == to_a and to_b == to_b else ()


def with_slices(g: Data | None, slices: list[tuple[Value, Data]]) -> Data:
    """Add to `g` the gradients of all the slices taken from one tensor, in a single scatter."""
    if len(slices) == 1:
        total = share_of(slices[0][0], 0, slices[0][1])
    else:
        whole = slices[0][0].seen[0]
        size = math.prod(shape_of(whole))
        places = np.arange(size).reshape(shape_of(whole))
        places.setflags(write=False)
        taken = []
        for node, piece in slices:
            arrays = node.inputs[1:] if isinstance(piece, Operand) and tracing() else node.seen[1:]
            taken.append(flatten(ops.index(places, *arrays, **node.params)))
        pieces = join([flatten(piece) for _, piece in slices], 0)
        flat = ops.scatter(pieces, join(taken, 0), key=(ops.Slot.ARRAY,), shape=(size,))
        total = fit_to(ops.reshape(flat, shape=shape_of(whole)), whole)
    return total if g is None else g + total


def through_hooks(node: Value, g: Data) -> Data:
    for hook in node.hooks:
        given = g.copy() if isinstance(g, np.ndarray) else g
        changed = hook(given)
        changed = given if changed is None else changed
        if not isinstance(changed, Operand):
            changed = to_floats(changed)
        if shape_of(changed) != node.shape:
            raise ValueError(
                f"a hook returned a gradient of shape {shape_of(changed)} "
                f"for a Value of shape {node.shape}"
            )
        g = fit_to(custom.same_kind(changed, g), node.raw)
    return g
