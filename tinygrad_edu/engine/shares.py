"""One step of the backward walk: the share of a node's gradient that goes to one of its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import custom, ops
from .mode import tracing
from .numbers import shape_of, to_floats
from .op import Data, Op, Operand, Params
from .ops.layout import flatten, join

if TYPE_CHECKING:
    from .value import Value


Send: TypeAlias = "Callable[[Value, Data], object]"
Slices: TypeAlias = "dict[Value, list[tuple[Value, Data]]]"


def send_shares(node: Value, g: Data, send: Send, within: Container[Value] | None) -> None:
    """Give `send` each input that needs a gradient, and what flows back to it from `g`."""
    op, sources, seen = node.op, node._inputs, node._seen
    assert op is not None
    if type(sources) is not tuple:
        sources, seen = node.inputs, node.seen
    out, inputs = (node, node.inputs_as_seen()) if isinstance(g, Operand) else (node.raw, seen)
    for i in op.differentiable(len(sources)):
        source = sources[i]
        if source.requires_grad and (within is None or source in within):
            send(source, fit_to(_run_rule(op, i, g, out, inputs, node.params), seen[i]))


def share_of(node: Value, i: int, g: Data) -> Data:
    """What flows back to input `i` alone."""
    return fit_to(unfitted_share(node, i, g), node.seen[i])


def unfitted_share(node: Value, i: int, g: Data) -> Data:
    """The rule's own answer, before any broadcast is summed away."""
    assert node.op is not None
    out, inputs = (node, node.inputs_as_seen()) if isinstance(g, Operand) else (node.raw, node.seen)
    return _run_rule(node.op, i, g, out, inputs, node.params)


def _run_rule(op: Op, i: int, g: Data, out: Data, inputs: Sequence[Data], params: Params) -> Data:
    if op.kind == "elementwise":
        if type(g) is float:  # Python refuses 1/0, where NumPy gives inf
            g, out = np.float64(g), np.float64(out)
        share = op.run_rule(i, g, out, inputs, params)
    elif op.kind == "custom":
        share = custom.run_rule(op, i, g, out, inputs, params)
        if shape_of(share) != shape_of(g):
            return share
    else:
        return op.run_rule(i, g, out, inputs, params)
    # Element by element, a gradient of zero passes back zero, even where the slope is inf or nan.
    return ops.keep_zero(g, share) if share is not g and _may_hold_nan(share) else share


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
    added = share.ndim - x.ndim
    if added == 1 == x.ndim and type(share) is np.ndarray:
        share = _ones(len(share), share.dtype).dot(share)  # a bias's sum, quickest as a product
    elif added:
        share = ops.total(share, axis=0 if added == 1 else tuple(range(added)))
    if share.shape != x.shape:
        stretched = tuple(i for i, n in enumerate(share.shape) if n != x.shape[i])
        share = ops.total(share, axis=stretched, keepdims=True)
    return share if share.dtype == x.dtype else ops.astype(share, dtype=x.dtype.name)


@lru_cache(maxsize=16)
def _ones(n: int, dtype: Data) -> Data:
    return np.ones(n, dtype)


def send_floats(node: Any, g: float, send: Send) -> bool:
    """The backward half of the fast path for floats. False if `send_shares` has to do the work."""
    a = node._inputs
    if type(a) is tuple:
        return False
    b, rules = node._second_input, node.op.rules
    try:
        if b is None:
            to_a, to_b = rules[0](g, node.raw, node._seen), None
        else:
            to_a = rules[0](g, node.raw, node._seen, node._second_seen) if a.requires_grad else 0.0
            to_b = rules[1](g, node.raw, node._seen, node._second_seen) if b.requires_grad else None
    except ZeroDivisionError:
        return False
    if to_a != to_a or to_b != to_b:  # a nan, which may have to become 0
        return False
    if a.requires_grad:
        send(a, float(to_a))
    if to_b is not None:
        send(b, float(to_b))
    return True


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
