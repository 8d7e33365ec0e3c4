"""A claimed gradient of a function of one array, and ways to measure it by nudging that array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...engine.shares import fit_to
from .slopes import (
    CLOSE,
    EPSILON,
    MARGIN,
    NEAR,
    QUICK,
    WIDE,
    Array,
    Slopes,
    Status,
    extrapolated,
    judge,
)

_SMALL = 2.0**-10  # below this, an input's own size says little about the step that suits it
_ROUNDING_OF_ONE = 1e-14  # what a formula such as 1 - sigmoid(x) can lose, however small its result


def random_signed(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Numbers of about size 1, but never so near 1 that a forgotten factor would go unseen."""
    return np.asarray(
        rng.choice([-1, 1], shape) * rng.uniform(1.2, 1.7, shape) ** rng.choice([-1, 1], shape)
    )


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
    thorough: bool = True  # if not, take a first measurement at its word and spare the calls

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
        return np.asarray(np.ldexp(0.5, np.frexp(size)[1]))

    def moves_alone(self, chosen: Array) -> bool:
        """Whether nudging the `chosen` elements moves only the outputs in their places."""
        places = np.flatnonzero(chosen)
        amounts = self.scale(places, wide=False) * (1 + np.sin(places) / 2) * 2.0**-8
        moved = self.change(self.spread(places, amounts)) != 0
        return not (moved & ~chosen.reshape(self.x.shape)).any()

    @cached_property
    def reach(self) -> float:
        """How large the outputs get further away, up to 1. A tiny function has tiny roundings."""
        far = [self.y + self.change(nudge) for nudge in (-self.x, self.x * 0 + 64, self.x * 0 - 64)]
        return min(1.0, float(np.abs(np.nan_to_num(far, nan=0.0)).max(initial=0.0)))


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
            size = np.median(np.abs(terms)) if claim.thorough else np.abs(terms).max()
        self.tolerance = np.nan_to_num(CLOSE * size + claim.slack * self.unit, posinf=0.0)
        self.noise = self._gathered(claim.rounding) + claim.noise

    def _gathered(self, per_output: Array) -> Array:
        if self.mix is not None:
            return np.reshape(per_output.sum(), 1)
        return np.ravel(fit_to(per_output, self.claim.x))[self.places]

    def ladder(self, steps: Array) -> Array:
        claim = self.claim
        return np.array([self._gathered(claim.g * claim.change(h * self.direction)) for h in steps])

    def glance(self) -> Slopes:
        """A few small steps, which are enough to confirm most right claims. The rest are UNSURE."""
        down, up = self.ladder(-QUICK), self.ladder(QUICK)
        ([left], [left_spread]), ([right], [right_spread]) = (
            extrapolated(down, -QUICK),
            extrapolated(up, QUICK),
        )
        gap = np.maximum(np.abs(left - self.claimed), np.abs(right - self.claimed))
        error = np.maximum(left_spread, right_spread)
        allowed = self.tolerance + (0 if self.claim.thorough else 8 * self.noise / QUICK[-1])
        status = np.where(gap + error <= allowed, Status.AGREES, Status.UNSURE)
        step = np.full(gap.shape, QUICK[-1])
        if self.claim.thorough:  # no move at all proves little where rounding could hide one
            status[(self.claimed == 0) & (self.noise > 0)] = Status.UNSURE
        return self._per_unit(Slopes(status, left, right, (left + right) / 2, error, step))

    def study(self, steps: Array) -> Slopes:
        down, up = self.ladder(-steps), self.ladder(steps)
        found = judge(down, up, steps, self.claimed, self.tolerance, self.noise)
        claimed, bar = self.claimed / self.unit, MARGIN * found.error / self.unit
        found = self._per_unit(found)

        # Gaps this small also come from a right formula that subtracts two numbers near 1.
        gap = np.abs(found.numeric - claimed) * np.maximum(1, self.unit / 1000)
        floor = _ROUNDING_OF_ONE * self._gathered(np.abs(self.claim.g))
        opposed = (np.sign(found.numeric) * np.sign(claimed) < 0) & (np.abs(found.numeric) > bar)
        faint = (found.status == Status.WRONG) & (gap < floor) & ~opposed
        if faint.any():
            found.status[faint & (gap <= floor * self.claim.reach)] = Status.AGREES
        blurred = bar > np.maximum(np.abs(claimed), 1e-3)
        found.status[(found.status == Status.AGREES) & blurred] = Status.UNSURE
        return found

    def _per_unit(self, found: Slopes) -> Slopes:
        slopes = (x / self.unit for x in (found.left, found.right, found.numeric, found.error))
        left, right, numeric, error = slopes
        return Slopes(found.status, left, right, numeric, error, found.step * self.unit)


def measure(claim: Claim, places: Array, mix: Array | None) -> Slopes:
    """Glance first. What that leaves open gets steps on the input's own scale, then wider ones."""

    def probe(columns: Array, wide: bool) -> Probe:
        return Probe(claim, places[columns] if mix is None else places, mix, wide)

    found = Probe(claim, places, mix).glance()
    columns = np.flatnonzero(found.status != Status.AGREES)
    if not columns.size:
        return found
    near_probe = probe(columns, wide=False)
    near = near_probe.study(NEAR)
    found.take(columns, near, np.ones(columns.size, bool))

    sharp = near.error < CLOSE * np.abs(near.numeric)
    agrees = near.status == Status.AGREES
    is_open = ~(sharp & (agrees | (near_probe.unit > _SMALL)))
    if is_open.any():
        columns, sharp, agrees = columns[is_open], sharp[is_open], agrees[is_open]
        wide = probe(columns, wide=True).study(WIDE)
        # Only steps finer than a tiny input can tell that it lies beside a kink and not on it.
        beside = agrees & (claim.x.ravel()[places[columns]] != 0) if mix is None else False
        beside &= (wide.status == Status.KINK) & (near.error[is_open] < EPSILON)
        rescued = (wide.status == Status.AGREES) & (wide.error < CLOSE * np.abs(wide.numeric))
        found.take(columns, wide, (~sharp | rescued) & ~beside)
    return found
