"""The table of derivatives for activation functions."""

import math

import numpy as np

from ..op import Data, built_in
from .arithmetic import elementwise, exp
from .masks import weigh, where
from .reductions import total


def _normal_cdf(x: Data) -> Data:
    erfc = np.frompyfunc(math.erfc, 1, 1)  # NumPy has no error function
    return np.asarray(erfc(-x / math.sqrt(2)), dtype=np.result_type(x, 0.0)) / 2


def _normal_pdf(x: Data) -> Data:
    return exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


def _leaky_relu_rule(g: Data, out: Data, x: Data, slope: float = 0.01) -> Data:
    at_kink = min(max(slope, 0.0), 1.0)
    below = g * slope if at_kink == slope else where(x == 0, g * at_kink, g * slope)
    return where(x > 0, g, below)


def _shifted(z: Data, axis: int) -> Data:
    # Adding a constant to every score changes no softmax. With the largest at 0, exp is safe.
    return z - np.maximum.reduce(z, axis=axis, keepdims=True, initial=-np.inf)


def _softmax(z: Data, axis: int = -1) -> Data:
    e = np.exp(_shifted(z, axis))
    return e / np.add.reduce(e, axis=axis, keepdims=True)


def _softmax_rule(g: Data, out: Data, z: Data, axis: int = -1) -> Data:
    # d out_i / d z_j = out_i (δ_ij - out_j)
    weighted = weigh(g, out)
    return weighted - weigh(total(weighted, axis=axis, keepdims=True), out)


def _log_softmax(z: Data, axis: int = -1) -> Data:
    z = _shifted(z, axis)
    return z - np.log(np.add.reduce(np.exp(z), axis=axis, keepdims=True))


# fmt: off
tanh = elementwise("tanh", np.tanh,
    lambda g, out, x: g * (1 - out * out),
    on_floats=math.tanh)

sigmoid = elementwise("sigmoid", lambda x: 1 / (1 + np.exp(-x)),  # 1 / inf is the right 0
    lambda g, out, x: g * (out * (1 - out)),
    on_floats=lambda x: 1 / (1 + math.exp(-x)))

relu = elementwise("relu", lambda x: np.maximum(x, 0.0),
    lambda g, out, x: weigh(x > 0, g),
    on_floats=lambda x: 0.0 if x <= 0 else x, kink="0 at 0")

leaky_relu = elementwise("leaky_relu", lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    _leaky_relu_rule,
    kink="at 0, the slope nearest zero from `slope` to 1")

step = elementwise("step", lambda x: np.heaviside(x, 0.0),
    lambda g, out, x: weigh(0.0, g),
    kink="0 at the jump; step(0) is 0")

softplus = elementwise("softplus", lambda x: np.logaddexp(x, 0.0),
    lambda g, out, x: g * sigmoid(x))

normal_cdf = elementwise("normal_cdf", _normal_cdf,
    lambda g, out, x: g * _normal_pdf(x))

gelu = elementwise("gelu", lambda x: weigh(_normal_cdf(x), x),
    lambda g, out, x: g * (normal_cdf(x) + weigh(_normal_pdf(x), x)))

softmax = built_in("reduction", "softmax", _softmax, _softmax_rule)

log_softmax = built_in("reduction", "log_softmax", _log_softmax,
    lambda g, out, z, axis=-1: g - weigh(total(g, axis=axis, keepdims=True), exp(out)))
# fmt: on
