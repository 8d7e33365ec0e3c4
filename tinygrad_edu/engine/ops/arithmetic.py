"""The table of derivatives for arithmetic and the elementary functions.

A rule reads `lambda g, out, *inputs: g * slope`. That is the chain rule: `g` is the gradient that
arrived at the output. A rule may read shapes but never data, so masks are ops too.
"""

import math
import operator
from functools import partial

import numpy as np

from ..op import built_in
from .masks import weigh

elementwise = partial(built_in, "elementwise")

# fmt: off
add = elementwise("add", np.add,
    lambda g, out, x, y: g,
    lambda g, out, x, y: g,
    on_floats=operator.add)

sub = elementwise("sub", np.subtract,
    lambda g, out, x, y: g,
    lambda g, out, x, y: -g,
    on_floats=operator.sub)

mul = elementwise("mul", np.multiply,
    lambda g, out, x, y: g * y,
    lambda g, out, x, y: g * x,
    on_floats=operator.mul)

div = elementwise("div", np.divide,
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -g * out / y,
    on_floats=operator.truediv)

# `weigh` multiplies, with 0 × inf = 0: x**0 is flat even at x = 0, and so is 0**y.
power = elementwise("pow", np.power,
    lambda g, out, x, y: g * weigh(y, power(x, y - 1)),
    lambda g, out, x, y: g * weigh(out, log(x)),
    on_floats=math.pow)

neg  = elementwise("neg",  np.negative, lambda g, out, x: -g,            on_floats=operator.neg)
exp  = elementwise("exp",  np.exp,      lambda g, out, x: g * out,       on_floats=math.exp)
log  = elementwise("log",  np.log,      lambda g, out, x: g / x,         on_floats=math.log)
sqrt = elementwise("sqrt", np.sqrt,     lambda g, out, x: g / (2 * out), on_floats=math.sqrt)
sin  = elementwise("sin",  np.sin,      lambda g, out, x: g * cos(x),    on_floats=math.sin)
cos  = elementwise("cos",  np.cos,      lambda g, out, x: -g * sin(x),   on_floats=math.cos)
# fmt: on
