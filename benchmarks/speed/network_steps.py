"""One SGD step of a CNN, an LSTM and a transformer, in float32, with each library's own modules.

PyTorch and JAX start from our weights, and each has to show that it finds the same gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from measuring import Step
from tensor_steps import LR, OUR_STEPS, Arrays, Contender, checked, with_jax
from torch import nn as tnn

import tinygrad_edu as tg
from tinygrad_edu import nn

FLOAT32: dict[str, Any] = {"dtype": np.float32, "seed": 0}
LETTERS, WIDTH, HEADS, TOKENS = 27, 64, 4, 16


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 8, 5, "relu", **FLOAT32),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 5, "relu", **FLOAT32),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Layer(256, 10, "identity", **FLOAT32),
    )


def torch_cnn() -> tnn.Module:
    first = [tnn.Conv2d(1, 8, 5), tnn.ReLU(), tnn.MaxPool2d(2)]
    second = [tnn.Conv2d(8, 16, 5), tnn.ReLU(), tnn.MaxPool2d(2)]
    return tnn.Sequential(*first, *second, tnn.Flatten(), tnn.Linear(256, 10))


def jax_cnn(weights: list[Any], x: Any) -> Any:
    for W, b in (weights[0:2], weights[2:4]):
        x = jax.nn.relu(jax.lax.conv(x, W, (1, 1), "VALID") + b[:, None, None])
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    return _dense(x.reshape(len(x), -1), *weights[4:])


def _dense(x: Any, W: Any, b: Any) -> Any:
    return x @ W.T + b


class Recurrent(nn.Module):
    def __init__(self) -> None:
        self.lstm = nn.LSTM(LETTERS, WIDTH, **FLOAT32)
        self.head = nn.Layer(WIDTH, LETTERS, "identity", **FLOAT32)

    def forward(self, x: Any) -> Any:
        return self.head(self.lstm(x)[0])


class TorchRecurrent(tnn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = tnn.LSTM(LETTERS, WIDTH, batch_first=True)
        self.lstm.bias_hh_l0.requires_grad_(False).zero_()  # ours has one bias
        self.head = tnn.Linear(WIDTH, LETTERS)

    def forward(self, x: Any) -> Any:
        return self.head(self.lstm(x)[0])


def jax_recurrent(weights: list[Any], x: Any) -> Any:
    W_ih, W_hh, b, *head = weights

    def cell(state: Any, from_input: Any) -> Any:
        h, c = state
        i, f, g, o = jnp.split(from_input + h @ W_hh.T, 4, axis=1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((len(x), WIDTH))
    _, outputs = jax.lax.scan(cell, (zeros, zeros), _dense(x.swapaxes(0, 1), W_ih, b))
    return _dense(outputs.swapaxes(0, 1), *head)


class Block(nn.Module):
    def __init__(self) -> None:
        self.attention = nn.Attention(WIDTH, HEADS, causal=True, **FLOAT32)
        self.mlp = nn.MLP(WIDTH, [4 * WIDTH, WIDTH], "relu", **FLOAT32)
        self.norms = [nn.LayerNorm(WIDTH, **FLOAT32) for _ in range(2)]

    def forward(self, x: Any) -> Any:
        x = x + self.attention(self.norms[0](x))
        return x + self.mlp(self.norms[1](x))


class Transformer(nn.Module):
    def __init__(self) -> None:
        self.places = tg.Value(np.zeros((TOKENS, WIDTH), np.float32))
        self.letters = nn.Embedding(LETTERS, WIDTH, **FLOAT32)
        self.blocks = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH, **FLOAT32))
        self.head = nn.Layer(WIDTH, LETTERS, "identity", **FLOAT32)

    def forward(self, x: Any) -> Any:
        return self.head(self.blocks(self.letters(x) + self.places))


class TorchTransformer(tnn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.places = tnn.Parameter(torch.zeros(TOKENS, WIDTH))
        self.letters = tnn.Embedding(LETTERS, WIDTH)
        settings = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        block = tnn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, **settings)
        norm = tnn.LayerNorm(WIDTH)
        self.blocks = tnn.TransformerEncoder(block, 2, norm, enable_nested_tensor=False)
        self.head = tnn.Linear(WIDTH, LETTERS)
        self.mask = tnn.Transformer.generate_square_subsequent_mask(TOKENS)

    def forward(self, x: Any) -> Any:
        return self.head(self.blocks(self.letters(x) + self.places, self.mask, is_causal=True))


def _normalised(x: Any, weight: Any, bias: Any) -> Any:
    return jax.nn.standardize(x, epsilon=1e-5) * weight + bias


def jax_transformer(weights: list[Any], x: Any) -> Any:
    x = weights[1][x] + weights[0]
    for w in (weights[2:14], weights[14:26]):
        together = _dense(_normalised(x, *w[8:10]), *w[0:2]).reshape(*x.shape[:2], 3, HEADS, -1)
        mixed = jax.nn.dot_product_attention(*jnp.moveaxis(together, 2, 0), is_causal=True)
        x = x + _dense(mixed.reshape(x.shape), *w[2:4])
        x = x + _dense(jax.nn.relu(_dense(_normalised(x, *w[10:12]), *w[4:6])), *w[6:8])
    return _dense(_normalised(x, *weights[26:28]), *weights[28:])


@dataclass
class Network:
    ours: Callable[[], nn.Module]
    in_torch: Callable[[], tnn.Module]
    in_jax: Callable[[list[Any], Any], Any]
    X: np.ndarray
    y: np.ndarray


def _data(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def _labels(n: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(n, size=shape)


NETWORKS = {
    "CNN, 64": Network(cnn, torch_cnn, jax_cnn, _data((64, 1, 28, 28)), _labels(10, 64)),
    "LSTM, 32": Network(
        Recurrent, TorchRecurrent, jax_recurrent, _data((32, 32, LETTERS)), _labels(LETTERS, 32, 32)
    ),
    "transformer, 32": Network(
        Transformer,
        TorchTransformer,
        jax_transformer,
        _labels(LETTERS, 32, TOKENS + 1)[:, :-1].copy(),
        _labels(LETTERS, 32, TOKENS + 1)[:, 1:].copy(),
    ),
}


def _weights(model: nn.Module) -> list[np.ndarray]:
    """In PyTorch's order, which keeps the query, key and value of an attention as one layer."""
    state = model.state_dict()
    for name in [name for name in state if ".query." in name]:
        others = [state.pop(name.replace("query", part)) for part in ("key", "value")]
        state[name] = np.concatenate([state[name], *others])
    return list(state.values())


def _ours(network: Network, make_step: Callable[..., Any]) -> Contender:
    model = network.ours()
    step = make_step(lambda X, y: nn.cross_entropy(model(X), y), nn.SGD(model.parameters(), LR))
    return lambda: step(network.X, network.y), lambda: _weights(model)


def _with_torch(network: Network, start: Arrays) -> Contender:
    torch.set_num_threads(1)
    model, X, y = network.in_torch(), torch.tensor(network.X), torch.tensor(network.y)
    parameters = [p for p in model.parameters() if p.requires_grad]
    for p, weights in zip(parameters, start, strict=True):
        p.data.copy_(torch.tensor(weights))
    optimizer = torch.optim.SGD(parameters, LR)

    def step() -> None:
        optimizer.zero_grad()
        tnn.functional.cross_entropy(model(X).flatten(0, -2), y.flatten()).backward()
        optimizer.step()

    return step, lambda: [p.detach().numpy() for p in parameters]


def checked_steps(network: Network) -> dict[str, Step]:
    start = _weights(network.ours())
    contenders = {name: _ours(network, make_step) for name, make_step in OUR_STEPS.items()}
    contenders["jax.jit"] = with_jax(start, network.X, network.y, network.in_jax)
    contenders["PyTorch"] = _with_torch(network, start)
    return checked(contenders, start, against="PyTorch")
