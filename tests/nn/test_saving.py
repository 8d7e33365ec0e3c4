import json
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import tinygrad_edu as tg
from tinygrad_edu import nn

X = np.array([[0, 1], [1, 1]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    "model",
    [
        nn.MLP(2, [3, 2], "relu", "softmax", dtype="float32"),
        nn.MLP(2, [3, 1], tg.sigmoid, bias=False),
        nn.Perceptron(2, "step", bias=-0.5),
        nn.Layer(2, 3, weights=np.arange(6.0).reshape(2, 3).T),
        nn.Sequential(nn.Embedding(2, 3), nn.Dropout(0.3), "gelu", nn.MLP(3, [2])),
    ],
)
def test_round_trip(model, path):
    model.parameters()[0].requires_grad = False
    nn.save(model, path, notes={"classes": ["é", "b"]})
    loaded = nn.load(path)
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded(X).data, model.eval()(X).data, strict=True)
    assert nn.load_notes(path) == {"classes": ["é", "b"]}


def test_the_layout_is_pytorchs(path):
    nn.save(nn.MLP(2, [3]), path)
    shapes = {name: x.shape for name, x in load_file(path).items()}
    assert shapes == {"layers.0.weight": (3, 2), "layers.0.bias": (3,)}


class Mine(nn.MLP):
    pass


@pytest.mark.parametrize(
    "build",
    [
        lambda: Mine(2, [2]),
        lambda: nn.Layer(2, 2, lambda z: z * z),
        lambda: nn.Sequential(*[nn.Layer(2, 2)] * 2),
    ],
)
def test_a_model_that_needs_the_users_code(build, path):
    model = build()
    nn.save(model, path)
    with pytest.raises(ValueError, match="into=model"):
        nn.load(path)
    assert_array_equal(nn.load(path, into=build())(X).data, model(X).data)


def rewritten(**changes):
    def damage(path):
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
        save_file(load_file(path), path, metadata | changes)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_text("x,y\n1,2\n" * 9), "not a safetensors file"),
        (lambda path: save_file({"w": np.ones(1)}, path), "not saved by tinygrad_edu"),
        (rewritten(format_version="3"), "version 3.*newer"),
        (rewritten(architecture="{"), "damaged"),
        (rewritten(architecture='"relu"'), "damaged"),
        (rewritten(architecture=json.dumps({"kind": "os.system"})), "damaged"),
    ],
)
def test_a_bad_file(damage, message, path):
    nn.save(nn.MLP(2, [3]), path)
    damage(path)
    with pytest.raises(ValueError, match=message):
        nn.load(path)


def test_an_interrupted_save_leaves_the_earlier_file(path, monkeypatch):
    nn.save(nn.MLP(2, [3]), path)
    before = path.read_bytes()

    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        nn.save(nn.MLP(2, [9]), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
