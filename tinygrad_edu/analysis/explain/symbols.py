"""A symbol for each number on a path, and the formulas that tie them together."""

from __future__ import annotations

import re
from itertools import count

import numpy as np

from ...engine import ops
from ...engine.value import Value
from ...structure import Structure
from ...structure.backward_pass import BackwardPass
from ...structure.formula import (
    Binding,
    Formula,
    forward_formula,
    literal,
    rule_formula,
    slope_formula,
    symbol,
)
from ...structure.names import Names
from ...support.text import shape_text
from .links import LAY_BACK, Element, is_elementwise, is_product, moved_from, partners
from .paths import Step

_SIDE_DEPTH, _MOST_SIDES = 2, 8
_LONGEST_FORMULA = 60


def is_moved(node: Value) -> bool:
    """Whether the node only holds numbers of other nodes, in another arrangement."""
    moves = node.op is not None and node.op.kind == "layout" and node.op not in LAY_BACK
    return moves and bool(node.inputs)


def moved_element(element: Element) -> Element:
    """The element of an input that a layout op took this one from."""
    node, k = element
    taken = ((x, int(moved_from(node, i).flat[k])) for i, x in enumerate(node.inputs))
    return next((x, j) for x, j in taken if j >= 0)


def partial(top: Formula, bottom: Formula) -> Formula:
    top, bottom = top.within(Binding.ATOM), bottom.within(Binding.ATOM)
    latex = rf"\frac{{\partial {top.latex}}}{{\partial {bottom.latex}}}"
    return Formula(f"∂{top.text}/∂{bottom.text}", latex)


def indexed(whole: Formula, shape: tuple[int, ...], k: int) -> Formula:
    if not shape:
        return whole
    whole, place = whole.within(Binding.ATOM), ",".join(map(str, np.unravel_index(k, shape)))
    return Formula(f"{whole.text}[{place}]", f"{whole.latex}[{place}]")


class Symbols:
    """Users' names where there are any. Else the textbook's: W1, b1, z1, h1, then u1, u2, ..."""

    def __init__(self, record: BackwardPass, w: Value) -> None:
        self.record, self.w = record, w
        self.names = Names([*record.nodes, w])
        self._letters = Structure(record.nodes).letters
        self._symbols: dict[Value, Formula] = {}
        self._taken = {name for node in record.nodes if (name := self.names.of(node))}
        self._given: set[str] = set()
        self._inner, self._plain = count(1), count(1)

    def is_skipped(self, node: Value) -> bool:
        """A transpose or a slice has a slope of 1, and a path is clearer without it."""
        kept = node is self.w or node is self.record.root or node.label or node.hooks
        return is_moved(node) and not kept

    def of(self, node: Value) -> Formula:
        if node not in self._symbols:
            name = self.names.of(node)
            if name is None and node.op is None and not node.shape and not node.requires_grad:
                return literal(self.record.data(node))
            if name is None or (not node.label and "." in name and node in self._letters):
                name = self._letters.get(node) or self._new_letter(node)
                while name in self._taken:
                    name = "ŷ" if name == "y" else f"{name}_"
            while name in self._given:
                name += "_"
            self._given.add(name)
            self._symbols[node] = symbol(name)
        return self._symbols[node]

    def _new_letter(self, node: Value) -> str:
        if node is self.record.root or node is self.w:
            return "L" if node is self.record.root else "w"
        return f"c{next(self._plain)}" if node.op is None else f"u{next(self._inner)}"

    def element(self, element: Element) -> Formula:
        while self.is_skipped(element[0]):
            element = moved_element(element)
        return indexed(self.of(element[0]), element[0].shape, element[1])

    def gradient(self, element: Element) -> Formula:
        return partial(self.of(self.record.root), self.element(element))

    def blame(self, element: Element) -> Formula:
        """δ, the gradient at a weighted sum."""
        node, k = element
        layer = self._letters.get(node, "").removeprefix("z")
        delta = Formula(f"δ{layer}", rf"\delta_{{{layer}}}" if layer else r"\delta")
        return indexed(delta, node.shape, k)

    def slope(self, step: Step) -> Formula:
        """The step's local derivative in symbols, or just its name where that is shorter."""
        node, k, i, j, _ = step
        assert node.op is not None
        formula = None
        if is_moved(node) or (node.op is ops.linear and i == 2):
            formula = literal(1)
        elif is_product(node, i):
            others, targets = partners(node, i, j)
            formula = self.element((node.inputs[1 - i], int(others[targets == k][0])))
        elif is_elementwise(node, i) and all(_spreads(x, node) for x in node.inputs):
            inputs = [self._spelled((x, _place_in(x, node, k))) for x in node.inputs]
            formula = slope_formula(node, i, self.element(step.target), inputs)
        elif node.op in (ops.sum, ops.mean):
            formula = literal(step.slope)
        elif node.size == 1 or node.op.name.endswith("cross_entropy"):
            inputs = [self._whole(x) for x in node.inputs]
            rule = rule_formula(node, i, literal(1), self.of(node), inputs)
            formula = indexed(_without_settings(rule), node.inputs[i].shape, j)
        if formula is None or len(formula.text) > _LONGEST_FORMULA + len(node.op.name):
            return partial(self.element(step.target), self.element(step.source))
        return formula

    def _spelled(self, element: Element) -> Formula:
        """An error reads better as y - t than by a letter of its own."""
        node, k = element
        if node.op is ops.sub and self._letters.get(node.inputs[1]) == "t":
            sides = [self.element((x, _place_in(x, node, k))) for x in node.inputs]
            return forward_formula(node, sides)
        return self.element(element)

    def _whole(self, node: Value, depth: int = 3) -> Formula:
        if depth and self.is_skipped(node) and self.names.of(node) is None:
            return forward_formula(node, self._inputs(node, depth - 1))
        return self.of(node)

    def _inputs(self, node: Value, depth: int = 3) -> list[Formula]:
        """A long list of inputs is written by its ends, so the rest need no symbols."""
        n, unseen = len(node.inputs), Formula("…", r"\dots")
        return [
            unseen if n > 6 and 3 <= i < n - 1 else self._whole(x, depth)
            for i, x in enumerate(node.inputs)
        ]

    def definitions(self, on_paths: set[Value]) -> list[list[Formula]]:
        """What each symbol so far stands for, as the sides of an equation, in the graph's order."""
        formulas: dict[Value, Formula] = {}
        for node in sorted(on_paths - {self.w}, key=lambda x: x.serial):
            formulas[node] = forward_formula(node, self._inputs(node))
        for _ in range(_SIDE_DEPTH):  # what feeds the paths from the side, a few ops back
            unnamed = [x for x in self._symbols if x.inputs and self.names.of(x) is None]
            for side in [x for x in unnamed if x not in formulas][:_MOST_SIDES]:
                formulas[side] = forward_formula(side, self._inputs(side))

        equations = []
        for node in sorted(self._symbols, key=lambda x: (x in formulas, x.serial)):
            sides, name = [self.of(node)], self.names.of(node)
            if node in formulas:
                sides.append(formulas[node])
            elif name is not None and name != sides[0].text and not node.label:
                sides.append(symbol(name))
            if not node.shape:
                sides.append(literal(self.record.data(node)))
            elif not sides[1:] and name is None:
                sides.append(_described(self.record, node))
            if sides[1:]:
                equations.append(sides)
        return equations


def _described(record: BackwardPass, node: Value) -> Formula:
    if node.ndim == 1 and node.size <= 6:
        items = [literal(x) for x in record.data(node)]
        texts, latex = ", ".join(x.text for x in items), ", ".join(x.latex for x in items)
        return Formula(f"[{texts}]", f"[{latex}]")
    shape = shape_text(node.shape)
    latex_shape = shape.replace("×", r"\times ")
    return Formula(f"{shape} given numbers", rf"{latex_shape}\text{{ given numbers}}")


def _without_settings(rule: Formula) -> Formula:
    text = re.sub(r", n_classes=\d+", "", rule.text)
    return Formula(text, re.sub(r", \\mathrm\{n\\_classes=\d+\}", "", rule.latex), rule.binding)


def _spreads(x: Value, node: Value) -> bool:
    sizes = zip(reversed(x.shape), reversed(node.shape), strict=False)
    return x.ndim <= node.ndim and all(n in (1, m) for n, m in sizes)


def _place_in(x: Value, node: Value, k: int) -> int:
    """The place in `x` that broadcasting took place `k` of `node` from."""
    if not x.shape:
        return 0
    at = np.unravel_index(k, node.shape)[node.ndim - x.ndim :]
    return int(np.ravel_multi_index(at, x.shape, mode="clip"))
