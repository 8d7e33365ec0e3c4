"""An op is a record: a name, a forward function and one derivative rule per input."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

Data: TypeAlias = Any  # a float or an array; in a rule, also a Value
Params: TypeAlias = Mapping[str, Any]
Rule: TypeAlias = Callable[..., Data]
Kind: TypeAlias = Literal[
    "elementwise",  # each output element depends on the matching input elements
    "reduction",  # combines the elements along an axis
    "layout",  # moves or repeats elements without changing them
    "matrix",  # linear algebra
    "logical",  # a mask, which has no gradient
    "random",  # fresh noise on every call
    "custom",  # the user's own
]

BUILT_IN: dict[str, Op] = {}


class Operand:
    """Anything that knows how to apply an op to itself. It lets ops work without knowing Value."""

    __slots__ = ()

    raw: Data
    requires_grad: bool

    @staticmethod
    def apply(op: Op, args: Sequence[Any], params: Params) -> Any:
        raise NotImplementedError

    def read(self, how: str) -> Data:
        raise NotImplementedError

    def snapshot(self) -> Data:
        raise NotImplementedError


class Op:
    """A differentiable operation.

    `rule(g, out, *inputs, **params)` turns `g`, the gradient at the output, into the gradient at
    one input. Written with operators and NumPy, one rule serves every order of derivative. A rule
    of `None` marks an input that has no gradient.

    >>> square = Op("square", lambda x: x * x, lambda g, out, x: g * 2 * x)
    >>> square(3.0)
    9.0
    """

    def __init__(self, name: str, forward: Callable[..., Data], *rules: Rule | None) -> None:
        functions = [forward, *(rule for rule in rules if rule is not None)]
        if not isinstance(name, str) or not rules or not all(map(callable, functions)):
            raise TypeError(
                "an op needs a name, a forward function and one rule per input, as in "
                'Op("square", lambda x: x * x, lambda g, out, x: g * 2 * x)'
            )
        self.name = name
        self.forward = forward
        self.rules = rules
        self._with_rules = tuple(i for i, rule in enumerate(rules) if rule is not None)
        self.kind: Kind = "custom"
        self.on_floats: Callable[..., float] | None = None  # `forward` again, without NumPy
        self.kink = ""  # the slope it takes where it has no derivative

    def __call__(self, *args: Any, **params: Any) -> Data:
        """Record a node if any argument is a Value; on plain numbers, just compute."""
        for arg in args:
            if isinstance(arg, Operand):
                return arg.apply(self, args, params)
        return self.forward(*args, **params)

    def differentiable(self, n_inputs: int) -> Sequence[int]:
        """Which of so many inputs a gradient passes back to."""
        return self._with_rules if n_inputs >= len(self.rules) else self._with_rules[:n_inputs]

    def has_rule(self, i: int) -> bool:
        return i in self._with_rules

    def run_rule(self, i: int, g: Data, out: Data, inputs: Sequence[Data], params: Params) -> Data:
        rule = self.rules[i]
        assert rule is not None
        return rule(g, out, *inputs, **params)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __str__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: object) -> Op:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self.kind == "custom":
            return Op, (self.name, self.forward, *self.rules)
        return _built_in_named, (self.name,)


def built_in(
    kind: Kind,
    name: str,
    forward: Callable[..., Data],
    *rules: Rule | None,
    on_floats: Callable[..., float] | None = None,
    kink: str = "",
    cls: type[Op] = Op,
) -> Op:
    """Declare one of the library's ops, and enter it in the table that docs and tests read."""
    op = BUILT_IN[name] = cls(name, forward, *rules)
    op.kind, op.on_floats, op.kink = kind, on_floats, kink
    return op


def _built_in_named(name: str) -> Op:
    return BUILT_IN[name]
