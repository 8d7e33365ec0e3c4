"""Numeric slopes with error bars, and the judgement of a claimed slope against them.

No one step suits every function, so a ladder of steps is taken to each side, each a quarter of the
last. Arrays of changes have a row for each step and a column for each slope being measured.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

EPSILON = float(np.finfo(np.float64).eps)
CLOSE = 1e-5  # slopes this close, relative to their size, count as equal
MARGIN = 20  # a claim is wrong only if it lies this many error bars away

# Steps, as multiples of an input's scale. Powers of two add to a float exactly.
QUICK = 4.0 ** -np.arange(8, 12)
NEAR = 4.0 ** -np.arange(1, 27)
WIDE = 4.0 ** -np.arange(-2, 27)

_LARGEST_ROUNDING = 1e-4  # a function that moves in larger jumps than this is a real staircase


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


def _one_side(changes: Array, steps: Array, noise: Array) -> tuple[Array, Array, Array]:
    """The best slope that the ladder offers, its error, and its step."""
    slopes, spread = extrapolated(changes, steps)
    h = np.abs(steps[3:, None])
    # At the finest steps nothing but rounding is left, so they show how much of it there is.
    rounding = np.nan_to_num(spread[-4:] * h[-4:], nan=0.0, posinf=0.0).max(axis=0)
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
    return slope, np.where(steep, np.inf, least), h[best, 0]


def judge(
    down: Array, up: Array, steps: Array, claimed: Array, tolerance: Array, noise: Array
) -> Slopes:
    """Hold `claimed` against the changes seen at `-steps` and `steps`.

    `noise` is the rounding known to be in each change. More may be found.
    """
    moves = np.abs(np.concatenate([down, up]))
    least_move = np.where(moves > 0, moves, np.inf).min(axis=0)
    is_rounding = least_move < np.maximum(_LARGEST_ROUNDING, noise * 2**30)  # 2**30: in float32
    seen_noise = np.maximum(noise, np.where(is_rounding, least_move, 0.0))
    left, left_error, left_step = _one_side(down, -steps, seen_noise)
    right, right_error, right_step = _one_side(up, steps, seen_noise)

    use_left = left_error < right_error
    numeric, error = np.where(use_left, left, right), np.minimum(left_error, right_error)
    size = np.fmax(np.abs(left), np.abs(right))
    apart = np.abs(left - right) > MARGIN * (left_error + right_error) + CLOSE * size
    fits_left = matches(down, -steps, claimed, tolerance)
    fits_right = matches(up, steps, claimed, tolerance)
    within = np.abs(numeric - claimed) <= MARGIN * error + tolerance

    # A claim of zero is right on the tread of a staircase, however the stairs climb further off.
    tread = (steps[:, None] * ((down == 0) | (up == 0))).max(axis=0)
    on_tread = (claimed == 0) & (down[-1] == 0) & (up[-1] == 0) & (least_move > 100 * noise)
    on_tread &= np.isfinite(least_move) & ((tread > 1e-6) | (least_move > _LARGEST_ROUNDING))

    fits = (fits_left | np.isnan(left)) & (fits_right | np.isnan(right)) & (fits_left | fits_right)
    confirmed = fits | on_tread
    kink = apart | np.isinf(size) | (~within & (fits_left | fits_right))
    status = np.select(
        [confirmed, kink, np.isinf(error), within],
        [Status.AGREES, Status.KINK, Status.UNSURE, Status.AGREES],
        Status.WRONG,
    )
    overruled = confirmed & (apart | ~within)
    numeric, error = np.where(overruled, claimed, numeric), np.where(overruled, tolerance, error)
    return Slopes(status, left, right, numeric, error, np.where(use_left, left_step, right_step))
