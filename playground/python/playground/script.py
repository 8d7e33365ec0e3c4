"""Writes the Python script for the Train view's settings.

The page trains by running this very script, so "Copy as Python" cannot drift from what it shows.
Settings enter the text only as numbers, through `repr`, or by picking from the tables below.
"""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

import tinygrad_edu as tg

from . import table
from .problem import Missing, Problem

Settings = dict[str, Any]  # as src/train/settings.ts defines and checks them

_MADE_UP = {
    "xor": "data = tg.data.xor()",
    "moons": "data = tg.data.moons({n}, noise={noise}, seed={seed})",
    "circles": "data = tg.data.circles({n}, noise={noise}, seed={seed})",
    "spirals": "data = tg.data.spirals({n}, noise={noise}, seed={seed})",
    "blobs": """\
labels = np.arange({n}) % 3
angles = 2 * np.pi * labels / 3
scatter = np.random.default_rng({seed}).normal(0, 0.15 + {noise}, ({n}, 2))
points = np.column_stack([np.sin(angles), np.cos(angles)]) + scatter
data = tg.data.Dataset(points, labels, ("0", "1", "2"))""",
    "wave": """\
points = np.linspace(-2, 2, {n}).reshape(-1, 1)
scatter = np.random.default_rng({seed}).normal(0, {noise}, {n})
data = tg.data.Dataset(points, np.sin(2 * points[:, 0]) + scatter)""",
}
_OPTIMIZERS = {
    "sgd": "nn.SGD(model.parameters(), lr={rate}{decay})",
    "momentum": "nn.SGD(model.parameters(), lr={rate}, momentum=0.9{decay})",
    "adam": "nn.Adam(model.parameters(), lr={rate}{decay})",
}

_DESCENT = """\
def train_one_epoch():
    model.train()
    order = rng.permutation(len(X))
    for start in range(0, len(X), {batch}):
        rows = order[start : start + {batch}]
        optimizer.zero_grad()
        loss = loss_of(X[rows], y[rows])
        loss.backward()
        optimizer.step()
    model.eval()


def loss_of(inputs, targets):
    outputs = model(inputs)
    return {loss}(outputs, targets)"""

_PERCEPTRON_RULE = '''\
def train_one_epoch():
    seed = int(rng.integers(2**32))
    return tg.train_perceptron(model, X, y, lr={rate}, epochs=1, shuffle=True, seed=seed)


def loss_of(inputs, targets):
    """The share of wrong answers."""
    return nn.mse(model(inputs), targets)'''


@dataclass(frozen=True)
class Script:
    setup: str  # defines the data, the model, `train_one_epoch` and `loss_of`
    loss: str
    has_test: bool
    remarks: list[str]

    def whole(self, epochs: int) -> str:
        lines = [
            f"for _ in range({epochs:d}):",
            "    train_one_epoch()",
            "",
            'print("training loss", loss_of(X, y).item())',
        ]
        if self.has_test:
            lines.append('print("test loss", loss_of(X_test, y_test).item())')
        return self.setup + "\n\n\n" + "\n".join(lines) + "\n"


def write(settings: Settings, file: dict[str, Any] | None) -> Script:
    seed = int(settings["seed"])
    source, data, remarks = _data_source(settings, file)

    loss, n_out, targets = _loss(settings, len(data.classes))
    has_test = settings["test"] > 0 and settings["data"] != "xor"
    if has_test and len(data) <= max(len(data.classes), 1):
        raise Problem("There are too few examples to hold any out. Add some, or set Test to none.")
    lines = ["import numpy as np", "", "import tinygrad_edu as tg", "from tinygrad_edu import nn"]
    lines += ["", source]
    if has_test:
        lines.append(f"train, test = tg.data.split(data, {float(settings['test'])}, seed={seed})")
    else:
        lines.append("train = data")
    inputs = "{0}.X"
    if settings["data"] == "file":  # columns come in any units, and a network wants sizes near 1
        lines.append("scaler = tg.data.Scaler.fit(train.X)")
        inputs = "scaler.transform({0}.X)"
        if not data.classes:
            lines.append("target_scaler = tg.data.Scaler.fit(train.y[:, None])")
            targets = f"target_scaler.transform({targets})"
            remarks = ["The target is scaled, so that guessing its mean has a loss of 1.", *remarks]
    lines.append(f"X, y = {inputs}, {targets}".format("train"))
    if has_test:
        lines.append(f"X_test, y_test = {inputs}, {targets}".format("test"))
    lines += ["", *_model(settings, data.X.shape[1], n_out), f"rng = np.random.default_rng({seed})"]

    rate = float(settings["rate"])
    if loss == "perceptron":
        loop = _PERCEPTRON_RULE.format(rate=rate)
    else:
        decay = f", weight_decay={float(settings['decay'])}" if settings["decay"] else ""
        optimizer = _OPTIMIZERS[settings["optimizer"]].format(rate=rate, decay=decay)
        lines.append(f"optimizer = {optimizer}")
        loop = _DESCENT.format(batch=int(settings["batch"]) or "len(X)", loss=f"nn.{loss}")
    return Script("\n".join([*lines, "", "", loop]), loss, has_test, remarks)


def _data_source(
    settings: Settings, file: dict[str, Any] | None
) -> tuple[str, tg.data.Dataset, list[str]]:
    """The lines that make the data, the data itself, and remarks on how it was read."""
    if settings["data"] == "file":
        if file is None:
            raise Missing("Choose a CSV file. It stays in this browser, so a link cannot carry it.")
        data, remarks = table.dataset(**file)
        return _written_out(data), data, remarks
    if settings["data"] == "drawn":
        points = np.array(settings["points"], float).reshape(-1, 3)
        colours, labels = np.unique(points[:, 2].astype(int), return_inverse=True)
        if len(colours) < 2:
            raise Missing("Draw on the plot, in two colours or more.")
        classes = tuple(str(colour) for colour in colours)
        data = tg.data.Dataset(points[:, :2], labels, classes)
        return _written_out(data), data, []
    numbers = {"n": int(settings["size"]), "noise": float(settings["noise"])}
    source = _MADE_UP[settings["data"]].format(**numbers, seed=int(settings["seed"]))
    made: dict[str, Any] = {"np": np, "tg": tg}
    exec(source, made)
    return source, made["data"], []


def _written_out(data: tg.data.Dataset) -> str:
    points = data.X if data.filled is None else np.where(data.filled, np.nan, data.X)
    rows = "".join(f"    {row},\n" for row in points.tolist()).replace("nan", "np.nan")
    answers = textwrap.fill(
        str(data.y.tolist())[1:-1], 96, initial_indent="    ", subsequent_indent="    "
    )
    arguments = f"points, answers, {tuple(map(str, data.classes))!r}"
    if data.columns:
        arguments += f", columns={data.columns!r}, target={data.target!r}"
    lines = [f"points = np.array([\n{rows}])", f"answers = np.array([\n{answers}\n])"]
    if data.filled is None:
        lines.append(f"data = tg.data.Dataset({arguments})")
    else:
        lines.append(f"data = tg.data.Dataset({arguments}, filled=np.isnan(points))")
        lines.append("data = data.filled_from(data)  # a gap gets the median of its column")
    return "\n".join(lines)


def _loss(settings: Settings, n_classes: int) -> tuple[str, int, str]:
    """The loss, how many outputs it takes, and the targets that it wants for a data set {0}."""
    loss = "perceptron" if settings["optimizer"] == "perceptron" else settings["loss"]
    if not n_classes and loss != "perceptron":
        return "mse", 1, "{0}.y[:, None]"
    if loss == "cross_entropy":
        return loss, n_classes, "{0}.y"
    if loss == "mse":
        return loss, n_classes, f"np.eye({n_classes})[{{0}}.y]"
    name, targets = {
        "binary_cross_entropy": ("Binary cross-entropy", "{0}.y[:, None]"),
        "hinge": ("The hinge loss", "2 * {0}.y[:, None] - 1"),
        "perceptron": ("The perceptron rule", "{0}.y"),
    }[loss]
    if n_classes != 2:
        found = f"{n_classes} classes" if n_classes else "numbers to predict"
        other = "another optimiser" if loss == "perceptron" else "cross-entropy"
        raise Problem(f"{name} tells two classes apart, and this data has {found}. Choose {other}.")
    return loss, 1, targets


def _model(settings: Settings, n_in: int, n_out: int) -> list[str]:
    seeds = iter(range(100 * int(settings["seed"]), 100 * int(settings["seed"]) + 100))
    init = "" if settings["init"] == "default" else f", init={settings['init']!r}"
    if settings["optimizer"] == "perceptron":
        return [f"model = nn.Perceptron({n_in}, 'step'{init}, seed={next(seeds)})"]
    steps = []
    for layer in settings["layers"]:
        units, activation = int(layer["units"]), layer["activation"]
        steps.append(f"nn.Layer({n_in}, {units}, {activation!r}{init}, seed={next(seeds)})")
        dropout_seed = next(seeds)  # taken in any case, so that dropout leaves the weights alone
        if settings["dropout"]:
            steps.append(f"nn.Dropout({float(settings['dropout'])}, seed={dropout_seed})")
        n_in = units
    steps.append(f"nn.Layer({n_in}, {n_out}, 'identity'{init}, seed={next(seeds)})")
    return ["model = nn.Sequential(", *(f"    {step}," for step in steps), ")", "model.eval()"]
