"""Where the gradient goes in a network, and what would stop it learning.

`survey.py` runs the pass. `measure.py` and `routes.py` take its numbers, `report.py` holds them,
and `diagnose.py` judges them with the rules of `units.py`, `trends.py` and `stops.py`.
"""

from .report import Finding, GradientFlow, Histogram, LayerFlow
from .stops import why_no_gradient
from .survey import gradient_flow
from .updates import UpdateRatios

__all__ = [
    "Finding",
    "GradientFlow",
    "Histogram",
    "LayerFlow",
    "UpdateRatios",
    "gradient_flow",
    "why_no_gradient",
]
