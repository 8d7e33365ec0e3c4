"""Wrote the files in this folder, when run with release b32d1ee, whose format is 1."""

import json
from pathlib import Path

import numpy as np

from tinygrad_edu import Value, nn

X = [[0, 1], [1, 1], [1, 0]]


class Own(nn.Module):
    def __init__(self, seed=0):
        self.inner, self.gain = nn.Layer(2, 2, seed=seed), Value(seed + 0.5)
        self.shift = Value([seed, 1.0], requires_grad=False)

    def forward(self, x):
        return self.gain * self.inner(x) + self.shift


def models(seed):
    frozen = nn.MLP(2, [3, 2], "relu", "softmax", bias=[0.5, False], seed=seed, dtype="float32")
    frozen.layers[0].weight.requires_grad = False
    chain = [nn.Embedding(2, 3, seed=seed), nn.Dropout(0.3), "gelu", nn.MLP(3, [2], seed=seed)]
    return {
        "mlp": frozen,
        "perceptron": nn.Perceptron(2, "sigmoid", bias=seed - 0.5, seed=seed),
        "layer": nn.Layer(2, 3, seed=seed),
        "sequential": nn.Sequential(*chain),
        "own": Own(seed),
    }


if __name__ == "__main__":
    folder, expected = Path(__file__).parent, {}
    for name, model in models(0).items():
        nn.save(model, folder / f"{name}.safetensors", notes={"name": name})
        expected[name] = {"repr": repr(model), "outputs": model.eval()(np.array(X)).tolist()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
