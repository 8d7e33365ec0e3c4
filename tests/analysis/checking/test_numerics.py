"""The choice of step and the error bars, on single ops that hide their arithmetic."""

import numpy as np
import pytest

import tinygrad_edu as tg


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# A function, its slope, and points at which a slope that is 0.1% off can be told from it.
MEASURABLE = {
    "square": (lambda x: x * x, lambda x: 2 * x, [3e-26, 0.7, 4e80]),
    "log": (np.log, lambda x: 1 / x, [2e-150, 1.0000003, 5e120]),
    "reciprocal": (lambda x: 1 / x, lambda x: -1 / x**2, [3e-34, 6e37]),
    "exp": (np.exp, np.exp, [1e-22, -15.0, 709.0]),
    "sin": (np.sin, np.cos, [1e-9, 358333542.7]),
    "aliased": (
        lambda x: np.sin(2**21 * np.pi * x),
        lambda x: 2**21 * np.pi * np.cos(2**21 * np.pi * x),
        [0.3],
    ),
    "narrow bump": (
        lambda x: np.exp(-1e8 * x * x),
        lambda x: -2e8 * x * np.exp(-1e8 * x * x),
        [1e-4],
    ),
    "cancelling": (lambda x: (x * x + 1e6) - 1e6, lambda x: 2 * x, [1.7]),
    "exp - 1": (lambda x: np.exp(x) - 1, np.exp, [1e-20, 1e-6]),
    "arccos": (np.arccos, lambda x: -1 / np.sqrt((1 - x) * (1 + x)), [1 - 1e-9]),
    "beside a kink": (np.abs, np.sign, [-5.4e-7, -4e-10, 1e-18]),
    "sawtooth": (lambda x: x - np.floor(x), np.ones_like, [0.999, 1e6 + 0.3]),
    "tiny": (lambda x: 1e-20 * x * x, lambda x: 2e-20 * x, [1.5]),
    "tiny on an offset": (lambda x: 1 + 1e-6 * x * x, lambda x: 2e-6 * x, [1.5]),
}
# Here rounding, in the function or in its right rule, is as large as such a fault.
ROUNDED = {
    "saturated": (np.tanh, lambda x: 1 - np.tanh(x) ** 2, [14.0, 18.5, -800.0]),
    "naive softplus": (lambda x: np.log(1 + np.exp(x)), sigmoid, [-25.0, -33.0, -45.0]),
    "rule cancels": (lambda x: np.logaddexp(-x, 0), lambda x: sigmoid(x) - 1, [28.2, 35.0, 40.0]),
    "x - sin x": (lambda x: x - np.sin(x), lambda x: 1 - np.cos(x), [1e-9, 1e-6, 1e-4]),
    "hidden term": (lambda x: (np.sin(x) + 1e11) - 1e11 + x, lambda x: np.cos(x) + 1, [0.18, 1.08]),
    "float32 inside": (lambda x: np.float64(np.exp(np.float32(x))), np.exp, [0.4, 19.4]),
    "float32 term": (lambda x: np.float64(np.float32(x**3)) * x**2, lambda x: 5 * x**4, [2.0, 0.9]),
    "staircase": (np.floor, np.zeros_like, [0.3, 1000.3, 1e8 + 0.3]),
    "dead side": (lambda x: np.maximum(x, 0) + 3, lambda x: 1.0 * (x > 0), [-1e-3, -1e-9]),
    "flat": (np.cos, lambda x: -np.sin(x), [0.0, np.pi]),
    "domain's edge": (lambda x: x**1.5, lambda x: 1.5 * x**0.5, [0.0]),
    "smooth seam": (
        lambda x: np.where(x > 0, x, np.expm1(x)),
        lambda x: np.exp(np.minimum(x, 0)),
        [0.0],
    ),
}


def each(table):
    rows = [
        pytest.param(f, slope, x, id=f"{name} at {x:g}")
        for name, (f, slope, points) in table.items()
        for x in points
    ]
    return pytest.mark.parametrize(("f", "slope", "x"), rows)


def check(f, slope, x, factor=1.0):
    return tg.gradcheck(tg.Op("mine", f, lambda g, out, x: g * slope(x) * factor), x)


@each(MEASURABLE | ROUNDED)
def test_a_right_rule_passes(f, slope, x):
    assert check(f, slope, x).verdict == "pass"


@each(MEASURABLE)
@pytest.mark.parametrize("factor", [1.001, -1])
def test_a_wrong_rule_is_named(f, slope, x, factor):
    [culprit] = check(f, slope, x, factor).culprits
    assert culprit.numeric == pytest.approx(slope(x), rel=1e-4, abs=0)
    assert culprit.claimed == pytest.approx(slope(x) * factor, rel=1e-12, abs=0)


def test_each_element_gets_its_own_step():
    assert check(np.log, lambda x: 1 / x, [1e-30, 1.0, 1e30]).verdict == "pass"
    [culprit] = check(np.log, lambda x: np.where(x > 1e9, 3, 1) / x, [1e-30, 1.0, 1e30]).culprits
    assert culprit.index == (2,)


def test_a_slope_that_no_step_can_see_is_inconclusive_either_way():
    for factor in (1, 2):
        report = check(lambda x: x * x + 1e20, lambda x: 2 * x, 1.5, factor)
        assert report.verdict == "inconclusive" and "rounds away" in report.reason
    assert check(np.sin, np.cos, 7.79212945e14).verdict != "fail"


def test_rounding_does_not_make_an_op_look_elementwise():
    def rule(g, out, x):
        return 3 * x**2 * (g - (x == x.max()) * g.sum())

    op = tg.Op("mine", lambda x: x**3 - (x**3).max() + 8e6, rule)
    assert tg.gradcheck(op, [0.0015, 0.0007, -0.001])


def test_thousands_of_rounded_slopes_raise_no_alarm():
    f, slope, _ = ROUNDED["rule cancels"]
    assert check(f, slope, np.random.default_rng(0).uniform(24, 37, 20_000)).verdict == "pass"


def test_chaos_is_not_a_fault():
    assert tg.gradcheck(lambda x: [x := 3.9 * x * (1 - x) for _ in range(200)][-1], 0.3)
