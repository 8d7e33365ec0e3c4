"""Faults that users of other autograd libraries have run into, with the right answers."""

import gc
import math
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value


def gradient(f, data):
    x = Value(data)
    f(x).backward()
    return x.grad


def test_one_neuron():
    x1, x2, w1, w2, b = map(Value, [2.0, 0.0, -3.0, 1.0, 6.8813735870195432])
    out = (x1 * w1 + x2 * w2 + b).tanh()
    out.backward()
    assert out.data == pytest.approx(0.7071, abs=1e-4)
    assert [x1.grad, w1.grad, x2.grad, w2.grad] == pytest.approx([-1.5, 1.0, 0.5, 0.0])


@pytest.mark.parametrize("z", [-2.0, 0.0, 0.3])
def test_slope_of_the_sigmoid(z):
    h = 1 / (1 + math.exp(-z))
    assert gradient(Value.sigmoid, z) == pytest.approx(h * (1 - h))
    assert gradient(Value.sigmoid, 0) == 0.25


def test_depth():
    x = y = Value(1.0)
    for _ in range(5000):
        y = y + x
    y.backward()
    assert x.grad == 5001


def test_backward_twice_adds_up_in_leaves_only():
    x = Value(2.0)
    square = x * x
    y = square * 3
    y.backward()
    y.backward()
    assert (x.grad, square.grad, y.grad) == (24, 3, 1)


def test_shared_node():
    assert gradient(lambda x: (u := x * x) * u + u, 3) == 114


def test_nested_grad_keeps_its_variables_apart():
    assert tg.grad(lambda x: tg.grad(lambda y: x * y * y)(x))(3.0) == 12


@pytest.mark.parametrize("data", [2.0, [1.0, 2.0]])
def test_a_dropped_graph_is_freed_without_the_collector(data):
    gc.disable()
    try:
        inner = (Value(data) * 2).tanh()
        alive = weakref.ref(inner)
        (inner * inner).sum().backward()
        del inner
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (lambda x: 5 * x**0 + 2 * x**1 + x**2, 0, 2),
        (lambda x: (5 * x**0 + 2 * x**1 + x**2).sum(), [0, 0], [2, 2]),
        (lambda x: x**-1, 2, -0.25),
        (lambda y: 0**y, 2, 0),
        (lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), [-1, 4], [0, 0.25]),
        (lambda x: np.where(x > 0, x.log() / x, 0), 0, 0),
        (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
        (np.linalg.norm, [0, 0], [0, 0]),
        (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
        (np.linalg.norm, [3e-200, 4e-200], [0.6, 0.8]),
        (np.linalg.norm, [3e200, 4e200], [0.6, 0.8]),
        (lambda x: x.leaky_relu(2) + x.leaky_relu(-1), 0, 1),
        (np.std, [2, 2, 2], [0, 0, 0]),
        (np.prod, [4, 0, 5], [0, 20, 0]),
        (np.prod, [0, 0, 5], [0, 0, 0]),
        (lambda x: np.cumprod(x).sum(), [2, 0, 3], [1, 8, 0]),
        (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (np.max, [6, 1, 6], [0.5, 0, 0.5]),
        (np.min, [1, 1, 1, 6], [1 / 3, 1 / 3, 1 / 3, 0]),
        (lambda x: np.maximum(x, 1).sum(), [0, 1, 2], [0, 0.5, 1]),
        (lambda x: np.clip(x, 0, 1).sum(), [0, 0.5, 1], [0, 1, 0]),
        (lambda x: abs(x) + x.relu(), 0, 0),
        (lambda x: x.leaky_relu(), 0, 0.01),
        (lambda x: x.relu().sqrt(), -1, 0),
        (lambda x: np.sqrt(np.maximum(x, 0)).sum(), [-1, 4], [0, 0.25]),
        (lambda x: np.broadcast_to(x, (2, 2, 4)).sum(), [[1], [2]], [[8], [8]]),
        (lambda x: x[[2, 0, 2, 2]].sum(), [1, 2, 3], [1, 0, 3]),
        (lambda m: (m @ [3, 4]) @ [1, 10], [[1, 2], [3, 4]], [[3, 4], [30, 40]]),
        (lambda x: (np.array([3.0, 4.0]) * x).sum(), 2, 7),
        (lambda x: np.float64(3) * x + np.float32(4) * x - np.int64(1) / x, 1, 8),
        (lambda x: x.softmax()[0, 0], [[0, 0], [-np.inf, -np.inf]], [[0.25, -0.25], [0, 0]]),
        (lambda x: x.max(1)[0], [[1, 2], [np.nan, 0]], [[0, 1], [0, 0]]),
        (lambda x: x.prod(1)[0], [[1, 2], [np.inf, 0]], [[2, 1], [0, 0]]),
        (lambda x: x.std(1)[0], [[0, 2], [np.nan, 0]], [[-0.5, 0.5], [0, 0]]),
    ],
)
def test_gradients_at_awkward_points(f, at, expected):
    assert_allclose(gradient(f, at), expected, atol=1e-12)


def test_scalars_answer_as_numpy_does():
    assert math.isnan((Value(-4.0) ** 0.5).data)
    assert (Value(2) ** -1).data == 0.5
    assert (1 / Value(0)).data == Value(1000).exp().data == math.inf
    assert Value(0).log().data == -math.inf
    assert gradient(Value.sqrt, 0) == math.inf


def test_second_derivative_where_the_first_is_zero():
    assert tg.grad(tg.grad(lambda x: np.log(x) ** 2))(1.0) == 2


@pytest.mark.parametrize("shaped", [float, np.atleast_1d])
def test_no_overflow(shaped):
    a, b = Value(shaped(800.0)), Value(shaped(-800.0))
    y = a.tanh() + b.sigmoid()
    y.backward()
    assert (y.item(), a.grad, b.grad) == (1, 0, 0)


@pytest.mark.parametrize("name", tg.nn.ACTIVATIONS)
def test_no_activation_hides_a_nan(name):
    assert np.isnan(tg.nn.ACTIVATIONS[name](Value([np.nan])).data).all()
    assert math.isnan(Value(math.nan).relu().data)


def test_the_graph_is_not_cut_by_math():
    x = Value(1.0)
    with pytest.raises(TypeError, match=r"\.exp\(\).*\.item\(\)"):
        x + math.exp(x)


def test_reused_buffer():
    w, b = Value([1.0, 1.0]), np.array([1.0, 2.0])
    y = (w * b).sum()
    b[:] = 9
    y.backward()
    assert_array_equal(w.grad, [1, 2])


def test_update_before_backward():
    w = Value(3.0)
    y = w * w
    w.data = 2
    y.backward()
    assert w.grad == 6
    assert tg.backward_graph(y, w).data == 6
