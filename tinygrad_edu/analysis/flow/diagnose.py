"""From the numbers of the layers to findings, each with its cause and a remedy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from ...support.text import number
from .report import Finding, LayerFlow

VANISHED = 1e-3  # the early layers' gradient, over the later layers'
EXPLODED = 100.0
SATURATED = 0.6  # the share of a hidden layer's outputs
SOLVED = 0.1  # an error below which large weights and sure units are what training is meant to give
ENOUGH_EXAMPLES = 16  # with fewer, a unit that is never on may just not have been needed
ENOUGH_OUTPUTS = 16  # examples × units, for their shares to say anything


@dataclass(frozen=True)
class Evidence:
    """A layer's public numbers, and those that only the diagnosis needs."""

    layer: LayerFlow
    depth: int
    is_hidden: bool
    examples: int
    reached: bool  # false for frozen layers at the start of a network
    feeds_many_depths: bool  # as an embedding does in a recurrent network
    always_on: int  # units that are off for no example
    input_is_zero: bool
    held_off: bool  # its biases, or weights that are all negative, keep every unit off
    stay_copies: bool  # units with equal weights get equal gradients too
    weights_learn: bool  # its weights, not just its biases, have a gradient
    blame: float  # the sum of the sizes of all deltas

    @property
    def gradient(self) -> float:
        """What the trend is judged on. The last activation goes with the loss, so it is skipped."""
        return self.layer.grad_norm if self.is_hidden else self.layer.delta_norm


def diagnose(
    evidence: list[Evidence], cut_off: list[str], loss: float, error: float, recorded: bool
) -> list[Finding]:
    layers = [x for x in evidence if x.reached]
    if broken := _not_finite(layers, loss):
        return [x for x in (_disconnected(cut_off, recorded), broken) if x]
    symmetric = _symmetric(layers)
    blocked = [symmetric, _dead(layers, error), _saturated(layers, error)]
    # Equal weights can make the blames cancel, which is no fault of the depth.
    cancels = symmetric is not None and any(x.stay_copies for x in layers)
    any_off = any(x.layer.dead == 1 for x in layers)
    trend = [
        None if cancels else _vanishing(layers, explained=any(blocked) or any_off),
        _exploding(layers, error),
    ]
    return [x for x in (_disconnected(cut_off, recorded), *blocked, *trend) if x]


def remarks(evidence: list[Evidence]) -> list[str]:
    return [
        f"Every unit of {x.layer.name} is off, so no gradient passes. With so few units and "
        "examples that can be chance: try a larger batch."
        for x in evidence
        if _off_by_chance(x)
    ][:1]


def _disconnected(paths: list[str], recorded: bool) -> Finding | None:
    if not paths:
        return None
    return Finding(
        "disconnected",
        tuple(dict.fromkeys(p.removesuffix(".weight").removesuffix(".bias") for p in paths)),
        f"No path leads from {_listed(paths)} to the loss, so training leaves "
        f"{'them' if paths[1:] else 'it'} unchanged.",
        "Check that forward() uses every parameter, and that no .data, .item() or detach() cuts "
        "the graph on the way. To freeze one on purpose, set requires_grad = False."
        if recorded
        else "The loss is a constant: compute it from this model, outside no_grad(), and without "
        ".data, .item() or detach().",
    )


def _symmetric(layers: list[Evidence]) -> Finding | None:
    # Output units have targets of their own to tell them apart, so they may start equal.
    sick = [x for x in layers if x.is_hidden and (x.stay_copies or _starts_alike(x.layer))]
    if not sick:
        return None
    worst = max(sick, key=lambda x: (x.stay_copies, x.layer.copies))
    units, different = worst.layer.units, worst.layer.units - worst.layer.copies
    fate = (
        "They get the same gradients too, so training keeps them copies."
        if worst.stay_copies
        else "Only the differences in the gradients that reach them can pull them apart."
    )
    return Finding(
        "symmetric",
        _names(sick),
        f"Units in {_listed(_names(sick))} have equal weights: the {units} units of "
        f"{worst.layer.name} do the work of {different}. {fate}",
        "Start from random weights, as the default initialisation does.",
    )


def _starts_alike(layer: LayerFlow) -> bool:
    """Among many units a few match by chance, and a residual branch may well end in zeros."""
    return layer.copies > 0.05 * layer.units and layer.activation != "identity"


def _dead(layers: list[Evidence], error: float) -> Finding | None:
    # Turning a whole layer off can be how a trained network gets a few examples right.
    judged = [x for x in layers if x.examples >= ENOUGH_EXAMPLES or error > SOLVED]
    sick = [x for x in judged if _too_many_dead(x)]
    if not sick:
        return None
    worst = max(sick, key=lambda x: x.layer.dead)
    layer, n = worst.layer, worst.examples
    shown = f"all {n} examples" if n > 1 else "this one example"
    return Finding(
        "dead",
        _names(sick),
        f"{round(layer.dead * layer.units)} of the {layer.units} {layer.activation} units of "
        f"{layer.name} are off for {shown}, so no gradient passes through them and their weights "
        f"cannot recover.{_also(sick, worst)}",
        'Start again with zero biases and a lower learning rate, or use "leaky_relu".'
        + (" Check on a larger batch first." if n < ENOUGH_EXAMPLES else ""),
    )


def _too_many_dead(x: Evidence) -> bool:
    """Whether more units are dead than chance explains.

    Where the examples look alike, as they do deep in a healthy network, many units are off for all
    of them. But then about as many are on for all of them, like the two sides of a coin.
    """
    share = x.layer.dead
    if share == 1:
        return not _off_by_chance(x) and (x.is_hidden or x.layer.grad_norm > 0)
    if not x.is_hidden or share < (0.5 if x.examples >= ENOUGH_EXAMPLES else 0.95):
        return False
    dead = round(share * x.layer.units)
    surprise = (dead - x.always_on) / math.sqrt(dead + x.always_on)  # in standard deviations
    return surprise > (2.4 if share >= 0.75 else 3.9)


def _off_by_chance(x: Evidence) -> bool:
    few = x.examples < ENOUGH_EXAMPLES and (
        x.examples * x.layer.units < ENOUGH_OUTPUTS or x.input_is_zero
    )
    return x.layer.dead == 1 and few and not x.held_off


def _saturated(layers: list[Evidence], error: float) -> Finding | None:
    if steps := [x for x in layers if x.layer.activation == "step"]:
        return Finding(
            "saturated",
            _names(steps),
            f"The step function in {_listed(_names(steps))} is flat everywhere, so no gradient "
            "passes through it.",
            'Use a smooth activation such as "sigmoid", or tg.train_perceptron for a single unit.',
        )

    def is_stuck(x: Evidence) -> bool:
        if x.is_hidden:
            is_telling = x.examples * x.layer.units >= ENOUGH_OUTPUTS or x.layer.saturated == 1
            return error > SOLVED and is_telling
        # An output that is sure and right is fine, and so is one whose loss undoes the flat slope.
        return error > 3 * SOLVED and x.blame < 0.02 * min(error, 2)

    sick = [x for x in layers if x.layer.saturated >= SATURATED and is_stuck(x)]
    if not sick:
        return None
    worst = max(sick, key=lambda x: x.layer.saturated)
    return Finding(
        "saturated",
        _names(sick),
        f"{worst.layer.saturated:.0%} of the outputs of {worst.layer.name} lie on the flat ends of "
        f"{worst.layer.activation}, because the weighted sums are large, and pass back almost no "
        f"gradient.{_also(sick, worst)}",
        "Scale the inputs to a spread near 1 and start from smaller weights and biases."
        + ("" if worst.is_hidden else " On the output, use a cross-entropy of the scores."),
    )


def _vanishing(layers: list[Evidence], explained: bool) -> Finding | None:
    live = [x for x in layers if x.gradient > 0 and not x.feeds_many_depths]
    if not live:
        return None
    # Compare all that comes before a depth with all that comes after, so that a weak side branch
    # beside a skip connection does not count.
    for depth in sorted({x.depth for x in live}, reverse=True)[1:]:
        early = [x for x in live if x.depth <= depth]
        top = max((x for x in live if x.depth > depth), key=lambda x: x.gradient)
        if max(x.gradient for x in early) < VANISHED * top.gradient:
            weights, slope = _typical_factors(live, live[0], top)
            return Finding(
                "vanishing",
                _names(early),
                f"{_trend('shrinks', top, live[0], weights, slope)}, so the early layers barely "
                "learn.",
                _against_vanishing(live, weights, slope),
            )
    # Zero weights pass nothing back, but only until their own gradient has moved them.
    if explained or layers[0].gradient > 0 or _about_to_open(live[0]):
        return None
    starved = [x for x in layers if x.depth < live[0].depth]
    if not starved:
        return None
    return Finding(
        "vanishing",
        _names(starved),
        f"The gradient is exactly 0 in {_listed(_names(starved))}: nothing passes back from "
        f"{live[0].layer.name}.",
        "Start from random weights of the default size, and look for a factor of 0 in between.",
    )


def _about_to_open(x: Evidence) -> bool:
    return x.layer.weight_factor == 0 and x.weights_learn


def _against_vanishing(layers: list[Evidence], weights: float, slope: float) -> str:
    if weights < slope:
        return 'The weights are too small: use the default initialisation ("xavier" or "he").'
    if any(x.layer.saturated >= SATURATED for x in layers if x.is_hidden):
        return "The units are saturated: scale the inputs and start from smaller weights."
    sigmoids = any(x.layer.activation == "sigmoid" for x in layers if x.is_hidden)
    return ("A sigmoid's slope is never above 0.25. " if sigmoids else "") + (
        'Use "relu" or "tanh" with the default initialisation, fewer layers, or skip connections.'
    )


def _exploding(layers: list[Evidence], error: float) -> Finding | None:
    last = max((x for x in layers if not x.is_hidden), key=lambda x: x.gradient, default=None)
    if last is None or not last.gradient:
        return None
    limit = last.gradient * (EXPLODED if error > SOLVED else EXPLODED**2)
    sick = [x for x in layers if x.gradient > limit]
    if not sick:
        return None
    top = max(sick, key=lambda x: x.gradient)
    return Finding(
        "exploding",
        _names(sick),
        f"{_trend('grows', last, top, *_typical_factors(layers, top, last))}, so a step that suits "
        "one layer wrecks another.",
        'The weights are too large: use the default initialisation ("xavier" or "he"). If they '
        "grew in training, lower the learning rate or use nn.clip_grad_norm.",
    )


def _not_finite(layers: list[Evidence], loss: float) -> Finding | None:
    sick = [x for x in layers if not math.isfinite(x.layer.grad_norm + x.layer.weight_grad_norm)]
    if not sick and math.isfinite(loss):
        return None
    what = f"The gradient in {_listed(_names(sick))}" if sick else "The loss"
    return Finding(
        "exploding",
        _names(sick),
        f"{what} is inf or nan: a number overflowed, or was not finite to begin with.",
        "tg.find_nan(loss) names the first op to go wrong. If the data is sound, lower the "
        "learning rate or start from smaller weights.",
    )


def _typical_factors(
    layers: list[Evidence], early: Evidence, late: Evidence
) -> tuple[float, float]:
    """The geometric means of the weights' and the slopes' factors on the way from late to early."""
    passed = [x for x in layers if early.depth < x.depth <= late.depth]
    weights = [x.layer.weight_factor for x in passed if x.layer.weight_factor]
    slopes = [x.layer.slope_factor for x in passed if x.layer.slope_factor and x.is_hidden]
    return geometric_mean(weights or [1]), geometric_mean(slopes or [1])


def _trend(verb: str, late: Evidence, early: Evidence, weights: float, slope: float) -> str:
    return (
        f"The gradient {verb} from {number(late.gradient, 2)} at {late.layer.name} to "
        f"{number(early.gradient, 2)} at {early.layer.name}. A typical layer multiplies it by "
        f"{number(weights, 2)} (weights) × {number(slope, 2)} (slope) = "
        f"{number(weights * slope, 2)}"
    )


def _names(layers: list[Evidence]) -> tuple[str, ...]:
    return tuple(x.layer.name for x in layers)


def _also(sick: list[Evidence], told: Evidence) -> str:
    others = _names([x for x in sick if x is not told])
    return f" The same goes for {_listed(others)}." if others else ""


def _listed(names: Sequence[str]) -> str:
    if len(names) > 4:
        names = [*names[:3], f"{len(names) - 3} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]
