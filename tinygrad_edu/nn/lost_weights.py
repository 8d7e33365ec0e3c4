"""A weight is a leaf that its model keeps. This refuses the ways of losing one unnoticed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from ..engine.graph import nodes_of
from ..engine.mode import ModuleCall, current_mode
from ..engine.provenance import is_declared
from ..engine.value import Value
from ..support import trees
from .members import attributes, is_array, is_weight, places

if TYPE_CHECKING:
    from .module import Module
    from .optimizers import Optimizer

NOT_A_WEIGHT = "If it is not meant to learn, make it with requires_grad=False"

OPTIMIZERS: WeakSet[Optimizer] = WeakSet()  # all that are still in use


def running_modules(call: ModuleCall | None) -> list[Module]:
    """The module of this call, then the one that called it, and so on."""
    return [] if call is None else [call.module, *running_modules(call.outer)]


def refuse_computed_weights(module: Module) -> None:
    """Of a module just built: a result that no module gave can only be meant as a weight."""
    for path, _, _, v in places(module):
        is_result = isinstance(v, Value) and v.requires_grad and v.op is not None
        if is_result and all(node.call is v.call is current_mode().call for node in nodes_of(v)):
            raise ValueError(
                f"{type(module).__name__}.{path} was computed by {v.op} at {v.line}, and only a "
                "leaf can be trained and saved. To scale starting weights, scale the array, as in "
                "Value(array / 3). To tie one weight to another, compute it in forward, as in "
                f"x @ self.w.T. {NOT_A_WEIGHT}"
            )


def check_assignment(module: Module, name: str, old: Any, new: Any) -> None:
    """Before `module.name = new`: refuse to let a result take the place of a weight."""
    mode = current_mode()
    had_weights = old is not None and any(map(is_weight, _parts(old)))
    if (had_weights or mode.call) and any(map(is_weight, _parts(new))):
        _tell_optimizers((running_modules(mode.call) or [module])[-1])
    # A forward pass may replace a starting state by the next one. Under its own no_grad, it
    # can only mean to edit a weight.
    is_edit = had_weights and (mode.call is None or mode.no_grad_block is not None)
    if is_edit and (is_array(new) or any(_is_result(x) for _, x in trees.walk(new))):
        raise ValueError(
            f"{type(module).__name__}.{name} is a weight, and only a leaf made with Value(...) can "
            f"be trained and saved in its place. To change its numbers, write `{name}.data = ...`, "
            f"or `{name} -= ...` under no_grad(). To tie it to another weight by an op, compute it "
            f"in forward. {NOT_A_WEIGHT}"
        )


def _parts(thing: Any) -> list[Any]:
    return [part for _, part in trees.walk(thing, attributes)]


def _is_result(v: Any) -> bool:
    return isinstance(v, Value) and not is_declared(v) and not (v.op and v.op.role == "cut")


def refuse_unless_kept(module: Module, call: ModuleCall) -> None:
    """Of a module that was made during a forward pass: its model must have kept its weights."""
    callers = running_modules(call)
    if new := {p for p in module.parameters() if p.call is not None}:
        if not new <= {p for caller in callers for p in caller.parameters()}:
            raise ValueError(
                f"this {type(module).__name__} is made anew, at {new.pop().line}, each time that "
                f"{type(callers[0]).__name__}.forward runs, so its weights can never learn. Make "
                "it once in __init__, and keep it in an attribute"
            )
        _tell_optimizers(callers[-1])


def _tell_optimizers(model: Module) -> None:
    """`model` is getting new weights, which the optimisers that train it know nothing of."""
    parameters = model.parameters()
    for optimizer in OPTIMIZERS:
        if any(p in optimizer.state for p in parameters):
            optimizer.changed_models = {**optimizer.changed_models, id(model): model}


def refuse_late_weights(optimizer: Optimizer) -> None:
    """Before a step: refuse a weight with a gradient that came too late for every optimiser."""
    for model in optimizer.changed_models.values():
        for path, p in model.named_parameters():
            is_late = p.has_grad and p.serial > optimizer.number
            if is_late and not any(p in other.state for other in OPTIMIZERS):
                raise ValueError(
                    f"{type(model).__name__}.{path} was made at {p.line}, after the optimiser, "
                    "which therefore does not train it. Make each weight once, in __init__, and "
                    f"the optimiser after that. {NOT_A_WEIGHT}"
                )
