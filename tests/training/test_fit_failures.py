"""Bad set-ups, divergence and Ctrl-C: each names its cause, and no weights are lost."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.training import TrainingDiverged

X = np.random.default_rng(0).normal(size=(40, 2))
y = X[:, 0] - X[:, 1]
MISSING = np.where(np.arange(80).reshape(40, 2) == 15, np.nan, X)


def mlp(activation="relu"):
    return nn.MLP(2, [8, 1], activation, seed=0)


def same(a, b):
    return all(np.array_equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": y[:39]}, "X has 40 rows but y has 39"),
        ({"X": MISSING}, "X holds nan in row 7, column 1"),
        ({"X": pd.DataFrame(MISSING, columns=["a", "b"]).astype("Float64")}, "row 7, column 'b'"),
        ({"y": np.append(y[1:], np.inf)}, "y holds inf in row 39"),
        ({"X": pd.DataFrame(X)[::-1], "y": pd.Series(y)}, "same index in different orders"),
        ({"y": [None, *y[1:]]}, "y holds None in row 0"),
        ({"y": ["cat"] * 40}, "y holds 'cat' in row 0.*np.unique"),
        ({"X": [[1, 2], [3]]}, "same length"),
        ({"X": [], "y": []}, "X is empty"),
        ({"X": np.ma.masked_invalid(MISSING)}, "masked"),
        ({"validation": (MISSING, y)}, "validation X holds nan"),
        ({"validation": (X[:, :1], y)}, r"a row of validation X has shape \(1,\)"),
        ({"validation": (X, np.ones((40, 3)))}, "target has shape"),
        ({"validation": 20}, "between 0 and 1"),
        ({"validation": 0.999}, "leaves none to train on"),
        ({"validation": X}, "must be a pair"),
        ({"epochs": 0}, "epochs must be a whole number"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"patience": -1}, "patience must be"),
        ({"tolerance": -1}, "tolerance must be"),
        ({"watch": "accuracy"}, "needs a validation set"),
        ({"watch": "accuracy", "validation": 0.2}, "each target must be one label"),
        ({"schedule": "cosine"}, "a schedule is a function"),
        ({"schedule": lambda epoch: -1}, r"schedule\(0\) gave -1"),
        ({"loss": "mse"}, "such as nn.mse"),
        ({"loss": partial(nn.mse, reduction="none")}, "one number"),
        ({"loss": lambda out, t: nn.mse(out.data, t)}, "no gradient reaches"),
        ({"optimizer": nn.Adam}, "built on the parameters"),
        ({"optimizer": nn.Adam(mlp())}, "another model"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(change, message):
    model = mlp()
    with pytest.raises((ValueError, TypeError), match=message):
        tg.fit(model, **{"X": X, "y": y, "loss": nn.mse, **change})
    assert same(model.state_dict(), mlp().state_dict())


def test_an_optimiser_from_before_a_layer_was_replaced_is_refused():
    model = mlp()
    optimizer = nn.Adam(model)
    model.layers[1] = nn.Layer(8, 1)
    with pytest.raises(ValueError, match="before this one was rebuilt"):
        tg.fit(model, X, y, loss=nn.mse, optimizer=optimizer)


def test_the_loss_may_have_a_parameter_of_its_own():
    model, scale = mlp(), Value(1.0)
    optimizer = nn.Adam([*model.parameters(), scale])
    tg.fit(model, X, y, loss=lambda out, t: nn.mse(scale * out, t), optimizer=optimizer, epochs=1)
    assert scale.data != 1


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("model", [nn.Perceptron(2, "step"), mlp("step"), mlp(lambda z: z.step())])
def test_training_through_a_step_points_to_the_perceptron_rule(model, compile):
    with pytest.raises(ValueError, match=r"no gradient passes.*train_perceptron"):
        tg.fit(model, X, y, loss=nn.mse, compile=compile)


def dead():
    return nn.MLP(2, [3, 1], "relu", bias=[-100, False], seed=0)


@pytest.mark.parametrize(
    ("model", "loss", "cause"),
    [
        (mlp, lambda out, t: nn.mse(np.round(out), t), "round"),
        (mlp, lambda out, t: nn.mse(out > 0, t), "greater|>"),
        (mlp, lambda out, t: nn.mse(out.detach(), t), "detach"),
        (lambda: nn.MLP(2, [3, 1], output="softmax"), nn.mse, "softmax.*one number"),
        (lambda: nn.MLP(2, [3, 1], init="zeros", bias=False), nn.mse, "random weights"),
        (dead, nn.mse, "linear|relu"),
    ],
)
def test_a_network_without_any_gradient_is_told_the_cause(model, loss, cause):
    with pytest.raises(ValueError, match=f"no gradient reaches.*({cause})"):
        tg.fit(model(), X, y, loss=loss)


def test_a_network_at_a_minimum_is_not_refused():
    xor, unit = tg.data.load("xor"), nn.Perceptron(2, "identity", init="zeros")
    assert tg.fit(unit, xor.X, xor.y, loss=nn.binary_cross_entropy, epochs=2).epochs == 2
    assert tg.fit(unit, X, 0 * y, loss=nn.mse, epochs=2).loss == [0, 0]


def test_an_output_without_a_row_for_each_example_is_explained():
    weights = [Value(1.0), Value(1.0)]

    def neuron(x):
        return sum(w * xi for w, xi in zip(weights, x, strict=False))

    with pytest.raises(ValueError, match="one example at a time"):
        tg.fit(neuron, X, y, loss=nn.mse, optimizer=nn.SGD(weights))
    with pytest.raises(ValueError, match="outputs, state"):
        tg.fit(nn.RNN(2, 1), X.reshape(10, 4, 2), y.reshape(10, 4), loss=nn.mse)


def test_a_loss_in_the_order_of_keras_is_refused():
    def loss(y_true, y_pred):
        return nn.binary_cross_entropy(y_pred, y_true)

    with pytest.raises(ValueError, match="swapped"):
        tg.fit(mlp(), X, y > 0, loss=loss)


@pytest.mark.parametrize("compile", [True, False])
def test_a_nan_gradient_with_max_norm_is_divergence(compile):
    unit = nn.Perceptron(2, "identity", init="zeros")
    with pytest.raises(TrainingDiverged, match="sqrt"):
        optimizer = nn.SGD(unit, max_norm=1)
        tg.fit(unit, X, y, loss=lambda out, t: out.sqrt().mean(), optimizer=optimizer)
    model = mlp("identity")
    with pytest.raises(TrainingDiverged):
        optimizer = nn.SGD(model, 1e200, max_norm=1)
        tg.fit(model, X, y, loss=nn.mse, optimizer=optimizer, compile=compile)


@pytest.mark.filterwarnings("ignore:the step function is flat")
def test_fixed_step_units_may_feed_a_layer_that_learns():
    model = mlp("step")
    history = tg.fit(model, X, y, loss=nn.mse, optimizer=nn.Adam(model.layers[1], 0.05), epochs=20)
    assert history.loss[-1] < history.loss[0] / 2


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("options", [{}, {"batch_size": 1}, {"validation": 0.2}])
def test_a_rate_too_high_stops_with_the_cause_and_the_model_trains_again(compile, options):
    model = mlp("identity")
    optimizer = nn.SGD(model, 50.0, momentum=0.9)
    with pytest.raises(TrainingDiverged, match="learning rate of 50 is probably too high") as info:
        tg.fit(model, X, y, loss=nn.mse, optimizer=optimizer, compile=compile, seed=0, **options)
    assert info.value.origin is not None
    assert info.value.history.stopped == "diverged"
    optimizer.lr = 0.02
    assert tg.fit(model, X, y, loss=nn.mse, optimizer=optimizer, epochs=50, seed=0).loss[-1] < 1e-3


def test_unscaled_data_is_named():
    model = mlp("identity")
    with pytest.raises(TrainingDiverged, match="X holds numbers as large as"):
        tg.fit(model, X * 1e4, y, loss=nn.mse, optimizer=nn.SGD(model, 0.01))


def test_a_nan_in_the_forward_pass_is_traced_to_its_line():
    with pytest.raises(TrainingDiverged, match=r"test_fit_failures.py:\d+") as info:
        tg.fit(mlp(), X, y, loss=lambda out, t: (out - 100).log().mean())
    assert (info.value.origin.op, info.value.origin.phase) == ("log", "forward")
    assert "learning rate" not in str(info.value)


def test_an_infinite_gradient_under_a_finite_loss_in_the_last_step():
    unit = nn.Perceptron(2, "identity", init="zeros")
    with pytest.raises(TrainingDiverged) as info:
        tg.fit(unit, X, y, loss=lambda out, t: out.sqrt().mean(), epochs=1, batch_size=None)
    assert (info.value.origin.op, info.value.origin.phase) == ("sqrt", "backward")
    assert unit.weight.data.tolist() == [0, 0]


def test_a_nan_on_the_validation_set_only():
    unit = nn.Perceptron(1, Value.log, weights=[1.0])
    with pytest.raises(TrainingDiverged, match="validation set"):
        tg.fit(unit, [[2.0]], [1], loss=nn.mse, validation=([[-2.0]], [1]))


def test_ctrl_c_restores_the_best_weights_and_carries_the_history():
    model, states = mlp(), []

    def loss(out, target):
        if len(states) == 6 and len(target) == 8:  # in the middle of the seventh epoch
            raise KeyboardInterrupt
        return nn.mse(out, target)

    with pytest.raises(KeyboardInterrupt) as info:
        tg.fit(
            model,
            X,
            y,
            loss=loss,
            seed=0,
            validation=(X[:9], -y[:9]),
            on_epoch=lambda history: states.append(model.state_dict()),
        )
    history = info.value.history
    best = int(np.argmin(history.validation_loss))
    assert (history.epochs, history.stopped, history.kept_epoch) == (6, "interrupted", best + 1)
    assert best < 5 and same(model.state_dict(), states[best])
    assert not model.training


def test_ctrl_c_in_the_first_epoch_keeps_what_was_learned():
    def loss(out, target):
        if len(target) == 8:
            raise KeyboardInterrupt
        return nn.mse(out, target)

    with pytest.raises(KeyboardInterrupt) as info:
        tg.fit(model := mlp(), X, y, loss=loss, seed=0)
    assert info.value.history.epochs == 0
    assert nn.mse(model(X), y).item() < nn.mse(mlp()(X), y).item()


def test_a_bad_label_in_a_later_batch_changes_nothing():
    model, labels = nn.MLP(2, [3], seed=0), [0] * 39 + [3]
    before = model.state_dict()
    with pytest.raises(ValueError, match="label 3 is out of range"):
        tg.fit(model, X, labels, loss=nn.cross_entropy, batch_size=8, shuffle=False)
    assert same(model.state_dict(), before)
