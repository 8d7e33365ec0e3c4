"""Backpropagation: walk the graph from the result to the leaves, applying the chain rule."""

from __future__ import annotations

import warnings
from collections.abc import Container, Iterator
from heapq import heappop, heappush
from typing import TYPE_CHECKING

import numpy as np

from . import ops
from .numbers import settle
from .op import Data
from .shares import Shares, float_shares, shares_of, through_hooks, with_slices
from .storage import GradState

if TYPE_CHECKING:
    from .value import Value


def walk(
    root: Value, g: Data, within: Container[Value] | None = None
) -> Iterator[tuple[Value, Data]]:
    """Yield each node behind `root` with its gradient, given the gradient `g` at `root`.

    A node's gradient is the sum of the shares sent by the nodes that used it. Those are all newer
    than it is, so the newest node still waiting always has its sum complete.

    With a Value for `g`, the rules run on Values and the pass is itself recorded as a graph.
    `within` keeps the walk to some of the nodes.
    """
    waiting = {-root.serial: [root, g]}
    newest_first = [-root.serial]
    slices: dict[Value, list[tuple[Value, Data]]] = {}
    while newest_first:
        node, g = waiting.pop(heappop(newest_first))
        if slices and node in slices:
            g = with_slices(g, slices.pop(node))
        if node.hooks:
            g = through_hooks(node, g)
        yield node, g
        if node.op is None:
            continue
        if node.op is ops.index and node.inputs[0].requires_grad:
            # Slices are put back together at the end, rather than into a whole array each.
            slices.setdefault(node.inputs[0], []).append((node, g))
            shares: Shares = [(node.inputs[0], None)]
        else:
            shares = (type(g) is float and float_shares(node, g)) or shares_of(node, g, within)
        for source, share in shares:
            if source.requires_grad and (within is None or source in within):
                key = -source.serial
                entry = waiting.get(key)
                if entry is None:
                    waiting[key] = [source, share]
                    heappush(newest_first, key)
                elif share is not None:
                    entry[1] = share if entry[1] is None else entry[1] + share


def start_gradient(root: Value, g: Data | None) -> Data:
    """The gradient that a backward pass starts from: d root / d root = 1, unless one is given."""
    if g is None:
        if not root.shape:
            return 1.0
        if root.size != 1:
            raise ValueError(
                f"a backward pass starts from one number, but this Value has shape {root.shape}. "
                "Reduce it with .sum() or .mean(), or pass a gradient of that shape"
            )
        g = np.ones(root.shape)
    elif np.shape(g) != root.shape:
        raise ValueError(f"the gradient has shape {np.shape(g)}, but the Value has {root.shape}")
    return settle(np.array(g, root.dtype)) if root.shape else float(g)


@np.errstate(all="ignore")
def backward(root: Value, g: Data | None) -> None:
    """Store the gradients of one walk: leaves add theirs up, inner nodes start clean."""
    root.read("backward()")
    if not root.requires_grad:
        raise ValueError(
            "this Value is a constant, so there is nothing to differentiate. Was it computed "
            "under no_grad(), after detach(), or from plain numbers only?"
        )
    fresh, step = GradState.FRESH, ops.step
    for node, gradient in walk(root, start_gradient(root, g)):
        if node.op is None:
            node.add_grad(gradient)
            continue
        node.raw_grad, node.grad_state = gradient, fresh
        if node.op is step and node.call:
            warnings.warn(STEP_HAS_NO_GRADIENT, stacklevel=4)


STEP_HAS_NO_GRADIENT = (
    "the step function is flat, so no gradient passes through it and the weights before it cannot "
    'learn by backpropagation. Use tg.train_perceptron, or a smooth activation such as "sigmoid"'
)
