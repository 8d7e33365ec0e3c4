from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_scipy_solves_rosenbrock():
    start = np.array([-1.2, 1.0, 0.3])
    jac, hess = tg.grad(rosenbrock), tg.hessian(rosenbrock)
    assert_allclose(hess(start), scipy.optimize.rosen_hess(start))
    found = scipy.optimize.minimize(rosenbrock, start, jac=jac, hess=hess, method="trust-exact")
    assert_allclose(found.x, 1, atol=1e-6)


def test_any_order():
    f, found = lambda x: x**4 + np.sin(x), []
    for _ in range(6):
        f = tg.grad(f)
        found.append(f(0.0))
    assert found == [1, 0, -1, 24, 1, 0]
    assert {type(x) for x in found} == {float}


def test_plain_numbers_come_back_and_no_grad_is_touched():
    value, slope = tg.value_and_grad(lambda x, k: (k * x * x).sum())([1, 2], k=3)
    assert (value, slope.tolist(), slope.flags.writeable) == (15, [6, 12], True)
    with tg.no_grad():
        assert tg.grad(lambda x, y: x * y, (0, 1))(2.0, 5.0) == (5, 2)
    assert tg.grad(lambda x: 7.0)([1.0, 2.0]).tolist() == [0, 0]


def test_a_value_from_outside_stays_connected():
    w = Value(3.0)
    slope = tg.grad(lambda x: w * w * x * x)(2.0)
    assert (slope.data, w.grad) == (36, 0)
    slope.backward()
    assert w.grad == 24
    assert tg.grad(lambda x: x * w)(w).data == 3  # only the argument varies


def test_shapes_of_jacobian_and_hessian():
    x = np.arange(6.0).reshape(2, 3)
    assert_allclose(tg.jacobian(lambda m: m.sum(0))(x), np.tile(np.eye(3)[:, None], (1, 2, 1)))
    assert_allclose(
        tg.hessian(lambda m: (m**3).sum())(x), np.diag(6 * x.ravel()).reshape(2, 3, 2, 3)
    )
    assert tg.hessian(lambda x: x**3)(2) == 12
    assert tg.hessian(np.sum)(np.float32([1, 2])).dtype == np.float32
    assert tg.jacobian(lambda v: [v[0] * v[1], v[1]])([2, 3]).tolist() == [[3, 2], [0, 1]]


def test_jvp():
    def f(x):
        return np.tanh(x[::-1] * x[0])

    x, direction = np.array([0.3, -0.2, 0.9]), np.array([1.0, 0.0, 2.0])
    assert_allclose(tg.jvp(f, x, direction), tg.jacobian(f)(x) @ direction)
    assert_allclose(
        tg.jvp(tg.grad(rosenbrock), x, direction), scipy.optimize.rosen_hess_prod(x, direction)
    )
    assert tg.grad(lambda x: tg.jvp(lambda y: y**3, x, x))(2.0) == 36
    assert tg.jvp(lambda x: 1.0, 2.0, 1.0) == 0
    assert tg.jvp(lambda x: np.where(x > 0, np.sqrt(x), 0), [-1, 4], [1, 1]).tolist() == [0, 0.25]
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        tg.jvp(f, x, [1, 2])


def test_second_derivatives_past_an_unused_branch():
    hessian = tg.hessian(lambda x: np.where(x > 0, np.sqrt(x), x * x).sum())([-1, 0, 4])
    assert_allclose(hessian, np.diag([2, 2, -1 / 32]))


def test_the_backward_pass_as_a_graph():
    a, b = Value(2.0, "a"), Value(5.0, "b")
    da, db = tg.backward_graph(a * a * b, [a, b])
    assert (da.data, db.data, da.label, a.grad) == (20, 4, "∂out/∂a", 0)
    da.backward()
    assert (a.grad, b.grad) == (10, 4)


def test_grad_needs_one_number():
    with pytest.raises(ValueError, match=r"\(2,\).*jacobian"):
        tg.grad(np.exp)([1.0, 2.0])


def test_a_dict_of_parameters_gets_a_dict_of_gradients():
    parameters = {"w": np.array([1.0, 2.0]), "more": {"b": 3, "unused": np.ones(3)}}
    value, slopes = tg.value_and_grad(lambda p: (p["w"] ** 2).sum() * p["more"]["b"])(parameters)
    assert value == 15 and slopes["more"]["b"] == 5
    assert_allclose(slopes["w"], [6, 12])
    assert_allclose(slopes["more"]["unused"], [0, 0, 0])


@pytest.mark.parametrize("sizes", [[3, 2], [2, 2]])
def test_a_list_of_layers_gets_the_gradients_of_the_same_mlp(sizes):
    model, X = tg.nn.MLP(2, sizes, output="tanh", seed=0), np.array([[1.0, -2], [0.5, 3]])
    model(X).sum().backward()

    def total(layers, h):
        for W, b in layers:
            h = np.tanh(h @ W.T + b)
        return h.sum()

    slopes = tg.grad(total)([(layer.weight.data, layer.bias.data) for layer in model.layers], X)
    assert [type(pair) for pair in slopes] == [tuple, tuple]
    for (dW, db), layer in zip(slopes, model.layers, strict=True):
        assert_allclose(dW, layer.weight.grad)
        assert_allclose(db, layer.bias.grad)


def test_a_named_tuple_keeps_its_names():
    Line = namedtuple("Line", "slope offset")
    assert tg.grad(lambda p: p.slope * 5 + p.offset)(Line(2.0, 1.0)).slope == 5


def test_a_function_may_take_its_dict_apart():
    assert tg.grad(lambda p: p.pop("a") * p.pop("b"))({"a": 2.0, "b": 3.0}) == {"a": 3, "b": 2}


def test_gradients_of_a_dict_nest_and_cut_no_graph():
    inner = tg.grad(lambda p: p["a"] ** 2 * p["b"])
    assert tg.grad(lambda p: inner(p)["a"])({"a": 2.0, "b": 3.0}) == {"a": 6, "b": 4}
    b = Value(3.0)
    inner({"a": 2.0, "b": b})["a"].backward()
    assert b.grad == 4


def test_a_jacobian_for_each_part():
    slopes = tg.jacobian(lambda p: p[0] * p[1])([np.array([1.0, 2.0]), 3.0])
    assert_allclose(slopes[0], 3 * np.eye(2))
    assert_allclose(slopes[1], [1, 2])


def test_what_needs_one_array_says_so():
    with pytest.raises(TypeError, match="hessian takes one number or array"):
        tg.hessian(lambda p: p["a"] ** 2)({"a": 1.0})
    with pytest.raises(TypeError, match="jvp takes one number or array"):
        tg.jvp(lambda p: p["a"] ** 2, {"a": 1.0}, {"a": 1.0})
    with pytest.raises(TypeError, match="Return the loss alone"):
        tg.grad(lambda x: (x.sum(), x))([1.0, 2.0])
