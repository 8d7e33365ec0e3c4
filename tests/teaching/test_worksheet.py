import html
import re
import shutil
import subprocess

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.viz.graphs import AWKWARD_LABELS
from tinygrad_edu import Value, nn


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).round(1) + 0.05


def mazur():
    weights = [[[0.15, 0.2], [0.25, 0.3]], [[0.4, 0.45], [0.5, 0.55]]]
    model = nn.MLP(2, [2, 2], "sigmoid", "sigmoid", weights=weights, bias=[0.35, 0.6])
    error = 0.5 * nn.mse(model([0.05, 0.1]), [0.01, 0.99], "sum")
    error.label = "error"
    return error, model.parameters()


def scalars():
    a, b, c = Value(2.0), Value(-0.5), Value(1.5)
    return 1 / (1 + (-(a * b + c)).exp()) + (a * a).log() * b.sin(), [a, b, c]


def by_hand():
    weights = [Value(numbers(*shape, seed=3)) for shape in [(2, 3), (3,), (3, 3), (3,)]]
    hidden = (numbers(3, 2) @ weights[0] + weights[1]).relu()
    return nn.cross_entropy(hidden @ weights[2] + weights[3], [0, 2, 1]), weights


def columns():
    w, b = Value(numbers(2, 3)), Value(numbers(2, 1))
    y = (w @ numbers(3, 2, seed=1) + b).sigmoid()
    t = Value(np.eye(2), requires_grad=False)
    return -(t * y.log() + (1 - t) * (1 - y).log()).mean() + 0.1 * (w**2).sum(), [w, b]


def perceptrons():
    units = [nn.Perceptron(2, "tanh", seed=k) for k in range(2)] + [nn.Perceptron(2, "identity")]
    loss = nn.binary_cross_entropy(units[2]([unit([1.0, 0.5]) for unit in units[:2]]), 1)
    return loss, [p for unit in units for p in unit.parameters()]


def scalar_network():
    weights = [Value(x) for x in numbers(9)]

    def unit(w, x):
        return (w[0] * x[0] + w[1] * x[1] + w[2]).tanh()

    hidden = [unit(weights[:3], [1.0, -2.0]), unit(weights[3:6], [1.0, -2.0])]
    return (1 - unit(weights[6:], hidden)) ** 2, weights


def with_loss(model, loss):
    return lambda: (loss(built := model()), built.parameters())


GRAPHS = {
    "mazur": mazur,
    "scalars": scalars,
    "x @ w + b": by_hand,
    "w @ x + b": columns,
    "perceptrons": perceptrons,
    "scalar network": scalar_network,
    "row by row": with_loss(
        lambda: nn.MLP(2, [2, 1], seed=0),
        lambda model: sum(nn.mse(model(x), [y]) for x, y in [([0, 1], 1), ([1, 1], 0)]),
    ),
    "softmax output": with_loss(
        lambda: nn.Layer(2, 3, "softmax", seed=0, dtype="float32"),
        lambda model: nn.mse(model(numbers(2, 2)), np.eye(2, 3)),
    ),
    "dropout": with_loss(
        lambda: nn.Sequential(nn.Layer(2, 4, seed=0), nn.Dropout(0.5, seed=1)),
        lambda model: model([1.0, 2.0]).sum(),
    ),
    "lookup": with_loss(
        lambda: nn.Embedding(3, 2, seed=0), lambda model: (model([2, 0, 2]) ** 2).mean()
    ),
    "recurrent": with_loss(
        lambda: nn.RNN(1, 2, seed=0), lambda model: (model(numbers(1, 3, 1))[1] ** 2).sum()
    ),
    "convolution": with_loss(
        lambda: nn.Sequential(nn.Conv2d(1, 1, 2, padding=1, seed=0), nn.MaxPool2d(2)),
        lambda model: (model(numbers(1, 1, 3, 3)) ** 2).sum(),
    ),
}
each_graph = pytest.mark.parametrize("name", GRAPHS)


def working(sheet):
    """The sides of each equation after the givens."""
    lines = str(sheet.solution).split("1. The forward pass")[1].splitlines()
    return [line.strip().split(" = ") for line in lines if line.startswith("  ")]


def calculated(text):
    text = text.replace("·", "*").replace("²", "**2").replace("^", "**")
    functions = {"relu": lambda x: max(x, 0), "largest": max, "is_first": np.isclose}
    functions["sigmoid"] = lambda x: 1 / (1 + np.exp(-x))
    return eval(text.replace("[", "(").replace("]", ")"), vars(np) | functions)


def test_mazurs_numbers():
    sheet = tg.worksheet(mazur()[0], lr=0.5)
    answers = sheet.answers
    assert answers["error"] == pytest.approx(0.298371109)
    assert answers["dW2"][0, 0] == pytest.approx(0.082167041)
    assert answers["dW1"][0, 0] == pytest.approx(0.000438568, rel=1e-5)
    assert answers["new_W1"][0, 0] == pytest.approx(0.149780716)
    solution = str(sheet.solution)
    assert "∂error/∂W2[0,0] = δ2[0] · h1[0] = 0.1385 · 0.59327 = 0.082167" in solution
    assert "∂error/∂h1[0] = W2[0,0] · δ2[0] + W2[1,0] · δ2[1] =" in solution
    assert "δ1[0] = h1[0] · (1 - h1[0]) · ∂error/∂h1[0] =" in solution
    for page in (sheet.solution.html(), sheet.solution.latex()):
        assert all(x in page for x in ("0.29837", "0.082167", "0.00043857"))


def test_the_questions_hold_the_givens_and_no_answer():
    sheet = tg.worksheet(mazur()[0], lr=0.5)
    results = {sides[-1].lstrip("-") for sides in working(sheet)}
    for page in (str(sheet), re.sub("<.*?>", " ", sheet.html()), sheet.latex()):
        printed = set(re.findall(r"\d+\.\d+", page))
        assert {"0.15", "0.55", "0.05", "0.99"} <= printed and printed.isdisjoint(results)
    assert "new" not in str(tg.worksheet(mazur()[0]))


@each_graph
def test_the_answers_are_those_of_backward_and_of_sgd(name):
    loss, weights = GRAPHS[name]()
    answers = tg.worksheet(loss, lr=0.1).answers
    assert not any(w.has_grad for w in weights)
    loss.backward()
    gradients = [w.grad for w in weights]
    nn.SGD(weights, 0.1).step()
    for w, gradient in zip(weights, gradients, strict=True):
        alike = [key for key, x in answers.items() if np.shape(x) == w.shape and "new_" in key]
        found = [key[4:] for key in alike if np.allclose(answers[key], w.data)]
        assert any(np.allclose(answers[f"d{key}"], gradient) for key in found)


@each_graph
def test_every_line_of_working_comes_to_its_result(name):
    sheet = tg.worksheet(GRAPHS[name]()[0], lr=0.1, digits=9)
    lines = working(sheet)
    assert len(lines) == sum(map(np.size, sheet.answers.values()))
    for sides in lines:
        if "∂" not in sides[-2] and not re.search(r"[δa-zA-Z]\w*(\[|$)", sides[-2]):
            assert calculated(sides[-2]) == pytest.approx(float(sides[-1]), rel=1e-4, abs=1e-6)
        else:  # it only copies a number
            assert not re.search(" [-+·] ", sides[-2])


@each_graph
def test_no_line_uses_what_comes_later(name):
    lines = working(tg.worksheet(GRAPHS[name]()[0], lr=0.1))
    for n, (_, formula, *_) in enumerate(lines):
        assert set(re.split(r"[ ()²]", formula)).isdisjoint(sides[0] for sides in lines[n:])


def significant(x, digits):
    return np.vectorize(lambda n: float(f"{n:.{digits}g}"))(x)


@each_graph
def test_honest_rounding_is_right(name):
    sheet = tg.worksheet(GRAPHS[name]()[0], lr=0.1)
    assert not sheet.mark(sheet.answers).missing
    for digits in (2, 3, 4, 17):
        assert sheet.mark({key: significant(x, digits) for key, x in sheet.answers.items()})
        assert sheet.mark({key: np.round(x, min(digits, 9)) for key, x in sheet.answers.items()})


@each_graph
def test_one_wrong_number_is_the_one_slip(name):
    sheet = tg.worksheet(GRAPHS[name]()[0], lr=0.1)
    for key in list(sheet.answers)[::3]:
        answers = sheet.answers
        answers[key] = np.array(answers[key])
        answers[key].flat[0] += 0.0123 + 0.02 * abs(answers[key].flat[0])
        marks = sheet.mark(answers)
        assert not marks and len(marks.slips) == 1 and marks.first_slip.startswith(key)


def student(keep=lambda x: x, slope=lambda y: y * (1 - y), sign=-1):
    """Mazur's step with pencil and paper."""
    x, t = np.array([0.05, 0.1]), np.array([0.01, 0.99])
    w1, w2 = np.array([[0.15, 0.2], [0.25, 0.3]]), np.array([[0.4, 0.45], [0.5, 0.55]])
    h = keep(1 / (1 + np.exp(-keep(w1 @ x + 0.35))))
    y = keep(1 / (1 + np.exp(-keep(w2 @ h + 0.6))))
    delta2 = keep(keep(y - t) * slope(y))
    delta1 = keep(keep(w2.T @ delta2) * h * (1 - h))
    dw2, dw1 = keep(np.outer(delta2, h)), keep(np.outer(delta1, x))
    gradients = {"δ2": delta2, "dW2": dw2, "delta1": delta1, "dW1": dw1}
    return {"h1": h, "y": y, **gradients, "new_W1": keep(w1 + sign * 0.5 * dw1)}


@pytest.mark.parametrize("keep", [lambda x: significant(x, 3), lambda x: x.round(4)])
def test_rounding_that_is_carried_along_is_right(keep):
    sheet, paper = tg.worksheet(mazur()[0], lr=0.5), student(keep)
    assert sheet.mark(paper) and sheet.mark({"dW1": paper["dW1"]})


def test_what_follows_from_a_slip_is_told_from_the_slip():
    sheet = tg.worksheet(mazur()[0], lr=0.5)
    marks = sheet.mark(student(slope=lambda y: [y[0], y[1] * (1 - y[1])]))
    assert marks.slips == ["delta2[0]"] and "delta2[1]" in marks.right
    assert {"dW2[0,1]", "delta1[1]", "new_W1[0,0]"} <= set(marks.follows)
    assert "δ2[0] = y[0] · (1 - y[0]) · ∂error/∂y[0]" in str(marks)
    uphill = sheet.mark(student(sign=1))
    assert uphill.first_slip == "new_W1[0,0]" and not uphill.follows
    assert sheet.mark(student(sign=0)).first_slip == "new_W1[0,0]"


@pytest.mark.parametrize(
    ("name", "answer", "is_right"),
    [
        ("dW2[0, 0]", 0.082, True),
        ("∂error/∂W2[0,0]", " 0,0822 ", True),
        ("δ2[1]", "−0.0381", True),
        ("dz2[1]", "-3.81e-2", True),
        ("dW1[0,0]", 0.0004, True),
        ("error", "3/10", True),
        ("error", "0.300", False),
        ("dW2[0,0]", 0.0827, False),  # its neighbour's
        ("dW2[0,0]", 0.1, False),
        ("dW2[0,0]", -0.082167, False),
        ("dW1[0,0]", 0, False),
        ("error", None, False),
    ],
)
def test_answers_as_they_are_typed(name, answer, is_right):
    assert bool(tg.worksheet(mazur()[0]).mark({name: answer})) is is_right


def test_work_from_the_printed_givens_is_right():
    a, b = Value(1.00004), Value(1.0)
    assert tg.worksheet((a - b + 1e-5) * 1e5, digits=4).mark({"L": 1})


def test_a_number_that_an_op_refuses_is_a_slip():
    p = Value(0.3, "w") * 2
    sheet = tg.worksheet(nn.binary_cross_entropy(p, 1, probabilities=True))
    assert sheet.mark(sheet.answers | {"p": 6}).slips == ["p"]


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"dW3": 1}, "It asks for z1, h1"),
        ({"dW2": [1, 2]}, r"shape \(2, 2\)"),
        ({"error": "about a third"}, "must be a number"),
        ({"error": "1,500"}, "comma"),
    ],
)
def test_answers_that_cannot_be_read(answers, words):
    with pytest.raises(ValueError, match=words):
        tg.worksheet(mazur()[0]).mark(answers)


def hooked():
    w = Value(1.0)
    w.register_hook(lambda g: -g)
    return w * 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tg.worksheet(nn.MLP(784, [16, 10])(np.ones(784)).sum()), "too large"),
        (lambda: tg.worksheet(nn.MLP(9, [9, 9])(np.ones(9)).sum(), 0.1), "too large"),
        (lambda: tg.worksheet(Value([1.0, 2.0]) * 2), "one number"),
        (lambda: tg.worksheet(Value(1.0).detach() * 2), "takes a gradient"),
        (lambda: tg.worksheet(Value(0.0).sqrt()), "inf or nan"),
        (lambda: tg.worksheet(hooked()), "hook"),
        (lambda: tg.worksheet(Value(1.0) * 2, lr=-0.1), "positive"),
        (lambda: tg.worksheet(Value(1.0) * 2).save("sheet.pdf"), ".html or .tex"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def awkward():
    labels = [
        *AWKWARD_LABELS,
        r"\input{x}%",
        "a^b_c~'",
        "重み é θ ß",
        "%BODY% @",
        "a\x00\n",
        "z1_t2",
    ]
    return tg.worksheet(sum(Value(2.0, x) ** 2 for x in labels), 1e-7, title="<i> & #1 }"), labels


def test_names_stay_text_in_the_page(tmp_path):
    sheet, labels = awkward()
    sheet.save(tmp_path / "a.html", solution=True)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert all(html.escape(label) in page for label in labels[:-2])
    assert not re.search("<(script|i>|b>|w>|!--)|(src|href)=", page)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("solution", [False, True])
@pytest.mark.parametrize("name", ["mazur", "x @ w + b", "awkward"])
def test_the_latex_compiles(name, solution, tmp_path):
    sheet = awkward()[0] if name == "awkward" else tg.worksheet(GRAPHS[name]()[0], 0.5)
    sheet.save(tmp_path / "sheet.tex", solution=solution)
    assert r"\begin{tikzpicture}" in (tmp_path / "sheet.tex").read_text("ascii")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "sheet.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-1000:]
    assert name == "awkward" or "Overfull" not in run.stdout


def test_a_gradient_that_is_only_rounding_error_is_zero():
    layer, norm = nn.Layer(1, 1, "identity", weights=[[0.5]]), nn.BatchNorm(1)
    sheet = tg.worksheet(nn.mse(norm(layer([[1.0], [3.0], [4.0]])), [0, 1, 1]))
    assert sheet.answers["db1"] == 0


def test_a_tie_in_max_pooling_is_worked_with_the_slopes_that_it_has():
    x = Value(np.ones((1, 1, 2, 2)))
    lines = str(tg.worksheet(3 * nn.MaxPool2d(2)(x).sum()).solution).splitlines()
    assert [line.split(" = ")[-2] for line in lines[-4:]] == ["3 · 1", "3 · 0", "3 · 0", "3 · 0"]


def test_tied_weights_are_two_layers_and_not_two_time_steps():
    w, x = Value([[0.5], [-0.3]]), np.array([1.0, 2.0])
    sheet = tg.worksheet(((np.tanh(x @ w) @ w.T - x) ** 2).sum())
    assert list(sheet.answers)[:3] == ["z1", "h1", "z2"]
