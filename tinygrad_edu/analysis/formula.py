"""An op and its rules in symbols.

A rule is run on named Values and the graph that it records is written out, so a formula always
shows what is really computed.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..engine import custom, ops
from ..engine.graph import nodes_of
from ..engine.mode import switched
from ..engine.op import Op, Params
from ..engine.ops.layout import key_text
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
class Formula:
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
        values = [as_value(x) for x in node.seen]
        if op.kind == "custom":
            share = custom.run_rule(op, i, g_value, out_value, values, node.params)
        else:
            share = as_value(op.run_rule(i, g_value, out_value, values, node.params))
    if isinstance(share.op, custom.OpaqueRule):
        name = f"{op.name}'" if len(values) == 1 else f"∂{i}_{op.name}"
        return _simplified(ops.mul, [g, _call(name, inputs, {})], {})

    known = {g_value: g, out_value: out, **dict(zip(values, inputs, strict=True))}
    for step in nodes_of(share):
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
    return known[share]


def slope_formula(node: Value, i: int, out: Formula, inputs: Sequence[Formula]) -> Formula:
    """The local derivative of an elementwise op: its rule, for a gradient of 1."""
    return rule_formula(node, i, literal(1), out, inputs)


def _simplified(op: Op, parts: Sequence[Formula], params: Params) -> Formula:
    """Leave out what nobody would write: factors of 1, and the engine's bookkeeping."""
    constants = [part.constant for part in parts]
    if op in (ops.mul, ops.weigh):
        if 0 in constants:
            return literal(0)
        for factor, other in (parts, parts[::-1]):
            if factor.constant == 1:
                return other.within(Binding.SUM)
            if factor.constant == -1:
                return _written(ops.neg, [other], {})
    if op is ops.mul and parts[0] == parts[1]:
        return _written(ops.power, [parts[0], literal(2)], {})
    if op in (ops.power, ops.div) and constants[1] == 1:
        return parts[0]
    if op is ops.power and constants[1] == 0:
        return literal(1)
    if op is ops.where and constants[1:] == [1, 0]:
        return parts[0].within(Binding.SUM)
    if op in (ops.keep_zero, ops.astype, ops.identity, ops.reshape, ops.broadcast_to):
        return parts[-1]
    return _written(op, parts, {k: v for k, v in params.items() if k != "keepdims"})


# The sign in text and in LaTeX, and how tightly it binds.
_INFIX = {
    ops.add: (" + ", " + ", Binding.SUM),
    ops.sub: (" - ", " - ", Binding.SUM),
    ops.mul: (" · ", r" \cdot ", Binding.PRODUCT),
    ops.weigh: (" · ", r" \cdot ", Binding.PRODUCT),
    ops.matmul: (" @ ", r" \, ", Binding.PRODUCT),
    ops.div: (" / ", " / ", Binding.PRODUCT),
    ops.less: (" < ", " < ", Binding.CONDITION),
    ops.less_equal: (" ≤ ", r" \le ", Binding.CONDITION),
    ops.greater: (" > ", " > ", Binding.CONDITION),
    ops.greater_equal: (" ≥ ", r" \ge ", Binding.CONDITION),
    ops.equal: (" = ", " = ", Binding.CONDITION),
    ops.not_equal: (" ≠ ", r" \ne ", Binding.CONDITION),
}
_CONNECTIVES = {ops.logical_and: "and", ops.logical_or: "or"}


def _written(op: Op, parts: Sequence[Formula], params: Params) -> Formula:
    if op in _INFIX:
        sign, latex_sign, binding = _INFIX[op]
        a, b = parts
        left = a.within(max(min(binding, Binding.NEGATIVE), Binding.SUM))
        regroups = op in (ops.add, ops.mul, ops.weigh) and b.binding != Binding.NEGATIVE
        right = b.within(binding if regroups else max(binding + 1, Binding.SUM))
        if binding == Binding.SUM and right.binding == Binding.NEGATIVE:
            right = right.within(Binding.PRODUCT)
        latex = left.latex + latex_sign + right.latex
        if op is ops.div:
            latex = rf"\frac{{{a.within(Binding.SUM).latex}}}{{{b.within(Binding.SUM).latex}}}"
        return Formula(left.text + sign + right.text, latex, min(binding, left.binding))
    if op in _CONNECTIVES:
        a, b, word = *parts, _CONNECTIVES[op]
        text, latex = f"{a.text} {word} {b.text}", rf"{a.latex} \text{{ {word} }} {b.latex}"
        return Formula(text, latex, Binding.CONDITION)
    if op is ops.neg:
        x = parts[0].within(Binding.PRODUCT)
        return Formula(f"-{x.text}", f"-{x.latex}", Binding.NEGATIVE)
    if op is ops.power:
        x, y = parts[0].within(Binding.ATOM), parts[1]
        text = x.text + ("²" if y.constant == 2 else f"^{y.within(Binding.ATOM).text}")
        return Formula(text, f"{{{x.latex}}}^{{{y.latex}}}", Binding.POWER)
    if op is ops.transpose and len(params["axes"]) == 2:
        x = parts[0].within(Binding.ATOM)
        return Formula(f"{x.text}ᵀ", rf"{{{x.latex}}}^\top", Binding.POWER)
    if op is ops.linear:
        weights = _written(ops.transpose, parts[1:2], {"axes": (1, 0)})
        product = _written(ops.matmul, [parts[0], weights], {})
        return _written(ops.add, [product, parts[2]], {}) if parts[2:] else product
    if op is ops.index:
        x, key = parts[0].within(Binding.ATOM), key_text(params["key"], map(str, parts[1:]))
        return Formula(f"{x.text}[{key}]", f"{x.latex}[{latex_text(key)}]")
    if op is ops.sqrt:
        return Formula(f"sqrt({parts[0].text})", rf"\sqrt{{{parts[0].latex}}}")
    return _call(op.name, parts, params)


def _call(name: str, parts: Sequence[Formula], params: Params) -> Formula:
    shown = [*parts[:3], Formula("…", r"\dots"), parts[-1]] if len(parts) > 6 else list(parts)
    for key, setting in params.items():
        if isinstance(setting, int | float | tuple) and key not in ("cuts", "key", "n_classes"):
            shown.append(Formula(f"{key}={setting}", latex_text(f"{key}={setting}")))
    texts, latex = ", ".join(x.text for x in shown), ", ".join(x.latex for x in shown)
    return Formula(f"{name}({texts})", rf"{latex_text(name)}\left({latex}\right)")
