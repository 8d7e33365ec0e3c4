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
from .shares import Slices, send_floats, send_shares, through_hooks, with_slices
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
    sums = {root: g}  # the gradient so far of each node that is waiting
    numbered, newest_first = {-root.serial: root}, [-root.serial]  # the inner ones, as a heap
    slices: Slices = {}

    def send(source: Value, share: Data) -> None:
        if source in sums:
            sums[source] = sums[source] + share
        elif within is None or source in within:
            sums[source] = share
            if source.op is not None:  # a leaf passes nothing on, so it can wait for the end
                key = -source.serial
                numbered[key] = source
                heappush(newest_first, key)

    while newest_first:
        node = numbered.pop(heappop(newest_first))
        g = sums.pop(node)
        if slices or node.hooks:
            g = _completed(node, g, slices)
        yield node, g

        if type(g) is float and send_floats(node, g, send):
            continue
        if node.op is ops.index and node.inputs[0] in sums:
            # Further slices of a tensor go back together, rather than in a whole array each.
            slices.setdefault(node.inputs[0], []).append((node, g))
        elif node.op is not None:
            send_shares(node, g, send, within)
    for leaf, g in sums.items():
        yield leaf, _completed(leaf, g, slices) if slices or leaf.hooks else g


def _completed(node: Value, g: Data, slices: Slices) -> Data:
    if node in slices:
        g = with_slices(g, slices.pop(node))
    return through_hooks(node, g)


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
