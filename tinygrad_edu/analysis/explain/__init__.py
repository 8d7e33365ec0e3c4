"""The chain rule spelled out, path by path.

`links` joins the single numbers of a graph, `paths` finds the largest ways through them, `symbols`
names what is on the way, and `report` writes it out.
"""

from .chain_rule import explain
from .report import Explanation, Factor, Path

__all__ = ["Explanation", "Factor", "Path", "explain"]
