"""Why a network does not learn: its gradient, layer by layer, and what is wrong with it.

`layers` finds the layers in the graph, `measure` takes their numbers, `diagnose` judges them.
"""

from .measure import gradient_flow
from .report import Finding, GradientFlow, LayerFlow
from .stops import why_no_gradient

__all__ = ["Finding", "GradientFlow", "LayerFlow", "gradient_flow", "why_no_gradient"]
