"""An op and its rules in symbols.

A rule is run on named Values and the graph that it records is written out, so a formula always
shows what is really computed.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.arrays import Params
from ..engine.graph import nodes_of
from ..engine.mode import switched
from ..engine.op import Op, Operand
from ..engine.ops.layout import key_text
from ..engine.user_ops import OpaqueRule
from ..engine.value import Value, as_value
from ..support.text import number, shape_text


class Binding(IntEnum):
    """How tightly a formula holds together, and so whether it needs brackets inside another."""

    CONDITION = 0
    SUM = 1
    NEGATIVE = 2
    PRODUCT = 3
    POWER = 4
    ATOM = 5


@dataclass(frozen=True)
class Formula(Operand):
    text: str
    latex: str
    binding: Binding = Binding.ATOM
    constant: float | None = None  # set if the formula is just a number

    def within(self, binding: int) -> Formula:
        """This formula, in brackets if it binds less tightly than `binding`."""
        if self.binding >= binding:
            return self
        if self.binding == Binding.CONDITION:  # as a number: 1 where true, 0 where false
            return Formula(f"[{self.text}]", rf"\left[{self.latex}\right]")
        return Formula(f"({self.text})", rf"\left({self.latex}\right)")

    def _apply(self, op: Op, args: Sequence[Any], params: Params) -> Formula:
        """An op called on formulas gives the formula of its result."""
        return _written(op, args, params)

    def __str__(self) -> str:
        return self.text


_LATEX_ESCAPES = {c: "\\" + c for c in "_#$%&{} "} | {
    "\\": r"\backslash{}", "^": r"{\wedge}", "~": r"{\sim}", "<": "{<}", ">": "{>}",
    "-": r"\text{-}", "∂": r"\partial{}", "\n": r"\ ", "\r": r"\ ",
}  # fmt: skip


def latex_text(text: str) -> str:
    """`text` upright in maths mode, with nothing left in it that LaTeX would act on."""
    return rf"\mathrm{{{''.join(_LATEX_ESCAPES.get(c, c) for c in text)}}}"


def symbol(name: str) -> Formula:
    if name == "ŷ":
        return Formula(name, r"\hat{y}")
    simple = re.fullmatch(r"([A-Za-z])_?([0-9]*)", name)
    if simple:
        return Formula(name, f"{simple[1]}_{{{simple[2]}}}" if simple[2] else simple[1])
    is_one_word = re.fullmatch(r"[\w.∂/]+(\[.*\])?", name)
    return Formula(name, latex_text(name), Binding.ATOM if is_one_word else Binding.SUM)


def literal(x: float) -> Formula:
    text = number(x)
    mantissa, _, exponent = text.partition("e")
    latex = rf"{mantissa}\times 10^{{{exponent}}}" if exponent else text
    latex = latex.replace("inf", r"\infty").replace("nan", r"\mathrm{nan}")
    binding = Binding.NEGATIVE if x < 0 else Binding.PRODUCT if exponent else Binding.ATOM
    return Formula(text, latex, binding, float(x))


def forward_formula(node: Value, inputs: Sequence[Formula]) -> Formula:
    """The op call that made `node`, with `inputs` standing for its inputs."""
    assert node.op is not None
    return _written(node.op, inputs, node.params)


def rule_formula(
    node: Value, i: int, g: Formula, out: Formula, inputs: Sequence[Formula]
) -> Formula:
    """What the rule for input `i` passes back. A `literal` among `inputs` is worked in."""
    op = node.op
    assert op is not None
    with switched(recording=True):
        g_value, out_value = as_value(np.ones_like(node.raw, float)), as_value(node.raw)
        values = [as_value(x) for x in node.saved]
        result = as_value(op.run_rule(i, g_value, out_value, values, node.params))
    if isinstance(result.op, OpaqueRule):
        name = f"{op.name}'" if len(values) == 1 else f"∂{i}_{op.name}"
        return _simplified(ops.mul, [g, _call(name, inputs, {})], {})

    known = {g_value: g, out_value: out, **dict(zip(values, inputs, strict=True))}
    for step in nodes_of(result):
        if step in known:
            continue
        parts = [known[x] for x in step.inputs]
        numbers = np.ravel(step.raw)
        if step.op is not None and any(part.constant is None for part in parts):
            known[step] = _simplified(step.op, parts, step.params)
        elif numbers.size and (numbers == numbers[0]).all():
            known[step] = literal(numbers[0])
        else:
            known[step] = symbol(f"constant[{shape_text(step.shape)}]")
    return known[result]


def slope_formula(node: Value, i: int, out: Formula, inputs: Sequence[Formula]) -> Formula:
    """The local derivative of an elementwise op: its rule, for a gradient of 1."""
    return rule_formula(node, i, literal(1), out, inputs)


def _simplified(op: Op, parts: Sequence[Formula], params: Params) -> Formula:
    """Leave out what nobody would write: factors of 1, and the engine's bookkeeping."""
    constants = [part.constant for part in parts]
    if op.role == "product":
        if 0 in constants:
            return literal(0)
        for factor, other in (parts, parts[::-1]):
            if factor.constant == 1:
                return other.within(Binding.SUM)
            if factor.constant == -1:
                return _negative(other)
        if parts[0] == parts[1]:
            return _power(parts[0], literal(2))
    if op.symbol in ("**", "/") and constants[1] == 1:
        return parts[0]
    if op.symbol == "**" and constants[1] == 0:
        return literal(1)
    if op.role == "choice" and constants[1:] == [1, 0]:
        return parts[0].within(Binding.SUM)
    if op.role == "bookkeeping":
        return parts[-1]
    return _written(op, parts, {k: v for k, v in params.items() if k != "keepdims"})


# For each of Python's operators: its sign in text and in LaTeX, and how tightly it binds.
_INFIX = {
    "+": (" + ", " + ", Binding.SUM),
    "-": (" - ", " - ", Binding.SUM),
    "*": (" · ", r" \cdot ", Binding.PRODUCT),
    "@": (" @ ", r" \, ", Binding.PRODUCT),
    "/": (" / ", " / ", Binding.PRODUCT),
    "<": (" < ", " < ", Binding.CONDITION),
    "<=": (" ≤ ", r" \le ", Binding.CONDITION),
    ">": (" > ", " > ", Binding.CONDITION),
    ">=": (" ≥ ", r" \ge ", Binding.CONDITION),
    "==": (" = ", " = ", Binding.CONDITION),
    "!=": (" ≠ ", r" \ne ", Binding.CONDITION),
}
_CONNECTIVES = {"&": "and", "|": "or"}


def _written(op: Op, parts: Sequence[Formula], params: Params) -> Formula:
    sign = "*" if op.role == "product" else op.symbol
    if sign == "-" and len(parts) == 1:
        return _negative(parts[0])
    if sign in _INFIX:
        return _infix(sign, *parts)
    if sign in _CONNECTIVES:
        a, b, word = *parts, _CONNECTIVES[sign]
        text, latex = f"{a.text} {word} {b.text}", rf"{a.latex} \text{{ {word} }} {b.latex}"
        return Formula(text, latex, Binding.CONDITION)
    if sign == "**":
        return _power(*parts)
    if sign == "√":
        return Formula(f"{op}({parts[0].text})", rf"\sqrt{{{parts[0].latex}}}")
    if sign == ".T" and len(params["axes"]) == 2:
        x = parts[0].within(Binding.ATOM)
        return Formula(f"{x.text}ᵀ", rf"{{{x.latex}}}^\top", Binding.POWER)
    if op.role == "lookup":
        x, key = parts[0].within(Binding.ATOM), key_text(params["key"], map(str, parts[1:]))
        return Formula(f"{x.text}[{key}]", f"{x.latex}[{latex_text(key)}]")
    if op.role == "matrix product" and op.expansion is not None:
        return op.expansion(*parts, **params)  # type: ignore[no-any-return]
    return _call(op.name, parts, params)


def _infix(sign: str, a: Formula, b: Formula) -> Formula:
    text_sign, latex_sign, binding = _INFIX[sign]
    left = a.within(max(min(binding, Binding.NEGATIVE), Binding.SUM))
    is_associative = sign in "+*" and b.binding != Binding.NEGATIVE
    right = b.within(binding if is_associative else max(binding + 1, Binding.SUM))
    if binding == Binding.SUM and right.binding == Binding.NEGATIVE:
        right = right.within(Binding.PRODUCT)
    latex = left.latex + latex_sign + right.latex
    if sign == "/":
        latex = rf"\frac{{{a.within(Binding.SUM).latex}}}{{{b.within(Binding.SUM).latex}}}"
    return Formula(left.text + text_sign + right.text, latex, min(binding, left.binding))


def _negative(x: Formula) -> Formula:
    x = x.within(Binding.PRODUCT)
    return Formula(f"-{x.text}", f"-{x.latex}", Binding.NEGATIVE)


def _power(base: Formula, exponent: Formula) -> Formula:
    base = base.within(Binding.ATOM)
    raised = "²" if exponent.constant == 2 else f"^{exponent.within(Binding.ATOM).text}"
    return Formula(base.text + raised, f"{{{base.latex}}}^{{{exponent.latex}}}", Binding.POWER)


def _call(name: str, parts: Sequence[Formula], params: Params) -> Formula:
    shown = [*parts[:3], Formula("…", r"\dots"), parts[-1]] if len(parts) > 6 else list(parts)
    for key, setting in params.items():
        if isinstance(setting, int | float | tuple) and key not in ("cuts", "key", "n_classes"):
            shown.append(Formula(f"{key}={setting}", latex_text(f"{key}={setting}")))
    texts, latex = ", ".join(x.text for x in shown), ", ".join(x.latex for x in shown)
    return Formula(f"{name}({texts})", rf"{latex_text(name)}\left({latex}\right)")
