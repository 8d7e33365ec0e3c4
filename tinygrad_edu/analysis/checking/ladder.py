"""Refinement: no one step suits every function, so take a ladder of steps, each 1/4 of the last.

An array of changes has a row for each step, and a column for each slope that is being measured.
"""

from typing import NamedTuple

import numpy as np

from ...support.arrays import Array

EPSILON = float(np.finfo(np.float64).eps)


class Estimate(NamedTuple):
    """The best slope that a ladder offers on one side of the point."""

    slope: Array  # inf if the function is vertical or jumps, and nan if it is undefined
    error: Array
    step: Array  # the step that it was measured at
    rounding: Array  # how much the function's values are seen to be rounded
    has_jumps: Array  # whether the function is smooth over fine steps, but not over coarser ones


def ladder(first: int, last: int) -> Array:
    """The steps 4^-first to 4^-last. Powers of two add to a float without rounding."""
    return 4.0 ** -np.arange(first, last + 1)


def extrapolated(changes: Array, steps: Array) -> tuple[Array, Array]:
    """One-sided slopes for all but the three largest steps, and how far each is from the last.

    A difference quotient is off by a·h + b·h² + ..., and Richardson's method cancels both terms.
    """
    slopes = changes / steps[:, None]
    for ratio in (4, 16):
        slopes = slopes[1:] + (slopes[1:] - slopes[:-1]) / (ratio - 1)
    return slopes[1:], np.abs(np.diff(slopes, axis=0))


def settles_on(changes: Array, steps: Array, claimed: Array, tolerance: Array) -> Array:
    """Whether the slopes settle on the claim at some step. That does not happen by chance."""
    slopes, spread = extrapolated(changes, steps)
    return np.asarray((np.abs(slopes - claimed) + spread < tolerance).any(axis=0))


def best_estimate(changes: Array, steps: Array, noise: Array) -> Estimate:
    """Give the slope at each step an error bar, and take the one whose bar is the shortest."""
    slopes, spread = extrapolated(changes, steps)
    h = np.abs(steps[3:, None])
    # At the finest steps nothing but rounding is left, so they show how much of it there is.
    unevenness = np.nan_to_num(spread * h, nan=0.0, posinf=0.0)
    rounding = unevenness[-4:].max(axis=0)
    finer = np.maximum(_over_finer_steps(np.maximum, unevenness), noise)
    has_jumps = unevenness[:-1] > 1e3 * (finer[1:] + EPSILON * np.abs(changes[3:-1]))

    # The error is the distance to both neighbours on the ladder, plus rounding over the step.
    spread[:-1] = np.maximum(spread[:-1], spread[1:])
    error = spread + 3 * np.maximum(noise, rounding) / h + 8 * EPSILON * np.abs(slopes)
    error[np.isnan(error)] = np.inf

    # A large step can cross a kink or a whole wave. Trust it only if all finer ones bear it out.
    low = _over_finer_steps(np.fmax, slopes - 5 * error)
    high = _over_finer_steps(np.fmin, slopes + 5 * error)
    best = np.where(low > high, np.inf, error).argmin(axis=0)
    columns = np.arange(len(best))
    slope, least = slopes[best, columns], error[best, columns]
    slope[np.isinf(least)] = np.nan

    # At a jump or a vertical tangent, the quotient grows for as long as the step shrinks.
    quotients = (changes / steps[:, None])[-16:-2]
    vertical = (quotients[1:] / quotients[:-1] > 1.02).all(axis=0)
    slope[vertical], least[vertical] = np.inf * quotients[-1, vertical], np.inf
    return Estimate(slope, least, h[best, 0], rounding, has_jumps.any(axis=0))


def _over_finer_steps(extreme: np.ufunc, x: Array) -> Array:
    return extreme.accumulate(x[::-1])[::-1]
