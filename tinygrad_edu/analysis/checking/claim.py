"""A claimed gradient of a function of one array, and ways to measure it by nudging that array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from ...engine.broadcast import unbroadcast
from .slopes import (
    CLOSE,
    GLANCES,
    MARGIN,
    NEAR,
    WIDE,
    Array,
    Slopes,
    Status,
    extrapolated,
    judge,
)

_SMALL = 2.0**-10  # below this, an input's own size says little about the step that suits it
_TINY = 1e-9  # below this, wide steps cannot tell an input from zero
_ROUNDING_OF_ONE = 1e-14  # what a formula such as 1 - sigmoid(x) can lose, however small its result


_MOST_STUDIED = 20_000  # columns of one ladder, which bounds its time and memory


class Care(IntEnum):
    """How many calls of a function its claim is worth."""

    QUICK = 0  # a gap that rounding could explain at the first steps is let go
    FAIR = 1  # so it is, but only if it is small beside the claim
    FULL = 2  # a fault in one small element among many must show


def random_signed(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Numbers of about size 1, but never so near 1 that a forgotten factor would go unseen."""
    size = rng.uniform(1.2, 1.7, shape) ** rng.choice([-1, 1], shape)
    return np.asarray(rng.choice([-1, 1], shape) * size)


def rounding_of(y: Any) -> Array:
    """How far each number may be from the exact one, just by being stored."""
    y = np.asarray(y)
    return np.asarray(np.abs(y, dtype=float) * float(np.finfo(np.result_type(y, 0.0)).eps))


@dataclass
class Claim:
    """The claim that `gradient` is the slope of sum(g * f(x)) at `x`, where f(x) is `y`."""

    f: Callable[[Array], Any]
    x: Array
    y: Array
    g: Array
    gradient: Array
    noise: float = 0.0  # rounding that is known to happen inside f
    slack: float = 0.0  # rounding that is known to be in the gradient
    care: Care = Care.FULL

    def __post_init__(self) -> None:
        self.counted = np.isfinite(self.y)
        self.rounding = np.where(self.counted, np.abs(self.g) * rounding_of(self.y), 0.0)

    def change(self, nudge: Array) -> Array:
        """How each output moves when `x` does. Outside the domain of `f`, that is nan."""
        try:
            moved = np.asarray(self.f(self.x + nudge.reshape(self.x.shape)))
        except Exception:  # f may refuse such an input in any way it likes
            moved = np.full(self.y.shape, np.nan)
        if moved.shape != self.y.shape or moved.dtype.kind == "c":
            moved = np.full(self.y.shape, np.nan)
        return np.where(self.counted, np.subtract(moved, self.y, dtype=float), 0.0)

    def spread(self, places: Array, amounts: Any) -> Array:
        """A nudge of the elements at the flat indices `places`."""
        nudge = np.zeros(self.x.size)
        nudge[places] = amounts
        return nudge

    def scale(self, places: Array, wide: bool) -> Array:
        """The size of these elements as a power of two; if `wide`, no less than 1."""
        size = np.abs(self.x.ravel()[places])
        size = np.maximum(size, 1.0) if wide else np.where(size < 1e-290, 2.0**-50, size)
        slopes = np.abs(self.gradient.ravel()[places])
        size = np.where(np.isfinite(slopes), np.minimum(size, 1e306 / slopes), size)  # no overflow
        return np.asarray(np.ldexp(0.5, np.frexp(size)[1]))

    def moves_alone(self, chosen: Array, wide: bool = False) -> bool:
        """Whether nudging the `chosen` elements moves only the outputs in their places."""
        places = np.flatnonzero(chosen)
        amounts = self.scale(places, wide) * (1 + np.sin(places) / 2) / (4 if wide else 256)
        moved = self.change(self.spread(places, amounts)) != 0
        return not (moved & ~chosen.reshape(self.x.shape)).any()

    @cached_property
    def reach(self) -> float:
        """How large the outputs get further away, up to 1. A tiny function has tiny roundings."""
        far = [self.y + self.change(nudge) for nudge in (-self.x, self.x * 0 + 64, self.x * 0 - 64)]
        return min(1.0, float(np.abs(far).max(initial=0.0, where=np.isfinite(far))))


class Probe:
    """Measures slopes at `places`: one for each, or a single one along a `mix` of them all.

    Slopes for each are measured at once, so they need a function that works element by element.
    """

    def __init__(self, claim: Claim, places: Array, mix: Array | None, wide: bool = True) -> None:
        self.claim, self.places, self.mix = claim, places, mix
        scale = claim.scale(places, wide)
        amounts = scale if mix is None else scale * mix
        self.direction = claim.spread(places, amounts)
        terms = claim.gradient.ravel()[places] * amounts
        if mix is None:
            self.unit, self.claimed, size = scale, terms, np.abs(terms)
        else:
            self.unit, self.claimed = scale.max(keepdims=True), terms.sum(keepdims=True)
            # One wrong term among thousands must still show.
            size = np.median(np.abs(terms)) if claim.care is Care.FULL else np.abs(terms).max()
        self.tolerance = np.nan_to_num(CLOSE * size + claim.slack * self.unit, posinf=0.0)
        self.noise = self._gathered(claim.rounding) + claim.noise

    def _gathered(self, per_output: Array) -> Array:
        if self.mix is not None:
            return np.reshape(per_output.sum(), 1)
        return np.ravel(unbroadcast(per_output, self.claim.x))[self.places]

    def ladder(self, steps: Array) -> Array:
        claim = self.claim
        return np.array([self._gathered(claim.g * claim.change(h * self.direction)) for h in steps])

    def glance(self, steps: Array) -> Slopes:
        """Four steps, which are enough to confirm most right claims. The rest are UNSURE."""
        [left], [left_spread] = extrapolated(self.ladder(-steps), -steps)
        [right], [right_spread] = extrapolated(self.ladder(steps), steps)
        gap = np.maximum(np.abs(left - self.claimed), np.abs(right - self.claimed))
        error = np.maximum(left_spread, right_spread)

        care, blur = self.claim.care, 8 * self.noise / steps[-1]
        let_go = (care is Care.QUICK) | ((care is Care.FAIR) & (blur < 1e-4 * np.abs(self.claimed)))
        agrees = gap + error <= self.tolerance + np.where(let_go, blur, 0.0)
        agrees &= let_go | (self.claimed != 0) | (blur == 0)  # rounding can hide a small move
        status = np.where(agrees, Status.AGREES, Status.UNSURE)
        step = np.full(gap.shape, steps[-1])
        middle, jumpy = (left + right) / 2, np.zeros(gap.shape, bool)
        return self._per_unit(Slopes(status, left, right, middle, error, step, jumpy))

    def study(self, steps: Array) -> Slopes:
        down, up = self.ladder(-steps), self.ladder(steps)
        found = judge(down, up, steps, self.claimed, self.tolerance, self.noise)
        claimed, bar = self.claimed / self.unit, MARGIN * found.error / self.unit
        found = self._per_unit(found)

        # Gaps this small also come from a right formula that subtracts two numbers near 1.
        gap = np.abs(found.numeric - claimed) * np.maximum(1, self.unit / 1000)
        floor = _ROUNDING_OF_ONE * self._gathered(np.abs(self.claim.g))
        faint = (found.status == Status.WRONG) & (gap < floor)
        # But rounding does not flip a sign, or hit a round ratio at most of the elements.
        ratio = np.where(np.abs(found.numeric) > bar, claimed / found.numeric, np.nan)
        is_round = faint & (ratio != 0) & (np.abs(ratio - np.round(ratio, 3)) < 1e-8)
        faint &= ~((ratio < 0) & (ratio > -10)) & ~(is_round & (2 * is_round.sum() >= faint.sum()))
        if faint.any():
            found.status[faint & (gap <= floor * self.claim.reach)] = Status.AGREES
        blurred = bar > np.maximum(np.abs(claimed), 1e-3)
        overflows = np.isinf(found.numeric) & (found.status == Status.WRONG)
        found.status[((found.status == Status.AGREES) & blurred) | overflows] = Status.UNSURE
        return found

    def _per_unit(self, found: Slopes) -> Slopes:
        slopes = (x / self.unit for x in (found.left, found.right, found.numeric, found.error))
        left, right, numeric, error = slopes
        return Slopes(
            found.status, left, right, numeric, error, found.step * self.unit, found.jumpy
        )


def measure(claim: Claim, places: Array, mix: Array | None) -> Slopes:
    """Glance first. What that leaves open gets steps on the input's own scale, then wider ones."""

    def probe(columns: Array, wide: bool) -> Probe:
        return Probe(claim, places[columns] if mix is None else places, mix, wide)

    found = Probe(claim, places, mix).glance(GLANCES[0])
    columns = np.flatnonzero(found.status != Status.AGREES)
    for steps in GLANCES[1:]:
        if columns.size and claim.gradient.ravel()[places].any():
            again = probe(columns, wide=True).glance(steps)
            found.take(columns, again, again.status == Status.AGREES)
            columns = columns[again.status != Status.AGREES]
    if not columns.size:
        return found
    if columns.size > _MOST_STUDIED:  # the rest stay UNSURE
        gaps = np.abs(claim.gradient.ravel()[places[columns]] - found.numeric[columns])
        columns = columns[np.argsort(-np.nan_to_num(gaps, nan=np.inf))[:_MOST_STUDIED]]

    near_probe = probe(columns, wide=False)
    near = near_probe.study(NEAR)
    found.take(columns, near, np.ones(columns.size, bool))

    sharp = near.error < CLOSE * np.abs(near.numeric)
    agrees = near.status == Status.AGREES
    is_open = ~(sharp & (agrees | ((near_probe.unit > _SMALL) & ~near.jumpy)))
    if is_open.any():
        columns, sharp = columns[is_open], sharp[is_open]
        wide = probe(columns, wide=True).study(WIDE)
        # Only steps finer than a tiny input can tell that it lies beside a kink and not on it.
        size = np.abs(claim.x.ravel()[places[columns]])
        beside = (size > 0) & (size < _TINY) & ((wide.status == Status.KINK) | (wide.numeric == 0))
        beside &= (near.status[is_open] < Status.KINK) & np.isfinite(near.error[is_open])
        rescued = (wide.status == Status.AGREES) & (wide.error < CLOSE * np.abs(wide.numeric))
        found.take(columns, wide, (~sharp | rescued) & ~beside)
    return found
