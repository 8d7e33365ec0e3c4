"""Why a network does not learn: its gradient, layer by layer, and what is wrong with it.

`layers` finds the layers in the graph, `measure` takes their numbers, `diagnose` judges them.
"""

from .measure import gradient_flow
from .report import Finding, GradientFlow, LayerFlow

__all__ = ["Finding", "GradientFlow", "LayerFlow", "gradient_flow"]
