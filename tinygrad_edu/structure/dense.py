"""A dense layer as it ran: its products, its weighted sums `z`, and its activation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine.arrays import Data
from ..engine.backward import walk
from ..engine.graph import depending_on, nodes_of
from ..engine.mode import switched
from ..engine.value import Value
from .backward_pass import BackwardPass

Array = np.ndarray[Any, Any]


def role(node: Value) -> str:
    return node.op.role if node.op else ""


def unit_axes(product: Value, i: int) -> tuple[int, int] | None:
    """The axis that runs over units in the weights, input `i`, and in the result, if known."""
    assert product.op is not None
    if product.op.unit_axes is not None:
        return product.op.unit_axes(i, [x.ndim for x in product.inputs])
    return (0, -1) if role(product) == "product" else None


@dataclass(eq=False)
class Site:
    """One computation of weighted sums and their activation, for one unit or for many."""

    products: list[tuple[Value, int]]  # each with the position of its weights among its inputs
    z: Value
    sums: list[Value]  # the nodes that multiply and add
    biases: list[Value] = field(default_factory=list)
    steps: list[Value] = field(default_factory=list)  # from `z` to the output
    axis: int | None = None  # the units' axis, where the products do not tell it

    @property
    def out(self) -> Value:
        return self.steps[-1] if self.steps else self.z

    @property
    def weights(self) -> list[Value]:
        return [node.inputs[i] for node, i in self.products]

    @property
    def is_lookup(self) -> bool:
        return any(role(node) == "lookup" for node, _ in self.products)

    @property
    def unit_axis(self) -> int | None:
        """The axis of `z` that runs over units, or None if there is just one unit."""
        if self.axis is not None or not self.products:
            return self.axis
        node, i = self.products[0]
        if node.inputs[i].ndim < 2 or not self.z.shape:
            return None
        return (unit_axes(node, i) or (0, -1))[1]

    def table(self, x: Data) -> Array:
        """Numbers of the size of `z`, with a row for each example and a column for each unit."""
        x, axis = np.reshape(np.asarray(x, np.float64), self.z.shape), self.unit_axis
        if axis is None:
            return np.reshape(x, (-1, 1))
        return np.reshape(np.moveaxis(x, axis, -1), (-1, self.z.shape[axis]))

    def move_to(self, z: Value) -> bool:
        """Take the later node `z` as the sums, if one of its axes runs over the same units."""
        if z.shape != self.z.shape:
            axes = [axis for axis in range(z.ndim) if self._has_units_on(z, axis)]
            if not axes:
                return False
            self.axis = axes[0]
        self.z = z
        return True

    def _has_units_on(self, z: Value, axis: int) -> bool:
        """Whether a gradient at index 0 of that axis of `z` reaches the first unit alone."""
        if self.unit_axis is None or z.shape[axis] != self.z.shape[self.unit_axis] or not z.size:
            return False
        g = np.zeros(z.shape, z.dtype)
        np.moveaxis(g, axis, 0)[0] = 1
        between = depending_on([self.z], nodes := nodes_of(z, since=self.z.serial))
        reached = dict(walk([x for x in nodes if x in between], g, between)) if z in between else {}
        return self.z in reached and not self.table(reached[self.z])[:, 1:].any()

    def by_unit(self, numbers: list[Data | None]) -> Array | None:
        """Numbers shaped like `weights`, as a row for each unit. None if they have no such rows."""
        n = 1 if self.unit_axis is None else self.z.shape[self.unit_axis]
        parts = []
        for (node, i), w in zip(self.products, numbers, strict=True):
            axes = unit_axes(node, i)
            if w is None or axes is None or np.ndim(w) > 2:
                return None
            parts.append(np.atleast_2d(np.transpose(w) if axes[0] else w))
        return np.hstack(parts) if parts and all(len(part) == n for part in parts) else None

    def unit_weights(self) -> Array | None:
        """A row for each unit: its weights, then its biases."""
        rows = self.by_unit([node.saved[i] for node, i in self.products])
        if rows is None:
            return None
        # The numbers that the forward pass saw, even if an optimiser has stepped since.
        saved = {
            x: then for node in self.sums for x, then in zip(node.inputs, node.saved, strict=True)
        }
        biases = [saved[b] for b in self.biases if b.size in (1, len(rows))]
        return np.hstack([rows, *(np.resize(b, (len(rows), 1)) for b in biases)])

    def activated(self, z: Value) -> Value:
        """The activation's steps, done again on other sums."""
        again = {self.z: z}
        for node in self.steps:
            assert node.op is not None
            inputs = [again.get(x, x.raw) for x in node.inputs]
            keeps_numbers = node.op.kind == "layout"
            again[node] = (
                again[node.inputs[0]] if keeps_numbers else node.op(*inputs, **node.params)
            )
        return again[self.out]

    def slopes(self, z: Data) -> Array:
        """The slope of the activation at `z`, from a backward pass through its steps alone."""
        with switched(recording=True):
            start = Value(z)
            out = self.activated(start)
        slope = BackwardPass(out, np.ones(out.shape)).grads.get(start, np.zeros(start.shape))
        return np.asarray(slope)


@dataclass(eq=False)
class DenseLayer:
    """The sites that act as one layer. A layer used at two depths is two of these."""

    units: list[list[Site]]  # side by side; an inner list is the same units on more examples
    parameters: list[Value]
    depth: int  # the most layers that the data has been through, this one included
    is_hidden: bool
    name: str = ""

    @property
    def sites(self) -> list[Site]:
        return [site for calls in self.units for site in calls]

    @property
    def activation(self) -> str:
        steps = [node.op for node in self.sites[0].steps if node.op and node.op.kind != "layout"]
        if not steps:
            return "lookup" if self.sites[0].is_lookup else "identity"
        return "custom" if steps[1:] else steps[0].name

    @property
    def inputs(self) -> Array:
        """What the first units multiply: a row for each example, a column for each input."""
        if self.sites[0].is_lookup:
            return np.zeros((0, 0))

        def rows(node: Value, i: int) -> Array:
            x = np.asarray(node.saved[1 - i], np.float64)
            if (unit_axes(node, i) or (0, -1))[1] == -2:  # as in w @ x, with examples as columns
                x = np.swapaxes(x, -1, -2)
            return x.reshape(-1, x.shape[-1] if x.shape and node.inputs[i].shape else 1)

        calls = [[rows(node, i) for node, i in site.products] for site in self.units[0]]
        if any(len({len(part) for part in parts}) > 1 for parts in calls):
            calls = [parts[:1] for parts in calls]
        return np.vstack([np.hstack(parts) for parts in calls])

    def table(self, numbers_of: Callable[[Site], Data]) -> Array:
        """`numbers_of(site)` for the whole layer: a row per example, a column per unit."""
        return np.hstack([np.vstack([s.table(numbers_of(s)) for s in u]) for u in self.units])
