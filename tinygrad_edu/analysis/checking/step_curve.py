"""The error of plain difference quotients at each step size, for the picture of a check."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...support.arrays import Array
from .claim import Claim
from .measuring import Direction


@dataclass(frozen=True)
class StepCurve:
    title: str
    steps: Array
    one_sided: Array  # gaps to the claimed slope: relative ones, unless the claim is zero
    central: Array
    relative: bool


def step_curve(claim: Claim, place: int, title: str) -> StepCurve:
    is_tiny = 0 < abs(claim.x.flat[place]) < 1e-4
    direction = Direction(claim, np.array([place]), np.ones(1), wide=not is_tiny)
    steps = 10.0 ** -np.arange(0, 15.5, 0.5 if claim.thorough else 3)
    down, up = direction.changes(-steps)[:, 0], direction.changes(steps)[:, 0]
    [claimed], [unit] = direction.claimed, direction.unit
    one_sided, central = (
        np.abs(change / steps - claimed) / (abs(claimed) or unit)
        for change in (up, (up - down) / 2)
    )
    return StepCurve(title, steps * unit, one_sided, central, bool(claimed))
