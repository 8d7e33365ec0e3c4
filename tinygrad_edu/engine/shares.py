"""One step of the backward walk: the share of a node's gradient that goes to one of its inputs."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from . import custom, ops
from .mode import tracing
from .numbers import shape_of, to_floats
from .op import Data, Op, Operand, Params
from .ops.layout import flatten, join

if TYPE_CHECKING:
    from .value import Value


Shares: TypeAlias = "Sequence[tuple[Value, Data]]"


def shares_of(node: Value, g: Data, within: Container[Value] | None = None) -> Shares:
    """Each input that needs a gradient, with what flows back to it."""
    op, seen, shares = node.op, node.seen, []
    assert op is not None
    out, inputs = _rule_arguments(node, g)
    for i, source in enumerate(node.inputs):
        if source.requires_grad and op.has_rule(i) and (within is None or source in within):
            share = _run_rule(op, i, g, out, inputs, node.params)
            shares.append((source, fit_to(share, seen[i])))
    return shares


def share_of(node: Value, i: int, g: Data) -> Data:
    """What flows back to input `i` when the gradient at `node` is `g`."""
    return fit_to(unfitted_share(node, i, g), node.seen[i])


def unfitted_share(node: Value, i: int, g: Data) -> Data:
    """The rule's own answer, before any broadcast is summed away."""
    assert node.op is not None
    return _run_rule(node.op, i, g, *_rule_arguments(node, g), node.params)


def _rule_arguments(node: Value, g: Data) -> tuple[Data, Sequence[Data]]:
    """`out` and the inputs: as Values if the gradient is one, and as plain numbers if not."""
    return (node, node.inputs_as_seen()) if isinstance(g, Operand) else (node.raw, node.seen)


def _run_rule(op: Op, i: int, g: Data, out: Data, inputs: Sequence[Data], params: Params) -> Data:
    if op.kind == "custom":
        share = custom.run_rule(op, i, g, out, inputs, params)
        one_to_one = shape_of(share) == shape_of(g)
    else:
        try:
            share = op.run_rule(i, g, out, inputs, params)
        except ZeroDivisionError:  # Python's floats refuse; NumPy's answer with inf or nan
            share = op.run_rule(i, np.float64(g), np.float64(out), inputs, params)
        one_to_one = op.kind == "elementwise"
    # A gradient of zero passes back zero, even where the slope is inf or nan.
    if one_to_one and share is not g and _may_hold_nan(share):
        share = ops.keep_zero(g, share)
    return share


def _may_hold_nan(share: Data) -> bool:
    """Keeps `keep_zero` nodes out of a recorded backward pass that has no need of them."""
    return not isinstance(share, Operand) or tracing() or bool(np.isnan(share.raw).any())


def fit_to(share: Data, x: Data) -> Data:
    """Give a gradient the shape and dtype of `x`. What a broadcast copied, it sums."""
    if type(x) is not np.ndarray:
        share = ops.total(share) if shape_of(share) else share
        return share if isinstance(share, Operand) else float(share)
    if share.shape != x.shape:
        added = share.ndim - x.ndim
        if added:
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
