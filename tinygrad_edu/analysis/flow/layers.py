"""Finding the layers of a network in its recorded graph, however its code is written.

A layer is where weights multiply the data. The products are added up to the weighted sums `z`,
and what is then done to each sum on its own is the activation. This finds a `Layer`, a bare
`x @ w + b`, and a list of scalar neurons alike.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.graph import BackwardPass
from ...engine.mode import switched
from ...engine.op import Data
from ...engine.value import Value
from ...nn import ACTIVATIONS, Module
from ..names import calls_of

Array = np.ndarray[Any, Any]

_PRODUCTS = (ops.linear, ops.matmul, ops.contract, ops.mul)


@dataclass(eq=False)
class Site:
    """One computation of weighted sums and their activation, for one unit or for many."""

    products: list[tuple[Value, int]]  # each with the position of its weights among its inputs
    z: Value
    biases: list[Value] = field(default_factory=list)
    steps: list[Value] = field(default_factory=list)  # from `z` to the output

    @property
    def out(self) -> Value:
        return self.steps[-1] if self.steps else self.z

    @property
    def weights(self) -> list[Value]:
        return [node.inputs[i] for node, i in self.products]

    @property
    def is_lookup(self) -> bool:
        return self.products[0][0].op is ops.index

    @property
    def unit_axis(self) -> int | None:
        """The axis of `z` that runs over units, or None if there is just one unit."""
        node, i = self.products[0]
        if node.inputs[i].ndim < 2 or not self.z.shape:
            return None
        return -2 if node.op is ops.matmul and i == 0 and node.inputs[1].ndim > 1 else -1

    def table(self, x: Data) -> Array:
        """Numbers of the size of `z`, with a row for each example and a column for each unit."""
        x, axis = np.reshape(np.asarray(x, np.float64), self.z.shape), self.unit_axis
        if axis is None:
            return np.reshape(x, (-1, 1))
        return np.reshape(np.moveaxis(x, axis, -1), (-1, self.z.shape[axis]))

    def by_unit(self, numbers: list[Data | None]) -> Array | None:
        """Numbers shaped like `weights`, as a row for each unit. None if they have no such rows."""
        n = 1 if self.unit_axis is None else self.z.shape[self.unit_axis]
        parts = []
        for (node, i), w in zip(self.products, numbers, strict=True):
            if w is None or node.op in (ops.index, ops.contract) or np.ndim(w) > 2:
                return None
            parts.append(np.atleast_2d(np.transpose(w) if node.op is ops.matmul and i else w))
        return np.hstack(parts) if all(len(part) == n for part in parts) else None

    def unit_weights(self) -> Array | None:
        """A row for each unit: its weights, then its biases."""
        rows = self.by_unit([node.seen[i] for node, i in self.products])
        if rows is None:
            return None
        biases = [np.resize(b.raw, (len(rows), 1)) for b in self.biases if b.size in (1, len(rows))]
        return np.hstack([rows, *biases])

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
class FoundLayer:
    """The sites that act as one layer. A layer used at two depths is two of these."""

    units: list[list[Site]]  # side by side; an inner list is the same units on more examples
    parameters: list[Value]
    depth: int  # the most layers that the data has been through, this one included
    is_hidden: bool

    @property
    def sites(self) -> list[Site]:
        return [site for calls in self.units for site in calls]

    @property
    def activation(self) -> str:
        steps = [node.op for node in self.sites[0].steps if node.op and node.op.kind != "layout"]
        if not steps:
            return "lookup" if self.sites[0].is_lookup else "identity"
        return "custom" if steps[1:] else steps[0].name

    def table(self, numbers_of: Callable[[Site], Data]) -> Array:
        """`numbers_of(site)` for the whole layer: a row per example, a column per unit."""
        return np.hstack([np.vstack([s.table(numbers_of(s)) for s in u]) for u in self.units])


def find_layers(nodes: list[Value], model: Module) -> list[FoundLayer]:
    """The layers of `model` among the ordered `nodes`, from the input to the output."""
    return _Finder(nodes, model).layers()


class _Finder:
    def __init__(self, nodes: list[Value], model: Module) -> None:
        self.nodes, self.model = nodes, model
        self.parameters = {v: None for _, v in model.named_state()}
        self.users: dict[Value, list[Value]] = defaultdict(list)
        for node in nodes:
            for source in dict.fromkeys(node.inputs):
                self.users[source].append(node)

        self.in_model = {
            call: any(outer.module is model for outer in calls_of(node))
            for call, node in {node.call: node for node in nodes}.items()
        }
        self.model_was_called = any(self.in_model.values())

        self.from_parameters: set[Value] = set(self.parameters)  # as are `w.T` and `w / 2`
        self.products: dict[Value, int] = {}
        self._find_products(any_scaling=False)
        if not self.products:
            self._find_products(any_scaling=True)

        self.feeds_a_layer: set[Value] = set()
        for node in reversed(nodes):
            if node in self.products or node in self.feeds_a_layer:
                self.feeds_a_layer.update(node.inputs)

    def _find_products(self, any_scaling: bool) -> None:
        self.from_parameters = set(self.parameters)
        for node in self.nodes:
            weights = [i for i, x in enumerate(node.inputs) if x in self.from_parameters]
            data = [x for x in node.inputs if x not in self.from_parameters]
            if not weights:
                continue
            w = node.inputs[weights[0]]
            if node.op is ops.linear and 1 in weights:
                self.products[node] = 1
            elif node.op is ops.index and weights == [0] and data and w.ndim == 2:
                self.products[node] = 0
            elif node.op is ops.mul and data:
                is_summed = any(user.op is ops.total for user in self.users[node])
                is_weighted_sum = (is_summed and data[0].shape) if w.shape else w.made_by is None
                is_penalty = self.model_was_called and not self.in_model[node.call]
                if (any_scaling or is_weighted_sum) and not is_penalty:
                    self.products[node] = weights[0]
                elif not data[0].shape or (node.shape == w.shape and w.ndim == 2):
                    self.from_parameters.add(node)  # scaled or masked weights
            elif node.op in _PRODUCTS and data and node.op is not ops.linear:
                self.products[node] = weights[0]
            elif all(not x.shape and not x.requires_grad for x in data):
                self.from_parameters.add(node)

    def _is_network(self, node: Value) -> bool:
        """Whether `node` is surely part of the network, and not of the loss."""
        return self.in_model[node.call] or node in self.feeds_a_layer

    def _weighted_sums(self) -> list[Site]:
        """Follow each product through the additions that bring in other products and biases."""
        sites: dict[Value, Site] = {}
        for node in self.nodes:
            if node in self.products:
                biases = list(node.inputs[2:]) if node.op is ops.linear else []
                sites[node] = Site([(node, self.products[node])], node, biases)
                continue
            terms = [x for x in dict.fromkeys(node.inputs) if x in sites]
            if terms and self._goes_on_adding(node, [sites[x] for x in terms]):
                site, *others = (sites.pop(x) for x in terms)
                for other in others:
                    site.products += other.products
                    site.biases += other.biases
                site.biases += [x for x in node.inputs if x in self.from_parameters]
                site.z, sites[node] = node, site
        return list(sites.values())

    def _goes_on_adding(self, node: Value, terms: list[Site]) -> bool:
        if self.model_was_called and not self._is_network(node):
            return False
        if any(len(self.users[term.z]) > 1 or term.is_lookup for term in terms):
            return False
        if node.op is ops.total:
            product, i = terms[0].products[0]
            return terms[0].z.op is ops.mul and bool(product.inputs[i].shape)
        rest = [x for x in node.inputs if all(x is not term.z for term in terms)]
        return node.op in (ops.add, ops.sub) and all(
            x in self.from_parameters or _is_zero(x) for x in rest
        )

    def _steps_after(self, z: Value) -> list[Value]:
        """The nodes that compute a function of each element of `z` alone, up to its first use."""
        region = {z: None}
        waiting = [(user.serial, user) for user in self.users[z]]
        heapify(waiting)
        while waiting:
            _, node = heappop(waiting)
            if node not in region and self._is_a_step(node, region):
                region[node] = None
                for user in self.users[node]:
                    heappush(waiting, (user.serial, user))
        steps = list(region)[1:]
        for n, node in enumerate(steps):
            users = self.users[node]
            if node.dtype.kind == "f" and (not users or any(x not in region for x in users)):
                return steps[: n + 1]
        return []

    def _is_a_step(self, node: Value, region: dict[Value, None]) -> bool:
        op = node.op
        assert op is not None
        if node in self.products or node.size != next(iter(region)).size:
            return False
        if op.name in ACTIVATIONS and len(region) == 1:
            return self._is_network(node) or not self.model_was_called or op is not ops.relu
        return (
            self._is_network(node)
            and (op.kind in ("elementwise", "logical", "custom") or op in (ops.reshape, ops.astype))
            and all(x in region or not (x.shape or x.requires_grad) for x in node.inputs)
        )

    def _later_activation(self, z: Value, taken: set[Value]) -> Value | None:
        """An activation that `z` reaches only after normalising, dropout or a skip connection."""
        front = [z]
        for _ in range(12):
            users = dict.fromkeys(user for node in front for user in self.users[node])
            front = [x for x in users if x not in self.products and self._is_network(x)]
            for node in front:
                if node.op and node.op.name in ACTIVATIONS and node.op is not ops.identity:
                    alone = len(self.users[node.inputs[0]]) == 1
                    return node if alone and node.shape == z.shape and node not in taken else None
        return None

    def layers(self) -> list[FoundLayer]:
        sites = self._weighted_sums()
        for site in sites:
            site.steps = self._steps_after(site.z)
        taken = {node for site in sites for node in site.steps}
        for site in reversed(sites):
            if not site.steps and (node := self._later_activation(site.z, taken)) is not None:
                site.z, site.steps = node.inputs[0], [node]
                taken.add(node)

        depth: dict[Value, int] = {}
        for node in self.nodes:
            depth[node] = max((depth[x] for x in node.inputs), default=0) + (node in self.products)

        # The same weights at the same depth are the same units, shown more examples.
        units: dict[Hashable, list[Site]] = defaultdict(list)
        for site in sites:
            units[depth[site.z], *map(self._identity, site.weights)].append(site)
        # Single units at the same depth stand side by side in one layer.
        grouped: dict[Hashable, list[list[Site]]] = defaultdict(list)
        for key, calls in units.items():
            first, n_rows = calls[0], sum(site.z.size for site in calls)
            like = depth[first.z], n_rows, tuple(node.op for node in first.steps)
            grouped[like if first.unit_axis is None else key].append(calls)

        layers = [
            FoundLayer(
                group,
                self._behind(x for calls in group for x in calls[0].weights + calls[0].biases),
                depth[group[0][0].z],
                group[0][0].out in self.feeds_a_layer,
            )
            for group in grouped.values()
        ]
        return sorted(layers, key=lambda layer: layer.depth)

    def _identity(self, w: Value) -> Hashable:
        """What two uses of the same weights have in common, though each made its own `w.T`."""
        if w.op is None:
            return id(w)
        return w.op, repr(w.params), *map(id, self._behind([w]))

    def _behind(self, values: Iterable[Value]) -> list[Value]:
        """The parameters that these weights are made from."""
        met = list(dict.fromkeys(values))
        known = set(met)
        for node in met:
            new = [x for x in dict.fromkeys(node.inputs) if x not in known]
            known.update(new)
            met += [x for x in new if x in self.from_parameters]
        return [x for x in met if x in self.parameters]


def _is_zero(x: Value) -> bool:
    """Whether `x` is the plain 0 that Python's `sum` starts from."""
    return not x.requires_grad and not x.shape and x.raw == 0
