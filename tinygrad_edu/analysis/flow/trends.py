"""Findings about a gradient that shrinks or grows on its way back, through layers or time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from ...support.text import listed, number
from .measure import Measured, slopes_across
from .report import Finding, SkipFlow, TimeFlow
from .routes import typical
from .units import SATURATED, SOLVED, names

VANISHED = 1e-3  # the early layers' gradient, over the later layers'
EXPLODED = 100.0
# Every recurrent layer forgets, so a long sequence alone is no fault. A short memory is one.
FORGETFUL = 0.4  # the factor a step
_DEFAULT = 'use the default initialisation ("xavier" or "he")'
_RESET_NORMS = "Start their weights at 1, and scale the inputs."
_IF_THEY_GREW = "If they grew in training, lower the learning rate or use nn.clip_grad_norm."


def vanishing(layers: list[Measured]) -> Finding | None:
    """Look at the whole network, and then at each side branch.

    A branch's last layer is left out: it may start near 0 on purpose, and will soon grow.
    """
    for group in [layers, *(chain[:-1] for chain in _chains(layers))]:
        live = [x for x in group if x.gradient > 0]
        # All that comes before a depth is compared with all that comes after, so that a skip
        # connection which keeps the early layers learning counts.
        for depth in sorted({x.depth for x in live}, reverse=True)[1:]:
            early = [x for x in group if x.depth <= depth]
            top = max((x for x in live if x.depth > depth), key=lambda x: x.gradient)
            if max(x.gradient for x in early) < VANISHED * top.gradient:
                route = _route(top, group)
                if route[-1].depth <= depth:
                    why, remedy = _why_it_shrinks(route)
                    cause = f"{_trend('shrinks', route)}, so the early layers barely learn. {why}"
                    return Finding("vanishing", names(early), cause, remedy)
    return None


def _chains(layers: list[Measured]) -> Iterator[list[Measured]]:
    """The runs of layers that feed nothing but each other."""
    n_users = Counter(source for x in layers for source in x.sources)
    chains: dict[Measured, list[Measured]] = {}  # by their last layer
    for x in layers:
        is_link = len(x.sources) == 1 and n_users[x.sources[0]] == 1
        chains[x] = [*(chains.pop(x.sources[0], []) if is_link else []), x]
    yield from chains.values()


def _route(late: Measured, layers: list[Measured]) -> list[Measured]:
    """From `late` towards the input, always by way of the largest gradient."""
    route = [late]
    while sources := [x for x in route[-1].sources if x in layers and x.depth < route[-1].depth]:
        route.append(max(sources, key=lambda x: (x.gradient, x.depth)))
    return route


def _factors(route: list[Measured]) -> tuple[float, float, float]:
    """What the weights, the norm and the slope of a typical layer multiply the gradient by."""
    passed = route[:-1]
    layers = [x.row for x in passed if x.row.kind != "norm"]
    # A norm that stands alone has a row of its own. What it does is shared out over the layers.
    lone_norms = [x.row.weight_factor for x in passed if x.row.kind == "norm"]
    share = len(lone_norms) / max(len(layers), 1)
    return (
        typical(row.weight_factor for row in layers),
        typical(row.norm_factor for row in layers) * typical(lone_norms) ** share,
        typical(x.slope for x in passed if x.is_hidden),
    )


def _trend(verb: str, route: list[Measured]) -> str:
    weights, norm, slope = _factors(route)
    late, early = route[0], [x for x in route if x.gradient][-1]
    by_norm = "" if norm == 1 else f" × {number(norm, 2)} (norm)"
    return (
        f"The gradient {verb} from {number(late.gradient, 2)} at {late.name} to "
        f"{number(early.gradient, 2)} at {early.name}. A typical layer multiplies it by "
        f"{number(weights, 2)} (weights){by_norm} × "
        f"{number(slope, 2)} (slope) = {number(weights * norm * slope, 2)}"
    )


def _between_layers(route: list[Measured], sign: int) -> tuple[str, str] | None:
    """If the code between two layers does more to the gradient than all the layers, say so."""
    own, between = 0.0, {}  # in powers of ten, counted in the direction of `sign`
    for late, early in pairwise(route):
        if early.gradient and late.gradient and late.passed_back:
            own += sign * math.log10(late.passed_back / late.gradient)
            between[late, early] = sign * math.log10(early.gradient / late.passed_back)
    if not between or sum(between.values()) <= own:
        return None
    late, early = max(between, key=between.__getitem__)
    return (
        f"But what lies between {early.name} and {late.name} multiplies it by "
        f"{number(10 ** (sign * between[late, early]), 2)}.",
        "Look there for a factor far from 1, or for a function on a flat or a steep stretch.",
    )


def _why_it_shrinks(route: list[Measured]) -> tuple[str, str]:
    if found := _between_layers(route, -1):
        return found
    weights, norm, slope = _factors(route)
    hidden = [x for x in route[:-1] if x.is_hidden]
    # Weight decay shrinks weights that get no gradient, so the slope is blamed if it is enough.
    if weights * norm < slope and slope ** len(hidden) > VANISHED:
        if any(x.row.kind == "norm" or x.layer.norms for x in route) and norm < weights:
            return "The norms scale it down.", _RESET_NORMS
        return "The weights are too small.", f"To start, {_DEFAULT}. Use less weight decay."
    if any(x.row.saturated >= SATURATED for x in hidden):
        return "The units are saturated.", "Scale the inputs and start from smaller weights."
    remedy = 'Use "relu" or "tanh", fewer layers, norms or skip connections.'
    flattest = min(hidden, key=lambda x: x.slope, default=route[0])
    steepest = round(max(slopes_across(flattest.layer.sites[0])), 2)
    if steepest < 1:
        why = f"The {flattest.row.activation}'s slope is never above {steepest}."
        also = " That alone is enough, and weight decay shrinks weights that get no gradient."
        return why + (also if weights < slope else ""), remedy
    why = "The slopes of so many layers multiply up."
    return why, "Use fewer layers, norms or skip connections."


def exploding(layers: list[Measured], skips: list[SkipFlow], error: float) -> Finding | None:
    last = max((x for x in layers if not x.is_hidden), key=lambda x: x.gradient, default=None)
    if last is None or not last.gradient:
        return None
    # After a step that is too large, a norm still keeps the layer's outputs at their usual size.
    has_norms = any(x.layer.norms for x in layers)
    limit = last.gradient * _most_growth(error)
    sick = [x for x in layers if x.gradient > limit * (10 if has_norms else 1)]
    if not sick:
        return None
    top, route = max(sick, key=lambda x: x.gradient), _route(last, layers)
    route = [x for x in route if x.depth > top.depth] + [top]
    growths = [math.hypot(x.along, x.through) / x.along for x in skips if x.along]
    if math.prod(growths) ** 2 > top.gradient / last.gradient:  # half the powers of ten, or more
        cause = (
            f"The gradient grows from {number(last.gradient, 2)} at {last.name} to "
            f"{number(top.gradient, 2)} at {top.name}. Each of the {len(growths)} skip connections "
            "adds its branch's gradient to its own, which multiplies it by about "
            f"{number(typical(growths), 2)}."
        )
        remedy = "Put a norm in each branch, or start each branch's last weights at 0."
        return Finding("exploding", names(sick), cause, remedy)
    weights, norm, _ = _factors(route)
    if found := _between_layers(route, 1):
        why, remedy = found
    elif norm != 1 and any(x.layer.norms for x in route[1:-1]):
        why, remedy = "The norms scale it up.", "Use fewer layers, or skip connections."
    elif norm > weights and any(x.row.kind == "norm" for x in route):
        why, remedy = "The norms scale it up.", _RESET_NORMS
    else:
        why, remedy = "The weights are too large.", f"To start, {_DEFAULT}. {_IF_THEY_GREW}"
    cause = f"{_trend('grows', route)}, so a step that suits one layer wrecks another. {why}"
    return Finding("exploding", names(sick), cause, remedy)


def _most_growth(error: float) -> float:
    return EXPLODED if error > SOLVED else EXPLODED**2


def exploding_in_time(loop: TimeFlow, error: float) -> Finding | None:
    if max(loop.from_last_step) <= loop.from_last_step[-1] * _most_growth(error):
        return None
    remedy = "Use nn.clip_grad_norm, and start from smaller recurrent weights."
    return Finding("exploding", loop.weights, over_time("grows", loop), remedy)


def vanishing_in_time(loop: TimeFlow) -> Finding | None:
    # With a loss at the end alone, the early steps have no other gradient to learn from.
    is_starved = loop.gradients[0] < VANISHED**2 * max(loop.gradients)
    if not (is_starved or (has_faded(loop) and loop.factor < FORGETFUL)):
        return None
    if loop.is_gated:
        remedy = "Start the bias of the gate that keeps the old state, the forget gate, higher."
    elif loop.weight_factor < 0.8:  # the default initialisation gives about 1
        remedy = "Start the recurrent weights at a spread of 1/√units, or use an LSTM."
    else:
        remedy = "Use an LSTM or shorter sequences, and keep the inputs at a spread near 1."
    cause = f"{over_time('shrinks', loop)} So the network cannot learn from the early steps."
    return Finding("vanishing", loop.weights, cause, remedy)


def has_faded(loop: TimeFlow) -> bool:
    return loop.from_last_step[0] < VANISHED * loop.from_last_step[-1]


def over_time(verb: str, loop: TimeFlow) -> str:
    weights, n = f"the recurrent weights {listed(loop.weights)}", len(loop.from_last_step)
    factors = (
        f"{number(loop.factor, 2)}, through its gates and {weights}"
        if loop.is_gated or not loop.weight_factor
        else f"{number(loop.weight_factor, 2)} ({weights}) × "
        f"{number(loop.factor / loop.weight_factor, 2)} (slope) = {number(loop.factor, 2)}"
    )
    return (
        f"Back through time, the gradient from the last step {verb} from "
        f"{number(loop.from_last_step[-1], 2)} at step {n} to {number(loop.from_last_step[0], 2)} "
        f"at step 1. Each step multiplies it by about {factors}."
    )
