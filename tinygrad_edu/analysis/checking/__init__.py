"""Gradient checking.

`slopes` measures a slope with an error bar, `claim` and `search` hold a whole gradient against
such slopes, and `each_op`, `end_to_end` and `by_hand` put that to work. Start with `check.py`.
"""

from .check import gradcheck
from .report import Culprit, GradCheck, Kink, Mismatch

__all__ = ["Culprit", "GradCheck", "Kink", "Mismatch", "gradcheck"]
