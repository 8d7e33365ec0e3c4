"""Finding the element at which a claimed gradient goes wrong, without trying every element."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .claim import Care, Claim, Probe, measure
from .slopes import MARGIN, Array, Slopes, Status, extrapolated

_MOST_KEPT = 1000


@dataclass(frozen=True)
class Spot:
    """One element of a claim's input, with the slopes found there."""

    place: int
    claimed: float
    numeric: float
    left: float
    right: float
    step: float


@dataclass
class Findings:
    wrong: list[Spot] = field(default_factory=list)
    kinks: list[Spot] = field(default_factory=list)
    unsure: list[Spot] = field(default_factory=list)
    n_wrong: int = 0
    n_kinks: int = 0
    n_unsure: int = 0
    confirmed: bool = False  # whether any slope at all was
    rough: bool = False  # whether kinks or the edge of a domain kept some from being measured
    gap: float = 0.0  # the largest relative gap among the confirmed slopes that are well known
    directions: int = 0  # how many random ones stood in for single elements
    elementwise: bool = False

    def add(self, claim: Claim, places: Array, found: Slopes) -> None:
        """Enter the slopes of single elements, the most glaring first."""
        claimed = claim.gradient.ravel()[places]
        columns = claimed, found.numeric, found.left, found.right, found.step
        order = np.argsort(-np.nan_to_num(np.abs(claimed - found.numeric), nan=np.inf))
        kept = {Status.WRONG: self.wrong, Status.KINK: self.kinks, Status.UNSURE: self.unsure}
        for status, spots in kept.items():
            for i in order[found.status[order] == status][:_MOST_KEPT]:
                spots.append(Spot(int(places[i]), *(float(column[i]) for column in columns)))
        self.n_wrong += int((found.status == Status.WRONG).sum())
        self.n_kinks += int((found.status == Status.KINK).sum())
        self.n_unsure += int((found.status == Status.UNSURE).sum())
        self.rough |= bool(self.kinks or self.unsure)
        self.add_agreement(claimed, found)

    def add_agreement(self, claimed: Array, found: Slopes) -> None:
        agrees = found.status == Status.AGREES
        self.confirmed |= bool(agrees.any())
        gaps = np.abs(claimed - found.numeric) / np.abs(found.numeric)
        known = agrees & (MARGIN * found.error < 1e-4 * np.abs(found.numeric)) & (gaps < 1e-4)
        self.gap = max(self.gap, float(gaps[known].max(initial=0.0)))


def examine(
    claim: Claim,
    rng: np.random.Generator,
    *,
    elementwise: bool | None = False,
    singly: int = 0,
    usable: Array | None = None,
) -> Findings:
    """Test a claim at its `usable` elements.

    An `elementwise` function (None: find out) has all its slopes measured at once. Any other is
    taken element by element if it has no more than `singly`, and else along random directions.
    """
    places = np.flatnonzero(np.isfinite(claim.x) & (True if usable is None else usable))
    if elementwise or (elementwise is None and _looks_elementwise(claim, rng)):
        findings = Findings(elementwise=True)
        in_use = places[_has_finite_output(claim)[places]]
        if in_use.size:
            findings.add(claim, in_use, measure(claim, in_use, None))
        suspects = [*findings.wrong[:1], *findings.kinks[:1], *findings.unsure[:1]]
        alone = [np.arange(claim.x.size) == spot.place for spot in suspects]
        # One element out of its domain can make the function refuse them all.
        refused = not findings.confirmed and any(np.isnan(x.numeric) for x in findings.unsure)
        apart = (
            claim.moves_alone(x, wide)
            for one in alone
            for x in (one, ~one)
            for wide in (False, True)
        )
        if elementwise or (not refused and all(apart)):
            return findings

    findings = Findings()
    sizes = np.abs(claim.gradient.ravel()[places]) * claim.scale(places, wide=True)
    if places.size <= singly:
        _try_singly(claim, places[np.argsort(-sizes)], findings)
        return findings
    _try_singly(claim, places[~np.isfinite(sizes)][:3], findings)
    for band in _bands(sizes, claim.care):
        if not findings.wrong:
            _search(claim, places[band], findings, rng)
    if findings.rough and not findings.wrong:
        _try_singly(claim, rng.permutation(places)[: singly // 2], findings)
    return findings


def _has_finite_output(claim: Claim) -> Array:
    places = np.broadcast_to(np.arange(claim.x.size).reshape(claim.x.shape), claim.y.shape)
    return np.bincount(places[claim.counted], minlength=claim.x.size) > 0


def _looks_elementwise(claim: Claim, rng: np.random.Generator) -> bool:
    n, shape = claim.x.size, claim.x.shape
    tail = claim.y.shape[max(0, claim.y.ndim - len(shape)) :]
    if len(tail) != len(shape) or any(a not in (1, b) for a, b in zip(shape, tail, strict=True)):
        return False
    halves = [(np.arange(n) >> bit) % 2 == 0 for bit in range(min(4, (n - 1).bit_length()))]
    halves += [rng.random(n) < 0.5] if n > 16 else []
    return all(claim.moves_alone(half) and claim.moves_alone(~half) for half in halves)


def _try_singly(claim: Claim, places: Array, findings: Findings) -> None:
    tried = {spot.place for spot in findings.kinks + findings.unsure}
    for place in places[:, None]:
        if not findings.wrong and place[0] not in tried:
            findings.add(claim, place, measure(claim, place, np.ones(1)))


def _bands(sizes: Array, care: Care) -> list[Array]:
    """Group slopes of like size, so that a large one cannot drown a fault in a small one."""
    usable = np.isfinite(sizes)
    if care is Care.QUICK or not usable.any():
        return [usable] if usable.any() else []
    width, most = (30, 8) if care is Care.FULL else (1e4, 3)
    rank = np.floor(np.log(sizes[usable].max() / sizes) / np.log(width))
    rank[sizes == 0] = -1 if care is Care.FULL else rank[sizes > 0].max(initial=0)
    ranks = np.unique(rank[usable])
    groups = np.array_split(ranks, min(len(ranks), most))
    return [usable & np.isin(rank, group) for group in groups]


def _search(claim: Claim, places: Array, findings: Findings, rng: np.random.Generator) -> None:
    """Try a random direction. If it disagrees, halve it until one element is left to answer."""
    for _ in range(3 if claim.care is Care.FULL else 1):
        if places.size < 2:
            _try_singly(claim, places, findings)
            return
        mix = rng.choice([-1, 1], places.size) * rng.integers(64, 128, places.size) / 128
        found = measure(claim, places, mix)
        findings.directions += 1
        if found.status[0] == Status.AGREES:
            whole = Probe(claim, places, mix)
            findings.add_agreement(whole.claimed / whole.unit, found)
            return
        findings.rough |= found.status[0] != Status.WRONG
        if found.status[0] == Status.WRONG:  # most faults are everywhere, so first take a guess
            largest = np.abs(claim.gradient.ravel()[places]).argmax()
            _try_singly(claim, places[[largest]], findings)
        if not findings.wrong:
            suspect = _narrowed(claim, places, mix, found)
            _try_singly(claim, suspect, findings)
            places = np.setdiff1d(places, suspect)
        if findings.wrong or findings.kinks:
            return


def _narrowed(claim: Claim, places: Array, mix: Array, found: Slopes) -> Array:
    wide = bool(found.step[0] > 1e-14)
    step = found.step[0] / claim.scale(places, wide).max()
    if found.status[0] != Status.WRONG:
        wide, step = True, 2.0**-26
    steps = step * 4.0 ** np.arange(3, -1, -1)

    def gap(part: slice) -> float:
        probe = Probe(claim, places[part], mix[part], wide)
        if found.status[0] == Status.WRONG:  # one side is enough, unless it is out of bounds
            for side in (steps, -steps):
                [[slope]], _ = extrapolated(probe.ladder(side), side)
                if np.isfinite(slope):
                    return float(abs(slope - probe.claimed[0]))
        ends = np.array([-step, step])
        gaps = np.abs(probe.ladder(ends)[:, 0] / ends - probe.claimed)
        return float(np.nan_to_num(gaps, nan=np.inf).sum())

    while places.size > 1:
        worse = max(slice(places.size // 2), slice(places.size // 2, None), key=gap)
        places, mix = places[worse], mix[worse]
    return places


def off_the_kink(x: Array, rng: np.random.Generator) -> list[Array]:
    """Two points beside `x`, on opposite sides. The first stays inside a domain such as [0, 1]."""
    size = np.where(np.isfinite(x), np.maximum(np.abs(x), 1.0), 0.0)
    shift = np.where(x > 0, -1, 1) * size * rng.uniform(1e-4, 1e-3, x.shape)
    return [np.asarray(x + shift), np.asarray(x - shift)]


@dataclass(frozen=True)
class StepCurve:
    """How far plain difference quotients are from one claimed slope, step by step."""

    title: str
    steps: Array
    one_sided: Array  # relative gaps, or absolute ones if the claim is zero
    central: Array
    relative: bool


def step_curve(claim: Claim, place: int, title: str, elementwise: bool = False) -> StepCurve:
    places = np.array([place])
    size = abs(float(claim.x.flat[place]))
    probe = Probe(claim, places, None if elementwise else np.ones(1), wide=not 0 < size < 1e-4)
    steps = 10.0 ** -np.arange(0, 15.5, 0.5 if claim.care is Care.FULL else 3)
    down, up, claimed = probe.ladder(-steps)[:, 0], probe.ladder(steps)[:, 0], probe.claimed[0]
    unit = abs(claimed) or probe.unit[0]
    one_sided, central = (np.abs(s / steps - claimed) / unit for s in (up, (up - down) / 2))
    return StepCurve(title, steps * probe.unit[0], one_sided, central, bool(claimed))
