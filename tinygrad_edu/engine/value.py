"""A Value is the record of one op call: what came out, and what went in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from sys import _getframe
from types import CodeType
from typing import Any

import numpy as np

from . import copying, custom, ops
from .backward import backward
from .evaluate import evaluate
from .mode import ModuleCall, current_mode, tracing
from .numbers import holds_values, to_floats, to_numbers
from .op import Data, Op, Params
from .operators import Operators
from .ops.layout import gathered
from .source import USER_FILES, SourceLine, locate, user_site
from .storage import GradState

Hook = Callable[[Data], Data | None]

NO_PARAMS: Params = {}
PLAIN: Params = {"made_by": None}  # marks a constant that came in as a plain number or array

next_serial = count().__next__
_blank = object.__new__
_UNSET = GradState.UNSET


class Value(Operators):
    """A number or an array that remembers how it was computed.

    >>> w = Value(3.0)
    >>> (w * w + w).backward()
    >>> w.grad
    7.0
    """

    __slots__ = (
        "__weakref__", "_code", "_inputs", "_offset", "_second_input", "_second_seen", "_seen",
        "call", "hooks", "label", "params", "serial",
    )  # fmt: skip

    params: Params  # the op's settings, such as an axis
    label: str | None
    serial: int  # nodes are numbered as they are made, so inputs always come first
    call: ModuleCall | None  # the module that was running
    hooks: tuple[Hook, ...]
    _inputs: Any
    _seen: Any
    _second_input: Any
    _second_seen: Any
    _code: CodeType | SourceLine
    _offset: int

    def __init__(self, data: Any, label: str | None = None, requires_grad: bool = True) -> None:
        """Make a leaf from a number, a nested list or an array, or join a list of Values."""
        if not isinstance(label, str | None):
            raise TypeError(f"a label is text, not {label!r}. For several numbers, pass a list")
        if type(data) is float or not holds_values(data):
            self._fill(to_floats(data), None, (), (), NO_PARAMS, requires_grad)
        elif not (joined := as_value(data)).requires_grad and requires_grad and not tracing():
            self._fill(to_floats(joined.raw), None, (), (), NO_PARAMS, True)  # constants only
        else:  # become the node that joins them, so that no graph is cut
            if joined is data or not requires_grad:
                joined = (ops.identity if requires_grad else ops.detach)(joined)
            record = joined.op, joined.inputs, joined.seen, joined.params
            self._fill(joined.raw, *record, requires_grad)
        self.label = label

    def _fill(
        self,
        data: Data,
        op: Op | None,
        inputs: tuple[Value, ...],
        seen: tuple[Data, ...],
        params: Params,
        requires_grad: bool,
    ) -> Value:
        self.raw, self.raw_grad, self.grad_state = data, None, _UNSET
        self.op, self._inputs, self._seen, self.params = op, inputs, seen, params
        self.requires_grad, self.label, self.hooks = requires_grad, None, ()
        mode = current_mode()
        self.serial, self.call = next_serial(), mode.call
        self._code, self._offset = mode.site or user_site()
        return self

    # The forward pass.

    @staticmethod
    def apply(op: Op, args: Sequence[Any], params: Params) -> Value:
        """Run `op`, and record the call as a new node."""
        if op.kind == "custom":
            params = custom.own_params(op, len(args), params)
        inputs: list[Value] = []
        seen: list[Data] = []
        for arg in args:
            value = arg if type(arg) is Value else as_value(arg)
            # The gradient belongs to the numbers seen now, so take a copy of any that can change.
            # Indexing needs only the shape later; a copy per slice would make a loop quadratic.
            seen.append(value.raw if op is ops.index and not seen else value.snapshot())
            inputs.append(value)
        requires_grad = False
        for i in op.differentiable(len(inputs)):
            requires_grad = requires_grad or inputs[i].requires_grad
        if not requires_grad and _lacks_floats(op, seen):
            return Value.apply(op, [ops.astype(x, dtype="float64") for x in inputs], params)

        out = evaluate(op, seen, params)
        if op is ops.index and inputs[0].is_writable:
            out = to_numbers(out)

        mode = current_mode()
        if mode.on_read is None:  # unless it is being traced, a cut graph lets go of its past
            if not mode.recording:
                made_by = inputs[0].made_by if op.kind == "layout" else op
                return _blank(Value)._fill(out, None, (), (), {"made_by": made_by}, False)
            if op is ops.detach:
                return _blank(Value)._fill(out, op, (), (), {"made_by": inputs[0].made_by}, False)
        requires_grad = requires_grad and mode.recording
        return _blank(Value)._fill(out, op, tuple(inputs), tuple(seen), params, requires_grad)

    def _apply_small(self, op: Op, other: Any = None) -> Value:
        """`apply` for one or two inputs, with the engine's one fast path: when they are floats.

        Such a node keeps its inputs in slots of their own, which halves its memory.
        """
        if type(other) is not Value and len(op.rules) == 2:
            other = as_value(other)
        x, y = self.raw, 0.0 if other is None else other.raw
        if type(x) is float and type(y) is float and (mode := current_mode()).recording:
            forward: Any = op.on_floats
            try:
                out = forward(x) if other is None else forward(x, y)
            except (ArithmeticError, ValueError):
                pass  # Python refuses 1/0 and log(0). NumPy, below, answers with inf or nan.
            else:
                node = _blank(Value)
                node.raw, node.raw_grad, node.grad_state = out, None, _UNSET
                node.op, node._inputs, node._second_input = op, self, other
                node.params, node._seen, node._second_seen = NO_PARAMS, x, y
                node.requires_grad = self.requires_grad or (
                    other is not None and other.requires_grad
                )
                node.label, node.hooks = None, ()
                node.serial, node.call = next_serial(), mode.call
                frame = _getframe(2)
                node._code, node._offset = frame.f_code, frame.f_lasti
                if node._code.co_filename not in USER_FILES:
                    node._code, node._offset = user_site()
                return node
        return Value.apply(op, (self,) if other is None else (self, other), NO_PARAMS)

    def _reflected(self, op: Op, other: Any) -> Value:
        return as_value(other)._apply_small(op, self)

    # The record.

    def passes_to(self, i: int, source: Value) -> bool:
        """Whether a gradient flows from this node back to `source`, its input `i`."""
        return source.requires_grad and self.op is not None and self.op.has_rule(i)

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The Values that the op was given. A leaf has none."""
        if type(self._inputs) is tuple:
            return self._inputs
        return (self._inputs,) if self._second_input is None else (self._inputs, self._second_input)

    @property
    def seen(self) -> tuple[Data, ...]:
        """The numbers that the inputs held when the op ran."""
        if type(self._inputs) is tuple:
            return self._seen  # type: ignore[no-any-return]
        return (self._seen,) if self._second_input is None else (self._seen, self._second_seen)

    def inputs_as_seen(self) -> tuple[Value, ...]:
        """`inputs`, with a stand-in holding the old numbers for any leaf that has changed since."""
        return tuple(
            x
            if x.raw is then or np.array_equal(x.raw, then, equal_nan=True)
            else _blank(Value)._fill(then, ops.identity, (x,), (then,), NO_PARAMS, x.requires_grad)
            for x, then in zip(self.inputs, self.seen, strict=True)
        )

    @property
    def made_by(self) -> Op | None:
        """The op that computed these numbers, whatever moved them since, even under `no_grad`."""
        node = self
        while node.op is not None and node.op.kind == "layout" and node.inputs:
            node = node.inputs[0]
        return node.params.get("made_by", node.op)  # type: ignore[no-any-return]

    @property
    def declared(self) -> bool:
        """Whether this is a leaf made with `Value(...)`, rather than a result or a plain number."""
        return self.op is None and "made_by" not in self.params

    @property
    def source(self) -> SourceLine:
        """That line in full: its `path`, `number` and `text`."""
        code = self._code
        return code if isinstance(code, SourceLine) else locate(code, self._offset)

    @property
    def line(self) -> str:
        """The line of the user's code that made this node, as "file.py:12"."""
        return str(self.source)

    @property
    def module(self) -> Any:
        """The innermost module that was running when this node was made, or None."""
        return self.call.module if self.call else None

    # The backward pass.

    def backward(self, g: Any = None) -> None:
        """Fill in `.grad` for every Value that this one depends on.

        `g` is the gradient to start from. It is 1 for a scalar, and a tensor has to be given one.
        """
        backward(self, None if g is None else to_floats(as_value(g).raw))

    def register_hook(self, hook: Hook) -> Callable[[], None]:
        """Call `hook(g)` as the gradient passes; what it returns, unless None, goes on instead.

        Returns a function that removes the hook.
        """
        if not self.requires_grad:
            raise ValueError("no gradient ever passes a constant, so the hook would never run")
        self.hooks = (*self.hooks, hook)

        def remove() -> None:
            self.hooks = tuple(other for other in self.hooks if other is not hook)

        return remove

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self),), copying.state_of(self)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        copying.restore(self, state)


def as_value(given: Any) -> Value:
    """A Value as it is, a list of Values stacked into one, and plain numbers as a constant."""
    if isinstance(given, Value):
        return given
    if type(given) is not float and holds_values(given):
        return gathered(given)  # type: ignore[no-any-return]
    return _blank(Value)._fill(to_numbers(given), None, (), (), PLAIN, False)


def _lacks_floats(op: Op, inputs: list[Data]) -> bool:
    """Whether this is arithmetic on masks or indices alone, where True + True has to be 2."""
    if op.kind in ("layout", "logical", "custom"):
        return False
    return all(np.result_type(x).kind != "f" for x in inputs)
