"""The care that a user's own op needs, since it may do anything with its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NoReturn

import numpy as np

from .mode import switched
from .numbers import holds_values, settle, shape_of, to_floats
from .op import Data, Op, Operand, Params
from .ops.layout import identity


class RuleError(ValueError):
    """A derivative rule returned something that cannot be its input's gradient."""


class OpaqueRuleError(TypeError):
    """A rule that only runs on plain numbers was needed as a graph."""


class OpaqueRule(Op):
    """A rule that cannot run on Values, wrapped as one op: it has a value but no derivative."""

    def __init__(self, op: Op, i: int, reason: str) -> None:
        self.message = (
            f"the rule for input {i} of the op '{op.name}' runs on plain numbers only ({reason}), "
            "so it gives first derivatives but cannot be differentiated again or compiled. "
            "Write it with operators and NumPy functions, and np.where in place of `if`"
        )

        def forward(g: Data, out: Data, *inputs: Data, **params: Any) -> Data:
            return op.run_rule(i, g, out, inputs, params)

        def refuse(*args: Data, **params: Any) -> NoReturn:
            raise OpaqueRuleError(self.message)

        super().__init__(f"{op.name}'", forward, *[refuse] * (len(op.rules) + 2))


def own_params(op: Op, n_inputs: int, params: Params) -> Params:
    """Check a call, and copy the settings that the caller could change before `backward`."""
    if n_inputs != len(op.rules):
        raise TypeError(
            f"the op '{op.name}' has {len(op.rules)} rule(s) but was given {n_inputs} input(s). "
            "Each input needs a rule, or None; pass settings by keyword"
        )
    if any(map(holds_values, params.values())):
        raise TypeError(f"pass Values to the op '{op.name}' by position, not by keyword")
    changeable = (np.ndarray, list, dict)
    return {k: deepcopy(v) if isinstance(v, changeable) else v for k, v in params.items()}


def _scratch(x: Data) -> Data:
    """A copy that the user's function may write to. NumPy scalars make 1/0 give inf."""
    return np.array(x)[()]


@np.errstate(all="ignore")
def evaluate(op: Op, inputs: Sequence[Data], params: Params) -> Data:
    result = op.forward(*map(_scratch, inputs), **params)
    if holds_values(result):
        raise TypeError(
            f"the forward function of the op '{op.name}' used a Value, which its rules would "
            "miss. Pass that Value in as an input"
        )
    if result is None:
        raise TypeError(f"the forward function of the op '{op.name}' returned nothing")
    out = to_floats(result)
    dtypes = {x.dtype for x in inputs if shape_of(x) and x.dtype.kind == "f"}
    if shape_of(out) and dtypes == {np.dtype(np.float32)}:  # no scalar input may promote it
        out = settle(out.astype(np.float32, copy=False))
    return out


def _refuse_read(value: Any, how: str) -> NoReturn:
    raise TypeError(f"it uses {how}")


def run_rule(op: Op, i: int, g: Data, out: Data, inputs: Sequence[Data], params: Params) -> Data:
    if isinstance(g, Operand):
        try:
            with switched(on_read=_refuse_read):
                share = op.run_rule(i, g, out, inputs, params)
        except Exception as error:  # whatever stopped it, the same rule may work on numbers
            reason = str(error).split(". ")[0]
            share = OpaqueRule(op, i, reason)(g, out, *inputs, **params)
    else:
        share = op.run_rule(i, _scratch(g), _scratch(out), [*map(_scratch, inputs)], params)
    rule = f"the rule for input {i} of the op '{op.name}'"
    if share is None:
        raise RuleError(f"{rule} returned nothing. Is a `return` missing?")
    if not isinstance(share, Operand):
        share = to_floats(share)
    if not _fits(shape_of(share), i, shape_of(out), [shape_of(x) for x in inputs]):
        raise RuleError(
            f"{rule} returned shape {shape_of(share)}, but that input has shape "
            f"{shape_of(inputs[i])}. A gradient has the shape of the input it belongs to"
        )
    return same_kind(share, g)


def same_kind(share: Data, g: Data) -> Data:
    """`share` as a Value if `g` is one, and as plain numbers if not."""
    if isinstance(g, Operand):
        return share if isinstance(share, Operand) else g.apply(identity, [share], {})
    return share.snapshot() if isinstance(share, Operand) else share


def _fits(
    shape: tuple[int, ...], i: int, out: tuple[int, ...], inputs: list[tuple[int, ...]]
) -> bool:
    """A gradient has its input's shape, or the shape the other inputs broadcast that input to."""
    if shape == inputs[i]:
        return True
    try:
        return shape == np.broadcast_shapes(*inputs)
    except ValueError:  # as for the bias of an op like x @ w + b
        stretched = zip(reversed(inputs[i]), reversed(out), strict=False)
        return (
            shape == out and len(inputs[i]) <= len(out) and all(n in (1, m) for n, m in stretched)
        )
