"""Refinement: a claim is wrong only if it lies far outside the measured slope's error bar."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from ...support.arrays import Array
from .ladder import Estimate, best_estimate, settles_on
from .short import CLOSE

MARGIN = 20  # a claim is wrong only if it lies this many error bars away

_LARGEST_ROUNDING = 1e-4  # a function that moves in larger jumps than this is a real staircase
_IN_FLOAT32 = 2.0**36  # rounding in float32 over that in float64, with room for it to grow


class Status(IntEnum):
    AGREES = 0
    UNSURE = 1  # undefined on both sides, or lost in rounding
    KINK = 2
    WRONG = 3


Slopes: TypeAlias = Any  # a NumPy record array, with a row for each slope and these fields:
_FIELDS = [
    ("place", int),  # the flat index of the element
    ("status", int),
    ("claimed", float),
    ("left", float),
    ("right", float),
    ("numeric", float),  # the better known of the two
    ("error", float),
    ("step", float),  # the step that it was measured at, relative to the scale of the input
    ("wide", bool),  # whether that scale was taken to be at least 1
    ("has_jumps", bool),
]


def slopes_table(n: int, **fields: Any) -> Slopes:
    table = np.zeros(n, _FIELDS).view(np.recarray)
    for name, column in fields.items():
        table[name] = column
    return table


def judge(
    down: Array, up: Array, steps: Array, claimed: Array, tolerance: Array, noise: Array
) -> Slopes:
    """Hold `claimed` against the changes seen at `-steps` and `steps`.

    `noise` is the rounding that is known to be in each change.
    """
    moves = np.abs(np.concatenate([down, up]))
    least_move = np.where(moves > 0, moves, np.inf).min(axis=0)
    # Hidden rounding: where the finest step moves nothing, the least move is one unit of rounding.
    stands_still = (down[-1] == 0) | (up[-1] == 0)
    is_rounding = stands_still & (least_move < np.maximum(_LARGEST_ROUNDING, noise * _IN_FLOAT32))
    rounding = np.maximum(noise, np.where(is_rounding, least_move, 0.0))

    left, right = best_estimate(down, -steps, rounding), best_estimate(up, steps, rounding)
    best = Estimate(*np.where(left.error < right.error, left, right))
    # A side that lies flat shows the slope to be small only as far out as the other does too.
    has_moved = np.fmax(np.abs(down), np.abs(up)) > 0
    first_move = np.where(has_moved, steps[:, None], steps[0]).min(axis=0)
    is_flat = np.abs(best.slope) <= 5 * best.error
    error = np.maximum(best.error, is_flat * rounding / first_move)

    gap, size = np.abs(best.slope - claimed), np.fmax(np.abs(left.slope), np.abs(right.slope))
    within_bar = gap <= MARGIN * error + tolerance
    sides_differ = np.abs(left.slope - right.slope) > (
        MARGIN * (left.error + right.error) + CLOSE * size
    )

    # Fine steps miss a term that moves in jumps of rounding. Coarse ones see it, to about 1%.
    has_jumps = left.has_jumps & right.has_jumps & ~sides_differ
    near_enough = np.fmax(tolerance, np.where(has_jumps, np.minimum(gap, np.abs(claimed)) / 100, 0))
    fits_left = settles_on(down, -steps, claimed, near_enough)
    fits_right = settles_on(up, steps, claimed, near_enough)
    # One side alone may fit only because it has crossed a kink, so the other must not object.
    other = Estimate(*np.where(fits_left, right, left))
    objects = np.abs(other.slope - claimed) > MARGIN * other.error + np.abs(claimed) / 100
    objects = (objects & ~has_jumps) | sides_differ | np.isinf(size)
    confirmed = (fits_left & fits_right) | ((fits_left | fits_right) & ~objects)
    confirmed |= (claimed == 0) & _is_locally_constant(down, up, steps, least_move, noise)

    # As with sin at 1e15, the function may swing from one float to the next.
    swing = np.fmax.reduce(moves, axis=0, initial=0.0)
    too_fast = best.rounding > 1e-4 * swing + np.minimum(1e6 * noise, _LARGEST_ROUNDING)
    too_fast &= np.abs(claimed) * steps[-7] > best.rounding

    on_kink = np.isinf(size) | (sides_differ & ~too_fast)
    # At a kink a rule may choose a slope, but not nan, nor inf between two finite slopes.
    is_no_slope = np.isnan(claimed) | (np.isinf(claimed) & np.isfinite(size))
    status = np.select(
        [confirmed, on_kink & is_no_slope, on_kink, np.isinf(error) | too_fast, within_bar],
        [Status.AGREES, Status.WRONG, Status.KINK, Status.UNSURE, Status.AGREES],
        Status.WRONG,
    )
    overruled = confirmed & (sides_differ | ~within_bar)
    return slopes_table(
        len(status),
        status=status,
        left=left.slope,
        right=right.slope,
        numeric=np.where(overruled, claimed, best.slope),
        error=np.where(overruled, tolerance / 2, np.where(too_fast, np.inf, error)),
        step=best.step,
        has_jumps=has_jumps,
    )


def _is_locally_constant(
    down: Array, up: Array, steps: Array, least_move: Array, noise: Array
) -> Array:
    """Whether the point lies on a flat part of a staircase whose jumps are not mere rounding."""
    flat_width = (steps[:, None] * ((down == 0) | (up == 0))).max(axis=0)
    stands_still = (down[-1] == 0) & (up[-1] == 0)
    has_real_jumps = np.isfinite(least_move) & (least_move > 100 * noise)
    is_clear = (flat_width > 1e-6) | (least_move > _LARGEST_ROUNDING)
    return np.asarray(stands_still & has_real_jumps & is_clear)
