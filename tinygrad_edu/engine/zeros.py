"""A gradient of exactly 0 passes back 0, even where the slope is inf or nan.

Otherwise the branch of a `where` that was not taken could turn every gradient into nan.
"""

import math

import numpy as np

from . import ops
from .arrays import Data, shape_of
from .mode import tracing
from .node import Node
from .op import Op


def zero_over_nan(op: Op, g: Data, contribution: Data) -> Data:
    """`contribution`, which is `g` times a slope, with 0 wherever 0 × inf made it nan."""
    if contribution is g or (type(contribution) is float and contribution == contribution):
        return contribution
    element_by_element = op.kind == "elementwise" or (
        op.kind == "custom" and shape_of(contribution) == shape_of(g)
    )
    if element_by_element and _may_hold_nan(contribution):
        return ops.keep_zero(g, contribution)
    return contribution


def _may_hold_nan(x: Data) -> bool:
    if isinstance(x, Node):  # a compiled step will run on other numbers than these
        return tracing() or _may_hold_nan(x.raw)
    return math.isnan(np.vdot(x, x))
