import copy
import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

square = tg.Op("square", lambda x: x * x, lambda g, out, x: g * 2 * x)
root = tg.Op("root", np.sqrt, lambda g, out, x: g / (2 * out))


def assigning(g, out, x):
    g[x < 0] *= -1
    x[:] = 0
    return g


OPAQUE = [
    (tg.Op("branchy", np.abs, lambda g, out, x: g if x[0] > 0 else -g), -1),
    (tg.Op("assigning", np.abs, assigning), -1),
    (tg.Op("erfi", scipy.special.gammaln, lambda g, out, x: g * scipy.special.psi(x)), 0.03649),
    (tg.Op("mathy", np.sin, lambda g, out, x: g * math.cos(x[0])), math.cos(0.5)),
]


def test_it_works_as_a_built_in_does():
    assert square(3.0) == 9
    assert tg.grad(tg.grad(lambda x: square(x) * x))(2.0) == 12
    assert tg.grad(lambda x: np.where(x > 0, root(x), 0).sum())([-1, 0, 4]).tolist() == [0, 0, 0.25]
    model = copy.deepcopy(nn.Layer(1, 1, square, weights=[[3.0]]))
    model([2.0]).backward()
    assert model.weight.grad.tolist() == [[24]]


def test_broadcasting_settings_and_inputs_without_a_rule():
    op = tg.Op(
        "affine",
        lambda x, b, k, shift: k * x + b + shift,
        lambda g, out, x, b, k, shift: g * k + 0 * shift,
        lambda g, out, x, b, k, shift: g,
        None,
    )
    x, b, k, shift = Value(np.ones((2, 3))), Value(np.ones(3)), Value(2.0), np.zeros(3)
    out = op(x, b, k, shift=shift)
    shift[:] = np.nan
    out.sum().backward()
    assert (x.grad.sum(), b.grad.tolist(), k.grad) == (12, [2, 2, 2], 0)


@pytest.mark.parametrize(("op", "slope"), OPAQUE, ids=str)
def test_a_rule_that_needs_plain_numbers(op, slope):
    def f(x):
        return op(x).sum()

    x = Value([-0.5])
    out = op(x) + x
    out.backward()
    assert_allclose(x.grad, slope + 1, atol=1e-5)
    assert x.tolist() == [-0.5]
    assert_allclose(tg.jvp(f, [-0.5], [2]), 2 * slope, atol=1e-4)
    assert_allclose(tg.backward_graph(f(x), x).data, slope, atol=1e-5)
    with pytest.raises(TypeError, match=f"'{op.name}'"):
        tg.hessian(f)([-0.5])


def test_dividing_by_zero_gives_inf():
    inverse = tg.Op("inverse", lambda x: 1 / x, lambda g, out, x: -g / x**2)
    assert tg.value_and_grad(inverse)(0.0) == (math.inf, -math.inf)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda g, out, x, y: g.sum(), r"input 1 of the op 'mine' returned shape \(\)"),
        (lambda g, out, x, y: g.T, r"input 1 of the op 'mine' returned shape \(3, 2\).*\(2, 3\)"),
        (lambda g, out, x, y: np.stack([g, g]), r"returned shape \(2, 2, 3\)"),
        (lambda g, out, x, y: None, "returned nothing"),
    ],
)
def test_a_rule_that_returns_the_wrong_thing(rule, message):
    x = Value(np.ones((2, 3)))
    out = tg.Op("mine", np.add, lambda g, out, x, y: g, rule)(x, x).sum()
    with pytest.raises(ValueError, match=message):
        out.backward()
    with pytest.raises(ValueError, match=message):
        tg.backward_graph(out, x)


def test_a_forward_function_may_reuse_its_arrays():
    buffer = np.zeros(1)

    def forward(x):
        x *= 2
        buffer[:] = x
        return buffer

    op, x = tg.Op("double", forward, lambda g, out, x: 2 * g), Value([1.0])
    first, second = op(x), op(x + 1)
    assert (x.tolist(), first.tolist(), second.tolist()) == ([1], [2], [4])


def test_calls_that_would_lose_a_gradient_are_refused():
    w, x = Value(2.0), Value(1.0)
    with pytest.raises(TypeError, match="1 rule"):
        square(x, w)
    with pytest.raises(TypeError, match="by position"):
        square(x, k=w)
    with pytest.raises(TypeError, match="as an input"):
        tg.Op("leaky", lambda x: x * w, lambda g, out, x: g)(x)
    with pytest.raises(TypeError, match="one rule per input"):
        tg.Op("bare", np.exp)
