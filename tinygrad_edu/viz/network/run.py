"""The forward and backward pass that a picture of a network shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ... import nn
from ...engine import ops
from ...engine.arrays import Data
from ...engine.graph import nodes_of
from ...engine.mode import switched
from ...engine.ops.noise import rewinding_noise
from ...engine.provenance import made_by
from ...engine.value import Value, as_value
from ...structure import Structure
from ...structure.backward_pass import BackwardPass
from ...structure.dense import DenseLayer

Loss: TypeAlias = Value | Callable[[Value, Any], Value] | None


@dataclass
class Run:
    model: nn.Module
    nodes: list[Value]
    layers: list[DenseLayer]
    has_example: bool  # if not, zeros went in just to find the layers
    record: BackwardPass | None = None  # the pass that gives the blames
    loss: tuple[str, float] | None = None  # its name and value

    def gradient(self, node: Value) -> Data | None:
        """From the picture's own backward pass, or else what the user's last one left."""
        if self.record is not None:
            return self.record.grads.get(node)
        return node.raw_grad if node.op is None and node.has_grad else None


def run(model: nn.Module, example: Any, target: Any, loss: Loss) -> Run:
    if isinstance(example, Value) and set(model.parameters()) & set(nodes_of(example)):
        example, loss = None, example  # as in draw(model, loss)
    if isinstance(loss, Value):
        return _from_loss(model, loss, "loss")
    if example is None and (target is not None or loss is not None):
        raise ValueError("a target or a loss function needs the example that it belongs to")
    with _quietly(model):
        if example is None:
            nodes = _traced_on_zeros(model)
            return Run(model, nodes, Structure(nodes, model).layers, has_example=False)
        output = model(example)
        if target is not None or loss is not None:
            loss = loss or _usual_loss(as_value(output), target)
            name = getattr(loss, "__name__", "")
            return _from_loss(model, loss(output, target), name if name.isidentifier() else "loss")
    nodes = _nodes(output)
    passes = Run(model, nodes, Structure(nodes, model).layers, has_example=True)
    passes.record = _last_backward_pass(passes)
    return passes


def _from_loss(model: nn.Module, loss: Value, name: str) -> Run:
    record = BackwardPass(loss)
    layers = Structure(record.nodes, model).layers
    if not {p for _, p in model.named_state()}.intersection(record.nodes):
        raise ValueError("this loss was not computed from the model, or was made under no_grad()")
    return Run(model, record.nodes, layers, True, record, (name, float(np.sum(loss.raw))))


@contextmanager
def _quietly(model: nn.Module) -> Iterator[None]:
    training = [module for _, module in model.named_modules() if module.training]
    try:
        model.eval()
        with switched(recording=True), rewinding_noise():
            yield
    finally:
        for module in training:
            module.training = True


def _nodes(output: Any) -> list[Value]:
    parts = output.values() if isinstance(output, dict) else output
    return nodes_of(*map(as_value, parts if isinstance(output, dict | list | tuple) else [output]))


def _traced_on_zeros(model: nn.Module) -> list[Value]:
    """The graph for the first likely shape of input that the model takes. Empty if none fits."""
    state = [value for _, value in model.named_state()]
    first = next((value for value in state if value.ndim == 2), None)
    first_few = range(1, 33)  # inputs to a scalar neuron, or items to look up
    sizes = [*(() if first is None else first.shape[::-1]), *(x.size for x in state[:1])]
    if any(isinstance(module, nn.Embedding) for _, module in model.named_modules()):
        sizes = [*first_few]
    best: list[Value] = []
    most = 0
    for n in dict.fromkeys([*sizes, *first_few]):
        for shape in ((n,), (1, n)):
            with suppress(Exception):  # the user's forward may refuse a guess in any way it likes
                nodes = _nodes(model(np.zeros(shape)))
                used = len(set(state).intersection(nodes))
                if used == len(state) or first is not None:
                    return nodes
                if used > most:
                    best, most = nodes, used
    return best


def _usual_loss(output: Value, target: Any) -> Callable[[Value, Any], Value]:
    if as_value(target).size == output.size:
        return nn.mse

    def cross_entropy(output: Value, target: Any) -> Value:
        return nn.cross_entropy(output, target, probabilities=made_by(output) is ops.softmax)

    return cross_entropy


def _last_backward_pass(passes: Run) -> BackwardPass | None:
    """The user's own last backward pass, if it was on this one example.

    For one example, the last layer's gradients give away its blame. Start from that, and believe
    the result only if every parameter gets the gradient that it holds.
    """
    if not passes.layers or len(passes.layers[-1].sites) > 1:
        return None
    site = passes.layers[-1].sites[0]
    (product, i), z = site.products[0], site.z
    weights, x = product.inputs[i], np.ravel(product.saved[1 - i])
    if site.biases and site.biases[0].has_grad and site.biases[0].size == z.size:
        blame = site.biases[0].raw_grad
    elif weights.has_grad and weights.size == z.size * x.size and x.any():
        blame = np.reshape(np.asarray(weights.raw_grad), (-1, x.size)) @ x / (x @ x)
    else:
        return None
    record = BackwardPass(z, np.reshape(np.asarray(blame), z.shape))
    agrees = all(
        p.has_grad and np.allclose(record.grads[p], np.asarray(p.raw_grad), rtol=1e-4, atol=1e-30)
        for p in passes.model.parameters()
        if p in record.grads
    )
    return record if agrees else None
