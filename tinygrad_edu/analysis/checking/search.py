"""Refinement: find the element at which a claim goes wrong, without trying every element."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ...support.arrays import Array
from .claim import Claim
from .judging import MARGIN, Slopes, Status, slopes_table
from .ladder import extrapolated, ladder
from .measuring import Direction, measure
from .short import STEP

_ALONE = np.ones(1)  # the mix that nudges one element


@dataclass
class Findings:
    """What was measured of a claim."""

    claim: Claim
    elementwise: bool = False
    elements: Slopes = field(default_factory=lambda: slopes_table(0))
    directions: Slopes = field(default_factory=lambda: slopes_table(0))

    def _with(self, status: Status) -> Slopes:
        """The elements that have this status, the most glaring first."""
        found = self.elements[self.elements.status == status]
        gaps = np.nan_to_num(np.abs(found.claimed - found.numeric), nan=np.inf)
        return found[np.argsort(-gaps, kind="stable")]

    wrong = property(lambda self: self._with(Status.WRONG))
    kinks = property(lambda self: self._with(Status.KINK))
    unsure = property(lambda self: self._with(Status.UNSURE))

    def has(self, *statuses: Status) -> bool:
        return bool(np.isin(_joined(self.elements, self.directions).status, statuses).any())

    @property
    def is_wrong(self) -> bool:
        return bool((self.elements["status"] == Status.WRONG).any())

    @property
    def gap(self) -> float:
        """The largest relative gap among the confirmed slopes that are well known."""
        found = _joined(self.elements, self.directions)
        gaps = np.abs(found.claimed / found.numeric - 1)
        is_known = (MARGIN * found.error < 1e-4 * np.abs(found.numeric)) & (gaps < 1e-4)
        return float(gaps[is_known & (found.status == Status.AGREES)].max(initial=0.0))

    def try_singly(self, places: Array) -> None:
        for place in places[~np.isin(places, self.elements.place)]:
            if not self.is_wrong:
                found = measure(self.claim, np.array([place]), _ALONE)
                self.elements = _joined(self.elements, found)


def _joined(*tables: Slopes) -> Slopes:
    return np.concatenate(tables).view(np.recarray)


def examine(
    claim: Claim, elementwise: bool | None = False, singly: int = 0, usable: Array | None = None
) -> Findings:
    """Test a claim at its `usable` elements.

    An `elementwise` function (None: find out) has all its slopes measured at once. Any other is
    taken element by element if it has no more than `singly`, and else along random directions.
    """
    places = np.flatnonzero(np.isfinite(claim.x) & (True if usable is None else usable))
    rng = np.random.default_rng(0)
    if elementwise or (elementwise is None and _looks_elementwise(claim, rng)):
        found = Findings(claim, elementwise=True)
        copies = np.broadcast_to(np.arange(claim.x.size).reshape(claim.x.shape), claim.y.shape)
        if (in_use := np.intersect1d(places, copies[claim.counted])).size:
            found.elements = measure(claim, in_use, None)
        if elementwise or _holds_for_each_alone(found):
            return found

    found = Findings(claim)
    sizes = np.abs(claim.gradient.ravel()[places]) * claim.scale(places)
    if places.size <= singly:
        found.try_singly(places[np.argsort(-sizes)])
        return found
    found.try_singly(places[~np.isfinite(sizes)][:3])
    for band in _bands(sizes, claim.thorough):
        if not found.is_wrong:
            _search(found, places[band], rng)
    if found.has(Status.KINK, Status.UNSURE):
        found.try_singly(rng.permutation(places)[: singly // 2])
    return found


def claims_beside(claim: Claim) -> Iterator[Claim]:
    """Refinement: at a kink a rule may take any slope, but just beside it the rule must be right.

    The points lie on opposite sides, and the first stays inside a domain such as [0, 1].
    """
    x = claim.x
    size = np.where(np.isfinite(x), np.maximum(np.abs(x), 1.0), 0.0)
    shift = np.where(x > 0, -1, 1) * size * np.random.default_rng(0).uniform(1e-4, 1e-3, x.shape)
    for point in (x + shift, x - shift):
        beside = None
        with suppress(Exception):  # one side may be outside the function's domain
            beside = replace(claim, x=np.asarray(point))
        if beside is not None and beside.counted.any():
            yield beside


def fault_beside(claim: Claim, examined: Callable[[Claim], Findings]) -> Findings | None:
    return next((found for found in map(examined, claims_beside(claim)) if found.is_wrong), None)


def for_the_sum(claim: Claim, slope: Slopes) -> Slopes:
    """The same finding under an upstream gradient of 1, whose slopes a reader can work out."""
    if (claim.g == 1).all():
        return slope
    [plain] = measure(claim.with_upstream(np.ones(claim.y.shape)), np.array([slope.place]), _ALONE)
    return plain if plain.status == slope.status else slope


def _bands(sizes: Array, thorough: bool) -> list[Array]:
    """Group slopes of like size, so that a large one cannot drown a fault in a small one."""
    usable = np.isfinite(sizes)
    if not usable.any():
        return []
    width, most = (30, 8) if thorough else (1e4, 3)
    rank = np.floor(np.log(sizes[usable].max() / sizes) / np.log(width))
    rank[sizes == 0] = -1 if thorough else rank[sizes > 0].max(initial=0)
    ranks = np.unique(rank[usable])
    groups = np.array_split(ranks, min(len(ranks), most))
    return [usable & np.isin(rank, group) for group in groups]


def _search(found: Findings, places: Array, rng: np.random.Generator) -> None:
    """Try a random direction. If it disagrees, halve it until one element is left to answer."""
    claim = found.claim
    for _ in range(3 if claim.thorough else 1):
        if places.size < 2:
            return found.try_singly(places)
        mix = rng.choice([-1, 1], places.size) * rng.integers(64, 128, places.size) / 128
        found.directions = _joined(found.directions, measure(claim, places, mix))
        slope = found.directions[-1]
        if slope.status == Status.AGREES:
            return
        if slope.status == Status.WRONG:  # most faults are everywhere, so try the largest first
            found.try_singly(places[[np.abs(claim.gradient.ravel()[places]).argmax()]])
        if not found.is_wrong:
            suspect = _by_halving(claim, places, mix, slope)
            found.try_singly(suspect)
            places = np.setdiff1d(places, suspect)
        if found.is_wrong or found.kinks.size:
            return


def _by_halving(claim: Claim, places: Array, mix: Array, slope: Slopes) -> Array:
    is_wrong = slope.status == Status.WRONG
    steps = (slope.step if is_wrong else STEP) * ladder(-3, 0)

    def gap(part: slice) -> float:
        direction = Direction(claim, places[part], mix[part], slope.wide or not is_wrong)
        sides = [extrapolated(direction.changes(side), side)[0] for side in (-steps, steps)]
        gaps = np.nan_to_num(np.abs(np.ravel(sides) - direction.claimed), nan=np.inf)
        return float(gaps.min() if is_wrong else gaps.max())  # a fault shows on both sides

    while places.size > 1:
        worse = max(slice(places.size // 2), slice(places.size // 2, None), key=gap)
        places, mix = places[worse], mix[worse]
    return places


def _moves_alone(claim: Claim, chosen: Array, wide: bool = False) -> bool:
    """Whether the `chosen` elements move only their own outputs, and the others only theirs."""
    for part in (chosen, ~chosen):
        places = np.flatnonzero(part)
        amounts = claim.scale(places, wide) * (1 + np.sin(places) / 2) / (4 if wide else 256)
        moved = claim.change(claim.nudge(places, amounts)) != 0
        if (moved & ~part.reshape(claim.x.shape)).any():
            return False
    return True


def _looks_elementwise(claim: Claim, rng: np.random.Generator) -> bool:
    n, shape = claim.x.size, claim.x.shape
    tail = claim.y.shape[max(0, claim.y.ndim - len(shape)) :]
    if len(tail) != len(shape) or any(a not in (1, b) for a, b in zip(shape, tail, strict=True)):
        return False
    halves = [(np.arange(n) >> bit) % 2 == 0 for bit in range(min(4, (n - 1).bit_length()))]
    if n > 16:
        halves.append(rng.random(n) < 0.5)
    return all(_moves_alone(claim, half) for half in halves)


def _holds_for_each_alone(found: Findings) -> bool:
    """Rounding can make a function look elementwise, so try its suspect elements on their own."""
    if not found.has(Status.AGREES) and np.isnan(found.unsure.numeric).any():
        return False  # one element outside its domain can make the function refuse them all
    suspects = [*found.wrong.place[:1], *found.kinks.place[:1], *found.unsure.place[:1]]
    alone = [np.arange(found.claim.x.size) == place for place in suspects]
    return all(_moves_alone(found.claim, one, wide) for one in alone for wide in (False, True))
