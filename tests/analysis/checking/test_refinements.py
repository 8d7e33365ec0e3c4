"""Each refinement, with a case that the short checker gets wrong or is too slow for."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Op, Value
from tinygrad_edu.analysis.checking.short import wrong_rules


def op(f, slope):
    return Op("mine", f, lambda g, out, x: g * slope(x))


def blamed_by_short(f, x):
    return [node.op.name for node, _ in wrong_rules(f(Value(x)))]


def test_the_short_checker_names_a_wrong_rule_and_passes_right_ones():
    x, W = np.random.default_rng(0).normal(size=(2, 3, 3))
    for slope, blamed in [(np.cos, []), (np.sin, ["mine"])]:
        mine = op(np.sin, slope)
        assert blamed_by_short(lambda x, mine=mine: mine(x[1:] @ W).tanh().sum(), x) == blamed


FALSE_ALARMS = {
    "steps on the input's own scale": (op(np.log, lambda x: 1 / x), 1e-9, "pass"),
    "a ladder of steps": (
        op(lambda x: np.sin(1e6 * x), lambda x: 1e6 * np.cos(1e6 * x)),
        1,
        "pass",
    ),
    "error bars": (op(lambda x: x * x + 1e10, lambda x: 2 * x), 1.3, "pass"),
    "hidden rounding": (op(lambda x: np.float64(np.exp(np.float32(x))), np.exp), 0.4, "pass"),
    "a term that moves in jumps": (
        op(lambda x: (np.sin(x) + 1e11) - 1e11 + x, lambda x: np.cos(x) + 1),
        0.18,
        "pass",
    ),
    "a staircase is locally constant": (op(np.floor, np.zeros_like), 1 - 1e-9, "pass"),
    "float64": (lambda x: x * x * x, np.float32([0.7, 1.3]), "pass"),
    "kinks": (lambda x: x.relu(), 0.0, "kink"),
    "beside a kink is not on it": (abs, 1e-18, "pass"),
    "a slope that no step can see": (op(lambda x: x + 1e20, np.ones_like), 1.5, "inconclusive"),
    "randomness": (op(lambda x: x * np.random.rand(), np.ones_like), 1.0, "inconclusive"),
}

MISSES = {
    "no absolute tolerance": (op(lambda x: 1e-8 * x * x, lambda x: -2e-8 * x), 1.5),
    "end to end": (lambda x: x * x.detach(), 3.0),
    "a rule of None": (Op("mine", np.sin, None), 1.0),
    "both signs of g": (Op("mine", np.sin, lambda g, out, x: -np.abs(g) * np.cos(x)), 1.0),
}


@pytest.mark.parametrize("refinement", FALSE_ALARMS)
def test_a_refinement_prevents_a_false_alarm(refinement):
    f, x, verdict = FALSE_ALARMS[refinement]
    assert blamed_by_short(f, x)
    assert tg.gradcheck(f, x).verdict == verdict


@pytest.mark.parametrize("refinement", MISSES)
def test_a_refinement_finds_a_fault(refinement):
    f, x = MISSES[refinement]
    assert not blamed_by_short(f, x)
    assert tg.gradcheck(f, x).verdict == "fail"


@pytest.mark.parametrize(
    ("forward", "rule"),
    [(np.sin, lambda g, out, x: g * np.cos(x)), (np.sum, lambda g, out, x: g + 0 * x)],
    ids=["all slopes of an elementwise op at once", "random directions"],
)
def test_a_refinement_saves_calls(forward, rule):
    calls, x = [], np.linspace(1, 2, 1000)
    mine = Op("mine", lambda x: calls.append(None) or forward(x), rule)
    list(wrong_rules(mine(Value(x))))
    by_short = len(calls)
    assert tg.gradcheck(mine, x).verdict == "pass"
    assert len(calls) - by_short < by_short / 5
