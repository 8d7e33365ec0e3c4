"""Reading the likely slip off the numbers of a wrong gradient."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from ...support.text import number
from .claim import Care, Claim, Probe, measure
from .search import Spot
from .slopes import MARGIN, Array, Status

FLIPPED = "flipped sign"
TRANSPOSED = "transposed"
NO_UPSTREAM = "upstream gradient not multiplied in"
NO_SUM = "missing sum over a broadcast"


class Sample:
    """The numeric gradient at a few elements, to hold guesses against."""

    def __init__(self, claim: Claim, spot: Spot | None, elementwise: bool = False) -> None:
        self.claim = claim
        n = claim.x.size
        places = np.random.default_rng(0).permutation(n)[: 12 if claim.care is Care.FULL else 4]
        places = np.union1d(places, [spot.place] if spot else places)
        places = places[np.isfinite(claim.x.ravel()[places])]
        if elementwise:
            found = [measure(claim, places, None)]
        else:
            found = [measure(claim, place, np.ones(1)) for place in places[:, None]]
        status, numeric, error = (
            np.concatenate([getattr(x, name) for x in found] or [[]])
            for name in ("status", "numeric", "error")
        )
        smooth = np.isin(status, [Status.AGREES, Status.WRONG])
        self.places, self.numeric = places[smooth], numeric[smooth]
        self.bar = MARGIN * error[smooth] + 1e-5 * np.abs(self.numeric)

    def fits(self, gradient: Array) -> bool:
        gaps = np.abs(np.ravel(gradient)[self.places] - self.numeric)
        return bool((gaps <= self.bar).all() and (np.abs(self.numeric) > self.bar).any())

    def factor(self) -> float | None:
        """The one number that the claim is too large by, if there is one."""
        if not self.places.size:
            return None
        surest = np.nan_to_num(np.abs(self.numeric) / self.bar).argmax()
        ratio = float(self.claim.gradient.ravel()[self.places[surest]] / self.numeric[surest])
        if not np.isfinite(ratio) or ratio == 0 or not self.fits(self.claim.gradient / ratio):
            return None
        if (np.abs(self.numeric) > self.bar).sum() > 1:
            return ratio
        # Any one wrong number is some multiple of the right one, so only a round one tells.
        simple = float(f"{ratio:.4g}"), float(Fraction(ratio).limit_denominator(12))
        return ratio if any(abs(x / ratio - 1) < 1e-7 for x in simple) else None

    def is_one_copy(self) -> bool:
        """Whether the claim is the share of one copy of a broadcast input, not the sum of all."""
        claim, shares = self.claim, []
        for place in self.places:
            probe = Probe(claim, np.array([place]), np.ones(1))
            h = probe.direction * 1e-6
            per_output = claim.g * (claim.change(h) - claim.change(-h)) / (2e-6 * probe.unit[0])
            copies = per_output[per_output != 0]
            claimed = claim.gradient.flat[place]
            if copies.size > 1:
                shares.append(np.isclose(copies, claimed, rtol=1e-5, atol=0).any())
        return bool(shares) and all(shares)


def likely_slip(sample: Sample, with_transposes: Iterable[Array] = ()) -> str:
    """The slip that would explain the claim, or "" if the numbers show none.

    `with_transposes` holds what the rule gives when one of its arguments is transposed.
    """
    claim = sample.claim
    gradient, shape = claim.gradient, claim.x.shape
    if not np.isfinite(gradient).all():
        return "nan or inf where the function has a slope: an overflow, or 0/0"
    if not gradient.any():
        return "always zero"
    if sample.fits(-gradient):
        return FLIPPED
    if (factor := sample.factor()) is not None:
        copies = claim.y.size / claim.x.size
        if copies > 1 and np.isclose(factor * copies, 1):
            return (
                f"{NO_SUM}: a mean in its place, which is a constant factor of 1/{number(copies)}"
            )
        return f"constant factor: {number(factor, 6)} times the true slope"
    if len(shape) > 1:
        flipped = gradient.reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
        refolded = gradient.swapaxes(-1, -2).reshape(shape)
        if sample.fits(flipped) or sample.fits(refolded):
            return TRANSPOSED
    if any(map(sample.fits, with_transposes)):
        return f"{TRANSPOSED}: one matrix in the rule needs a .T, or has one too many"
    if claim.y.size > claim.x.size and sample.is_one_copy():
        return NO_SUM
    return ""


def slip_in_shape(given: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    """The slip behind a gradient of the wrong shape."""
    if len(wanted) > 1 and given in (wanted[::-1], (*wanted[:-2], wanted[-1], wanted[-2])):
        return TRANSPOSED
    sizes = iter(given)
    holds_copies = all(n == 1 or n in sizes for n in wanted) and np.prod(given) > np.prod(wanted)
    return NO_SUM if holds_copies else "wrong shape"
