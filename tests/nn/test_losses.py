from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

Z, LABELS = np.random.default_rng(0).normal(size=(4, 3)), np.array([2, 0, 1, 2])
P = np.exp(Z) / np.exp(Z).sum(1, keepdims=True)


@pytest.mark.parametrize("target", [LABELS, LABELS[:, None], LABELS * 1.0, np.eye(3)[LABELS]])
@pytest.mark.parametrize("probabilities", [False, True])
@pytest.mark.parametrize(
    ("reduction", "reduce"), [("mean", np.mean), ("sum", np.sum), ("none", np.array)]
)
def test_every_form_of_cross_entropy_agrees(target, probabilities, reduction, reduce):
    z = Value(Z)
    loss = nn.cross_entropy(
        z.softmax() if probabilities else z, target, reduction, probabilities=probabilities
    )
    loss.sum().backward()
    assert_allclose(loss.data, reduce(-np.log(P[range(4), LABELS])), strict=True)
    assert_allclose(z.grad, (P - np.eye(3)[LABELS]) / (4 if reduction == "mean" else 1))


def test_two_cross_entropies_keep_their_own_softmax():
    a, b = Value(Z), Value(-Z)
    loss = nn.cross_entropy(a, LABELS, "sum")
    nn.cross_entropy(b, LABELS)
    loss.backward()
    assert_allclose(a.grad, P - np.eye(3)[LABELS])


def test_a_masked_row_cannot_poison_the_rest():
    z = Value([[0.0, 0.0], [np.nan, 0.0]])
    np.where([True, False], nn.cross_entropy(z, [0, 0], "none"), 0).sum().backward()
    assert z.grad.tolist() == [[-0.5, 0.5], [0, 0]]


def test_values():
    assert nn.mse([[1, 2], [3, 4]], np.zeros((2, 2))).data == 7.5
    assert nn.mse([1, 3], [[0], [0]], "none").tolist() == [1, 9]
    assert nn.hinge([[2], [0.5], [1]], [1, 1, -1], "none").tolist() == [[0], [0.5], [2]]
    p, t = 1 / (1 + np.exp(-Z)), Z > 0.2
    expected = -np.mean(t * np.log(p) + (1 - t) * np.log(1 - p))
    assert nn.binary_cross_entropy(Z, t).data == pytest.approx(expected)
    assert nn.binary_cross_entropy(p, t, probabilities=True).data == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.mse(Z, Z[0]), r"\(4, 3\).*\(3,\)"),
        (lambda: nn.mse(Z[0], 1.0), r"\(3,\).*\(\)"),
        (lambda: nn.mse(Z, Z, "avg"), "avg"),
        (lambda: nn.cross_entropy(Z, LABELS + 1), "label 3 is out of range"),
        (lambda: nn.cross_entropy(Z, -LABELS), "label -2 is out of range"),
        (lambda: nn.cross_entropy(P, -LABELS, probabilities=True), "label -2 is out of range"),
        (lambda: nn.cross_entropy(Z, LABELS / 4), "whole numbers"),
        (lambda: nn.cross_entropy(Z, LABELS[:3]), r"\(4,\).*\(3,\)"),
        (lambda: nn.cross_entropy(Z, LABELS, "avg"), "avg"),
        (lambda: nn.cross_entropy(Z, np.ones((4, 3))), "sum to 1"),
        (lambda: nn.cross_entropy(Z[:, :1], [0] * 4), "binary_cross_entropy"),
        (lambda: nn.cross_entropy(Z, LABELS, probabilities=True), "between 0 and 1"),
        (lambda: nn.binary_cross_entropy(Z[0], [-1, 1, 1]), "between 0 and 1"),
        (lambda: nn.binary_cross_entropy(Z[0], Value([1, 2, 2])), "between 0 and 1"),
        (lambda: nn.hinge(Z[0], Value([0, 1, 1])), r"2 \* y - 1"),
        (lambda: nn.hinge(Z[0], [0, 1, 1]), r"2 \* y - 1"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.parametrize("mode", [nullcontext, tg.no_grad])
@pytest.mark.parametrize("moved", [lambda p: p, lambda p: p.T.reshape(4, 3)[::-1], Value.detach])
def test_probabilities_passed_as_scores_are_refused(mode, moved):
    with mode(), pytest.raises(ValueError, match="through softmax"):
        nn.cross_entropy(moved(nn.Layer(3, 3, "softmax")(Z)), LABELS)
    with mode(), pytest.raises(ValueError, match="through sigmoid"):
        nn.binary_cross_entropy(moved(Value(Z).sigmoid()), Z > 0)


def test_a_gradient_does_not_depend_on_what_ran_in_between():
    a, b = Value(np.tile(Z, 4)), Value(np.tile(Z, 4))
    first, second = nn.cross_entropy(a, LABELS), nn.cross_entropy(b, LABELS)
    (first + second).backward()
    assert (a.grad == b.grad).all()


@pytest.mark.parametrize("mode", [nullcontext, tg.no_grad])
@pytest.mark.parametrize("given", [np.array, Value, np.ndarray.tolist])
@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (nn.binary_cross_entropy, Z > 0),
        (nn.cross_entropy, np.eye(3)[LABELS]),
        (nn.cross_entropy, LABELS),
        (nn.hinge, np.sign(Z)),
    ],
)
def test_swapped_arguments_are_refused(loss, target, given, mode):
    with mode(), pytest.raises(ValueError, match=r"swapped.*\(output, target\)"):
        loss(given(target), nn.Layer(3, 3, "softmax")(Z))


def test_a_target_may_come_from_another_model_and_mse_is_symmetric():
    student, teacher = nn.Layer(3, 3, "identity", init="zeros"), nn.Layer(3, 3, "softmax")
    assert nn.cross_entropy(student(Z), teacher(Z)).data == pytest.approx(np.log(3))
    assert nn.mse(Z, teacher(Z)).data == nn.mse(teacher(Z), Z).data
