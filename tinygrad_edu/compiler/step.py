"""The compiled step: it runs the function, and then the program that fits what the function did."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .. import nn
from ..engine.mode import MODE, Mode
from ..engine.storage import overwrite
from ..engine.value import Value
from ..structure.names import array_names
from ..support.arguments import argument_names
from .deferred import Deferred
from .program import CompiledStep, Program
from .pure import PureStep
from .recording import Recording, Traces
from .trace import Trace, checked_loss, refuse_hooks


def jit(loss_fn: Callable[..., Value], optimizer: nn.Optimizer, pure: bool = False) -> CompiledStep:
    """Compile a training step: forward, backward and update as straight-line NumPy.

    `step(*args)` returns the loss as a float, and does the same as this:

        optimizer.zero_grad(); loss = loss_fn(*args); loss.backward(); optimizer.step()

    `loss_fn` runs at every step, and only its ops on Values are left to the compiled code.
    `pure=True` promises that it depends only on its arguments and the parameters, and skips that
    run, which is quicker.
    """
    if not callable(loss_fn) or not isinstance(optimizer, nn.Optimizer):
        raise TypeError("jit takes a function that returns the loss, then an optimiser")
    return (PureStep if pure else DeferringStep)(loss_fn, optimizer)


class DeferringStep(CompiledStep):
    def __init__(self, loss_fn: Callable[..., Value], optimizer: nn.Optimizer) -> None:
        super().__init__(loss_fn, optimizer)
        self._traces = Traces()

    def __call__(self, *args: Any) -> float:
        self.optimizer.zero_grad()
        recording = Recording(self._traces)
        token = MODE.set(Mode(defer=recording))
        assignments: dict[Value, Value] = {}
        try:
            try:
                loss = checked_loss(self.loss_fn(*args))
            finally:
                MODE.reset(token)
                if recording.outdated:
                    assignments = recording.take_assignments()
            number = self._compiled(recording, loss, assignments, args)
        finally:
            for leaf, new in assignments.items():  # those that no program has seen to
                overwrite(leaf, new.raw)
        if number is None:
            self.source = f"# This step ran eagerly, because {recording.needs_eager!a}.\n"
            number = loss.item()
            loss.backward()
            self.optimizer.step()
        return number

    def _compiled(
        self, recording: Recording, loss: Value, assignments: dict[Value, Value], args: Any
    ) -> float | None:
        """Run the program for this recording. None if only an eager step would be right."""
        nodes, numbers, tape = recording.nodes, recording.numbers, recording.tape
        ending = recording.meet(loss)
        flags = tuple([x.requires_grad for x in nodes])
        if noted := [x for x in nodes if x.notes]:
            refuse_hooks(noted)
            _forget_early_gradients(noted)
        trained = self._trained_places(recording)
        if recording.needs_eager:
            return None

        assigned = tuple(map(recording.place_of, assignments.values()))
        key = ending, flags, trained, assigned
        program: Program | None = recording.entry.programs.get(key)
        if program is None and self._traces.is_full:
            recording.needs_eager = "the function has already given as many traces as are kept"
            return None
        if program is None or [numbers[i] for i in program.fixed] != [*program.fixed.values()]:
            self.n_traces += program is None
            self._traces.n_programs = self.n_traces
            fixed = _numbers_to_fix(recording, program)
            program = self._write(recording, loss, assignments, args, key, fixed, program)
        while (number := program.run(nodes, numbers, assignments)) is None:
            program.guarded = True
            program = self._write(recording, loss, assignments, args, key, program.fixed, program)
        self.source = program.source
        tape.loss, tape.requires_grad = recording.place_of(loss), flags
        assignments.clear()
        return number

    def _trained_places(self, recording: Recording) -> tuple[int | None, ...]:
        """The places of the parameters, if the program is to update them."""
        places = []
        for p in self.optimizer.parameters:
            place = recording.places.get(p)
            places.append(place)
            if p.raw_grad is not None:
                recording.needs_eager = "the function itself uses the parameters' gradients"
            elif place is not None and p.raw is not recording.numbers[place]:
                recording.meet(p)  # it looks whether the numbers have changed
        return tuple(places) if self._updates_inline() else ()

    def _write(
        self,
        recording: Recording,
        loss: Value,
        assignments: dict[Value, Value],
        args: Sequence[Any],
        key: Any,
        fixed: dict[int, Any],
        earlier: Program | None,
    ) -> Program:
        inputs = {x: i for x, i in recording.places.items() if i not in fixed}
        given = dict(zip(argument_names(self.loss_fn), args, strict=False))
        arrays = {name: x for name, x in given.items() if type(x) is np.ndarray}
        names = array_names([*inputs], arrays)
        trace = Trace(loss, [*assignments.values()], inputs, recording.start, names)
        program = Program(self, trace, guarded=earlier is not None and earlier.guarded)
        program.fixed, program.rewrites = fixed, earlier.rewrites + 1 if earlier else 0
        recording.entry.programs[key] = program
        return program


def _numbers_to_fix(recording: Recording, earlier: Program | None) -> dict[int, Any]:
    """The plain numbers that are written into the code, as the 2 of x ** 2 is, by place.

    At first, all of them. Those that change become inputs, and if yet others change, all do.
    """
    numbers = recording.numbers
    if earlier is not None:
        unchanged = {i: x for i, x in earlier.fixed.items() if numbers[i] == x}
        return {} if earlier.rewrites else unchanged
    return {
        i: numbers[i]
        for x, i in recording.places.items()
        if x.op is None and x.origin is None and not x.shape and not x.requires_grad
    }


def _forget_early_gradients(nodes: list[Value]) -> None:
    """Reading `.grad` inside the function leaves zeros there, which would hide the gradient."""
    for node in nodes:
        if type(node) is Deferred:
            with suppress(AttributeError):
                del node.raw_grad


_OUR_LOSSES = (nn.mse, nn.cross_entropy, nn.binary_cross_entropy, nn.hinge)


def is_library_code(model: Any, loss: Any, optimizer: Any) -> bool:
    """Whether a step of these three runs none of the user's code, and so is sure to be pure."""
    if isinstance(loss, functools.partial) and not loss.args:
        loss = loss.func
    if not isinstance(model, nn.Module) or type(optimizer) not in (nn.SGD, nn.Adam):
        return False
    for _, module in model.named_modules():
        parts = [*vars(module).values(), *getattr(module, "layers", ())]
        is_function = (callable(x) and not isinstance(x, nn.Module) for x in parts)
        if not type(module).declaration.built_in or any(is_function):
            return False
        if any(isinstance(x, Value) and (x.hooks or x.op is not None) for x in parts):
            return False
    return any(loss is ours for ours in _OUR_LOSSES)
