"""The perceptron rule, for one class and for many."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
CENTRES = np.array([[0, 4], [4, -2], [-4, -2]])
KINDS = np.repeat([0, 1, 2], 20)
BLOBS = CENTRES[KINDS] + np.random.default_rng(0).normal(size=(60, 2)) * 0.7


def unit(n_in=2, **options):
    return nn.Perceptron(n_in, "step", **{"seed": 0, **options})


def test_one_update_by_hand():
    gate = unit(1, weights=[0.1], bias=-0.5)
    assert gate([1]).item() == 0
    history = tg.train_perceptron(gate, [[1]], [1], lr=1)
    assert (gate.weight.data[0], gate.bias.data) == pytest.approx((1.1, 0.5))
    assert (history.mistakes, history.converged) == ([1, 0], True)
    assert [(u.epoch, u.row, u.output) for u in history.updates] == [(1, 0, 0)]


@pytest.mark.parametrize("lr", [1, 0.1, 0.3])
def test_it_learns_every_gate_but_xor_and_its_opposite(lr):
    failed = []
    for table in np.ndindex(2, 2, 2, 2):
        gate = unit(init="zeros")
        history = tg.train_perceptron(gate, CORNERS, table, lr=lr)
        assert history.converged == (tuple(gate(CORNERS).data) == table)
        if not history.converged:
            failed.append(table)
    assert failed == [(0, 1, 1, 0), (1, 0, 0, 1)]


def test_it_matches_scikit_learn_update_for_update():
    from sklearn.linear_model import Perceptron

    X, gate = np.random.default_rng(1).normal(size=(50, 4)), unit(4, init="zeros")
    y = np.append(1, X[1:, 0] * X[1:, 1] > 0)  # starts with a 1, as the two differ at a sum of 0
    tg.train_perceptron(gate, X, 2 * y - 1, epochs=7)
    peer = Perceptron(max_iter=7, tol=None, shuffle=False).fit(X, y)
    np.testing.assert_allclose(gate.weight.data, peer.coef_[0])
    assert gate.bias.data == peer.intercept_[0]


def test_without_a_bias_the_line_goes_through_the_origin():
    assert not tg.train_perceptron(unit(bias=False), CORNERS, [0, 0, 0, 1]).converged


def test_the_pocket_keeps_the_best_epoch():
    data = tg.data.moons(100, seed=0)

    def right(**options):
        tg.train_perceptron(gate := unit(), data.X, data.y, shuffle=True, seed=0, **options)
        return tg.training.accuracy(gate, data.X, data.y)

    at_each_epoch = [right(epochs=n) for n in range(1, 13)]
    assert right(epochs=12, pocket=True) == max(at_each_epoch) > at_each_epoch[-1]


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (nn.Perceptron(2), [0, 0, 0, 1], "has tanh"),
        (nn.MLP(2, [1]), [0, 0, 0, 1], "one unit"),
        (nn.Layer(2, 2, "step")[0], [0, 0, 0, 1], "one unit of its own"),
        (unit(3), [0, 0, 0, 1], r"3 input.*\(4, 2\)"),
        (unit(), [1, 1, 1, 2], "0 or 1"),
        (unit(), [0, 1], "4 rows"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tg.train_perceptron(model, CORNERS, y)


@pytest.mark.parametrize("activation", ["step", "sigmoid"])
def test_one_versus_all(activation, tmp_path):
    model = tg.one_versus_all(BLOBS, KINDS, activation=activation, seed=0)
    assert tg.training.accuracy(model, BLOBS, KINDS) == 1
    for k, perceptron in enumerate(model.perceptrons):
        np.testing.assert_array_equal(perceptron(CENTRES).data > 0.5, np.arange(3) == k)
    np.testing.assert_array_equal(model.votes(CENTRES), np.eye(3))
    nn.save(model.as_layer(), tmp_path / "m")
    np.testing.assert_allclose(nn.load(tmp_path / "m")(BLOBS).data, model(BLOBS).data)


@pytest.mark.parametrize("names", [["cat", "ant", "bee"], [30, -1, 7]])
@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.DataFrame])
def test_labels_come_back_as_they_went_in(names, form):
    model = tg.one_versus_all(BLOBS, form([names[k] for k in KINDS]), seed=0)
    assert model.predict(CENTRES).tolist() == names


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1] * 4, "only one class"),
        ([0, 0.5, 1, 1], "whole numbers"),
        (["a", "b", None, "a"], "row 2"),
    ],
)
def test_labels_that_are_not_classes(y, message):
    with pytest.raises(ValueError, match=message):
        tg.one_versus_all(CORNERS, y)
