"""One step of gradient descent, and a way back to an earlier step."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import nn
from ..compiler import jit
from ..engine import ops
from ..engine.arrays import Data
from ..engine.graph import nodes_of, passes_back
from ..engine.storage import overwrite
from ..engine.value import Value
from ..nn.looking import looking_only
from .data_checks import Examples
from .scoring import Loss, Model


@dataclass(frozen=True)
class Checkpoint:
    """All that decides how training goes on from the end of `epoch`."""

    epoch: int
    weights: list[Data]
    optimizer_state: dict[Value, dict[str, Data]]
    noise: list[Any]


class Trainer:
    """A model with its loss and its optimiser."""

    def __init__(self, model: Model, loss: Loss, optimizer: nn.Optimizer | None) -> None:
        if not callable(model):
            raise TypeError(
                f"the model comes first, then X and y; got {type(model).__name__} first"
            )
        if not callable(loss) or isinstance(loss, type):
            raise TypeError(
                f"loss is a function of (output, target), such as nn.mse, not {loss!r:.60}"
            )
        module = model if isinstance(model, nn.Module) else None
        if optimizer is None and module is not None:
            optimizer = nn.Adam(module, lr=0.01)
        if not isinstance(optimizer, nn.Optimizer):
            raise TypeError(
                "optimizer must be built on the parameters to train, as in "
                f"nn.SGD(model.parameters(), lr=0.1), not {optimizer!r:.60}"
            )
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self._own = [v for _, v in module.named_state()] if module is not None else []
        self._state = list(dict.fromkeys([*self._own, *optimizer.parameters]))
        self._modules = [m for _, m in module.named_modules()] if module is not None else []
        self._dropouts = [m for m in self._modules if isinstance(m, nn.Dropout)]
        self._checked = False

    def set_training(self, mode: bool) -> None:
        if isinstance(self.model, nn.Module):
            self.model.train(mode)

    def seed_dropout(self, rng: np.random.Generator) -> None:
        for dropout in self._dropouts:
            dropout.rng = rng.spawn(1)[0]

    def objective(self, X: Any, y: Any) -> Value:
        loss = self.loss(self.model(X), y)
        if not self._checked:
            self._check(loss)
            self._checked = True
        return loss

    def step(self, X: Any, y: Any) -> float:
        """The four lines of every training loop."""
        self.optimizer.zero_grad()
        loss = self.objective(X, y)
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def compiled_step(self, sample: Examples, pure: bool) -> Callable[[Any, Any], float]:
        """`step` as plain NumPy. The checks need a graph, so they run first, on `sample`."""
        with looking_only():
            self.objective(*sample)
        model, loss = self.model, self.loss
        return jit(lambda X, y: loss(model(X), y), self.optimizer, pure)

    def _check(self, loss: Value) -> None:
        """Refuse a set-up that would run, and learn nothing."""
        if not isinstance(loss, Value) or loss.size != 1:
            found = f"shape {loss.shape}" if isinstance(loss, Value) else type(loss).__name__
            raise ValueError(
                f"the loss must be a Value with one number, the mean over the batch, not {found}"
            )
        nodes = nodes_of(loss)
        trained = {p for p in self.optimizer.parameters if p.requires_grad}
        if trained - {*nodes, *self._own} and (self._own or trained.isdisjoint(nodes)):
            raise ValueError(
                "the optimiser holds parameters that are not this model's. Was it built for "
                "another model, or before this one was rebuilt? Make a new one from "
                "model.parameters()"
            )
        reached = trained & _reached(nodes, through_steps=True)
        if not reached:
            raise ValueError(
                "no gradient reaches the optimiser's parameters, so nothing can learn. Are they "
                "frozen, or is the graph cut by no_grad(), detach() or .data?"
            )
        if reached - _reached(nodes, through_steps=False):
            raise ValueError(ops.step.warning)

    def weights_are_finite(self) -> bool:
        return all(np.isfinite(p.raw).all() for p in self.optimizer.parameters)

    def checkpoint(self, epoch: int) -> Checkpoint:
        return Checkpoint(
            epoch,
            [copy(v.raw) for v in self._state],
            {p: _copied(state) for p, state in self.optimizer.state.items()},
            [dropout.rng.bit_generator.state for dropout in self._dropouts],
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        for v, numbers in zip(self._state, checkpoint.weights, strict=True):
            overwrite(v, copy(numbers))
            v.zero_grad()
        for p, state in checkpoint.optimizer_state.items():
            self.optimizer.state[p].clear()
            self.optimizer.state[p].update(_copied(state))
        for dropout, noise in zip(self._dropouts, checkpoint.noise, strict=True):
            dropout.rng.bit_generator.state = noise


def _copied(state: dict[str, Data]) -> dict[str, Data]:
    return {name: copy(numbers) for name, numbers in state.items()}


def _reached(nodes: list[Value], through_steps: bool) -> set[Value]:
    """The nodes to which a gradient passes back from the last one."""
    reached = {nodes[-1]}
    for node in reversed(nodes):
        if node in reached and node.requires_grad and (through_steps or node.op is not ops.step):
            reached.update(x for i, x in enumerate(node.inputs) if passes_back(node, i))
    return reached
