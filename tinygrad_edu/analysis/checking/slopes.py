"""Numeric slopes with error bars, and the judgement of a claimed slope against them.

No one step suits every function, so a ladder of steps is taken to each side, each a quarter of the
last. Arrays of changes have a row for each step and a column for each slope being measured.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

EPSILON = float(np.finfo(np.float64).eps)
CLOSE = 1e-5  # slopes this close, relative to their size, count as equal
MARGIN = 20  # a claim is wrong only if it lies this many error bars away

# Steps, as multiples of an input's scale. Powers of two add to a float exactly.
GLANCES = [4.0 ** -np.arange(first, first + 4) for first in (8, 12, 4)]
NEAR = 4.0 ** -np.arange(1, 27)
WIDE = 4.0 ** -np.arange(-2, 27)

_LARGEST_ROUNDING = 1e-4  # a function that moves in larger jumps than this is a real staircase
_IN_FLOAT32 = 2.0**36  # rounding in float32 over that in float64, with room for it to grow


class Status(IntEnum):
    AGREES = 0
    UNSURE = 1  # undefined on both sides, or lost in rounding
    KINK = 2
    WRONG = 3


@dataclass
class Slopes:
    """What was measured, and how the claim fared, for each column."""

    status: Array
    left: Array
    right: Array
    numeric: Array  # the better known of the two
    error: Array
    step: Array  # the step that it was measured at
    jumpy: Array  # whether wider steps might see a term that these are too fine for

    def take(self, where: Array, other: Slopes, chosen: Array) -> None:
        """Replace the columns `where[chosen]` with the `chosen` columns of `other`."""
        for name, column in vars(self).items():
            column[where[chosen]] = getattr(other, name)[chosen]


def extrapolated(changes: Array, steps: Array) -> tuple[Array, Array]:
    """One-sided slopes for all but the three largest steps, and how far each is from the last.

    A difference quotient is off by a·h + b·h² + ..., and Richardson's trick cancels both terms.
    """
    slopes = changes / steps[:, None]
    for ratio in (4, 16):
        slopes = slopes[1:] + (slopes[1:] - slopes[:-1]) / (ratio - 1)
    return slopes[1:], np.abs(np.diff(slopes, axis=0))


def matches(changes: Array, steps: Array, claimed: Array, tolerance: Array) -> Array:
    """Whether the slopes settle on the claim at some step. That does not happen by chance."""
    slopes, spread = extrapolated(changes, steps)
    return np.asarray((np.abs(slopes - claimed) + spread < tolerance).any(axis=0))


class _Side(NamedTuple):
    slope: Array  # inf if the function is vertical or jumps, and nan if it is undefined
    error: Array
    step: Array
    rounding: Array  # what the finest steps show of it
    jumps: Array  # whether a smooth stretch ends all at once, at some step


def _one_side(changes: Array, steps: Array, noise: Array) -> _Side:
    """The best slope that the ladder offers."""
    slopes, spread = extrapolated(changes, steps)
    h = np.abs(steps[3:, None])
    # At the finest steps nothing but rounding is left, so they show how much of it there is.
    unevenness = np.nan_to_num(spread * h, nan=0.0, posinf=0.0)
    rounding = unevenness[-4:].max(axis=0)
    finer = np.maximum(np.maximum.accumulate(unevenness[::-1])[::-1], noise)
    jumps = (unevenness[:-1] > 1e3 * (finer[1:] + EPSILON * np.abs(changes[3:-1]))).any(axis=0)
    spread[:-1] = np.maximum(spread[:-1], spread[1:])
    error = spread + 3 * np.maximum(noise, rounding) / h + 8 * EPSILON * np.abs(slopes)
    error[np.isnan(error)] = np.inf

    # A large step can jump a kink or a whole wave. Trust it only if all finer ones bear it out.
    low = np.fmax.accumulate((slopes - 5 * error)[::-1])[::-1]
    high = np.fmin.accumulate((slopes + 5 * error)[::-1])[::-1]
    best = np.where(low > high, np.inf, error).argmin(axis=0)
    columns = np.arange(len(best))
    slope, least = slopes[best, columns], error[best, columns]

    # At a jump or a vertical tangent, the quotient grows for as long as the step shrinks.
    quotients = (changes / steps[:, None])[-16:-2]
    steep = (quotients[1:] / quotients[:-1] > 1.02).all(axis=0)
    slope = np.where(steep, np.inf * quotients[-1], np.where(np.isinf(least), np.nan, slope))
    return _Side(slope, np.where(steep, np.inf, least), h[best, 0], rounding, jumps)


def judge(
    down: Array, up: Array, steps: Array, claimed: Array, tolerance: Array, noise: Array
) -> Slopes:
    """Hold `claimed` against the changes seen at `-steps` and `steps`.

    `noise` is the rounding known to be in each change. More may be found.
    """
    moves = np.abs(np.concatenate([down, up]))
    least_move = np.where(moves > 0, moves, np.inf).min(axis=0)
    stands_still = (down[-1] == 0) | (up[-1] == 0)
    is_rounding = stands_still & (least_move < np.maximum(_LARGEST_ROUNDING, noise * _IN_FLOAT32))
    seen_noise = np.maximum(noise, np.where(is_rounding, least_move, 0.0))
    left, right = _one_side(down, -steps, seen_noise), _one_side(up, steps, seen_noise)
    best = _Side(*np.where(left.error < right.error, left, right))

    # A side that lies flat shows the slope to be small only as far out as the other does too.
    first_move = np.where(np.fmax(np.abs(down), np.abs(up)) > 0, steps[:, None], steps[0]).min(
        axis=0
    )
    is_flat = np.abs(best.slope) <= 5 * best.error
    best = best._replace(error=np.maximum(best.error, is_flat * seen_noise / first_move))

    gap, size = np.abs(best.slope - claimed), np.fmax(np.abs(left.slope), np.abs(right.slope))
    within = gap <= MARGIN * best.error + tolerance
    apart = np.abs(left.slope - right.slope) > MARGIN * (left.error + right.error) + CLOSE * size

    # Fine steps miss a term that moves in jumps of rounding. Coarse ones see it, but roughly.
    jumpy = left.jumps & right.jumps & ~apart
    roughly = np.where(jumpy, np.minimum(gap, np.abs(claimed)) / 100, 0)
    fits_left = matches(down, -steps, claimed, np.fmax(tolerance, roughly))
    fits_right = matches(up, steps, claimed, np.fmax(tolerance, roughly))
    # One side alone may fit only because it has passed a kink, so the other must not object.
    other = _Side(*np.where(fits_left, right, left))
    objects = np.abs(other.slope - claimed) > MARGIN * other.error + np.abs(claimed) / 100
    objects = (objects & ~jumpy) | apart | np.isinf(size)
    fits = (fits_left & fits_right) | ((fits_left | fits_right) & ~objects)

    # A claim of zero is right on the tread of a staircase, however the stairs climb further off.
    tread = (steps[:, None] * ((down == 0) | (up == 0))).max(axis=0)
    on_tread = (claimed == 0) & (down[-1] == 0) & (up[-1] == 0) & (least_move > 100 * noise)
    on_tread &= np.isfinite(least_move) & ((tread > 1e-6) | (least_move > _LARGEST_ROUNDING))

    # As with sin at 1e15, the function may swing from one float to the next.
    swing = np.fmax.reduce(moves, axis=0, initial=0.0)
    too_fast = (best.rounding > 1e-4 * swing + np.minimum(1e6 * noise, _LARGEST_ROUNDING)) & (
        np.abs(claimed) * steps[-7] > best.rounding
    )

    confirmed = fits | on_tread
    kink = np.isinf(size) | (apart & ~too_fast)
    status = np.select(
        [confirmed, kink, np.isinf(best.error) | too_fast, within],
        [Status.AGREES, Status.KINK, Status.UNSURE, Status.AGREES],
        Status.WRONG,
    )
    overruled = confirmed & (apart | ~within)
    numeric = np.where(overruled, claimed, best.slope)
    error = np.where(overruled, tolerance / 2, np.where(too_fast, np.inf, best.error))
    return Slopes(status, left.slope, right.slope, numeric, error, best.step, jumpy)
