"""The numbers of one real backward pass, for the tools that only look."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..engine.arrays import Data, freeze
from ..engine.backward import chain_rule, walk
from ..engine.graph import nodes_of, passes_back
from ..engine.pitfalls import start_gradient
from ..engine.value import Value
from ..engine.zeros import zero_over_nan


def contribution(node: Value, i: int, g: Data) -> Data:
    """What flows back from `node` to its input `i`, when its own gradient is `g`."""
    return chain_rule(node, i, g, node.raw, node.saved)


def rule_result(node: Value, i: int, g: Data) -> Data:
    """The same, before any broadcast is summed away."""
    assert node.op is not None
    result = node.op.run_rule(i, g, node.raw, node.saved, node.params)
    return zero_over_nan(node, i, g, result, node.saved)


def saved_numbers(nodes: list[Value]) -> dict[Value, Data]:
    """What each leaf among the ordered `nodes` held when the forward pass first used it."""
    return {
        source: numbers
        for node in reversed(nodes)
        for source, numbers in zip(node.inputs, node.saved, strict=True)
        if source.op is None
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
            return contribution(self.node, self.operand, self.upstream)

    @property
    def local(self) -> Data | None:
        """d node / d source: per element for an elementwise op, else only for a scalar node."""
        assert self.node.op is not None
        with np.errstate(all="ignore"):
            if not self.node.shape:
                return contribution(self.node, self.operand, 1.0)
            if self.node.op.kind == "elementwise":
                return rule_result(self.node, self.operand, np.ones_like(self.node.raw))
        return None


class BackwardPass:
    """The record of one real backward pass from `root`. It changes no `.data` and no `.grad`."""

    def __init__(self, root: Value, g: Data | None = None) -> None:
        self.root = root
        self.nodes = nodes_of(root)  # in the order of the forward pass
        self.grads: dict[Value, Data] = {}  # in the order of the backward pass
        if root.requires_grad:
            with np.errstate(all="ignore"):
                for node, gradient in walk(self.nodes, start_gradient(root, g)):
                    self.grads[node] = freeze(gradient)
        self._saved = saved_numbers(self.nodes)

    def data(self, node: Value) -> Data:
        """The numbers that the forward pass saw, even of a leaf that has changed since."""
        return self._saved.get(node, node.raw)

    def edges(self, node: Value) -> Iterator[Edge]:
        """The edges along which a gradient leaves `node`."""
        if node in self.grads:
            for i, source in enumerate(node.inputs):
                if passes_back(node, i):
                    yield Edge(node, i, source, self.grads[node])

    def gradient(self, node: Value) -> Data:
        """The gradient at `node`, which is zero if the pass never reached it."""
        return self.grads[node] if node in self.grads else np.zeros(node.shape)
