"""The compiled step: picks the program that fits a call, and traces a new one if none does."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import nn
from ..engine.arrays import QUIET
from ..engine.conversion import to_numbers
from ..engine.storage import add_grad
from ..engine.value import Value
from ..structure.names import array_names
from .emit import Writer
from .plan import Planner, updates_inline
from .tracing import checked_trace, is_live

_MOST_PROGRAMS = 64  # the oldest make way, so that changing shapes do not fill the memory
_MOST_PER_SHAPE = 4


def jit(loss_fn: Callable[..., Value], optimizer: nn.Optimizer) -> CompiledStep:
    """Compile a training step: forward, backward and update as straight-line NumPy.

    `step(*arrays)` returns the loss as a float, and does the same as this:

        optimizer.zero_grad(); loss = loss_fn(*arrays); loss.backward(); optimizer.step()

    What it cannot be sure to do the same, it refuses with a `CompileError`.
    """
    if not callable(loss_fn) or not isinstance(optimizer, nn.Optimizer):
        raise TypeError("jit takes a function that returns the loss, then an optimiser")
    return CompiledStep(loss_fn, optimizer)


class CompiledStep:
    def __init__(self, loss_fn: Callable[..., Value], optimizer: nn.Optimizer) -> None:
        self.loss_fn, self.optimizer = loss_fn, optimizer
        self.n_traces = 0
        self._programs: dict[Any, list[_Program]] = {}
        self._latest: _Program | None = None

    @property
    def source(self) -> str:
        """The code that the latest call ran."""
        return self._latest.source if self._latest else "# Call the step once to trace it.\n"

    def __call__(self, *args: Any) -> float:
        try:
            programs = self._programs[tuple([(x.shape, x.dtype, type(x)) for x in args])]
        except (AttributeError, KeyError):  # not all plain arrays, or not seen before
            args = tuple(map(_prepared, args))
            programs = self._programs_for(args)
        for program in programs:
            if program.watch_holds():
                break
        else:
            program = _Program(self.loss_fn, args, self.optimizer)
            programs[:] = [program, *programs[: _MOST_PER_SHAPE - 1]]
            self.n_traces += 1
        self._latest = program
        return program.run(args)

    def _programs_for(self, args: Sequence[Any]) -> list[_Program]:
        key = tuple(map(_signature, args))
        if key not in self._programs and len(self._programs) >= _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return self._programs.setdefault(key, [])


def _prepared(arg: Any) -> Any:
    """Arrays, and anything like one, as plain arrays. Settings such as text stay as they are."""
    if isinstance(arg, Value) and arg.requires_grad:
        raise TypeError("a compiled step takes plain data. Let the function close over its Values")
    if type(arg) is np.ndarray and arg.ndim and arg.dtype.kind in "fiub":
        return arg
    if isinstance(arg, list | tuple) or hasattr(arg, "__array__"):
        return to_numbers(arg)
    return arg


def _signature(arg: Any) -> Any:
    if isinstance(arg, np.ndarray):
        return arg.shape, arg.dtype, np.ndarray
    if is_live(arg):
        return float
    return (type(arg), arg) if isinstance(arg, int | str | None) else _Same(arg)


class _Same:
    """Stands in a key for one very object, and keeps it alive so that its id stays its own."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __hash__(self) -> int:
        return id(self.thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.thing is self.thing


class _Program:
    """One trace, as code."""

    def __init__(self, loss_fn: Any, args: Sequence[Any], optimizer: nn.Optimizer) -> None:
        trace, watch = checked_trace(loss_fn, args, optimizer)
        names = _argument_names(loss_fn, len(args))
        leaf_names = array_names(trace.nodes, watch.arrays) | watch.names
        plan = Planner(trace, optimizer, names, leaf_names).plan()
        given = [
            f"{name} = {np.result_type(x)}{list(np.shape(x))}"
            if is_live(x)
            else f"{name} = {x!r:.40}"
            for name, x in zip(names, args, strict=True)
        ]
        writer = Writer(plan, _remarks(given, sorted(watch.tallies), optimizer))
        self.source, self.watch_holds, self.optimizer = writer.source, watch.holds, optimizer
        exec(compile(self.source, "<compiled step>", "exec"), writer.scope.globals)
        self.function = writer.scope.globals["step"]

        # The engine widens small integers, so the code expects them widened.
        self.as_given = len(plan.arguments) == len(args) and all(
            term.dtype == np.result_type(args[i]) for i, term in plan.arguments.items()
        )
        self.positions = list(plan.arguments)
        self.getters = [slot.get for _, slot in plan.slots]
        slot_of = dict(plan.slots)
        self.putters = [slot_of[term].put for term in plan.returned]
        self.receivers = [
            (leaves, g.shape != leaves[0].shape, g in writer.buffer_of)
            for g, leaves in plan.gradients
        ]
        self.spent = (optimizer.number,)
        self.trained = set(optimizer.parameters)
        self.inline = updates_inline(optimizer)
        reached = {leaf for _, leaves in plan.gradients for leaf in leaves}
        self.to_clear = [p for p in optimizer.parameters if p not in reached or not self.inline]
        self.simple = self.inline and all(
            leaves[0] in self.trained and not packed for leaves, packed, _ in self.receivers
        )
        self.leaves = [leaves[0] for leaves, _, _ in self.receivers]

    def run(self, args: Sequence[Any]) -> float:
        if not self.as_given:
            args = [to_numbers(args[i]) for i in self.positions]
        inputs = [get() for get in self.getters]
        try:
            loss, *results = QUIET.copy().run(self.function, *args, *inputs)
        except BaseException:  # as eagerly, and the last gradients' buffers may be half overwritten
            self.optimizer.zero_grad()
            raise
        for p in self.to_clear:
            p.zero_grad()
        if self.simple:
            for leaf, g in zip(self.leaves, results):  # noqa: B905
                leaf.raw_grad, leaf.used_by = g, self.spent
        else:
            self._hand_out(results[: len(self.leaves)])
        if self.putters:
            for put, new in zip(self.putters, results[len(self.leaves) :], strict=True):
                put(new)
        if not self.inline:
            self.optimizer.step()
        return loss  # type: ignore[no-any-return]

    def _hand_out(self, gradients: list[Any]) -> None:
        for (leaves, packed, reused), g in zip(self.receivers, gradients, strict=True):
            spent = self.inline and leaves[0] in self.trained
            if reused and not spent:  # it has to outlast the next step, to be added to
                g = g.copy()
            for leaf, own in zip(leaves, g.tolist() if packed else [g], strict=True):
                if spent:
                    leaf.raw_grad, leaf.used_by = own, self.spent
                else:
                    add_grad(leaf, own)


def _argument_names(function: Callable[..., Any], n: int) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [*names, *["arg"] * n][:n]


def _remarks(given: list[str], tallies: list[str], optimizer: nn.Optimizer) -> list[str]:
    return [
        f"One training step, traced for {', '.join(given) or 'no arguments'}.",
        "Read at every step: the arguments, the parameters and the learning rate.",
        "Traced again on a change: shapes, the optimiser's other settings, and the numbers, arrays",
        "  and objects that the function reaches through its closure, globals and attributes.",
        "Fixed at tracing: what it reads from files, the clock or installed packages. Its prints",
        "  and other side effects do not happen again.",
        *(f"  Also fixed: what it adds to {name}." for name in tallies),
        *([] if updates_inline(optimizer) else ["The optimiser's own step() runs after this."]),
    ]


_OUR_MODULES = (nn.MLP, nn.Layer, nn.Perceptron, nn.Sequential, nn.Dropout, nn.Embedding)
_OUR_LOSSES = (nn.mse, nn.cross_entropy, nn.binary_cross_entropy, nn.hinge)


def is_library_code(model: Any, loss: Any, optimizer: Any) -> bool:
    """Whether a step of these three runs none of the user's code, and so is sure to compile."""
    if isinstance(loss, functools.partial) and not loss.args:
        loss = loss.func
    if type(model) not in _OUR_MODULES or type(optimizer) not in (nn.SGD, nn.Adam):
        return False
    for _, module in model.named_modules():
        parts = [*vars(module).values(), *getattr(module, "layers", ())]
        is_function = (callable(x) and not isinstance(x, nn.Module) for x in parts)
        if type(module) not in _OUR_MODULES or any(is_function):
            return False
        if any(isinstance(x, Value) and (x.hooks or x.op is not None) for x in parts):
            return False
    return any(loss is ours for ours in _OUR_LOSSES)
