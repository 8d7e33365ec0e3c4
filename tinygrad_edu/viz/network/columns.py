"""A network as plain numbers: a column for the input, and one for each layer."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...analysis.flow.measure import flat_outputs
from ...engine.graph import nodes_of
from ...engine.value import Value
from ...structure.dense import Array, DenseLayer
from ...support.norms import length
from ...support.text import shape_text
from .run import Run


@dataclass
class Column:
    name: str
    units: int
    activation: str = ""
    sources: list[int] = field(default_factory=list)  # the columns that feed it
    shapes: str = ""  # of its weights, in words
    grad_size: float | None = None  # of the gradient of those weights
    kind: Literal["input", "layer", "parameter", "gap"] = "layer"  # a gap is layers left out
    # A row for each unit. Set only if the column before feeds each unit through one weight each.
    weights: Array | None = None
    weight_grads: Array | None = None
    biases: Array | None = None
    bias_grads: Array | None = None
    # A row for each example, and a column for each unit.
    outputs: Array | None = None
    blames: Array | None = None
    dead: Array | None = None  # for each unit
    saturated: float | None = None


@dataclass
class Network:
    name: str
    n_parameters: int
    columns: list[Column]
    loss: tuple[str, float] | None
    examples: int  # 0 if none was given
    notes: list[str]


def read_network(passes: Run) -> Network:
    model, layers = passes.model, passes.layers
    name, notes = type(model).__name__.lstrip("_"), []
    if not model.named_state():
        raise ValueError(f"{name} has no parameters, so there is no network to draw")
    if not layers:
        columns = [_lone_parameter(passes, path, p) for path, p in model.named_state()]
        notes.append("These are the parameters. Pass an example to see how they are connected.")
        return Network(name, model.n_parameters(), columns, None, 0, notes)

    inputs = layers[0].inputs
    is_lookup = layers[0].sites[0].is_lookup
    n_in = layers[0].sites[0].weights[0].shape[0] if is_lookup else inputs.shape[1]
    shown = inputs if passes.has_example and not is_lookup else None
    columns = [Column("items" if is_lookup else "input", n_in, kind="input", outputs=shown)]
    named = zip(layers, [x.name for x in layers], _sources(passes), strict=True)
    with np.errstate(all="ignore"):
        columns += [_column(passes, *each) for each in named]
    for i, (layer, column) in enumerate(zip(layers, columns[1:], strict=True)):
        before = inputs if i == 0 else layers[i - 1].table(lambda site: site.out.raw)
        if column.sources == [i] and np.array_equal(layer.inputs, before, equal_nan=True):
            _add_weights(passes, layer, column, columns[i].units)

    drawn = set(passes.nodes)
    if unused := [path for path, p in model.named_state() if p not in drawn]:
        more = f" and {len(unused) - 3} more" if unused[3:] else ""
        notes.append(f"Not used, and not drawn: {', '.join(unused[:3])}{more}.")
    examples = 0 if columns[-1].outputs is None else len(columns[-1].outputs)
    return Network(name, model.n_parameters(), columns, passes.loss, examples, notes)


def _sources(passes: Run) -> list[list[int]]:
    """For each layer, the columns whose outputs reach it without passing through another layer."""
    column_of = {s.out: n for n, layer in enumerate(passes.layers, 1) for s in layer.sites}
    behind: dict[Value, frozenset[int]] = {}
    for node in passes.nodes:
        reached = frozenset().union(*(behind[x] for x in node.inputs))
        behind[node] = frozenset([column_of[node]]) if node in column_of else reached
    sources = []
    for layer in passes.layers:
        data = [behind[node.inputs[1 - i]] for site in layer.sites for node, i in site.products]
        sources.append(sorted({n for found in data for n in found or [0]}))
    return sources


def _column(passes: Run, layer: DenseLayer, name: str, sources: list[int]) -> Column:
    outputs = layer.table(lambda site: site.out.raw)
    weights = [w for calls in layer.units for w in calls[0].weights]
    shapes = " + ".join(shape_text(w.shape) for w in weights if w.shape)
    if weights[2:] or not all(w.shape for w in weights):
        shapes = f"{sum(w.size for w in weights):,}"
    column = Column(name, outputs.shape[1], layer.activation, sources, f"{shapes} weights")
    behind_weights = {node for w in weights for node in nodes_of(w)}
    column.grad_size = _size(passes, [p for p in layer.parameters if p in behind_weights])
    if (record := passes.record) is not None:
        column.blames = layer.table(lambda site: record.gradient(site.z))
    if passes.has_example:
        off, saturated = flat_outputs(layer)
        column.outputs = outputs
        column.dead = None if off is None else np.asarray(off.all(axis=0))
        column.saturated = None if saturated is None else float(saturated.mean())
    elif layer.activation == "relu" and len(layer.sites) == 1:
        # A unit that was off throughout the last backward pass got no gradient at all.
        g = _weight_grads(passes, layer)
        column.dead = None if g is None else ~np.asarray(g.any(axis=1))
    return column


def _add_weights(passes: Run, layer: DenseLayer, column: Column, n_in: int) -> None:
    parts = [calls[0].unit_weights() for calls in layer.units]
    n_biases = {len(calls[0].biases) for calls in layer.units}
    if n_biases not in ({0}, {1}):
        return
    rows = [x for x in parts if x is not None and x.shape[1] == n_in + max(n_biases)]
    if len(rows) < len(parts):
        return
    column.weights = np.vstack(rows)[:, :n_in]
    column.weight_grads = _weight_grads(passes, layer)
    if n_biases == {1}:
        column.biases = np.vstack(rows)[:, n_in]
        grads = [_gradient(passes, calls[0].biases[0]) for calls in layer.units]
        if all(g is not None for g in grads):
            joined = np.concatenate([np.ravel(g) for g in grads if g is not None])
            column.bias_grads = joined if joined.size == column.units else None


def _weight_grads(passes: Run, layer: DenseLayer) -> Array | None:
    units = []
    for site, *_ in layer.units:
        rows = site.by_unit([_gradient(passes, w) for w in site.weights])
        if rows is None:
            return None
        units.append(rows)
    return np.vstack(units)


def _gradient(passes: Run, w: Value) -> Array | None:
    """The gradient of a parameter, arranged as `w`, which may be its transpose or a part of it."""
    if w.op is None:
        g = passes.gradient(w)
        return None if g is None else np.asarray(g)
    if w.op.kind != "layout" or (g := _gradient(passes, w.inputs[0])) is None or w.inputs[1:]:
        return None
    return np.asarray(w.op(g, **w.params))


def _size(passes: Run, parameters: list[Value]) -> float | None:
    grads = [g for p in parameters if (g := passes.gradient(p)) is not None]
    return math.hypot(*map(length, grads)) if grads else None


def _lone_parameter(passes: Run, path: str, p: Value) -> Column:
    return Column(path, p.size, "", [], shape_text(p.shape), _size(passes, [p]), "parameter")
