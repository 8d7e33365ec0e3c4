"""Which columns are circles and which are blocks, and where they stand. Lengths are in points."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from .columns import Column

BLOCK_WIDTH = 112
MOST_ANNOTATED = 10  # units in a column that have room for their bias and blame

_MOST_COLUMNS = 13
_ROOMY_COLUMNS = 7


@dataclass
class Place:
    x: float
    ys: list[float]  # of the circles, or of the points where edges meet a block
    radius: float  # 0 for a block
    height: float
    wired: bool  # each weight from the column before has an edge of its own
    numbered: bool  # and there is room to write on those edges
    notes_beside: bool = False  # bias and blame stand to the right of a circle, not above and below

    def side(self, towards: int) -> float:
        return self.x + towards * (self.radius or BLOCK_WIDTH / 2)


def folded(columns: list[Column]) -> list[Column]:
    """Keep the two ends of a very deep network."""
    if len(columns) <= _MOST_COLUMNS:
        return columns
    keep = _MOST_COLUMNS // 2
    gap = Column("", len(columns) - 2 * keep, kind="gap")
    return [*columns[:keep], gap, replace(columns[-keep], weights=None), *columns[1 - keep :]]


def place_columns(
    columns: list[Column], most_circles: int, examples: int, text_scale: float
) -> list[Place]:
    """Larger text takes up the slack between the columns, before the picture grows."""
    fits = [x.units <= most_circles and x.kind != "gap" for x in columns]
    wired = [x.weights is not None and fits[i] and fits[i - 1] for i, x in enumerate(columns)]
    roomy = len(columns) <= _ROOMY_COLUMNS
    numbered = [
        roomy and wired[i] and x.units * columns[i - 1].units <= (9 if x.grad_size else 12)
        for i, x in enumerate(columns)
    ]

    places: list[Place] = []
    for i, column in enumerate(columns):
        # Between blocks, a column of circles with nothing to show in them says less than a block.
        says_more = any(wired[i : i + 2]) or examples == 1 or most_circles > MOST_ANNOTATED
        if fits[i] and says_more:
            beside = i == len(columns) - 1 and column.units > 1 and not numbered[i]
            radius, pitch = _circle_size(column, any(numbered[i : i + 2]), beside)
            ys = [pitch * ((column.units - 1) / 2 - k) for k in range(column.units)]
            height = ys[0] - ys[-1] + 2 * radius + 40
            place = Place(0, ys, radius, height, wired[i], numbered[i], beside)
        else:
            height = min(110 + 14 * math.log2(column.units), 250)
            place = Place(0, list(np.linspace(0.4, -0.4, 6) * height), 0, height, False, False)
        if places:
            blocks = (not place.radius) + (not places[-1].radius)
            tight = 210 if numbered[i] else 135 + 30 * blocks
            loose = 280 if numbered[i] else 210 + 15 * blocks
            gap = max(tight, (loose if roomy else tight) / text_scale)
            if numbered[i] and column.units == columns[i - 1].units == 1:
                gap = 200
            tallest = max(place.height, places[-1].height) if roomy and wired[i] else 0
            place.x = places[-1].x + max(gap, min(tallest / 2, 380))
        places.append(place)
    return places


def _circle_size(column: Column, by_numbers: bool, notes_beside: bool) -> tuple[float, float]:
    """The radius, and the distance between centres."""
    if column.units > MOST_ANNOTATED:
        return 16, 38
    if by_numbers:
        return (27, 150) if column.units <= 4 else (20, 84)
    is_bare = notes_beside or (column.kind == "input" and column.units > 4)
    return 20, 48 if is_bare else 78


def clearest_spot(starts: list[float], ends: list[float]) -> float:
    """How far along their edges, from 0 to 1, the labels are furthest apart."""

    def clearance(t: float) -> float:
        ys = sorted((1 - t) * a + t * b for a, b in product(starts, ends))
        return float(np.diff(ys).min(initial=60)) - abs(t - 0.5)

    return max((n / 100 for n in range(25, 76)), key=clearance)
