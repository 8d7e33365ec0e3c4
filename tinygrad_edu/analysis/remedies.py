"""What to do about a nan or inf, by the op that made it."""

from __future__ import annotations

import math

from ..engine.provenance import made_by
from ..engine.value import Value

_SMALLER = "scale the inputs down, or lower the learning rate if the weights have blown up"
_LOGS = ("log", "log2", "log10", "log1p")
_DOMAINS = {
    "sqrt": "0 or more",
    "arcsin": "between -1 and 1",
    "arccos": "between -1 and 1",
    "arctanh": "strictly between -1 and 1",
    "arccosh": "1 or more",
}


def remedy_for_input(leaf: Value, is_parameter: bool) -> str:
    if is_parameter:
        return "an earlier update spoiled it; start again with a lower learning rate"
    if made_by(leaf) is not None:
        return (
            f"it came out of {made_by(leaf)} before a detach or under no_grad; call find_nan there"
        )
    return "drop or fill in the missing and infinite values; np.isfinite finds them"


def remedy_for_forward(op: str, operands: tuple[float, ...], value: float) -> str:
    first, last = (operands[0], operands[-1]) if operands else (math.nan, math.nan)
    if op in _LOGS and math.isnan(value):
        return "a logarithm needs a positive number; check the sign of what goes in"
    if op in _LOGS:
        return (
            "the logarithm of 0 is -inf. For probabilities, pass the scores to nn.cross_entropy "
            "or log_softmax; otherwise add a small number first"
        )
    if op in _DOMAINS:
        return (
            f"{op} needs a number that is {_DOMAINS[op]}; clip its input if rounding pushed it out"
        )
    if op == "exp":
        return (
            "exp overflowed. In a softmax, subtract the largest score first, or use softmax or "
            f"nn.cross_entropy, which do; otherwise {_SMALLER}"
        )
    if (op in ("div", "mod") and last == 0) or (op == "pow" and first == 0):
        return "this divides by zero; add a small number to the divisor, or mask it out with where"
    if op == "pow" and math.isnan(value):
        return "a negative number has no fractional power; take abs first, or use np.cbrt"
    if op == "mean" and not operands:
        return "this is the mean of no numbers; is the batch or the selection empty?"
    if math.isinf(value) or any(abs(x) > 1e18 for x in operands):
        return f"the numbers grew too large for their type; {_SMALLER}"
    return f"{op} is not defined for this input; keep the input inside its domain"


def remedy_for_backward(op: str, operands: tuple[float, ...]) -> str:
    if op == "hook":
        return "a hook on this Value returns nan or inf; check what it divides by"
    if op == "pow" and operands[0] < 0:
        return "the slope by the exponent is a log of the base, so keep the base positive"
    if op in ("sqrt", "pow", "cbrt") and operands[0] == 0:
        return (
            "a root is vertical at 0; add a small number under it, as in sqrt(x + 1e-12), "
            "or use norm, which has slope 0 there"
        )
    if op in _DOMAINS:
        return f"{op} is vertical at the edge of its domain; clip its input a little inside"
    return (
        "the gradient overflowed, or the rule divides by zero here; "
        f"run tg.gradcheck if the op is your own, or else {_SMALLER}"
    )
