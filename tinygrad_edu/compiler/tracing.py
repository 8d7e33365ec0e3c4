"""Runs the loss function on stand-ins for its arguments, and refuses what a trace would miss."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.graph import nodes_of
from ..engine.mode import switched
from ..engine.node import next_serial
from ..engine.ops.noise import rewinding_noise
from ..engine.pitfalls import start_gradient
from ..engine.source import locate, user_frame
from ..engine.user_ops import OpaqueRule
from ..engine.value import Value, as_value
from ..nn import Optimizer
from .watch import Watch

MAX_NODES = 2_000_000


class CompileError(RuntimeError):
    """The step cannot be compiled so that it is sure to agree with the eager one."""


def is_live(arg: Any) -> bool:
    """Whether an argument may change from call to call without a new trace."""
    return isinstance(arg, np.ndarray | float | np.number)


@dataclass
class Trace:
    loss: Value
    nodes: list[Value]
    arguments: dict[int, Value]  # the stand-ins, by position
    start: int  # a node with a lower serial was made before the function ran

    @property
    def leaves(self) -> list[Value]:
        """The leaves from outside the function, whose numbers are read anew at every step."""
        return [x for x in self.nodes if x.serial < self.start and x.op is None]

    def varying(self, nodes: list[Value]) -> set[Value]:
        """Those of the ordered `nodes` whose numbers may differ at the next step."""
        found = set(self.arguments.values())
        for x in nodes:
            if x.serial < self.start:
                varies = x.op is None
            else:
                varies = x.op is ops.dropout_mask or not found.isdisjoint(x.inputs)
            if varies:
                found.add(x)
        return found


def checked_trace(
    function: Callable[..., Any], args: Sequence[Any], optimizer: Optimizer
) -> tuple[Trace, Watch]:
    """A trace, and the watch that says how long it stays true."""
    roots = {
        "the function": function,
        **{f"argument {i}": x for i, x in enumerate(args) if not is_live(x)},
    }
    before = Watch(roots, optimizer)
    if before.iterators:
        raise CompileError(
            f"the function uses the iterator {before.iterators[0]}, which a compiled step would "
            "not advance. Take its next item outside, and pass that in"
        )
    trace = _trace(function, args)
    if name := before.drawn_from():
        raise CompileError(
            f"the function draws random numbers from {name}, and a compiled step would use the "
            "same ones for ever. Draw them outside and pass them in, or use nn.Dropout"
        )
    if name := before.changed():
        raise CompileError(
            f"the function changes {name}, which a compiled step would not do again. "
            "Make that change outside the function"
        )
    _refuse_untraceable(trace)
    _refuse_differences(trace, _trace(function, args))
    _refuse_other_loss(trace, function, args)

    modules = {id(call.module): call.module for call in {x.call for x in trace.nodes} if call}
    met = [*modules.values(), *trace.leaves]
    if before.covers(met):
        return trace, before
    return trace, Watch({**roots, "the model": tuple(met)}, optimizer)


def _trace(function: Callable[..., Any], args: Sequence[Any]) -> Trace:
    start = next_serial()
    arguments = {i: as_value(x) for i, x in enumerate(args) if is_live(x)}
    trace = Trace(as_value(0.0), [], arguments, start)
    refusals: list[CompileError] = []

    def on_read(value: Value, how: str) -> None:
        if how == ".grad" or value in trace.varying(nodes_of(value, since=start)):
            frame = user_frame()
            line = locate(frame.f_code, frame.f_lasti)
            refusals.append(
                CompileError(
                    f"cannot compile {line}, `{line.text}`: {how} takes numbers out of the graph, "
                    "and a compiled step would keep today's for ever. Compute with the Value "
                    "itself, with np.where in place of `if` and .detach() in place of .data"
                )
            )
            raise refusals[0]

    try:
        with switched(recording=True, on_read=on_read), rewinding_noise():
            loss = function(*(arguments.get(i, x) for i, x in enumerate(args)))
    finally:
        if refusals:  # even if the function, or NumPy, caught it
            raise refusals[0]
    if not isinstance(loss, Value) or not loss.requires_grad:
        raise CompileError("the function must return a loss that depends on the parameters")
    start_gradient(loss, None)  # refuses a loss of more than one number
    trace.loss, trace.nodes = loss, nodes_of(loss, since=start)
    return trace


def refuse_opaque(nodes: list[Value]) -> None:
    for node in nodes:
        if isinstance(node.op, OpaqueRule):
            raise CompileError(node.op.message)


def _refuse_untraceable(trace: Trace) -> None:
    if len(trace.nodes) > MAX_NODES:
        raise CompileError(
            f"the graph has over {MAX_NODES:,} nodes. Use tensors, or smaller batches"
        )
    refuse_opaque(trace.nodes)
    masks = []
    for node in trace.nodes:
        if node.hooks:
            raise CompileError(
                f"the Value made at {node.line} has a hook, which needs an eager step"
            )
        if node.serial < trace.start and node.op is not None and node.requires_grad:
            raise CompileError(
                f"the Value made at {node.line} was computed before the function ran, so it would "
                "not follow the parameters. Compute it inside the function"
            )
        if node.op is ops.index and node.serial > trace.start:
            masks += [(node, x) for x in node.inputs[1:] if x.dtype.kind == "b"]
    varying = trace.varying(trace.nodes) if masks else set()
    for node, mask in masks:
        if mask in varying:
            raise CompileError(
                f"cannot compile {node.line}, `{node.source.text}`: indexing with a mask gives a "
                "shape that depends on the numbers. Use np.where(mask, x, 0) instead"
            )


def _refuse_differences(first: Trace, second: Trace) -> None:
    twin = dict(zip(second.nodes, first.nodes, strict=False))
    stand_ins = set(first.arguments.values())
    for b, a in twin.items():
        if a is b:
            continue
        same = min(a.serial - first.start, b.serial - second.start) > 0
        if a.op is None:
            same = same and b.op is None and (a in stand_ins or _same(a.raw, b.raw))
        else:
            same = same and b.op is not None and a.op.name == b.op.name
            same = same and _same(a.params, b.params) and a.requires_grad == b.requires_grad
            same = same and [id(twin[x]) for x in b.inputs] == [*map(id, a.inputs)]
        if not same or (a is first.loss) != (b is second.loss):
            raise CompileError(
                f"the function gave two different traces, first at {a.line}, `{a.source.text}`. "
                "If it draws noise or keeps state, do that outside and pass the result in"
            )


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b, equal_nan=np.asarray(a).dtype.kind == "f")
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    return bool(a == b or (a != a and b != b))


def _refuse_other_loss(trace: Trace, function: Callable[..., Any], args: Sequence[Any]) -> None:
    """Plain arrays do a few things that Values do not: small integers wrap around, for one."""
    if not trace.arguments:
        return
    try:
        with switched(recording=True), rewinding_noise(), np.errstate(all="ignore"):
            eager = function(*(x.copy() if isinstance(x, np.ndarray) else x for x in args)).item()
    except (AttributeError, TypeError):  # it is written for Values alone, as in X.relu()
        return
    traced = trace.loss.item()
    if math.isfinite(eager) and not math.isclose(eager, traced, rel_tol=1e-3, abs_tol=1e-6):
        raise CompileError(
            f"the function gives {eager:g} on plain arrays but {traced:g} on Values. "
            "If an argument holds integers or booleans, convert it to floats first"
        )
