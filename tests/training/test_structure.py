"""Choosing a structure, and the scores that it rests on."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.training import accuracy, confusion_matrix, structure_search

TRAIN, HELD, TEST = (tg.data.circles(90, seed=seed) for seed in range(3))


def choose(hidden=([], [8]), data=TRAIN, **options):
    options = {"starts": 2, "epochs": 25, "optimizer": lambda p: nn.Adam(p, 0.1), **options}
    return tg.choose_structure(data.X, data.y, hidden, **options)


def test_circles_need_a_hidden_layer():
    choice = choose(validation=HELD, test=TEST)
    assert [(t.layout, t.start) for t in choice.trials] == [
        ("2-2", 1),
        ("2-2", 2),
        ("2-8-2", 1),
        ("2-8-2", 2),
    ]
    assert len({t.loss for t in choice.trials}) == 4
    assert choice.model.sizes == [2, 8, 2] and choice.best.hidden == [8]
    assert accuracy(choice.model, HELD.X, HELD.y) == max(t.accuracy for t in choice.trials) > 0.9
    assert choice.test_accuracy == accuracy(choice.model, TEST.X, TEST.y)
    assert "2-8-2" in repr(choice) and "<table" in choice._repr_html_()


def test_the_test_set_has_no_say():
    honest, lying = (choose(test=(TEST.X, labels)) for labels in (TEST.y, 1 - TEST.y))
    assert honest.table() == lying.table()
    assert honest.test_accuracy == pytest.approx(1 - lying.test_accuracy)


def test_shares_make_three_disjoint_sets():
    rows = np.arange(100)[:, None]
    sets = [set(part.X.ravel()) for part in structure_search._three_sets(rows, rows, 0.2, 0.1)]
    assert [len(part) for part in sets] == [70, 20, 10]
    assert len(set.union(*sets)) == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": (TRAIN.X[:30].astype("f4"), TRAIN.y[:30])}, "30 validation.*also training"),
        ({"validation": HELD, "test": HELD}, "test examples are also validation"),
        ({"test": TRAIN}, "test examples are also"),
        ({"validation": 0.6, "test": 0.5}, "leave none to train on"),
        ({"validation": None}, "chosen on a validation set"),
        ({"hidden": []}, "lists the layouts"),
        ({"hidden": [[0]]}, "whole number"),
        ({"optimizer": nn.Adam(nn.MLP(2, [2]))}, "of its own"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        choose(**options)


def test_numbers_are_judged_by_loss_and_a_diverged_start_loses():
    X = TRAIN.X
    y = X[:, 0] - X[:, 1]

    def optimizer(parameters):
        return nn.SGD(parameters, 1e6 if len(parameters) > 2 else 0.2)

    options = {"activation": "identity", "loss": nn.mse, "optimizer": optimizer, "epochs": 30}
    choice = tg.choose_structure(X, y, [[4], []], **options)
    assert choice.best.layout == "2-1" and choice.best.loss < 1e-3
    assert choice.table()[1][0][2:] == ["diverged"] * 4
    assert "3 diverged" in tg.draw(choice).svg()
    with pytest.raises(tg.training.TrainingDiverged):
        tg.choose_structure(X, y, [[4]], **options)
    with pytest.raises(ValueError, match=r"loss=nn\.mse"):
        tg.choose_structure(X, y, [[4]])


@pytest.mark.parametrize(
    ("loss", "output", "signs"),
    [
        (nn.mse, "identity", False),
        (nn.mse, "tanh", False),
        (nn.mse, "sigmoid", False),
        (nn.binary_cross_entropy, "identity", False),
        (nn.hinge, "identity", True),
    ],
)
def test_one_output_is_cut_where_its_loss_puts_the_border(loss, output, signs):
    data, model = tg.data.moons(500, noise=0.3, seed=0), nn.MLP(2, [1], output=output, seed=0)
    y = 2 * data.y - 1 if signs else data.y
    tg.fit(model, data.X, y, loss=loss, optimizer=nn.Adam(model, 0.05), epochs=15, seed=0)
    right, wrong = (0.5, 0.0) if loss is nn.mse else (0.0, 0.5)
    at = {cut: np.sum(model(data.X).data > cut) for cut in (right, wrong)}
    assert confusion_matrix(model, data.X, y)[:, 1].sum() == at[right] != at[wrong]


def test_confusion_matrix():
    scores = np.eye(3)[[0, 0, 2, 1]]
    counts = confusion_matrix(lambda x: x, scores, [0, 1, 1, 1])
    assert counts.tolist() == [[1, 0, 0], [1, 1, 1], [0, 0, 0]]
    with pytest.raises(ValueError, match="out of range"):
        accuracy(lambda x: x, scores, [1, 2, 3, 1])


def test_ctrl_c_carries_the_choice_so_far():
    def optimizer(parameters):
        if len(parameters) > 2:
            raise KeyboardInterrupt
        return nn.Adam(parameters)

    with pytest.raises(KeyboardInterrupt) as info:
        choose(optimizer=optimizer)
    assert [trial.layout for trial in info.value.choice.trials] == ["2-2", "2-2"]
