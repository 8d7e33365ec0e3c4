"""The numbers of each layer, read from one real backward pass."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...engine import ops
from ...engine.arrays import Data
from ...engine.value import Value
from ...nn import Embedding, Layer, Module, Perceptron
from ...nn.activations import name_of
from ...structure import Structure
from ...structure.backward_pass import BackwardPass, contribution
from ...structure.dense import Array, DenseLayer, Site
from ...support.norms import length
from .diagnose import Evidence, diagnose, remarks
from .report import GradientFlow, LayerFlow

FLAT = 0.05  # an activation is flat where its slope is below this share of its steepest
OFF = 0.001  # and a rectifier is off below this share


def gradient_flow(loss: Value, model: Module) -> GradientFlow:
    """Follow the gradient of `loss` back through `model`, and say what would stop it learning.

    It runs its own backward pass, and changes no `.data` or `.grad`.

    >>> from tinygrad_edu import nn
    >>> model = nn.MLP(2, [8] * 9 + [1], "sigmoid", seed=0)
    >>> flow = gradient_flow(nn.mse(model([[1, 2], [3, 1]]), [0, 1]), model)
    >>> [finding.kind for finding in flow.findings]
    ['vanishing']
    """
    if not isinstance(loss, Value) or not isinstance(model, Module):
        raise TypeError(
            "gradient_flow takes a loss and the nn.Module that it was computed with, not "
            f"{type(loss).__name__} and {type(model).__name__}"
        )
    if not model.named_state():
        raise ValueError(f"{type(model).__name__} has no parameters for a gradient to reach")
    record = BackwardPass(loss)
    found = [x for x in Structure(record.nodes, model).layers if x.sites[0].z.size]
    with np.errstate(all="ignore"):
        evidence = [measure(x, x.name, record) for x in found]
        error = _error(found, record)
    cut_off = [path for path, p in model.named_parameters() if p not in record.grads]
    return GradientFlow(
        _with_unused([x.layer for x in evidence], found, model),
        diagnose(evidence, cut_off, float(np.sum(loss.raw)), error, loss.requires_grad),
        float(np.sum(loss.raw)),
        evidence[-1].examples if evidence else 0,
        remarks(evidence),
    )


def measure(found: DenseLayer, name: str, record: BackwardPass) -> Evidence:
    outputs = found.table(lambda site: site.out.raw)
    deltas = found.table(lambda site: record.gradient(site.z))
    grad_norm = _size(record.gradient(site.out) for site in found.sites)
    delta_norm, passed_back = length(deltas), _passed_back(found, record)
    none = np.zeros(outputs.shape, bool)
    off, saturated = (none if x is None else x for x in flat_outputs(found))
    copies, stay_copies = _copies(found, deltas)
    layer = LayerFlow(
        name,
        found.activation,
        units=outputs.shape[1],
        grad_norm=grad_norm,
        delta_norm=delta_norm,
        weight_grad_norm=_size(record.gradient(p) for p in found.parameters),
        slope_factor=delta_norm / grad_norm if grad_norm else None,
        weight_factor=passed_back / delta_norm if delta_norm and passed_back is not None else None,
        mean=float(outputs.mean()),
        std=length(outputs - outputs.mean()) / math.sqrt(outputs.size),
        dead=float(off.all(axis=0).mean()),
        saturated=float(saturated.mean()),
        copies=copies,
    )
    return Evidence(
        layer,
        found.depth,
        found.is_hidden,
        examples=len(outputs),
        reached=found.sites[0].out in record.grads,
        feeds_many_depths=found.sites[0].is_lookup and len(found.sites) > 1,
        always_on=int((~off).all(axis=0).sum()),
        input_is_zero=not any(np.any(x.saved[1 - i]) for s in found.sites for x, i in s.products),
        held_off=bool(off.all()) and _held_off(found),
        stay_copies=stay_copies,
        weights_learn=any(np.any(record.gradient(w)) for s in found.sites for w in s.weights),
        blame=float(np.abs(deltas).sum()),
    )


def _size(parts: Iterable[Data]) -> float:
    return math.hypot(*(abs(x) if type(x) is float else length(x) for x in parts))


def _passed_back(found: DenseLayer, record: BackwardPass) -> float | None:
    """The size of what the weights send to the layer's input, even where that is a constant."""
    sent: dict[Value, Data] = {}
    for site in found.sites:
        for node, i in site.products:
            if node.op is not ops.index and node in record.grads:
                source = node.inputs[1 - i]
                sent[source] = sent.get(source, 0.0) + contribution(node, 1 - i, record.grads[node])
    # Where a layer takes both data and an earlier layer's output, the latter is the way back.
    onward = [share for source, share in sent.items() if source.requires_grad]
    return _size(onward or sent.values()) if sent else None


def flat_outputs(found: DenseLayer) -> tuple[Array | None, Array | None]:
    """Which outputs are off, for an activation with one flat end, or saturated, with two."""
    if found.activation == "step":
        return None, found.table(lambda site: np.ones(site.z.shape)) > 0
    if found.activation == "softmax":
        p = found.table(lambda site: site.out.raw)
        return None, p * (1 - p) < FLAT / 4
    left, *middle, right = _slopes_across(found.sites[0])
    steepest = max(middle)
    flat_ends = int(left < FLAT * steepest) + int(right < FLAT * steepest)
    if not flat_ends:
        return None, None
    slopes = np.abs(found.table(lambda site: site.slopes(site.z.raw)))
    return (slopes < OFF * steepest, None) if flat_ends == 1 else (None, slopes < FLAT * steepest)


def _slopes_across(site: Site) -> list[float]:
    """The size of the activation's slope far to the left, around 0, and far to the right."""
    places = [-30.0, -1.0, -0.01, 0.01, 1.0, 30.0]
    if all(node.op and node.op.kind != "custom" for node in site.steps):
        return [float(x) for x in np.abs(site.slopes(places))]
    try:  # a user's op may be written for one shape, and for part of the number line
        return [float(np.abs(site.slopes(np.full(site.z.shape, z))).max()) for z in places]
    except (ArithmeticError, ValueError):
        return [1.0] * len(places)


def _held_off(found: DenseLayer) -> bool:
    """Whether the parameters themselves keep the units off, rather than these few examples."""
    rows = found.sites[0].unit_weights()
    if rows is None:
        return False
    if (rows <= 0).all():
        return True
    # A bias that no input of an ordinary size makes up for.
    reach = 1 + 1.5 * np.linalg.norm(rows[:, :-1], axis=1)
    return bool(found.sites[0].biases) and bool((rows[:, -1] + reach).mean() < 0)


def _copies(found: DenseLayer, deltas: Array) -> tuple[int, bool]:
    """How many units repeat an earlier one's weights, and whether they get its blame too."""
    parts = [calls[0].unit_weights() for calls in found.units]
    rows = [row for part in parts if part is not None for row in part]
    if len(rows) != deltas.shape[1]:
        return 0, False
    if len({len(row) for row in rows}) > 1:
        return 0, False
    rounding = np.finfo(found.sites[0].z.dtype).eps  # which training adds, even to copies
    order = np.argsort(np.array(rows) @ np.cos(np.arange(len(rows[0]))))  # equal rows meet
    weights, deltas = np.array(rows)[order], deltas[:, order]
    gaps = np.abs(np.diff(weights, axis=0)).max(axis=1)
    repeats = np.flatnonzero(gaps <= rounding**0.75 * np.abs(weights[1:]).max(axis=1))
    same = np.allclose(deltas[:, repeats], deltas[:, repeats + 1], rounding**0.5, rounding)
    return len(repeats), bool(len(repeats) and same)


def _error(found: list[DenseLayer], record: BackwardPass) -> float:
    """How wrong the outputs still are: the size of their gradient, for an average example."""
    last = [layer for layer in found if not layer.is_hidden]
    tables = [x.table(lambda site: record.gradient(site.out)) for x in last]
    if not tables:
        return math.inf
    # Under a mean, each example's gradient has been divided by their number already.
    is_sum = record.root.op is ops.sum or record.root.params.get("reduction") == "sum"
    is_sum &= all(len(x.units[0]) == 1 for x in last)
    return float(sum(np.abs(g).sum() / (len(g) if is_sum else 1) for g in tables))


def _with_unused(rows: list[LayerFlow], found: list[DenseLayer], model: Module) -> list[LayerFlow]:
    """Add a row for each of the library's layers that is missing from the graph."""
    position = {value: i for i, (_, value) in enumerate(model.named_state())}
    used = {p for layer in found for p in layer.parameters}
    starts = [position[layer.parameters[0]] for layer in found]
    for path, module in model.named_modules():
        if not isinstance(module, Layer | Perceptron | Embedding):
            continue
        if module.weight in position and module.weight not in used:
            row = LayerFlow(path or type(module).__name__, "lookup", module.weight.shape[-1])
            if not isinstance(module, Embedding):
                units = module.n_out if isinstance(module, Layer) else 1
                row = replace(row, activation=name_of(module.activation), units=units)
            start = position[module.weight]
            place = next((i for i, other in enumerate(starts) if other > start), len(starts))
            rows.insert(place, row)
            starts.insert(place, start)
    return rows
