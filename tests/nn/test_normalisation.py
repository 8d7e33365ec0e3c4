import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

X = np.random.default_rng(0).normal(2, 3, (12, 3))


def test_batch_norm_by_hand():
    norm = nn.BatchNorm(2, eps=0)
    assert_allclose(norm([[1, 10], [3, 30]]).data, [[-1, -1], [1, 1]])
    assert_allclose(norm.running_mean.data, [0.2, 2])
    assert_allclose(norm.running_var.data, [0.9 + 0.2, 0.9 + 20])  # unbiased: 2 and 200
    assert_allclose(norm.eval()([[0.2, 3]]).data, [[0, 1 / 20.9**0.5]], atol=1e-15)
    assert_allclose(norm.running_mean.data, [0.2, 2])


@pytest.mark.parametrize(
    ("module", "shape", "axis", "over"),
    [
        (nn.BatchNorm, (5, 3), 1, (0,)),
        (nn.BatchNorm, (5, 3, 4), 1, (0, 2)),
        (nn.BatchNorm, (3, 3, 3, 3), 1, (0, 2, 3)),
        (nn.BatchNorm, (1, 3, 2, 5), 1, (0, 2, 3)),
        (nn.LayerNorm, (3,), 0, (0,)),
        (nn.LayerNorm, (1, 3), 1, (1,)),
        (nn.LayerNorm, (3, 4, 3), 2, (2,)),
    ],
)
def test_a_norm_has_the_textbooks_gradient(module, shape, axis, over):
    rng, norm = np.random.default_rng(0), module(3, eps=0.01)
    norm.weight.data, norm.bias.data = rng.normal(size=(2, 3))
    x, g = Value(rng.normal(2, 3, shape)), rng.normal(size=shape)
    y = norm(x)
    y.backward(g)

    def mean(a):
        return a.mean(over, keepdims=True)

    others = tuple(i for i in range(len(shape)) if i != axis)
    weight, bias = (np.expand_dims(p.data, others) for p in (norm.weight, norm.bias))
    spread = np.sqrt(x.data.var(over, keepdims=True) + 0.01)
    unit, d_unit = (x.data - mean(x.data)) / spread, g * weight
    assert_allclose(y.data, unit * weight + bias)
    assert_allclose(x.grad, (d_unit - mean(d_unit) - unit * mean(d_unit * unit)) / spread)
    assert_allclose(norm.weight.grad, (g * unit).sum(others))
    assert_allclose(norm.bias.grad, g.sum(others))
    if module is nn.BatchNorm:
        assert_allclose(norm.running_mean.data, 0.1 * x.data.mean(over))
        assert_allclose(norm.running_var.data, 0.9 + 0.1 * x.data.var(over, ddof=1))


@pytest.mark.parametrize("module", [nn.BatchNorm, nn.LayerNorm])
def test_equal_numbers_give_the_bias_and_a_finite_gradient(module):
    x = Value(np.full((3, 3), 7.0))
    y = module(3)(x)
    y.backward(X[:3])
    assert_array_equal(y.data, 0)
    assert np.isfinite(x.grad).all()


@pytest.mark.parametrize("module", [nn.BatchNorm, nn.LayerNorm])
def test_a_large_mean_does_not_swamp_the_variance_in_float32(module):
    norm = module(2, dtype=np.float32)
    assert_allclose(norm(10_000 + np.array([[-1, 1], [1, -1]])).data, [[-1, 1], [1, -1]], 1e-4)


def test_running_statistics_are_kept_but_not_trained():
    norm = nn.BatchNorm(3)
    assert list(norm.state_dict()) == ["weight", "bias", "running_mean", "running_var"]
    assert [name for name, _ in norm.named_parameters()] == ["weight", "bias"]


def test_statistics_move_without_a_graph_too():
    norm = nn.BatchNorm(3, momentum=1)
    with tg.no_grad():
        norm(X)
    assert_allclose(norm.running_mean.data, X.mean(0))


def test_a_recorded_graph_keeps_the_statistics_that_it_saw():
    norm, x = nn.BatchNorm(3, eps=0), Value(X)
    y = norm.eval()(x)
    norm.train()(X)
    y.sum().backward()
    assert_array_equal(x.grad, 1)


def test_statistics_move_once_for_each_call_in_a_compiled_step():
    norm = nn.BatchNorm(3, momentum=0.5)
    step = tg.jit(lambda x: (norm(x) * norm(2 * x)).mean(), nn.SGD(norm))
    expected = np.zeros(3)
    for batch in np.split(X, 4):
        step(batch)
        expected = ((expected + batch.mean(0)) / 2 + 2 * batch.mean(0)) / 2
        assert_allclose(norm.running_mean.data, expected)
    norm.eval()
    step(X[:3])
    assert_allclose(norm.running_mean.data, expected)


@pytest.mark.parametrize("compile", [True, False])
def test_fit_moves_the_statistics_once_for_each_batch(compile):
    norm = nn.BatchNorm(3)
    tg.fit(norm, X, X, loss=nn.mse, epochs=3, batch_size=None, validation=(X, X), compile=compile)
    assert_allclose(norm.running_mean.data, (1 - 0.9**3) * X.mean(0))


def test_a_check_leaves_the_statistics_alone():
    norm = nn.BatchNorm(3)
    assert tg.gradcheck(lambda: (norm(X) * X).sum())
    assert_array_equal(norm.running_mean.data, 0)


def test_a_batch_of_one_is_refused_only_in_training():
    norm = nn.BatchNorm(3, eps=0)
    with pytest.raises(ValueError, match=r"two examples or more.*model\.eval\(\).*batch size"):
        norm(X[:1])
    assert_allclose(norm.eval()(X[:1]).data, X[:1])


def test_fit_never_leaves_a_last_batch_of_one():
    norm = nn.BatchNorm(3, momentum=1)
    tg.fit(norm, X[:9], X[:9], loss=nn.mse, epochs=1, batch_size=4, shuffle=False)
    assert_allclose(norm.running_mean.data, X[4:9].mean(0))
