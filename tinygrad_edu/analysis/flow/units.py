"""Findings about a layer's units: copies of each other, dead, or saturated."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ...support.text import listed
from .measure import Measured, slopes_across
from .report import Finding, TimeFlow

SATURATED = 0.6  # the share of a hidden layer's outputs
SOLVED = 0.1  # an error below which large weights and sure units are what training is meant to give
ENOUGH_EXAMPLES = 16  # with fewer, a unit that is never on may just not have been needed
ENOUGH_OUTPUTS = 16  # examples × units, for their shares to say anything
_SMALLER_SUMS = "Scale the inputs to a spread near 1 and start from smaller weights and biases."


def symmetric(layers: list[Measured]) -> Finding | None:
    # Output units have targets of their own to tell them apart, so they may start equal.
    sick = [x for x in layers if x.is_hidden and (x.stay_copies or _starts_alike(x))]
    if not sick:
        return None
    worst = max(sick, key=lambda x: (x.stay_copies, x.row.copies))
    units, different = worst.row.units, worst.row.units - worst.row.copies
    fate = (
        "They get the same gradients too, so training keeps them copies."
        if worst.stay_copies
        else "Only the differences in the gradients that reach them can pull them apart."
    )
    return Finding(
        "symmetric",
        names(sick),
        f"Units in {listed(names(sick))} have equal weights: the {units} units of "
        f"{worst.row.name} do the work of {different}. {fate}",
        "Start from random weights, as the default initialisation does.",
    )


def _starts_alike(x: Measured) -> bool:
    """Among many units a few match by chance, and a residual branch may well end in zeros."""
    if not x.act_alike or x.row.copies <= 0.05 * x.row.units:
        return False
    is_linear = x.row.activation == "identity" or len(set(slopes_across(x.layer.sites[0]))) == 1
    return not is_linear


def dead_units(layers: list[Measured], error: float) -> Finding | None:
    # Turning a whole layer off can be how a trained network gets a few examples right.
    judged = [x for x in layers if x.examples >= ENOUGH_EXAMPLES or error > SOLVED]
    sick = [x for x in judged if _too_many_dead(x)]
    if not sick:
        return None
    worst = max(sick, key=lambda x: x.row.dead)
    layer, n = worst.row, worst.examples
    shown = f"all {n} examples" if n > 1 else "this one example"
    return Finding(
        "dead",
        names(sick),
        f"{round(layer.dead * layer.units)} of the {layer.units} {layer.activation} units of "
        f"{layer.name} are off for {shown}, so no gradient passes through them and their weights "
        f"cannot recover.{_also(sick, worst)}",
        'Start again with zero biases and a lower learning rate, or use "leaky_relu".'
        + (" Check on a larger batch first." if n < ENOUGH_EXAMPLES else ""),
    )


def _too_many_dead(x: Measured) -> bool:
    """Whether more units are dead than chance explains.

    Where the examples look alike, as they do deep in a healthy network, many units are off for all
    of them. But then about as many are on for all of them, like the two sides of a coin.
    """
    share = x.row.dead
    if share == 1:
        return not is_off_by_chance(x) and (x.is_hidden or x.row.grad_norm > 0)
    if not x.is_hidden or share < (0.5 if x.examples >= ENOUGH_EXAMPLES else 0.95):
        return False
    dead = round(share * x.row.units)
    surprise = (dead - x.always_on) / math.sqrt(dead + x.always_on)  # in standard deviations
    # The normal distribution's tails of 1 in 100, and of 1 in 20,000 where fewer units are lost.
    return surprise > (2.4 if share >= 0.75 else 3.9)


def is_off_by_chance(x: Measured) -> bool:
    if x.row.dead < 1 or x.examples >= ENOUGH_EXAMPLES:
        return False
    return (x.examples * x.row.units < ENOUGH_OUTPUTS or x.input_is_zero) and not x.is_held_off


def saturated(layers: list[Measured], error: float) -> Finding | None:
    def is_stuck(x: Measured) -> bool:
        if x.is_hidden:
            is_telling = x.examples * x.row.units >= ENOUGH_OUTPUTS or x.row.saturated == 1
            return error > SOLVED and is_telling
        # An output that is sure and right is fine, and so is one whose loss undoes the flat slope.
        # It is stuck if it is well wrong, and under a fiftieth of that error passes back.
        return error > 3 * SOLVED and x.total_delta < 0.02 * min(error, 2)

    sick = [x for x in layers if x.row.saturated >= SATURATED and is_stuck(x)]
    if not sick:
        return None
    worst = max(sick, key=lambda x: x.row.saturated)
    activation = "its activation" if worst.row.activation == "custom" else worst.row.activation
    return Finding(
        "saturated",
        names(sick),
        f"{worst.row.saturated:.0%} of the outputs of {worst.row.name} lie on the flat ends of "
        f"{activation}, because the weighted sums are large, and pass back almost no "
        f"gradient.{_also(sick, worst)}",
        _SMALLER_SUMS
        + ("" if worst.is_hidden else " On the output, use a cross-entropy of the scores."),
    )


def saturated_gates(loop: TimeFlow) -> Finding | None:
    if loop.saturated < SATURATED:
        return None
    return Finding(
        "saturated",
        loop.weights,
        f"{loop.saturated:.0%} of the activations in the loop of {listed(loop.weights)} lie on a "
        "flat end, because the weighted sums are large, and pass back almost no gradient.",
        _SMALLER_SUMS,
    )


def names(layers: Iterable[Measured]) -> tuple[str, ...]:
    return tuple(x.name for x in layers)


def _also(sick: list[Measured], told: Measured) -> str:
    others = names(x for x in sick if x is not told)
    return f" The same goes for {listed(others)}." if others else ""
