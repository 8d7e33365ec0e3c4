"""Reading a recorded graph: its nodes in order, and one backward pass over it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from operator import attrgetter

import numpy as np

from .backward import start_gradient, walk
from .numbers import settle
from .op import Data
from .shares import share_of, unfitted_share
from .value import Value


def nodes_of(*roots: Value, since: int = 0) -> list[Value]:
    """The roots and every node behind them, in the order they were made.

    Nodes with a serial below `since` are listed, but what lies behind them is not.
    """
    found, stack = set(roots), list(roots)
    while stack:
        node = stack.pop()
        if node.serial >= since:
            for source in node.inputs:
                if source not in found:
                    found.add(source)
                    stack.append(source)
    return sorted(found, key=attrgetter("serial"))


def depending_on(sources: Collection[Value], nodes: list[Value]) -> set[Value]:
    """`sources`, and those of the ordered `nodes` whose gradient passes back to one of them."""
    reached = set(sources)
    for node in nodes:
        if any(x in reached and node.passes_to(i, x) for i, x in enumerate(node.inputs)):
            reached.add(node)
    return reached


def array_names(nodes: list[Value], arrays: Mapping[str, Data]) -> dict[Value, str]:
    """Which of `arrays` each constant came from. It is a copy, so only its numbers can tell."""

    @cache
    def by_numbers(shape: tuple[int, ...], dtype: Data) -> dict[bytes, str]:
        names: dict[bytes, str] = {}
        for name, x in arrays.items():
            # On its way in, an array may be cast, and a loss may turn (n,) into (n, 1).
            if x.squeeze().shape == shape and np.can_cast(x.dtype, dtype, "same_kind"):
                numbers = x.astype(dtype).tobytes()
                names[numbers] = "" if numbers in names else name  # two alike name nothing
        return names

    with np.errstate(all="ignore"):
        return {
            node: name
            for node in nodes
            if node.op is None and not node.declared and node.shape
            if (candidates := by_numbers(node.raw.squeeze().shape, node.dtype))
            if (name := candidates.get(node.raw.tobytes()))
        }


@dataclass(frozen=True)
class Edge:
    """One use of `source`, as input `operand` of `node`, where the gradient was `upstream`."""

    node: Value
    operand: int
    source: Value
    upstream: Data

    @property
    def contribution(self) -> Data:
        """What flows back along this edge, in the shape of `source`."""
        with np.errstate(all="ignore"):
            return share_of(self.node, self.operand, self.upstream)

    @property
    def local(self) -> Data | None:
        """d node / d source: per element for an elementwise op, else only for a scalar node."""
        assert self.node.op is not None
        with np.errstate(all="ignore"):
            if not self.node.shape:
                return share_of(self.node, self.operand, 1.0)
            if self.node.op.kind == "elementwise":
                return unfitted_share(self.node, self.operand, np.ones_like(self.node.raw))
        return None


class BackwardPass:
    """The record of one real backward pass from `root`. It changes no `.data` and no `.grad`."""

    def __init__(self, root: Value, g: Data | None = None) -> None:
        self.root = root
        self.nodes = nodes_of(root)  # in the order of the forward pass
        self.grads: dict[Value, Data] = {}  # in the order of the backward pass
        if root.requires_grad:
            with np.errstate(all="ignore"):
                for node, gradient in walk(root, start_gradient(root, g)):
                    self.grads[node] = settle(gradient)
        self._first_seen = {
            source: numbers
            for node in reversed(self.nodes)
            for source, numbers in zip(node.inputs, node.seen, strict=True)
            if source.op is None
        }

    def data(self, node: Value) -> Data:
        """The numbers that the forward pass saw, even of a leaf that has changed since."""
        return self._first_seen.get(node, node.raw)

    def edges(self, node: Value) -> Iterator[Edge]:
        """The edges along which a gradient leaves `node`."""
        if node in self.grads:
            for i, source in enumerate(node.inputs):
                if node.passes_to(i, source):
                    yield Edge(node, i, source, self.grads[node])
