"""A weight's paths gathered at its unit, as textbooks do: gradient = δ · input."""

from __future__ import annotations

import numpy as np

from ...engine import ops
from ...structure.formula import Binding, Formula, literal
from .links import Element, is_product
from .paths import PathMap, Step
from .report import Equation, added, multiplied
from .symbols import Symbols

_MOST_TERMS = 4


def delta_rule(paths: PathMap, symbols: Symbols, gradient: Formula) -> list[Equation]:
    """Two equations: the gradient from δ, and δ from the next layer. Or none, for any other `w`."""
    w = paths.start[0]
    if w.op is not None or not w.shape or paths.hook_factors:
        return []
    into_sums = _steps_on(paths, symbols, paths.start)
    if not into_sums or not all(map(_enters_a_sum, into_sums)):
        return []
    if any(step.node.op is ops.linear and step.i == 0 for step in into_sums):
        return []  # an input, not a weight
    into_sums = _largest_first(paths, into_sums)
    in_symbols, in_numbers = _sum_over(paths, symbols, into_sums, paths.start, blame_first=True)
    weight = [gradient, in_symbols, in_numbers, literal(_gradient(paths, paths.start))]
    if not all(np.isfinite(step.slope * _gradient(paths, step.target)) for step in into_sums):
        return []

    # From the weighted sum through the activation, to where the way forks or enters a layer.
    unit = element = into_sums[0].target
    slopes: list[Step] = []
    while len(onward := _steps_on(paths, symbols, element)) == 1 and len(slopes) < 8:
        if _enters_a_sum(onward[0]):
            break
        slopes.append(onward[0])
        element = onward[0].target
    formulas = [symbols.slope(step) for step in slopes if symbols.slope(step).constant != 1]
    numbers = [literal(step.slope) for step in slopes if symbols.slope(step).constant != 1]
    if onward:
        sums = _sum_over(paths, symbols, _largest_first(paths, onward), element, blame_first=False)
        formulas.append(sums[0])
        numbers.append(sums[1])
    if not formulas or not (onward or element[0] is paths.record.root):
        return [weight]
    delta = literal(_gradient(paths, unit))
    worked = [multiplied(numbers)] if numbers[1:] or onward else []
    return [weight, [symbols.blame(unit), multiplied(formulas), *worked, delta]]


def _enters_a_sum(step: Step) -> bool:
    return step.node.op is ops.linear or is_product(step.node, step.i)


def _gradient(paths: PathMap, element: Element) -> float:
    return float(np.ravel(paths.record.grads[element[0]])[element[1]])


def _steps_on(paths: PathMap, symbols: Symbols, element: Element) -> list[Step]:
    """The next steps from `element`, looking through transposes and slices."""
    steps = paths.steps_from(element)
    for _ in range(4):
        moved = [step for step in steps if symbols.is_skipped(step.node)]
        if not 0 < len(moved) <= 64:
            break
        steps = [step for step in steps if not symbols.is_skipped(step.node)]
        steps += [after for step in moved for after in paths.steps_from(step.target)]
    return steps


def _largest_first(paths: PathMap, steps: list[Step]) -> list[Step]:
    if len(steps) <= _MOST_TERMS:
        return steps
    return sorted(steps, key=lambda step: -abs(step.slope * _gradient(paths, step.target)))


def _sum_over(
    paths: PathMap, symbols: Symbols, steps: list[Step], source: Element, blame_first: bool
) -> tuple[Formula, Formula]:
    """The gradient at `source` as a sum of slope × gradient, in symbols and in numbers."""
    shown = steps if len(steps) <= _MOST_TERMS else steps[: _MOST_TERMS - 1]
    order = slice(None, None, -1 if blame_first else 1)
    formulas, numbers, so_far = [], [], 0.0
    for step in shown:
        g = _gradient(paths, step.target)
        name = symbols.blame(step.target) if _enters_a_sum(step) else symbols.gradient(step.target)
        formulas.append(multiplied([symbols.slope(step), name][order]))
        numbers.append(multiplied([literal(step.slope), literal(g)][order]))
        so_far += step.slope * g
    if len(steps) > len(shown):
        more = f"{len(steps) - len(shown):,} more" if paths.is_complete else "more"
        formulas.append(Formula(f"[{more}]", rf"\text{{[{more}]}}", Binding.ATOM))
        numbers.append(literal(_gradient(paths, source) - so_far))
    return added(formulas), added(numbers)
