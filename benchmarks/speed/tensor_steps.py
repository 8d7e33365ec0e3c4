"""One step of a tanh network with cross-entropy and SGD, in float32, as each library writes it.

Each function takes the starting [W1, b1, W2, ...], and returns the step and a way to read them.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from measuring import Step

import tinygrad_edu as tg
from tinygrad_edu import nn

LR = 0.01
Arrays = list[np.ndarray]
Contender = tuple[Step, Callable[[], Arrays]]


def problem(sizes: list[int], batch: int) -> tuple[Arrays, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    start = []
    for n_in, n_out in pairwise(sizes):
        start += [rng.normal(0, n_in**-0.5, (n_out, n_in)), rng.normal(0, 0.1, n_out)]
    X = rng.normal(size=(batch, sizes[0])).astype(np.float32)
    return [p.astype(np.float32) for p in start], X, rng.integers(sizes[-1], size=batch)


def eager_step(loss_fn: Callable[..., tg.Value], optimizer: nn.Optimizer) -> Callable[..., None]:
    def step(*args: Any) -> None:
        optimizer.zero_grad()
        loss_fn(*args).backward()
        optimizer.step()

    return step


OUR_STEPS = {"tg.jit, pure": partial(tg.jit, pure=True), "tg.jit": tg.jit, "tg eager": eager_step}


def ours(name: str, start: Arrays, X: np.ndarray, y: np.ndarray) -> Contender:
    sizes = [len(b) for b in start[1::2]]
    model = nn.MLP(start[0].shape[1], sizes, weights=start[::2], bias=start[1::2])
    optimizer = nn.SGD(model.parameters(), LR)
    step = OUR_STEPS[name](lambda X, y: nn.cross_entropy(model(X), y), optimizer)
    return lambda: step(X, y), lambda: list(model.state_dict().values())


def by_hand(start: Arrays, X: np.ndarray, y: np.ndarray) -> Contender:
    parameters = [p.copy() for p in start]
    weights, biases, rows = parameters[::2], parameters[1::2], np.arange(len(y))

    def step() -> float:
        hs = [X]
        for W, b in zip(weights[:-1], biases[:-1], strict=True):
            hs.append(np.tanh(hs[-1] @ W.T + b))
        z = hs[-1] @ weights[-1].T + biases[-1]
        e = np.exp(z - z.max(axis=1, keepdims=True))
        g = e / e.sum(axis=1, keepdims=True)
        loss = -np.log(g[rows, y]).sum() / len(y)
        g[rows, y] -= 1
        g /= len(y)
        for i in reversed(range(len(weights))):
            dW, db = g.T @ hs[i], g.sum(axis=0)
            if i:
                g = (g @ weights[i]) * (1 - hs[i] * hs[i])
            weights[i] -= LR * dW
            biases[i] -= LR * db
        return loss

    return step, lambda: parameters


def _scores(xp: Any, parameters: Any, X: Any) -> Any:
    for W, b in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        X = xp.tanh(X @ W.T + b)
    return X @ parameters[-2].T + parameters[-1]


def with_jax(start: Arrays, X: np.ndarray, y: np.ndarray, network: Any = None) -> Contender:
    import jax
    import jax.numpy as jnp

    def loss(parameters: Any, X: Any, y: Any) -> Any:
        log_p = jax.nn.log_softmax((network or partial(_scores, jnp))(parameters, X))
        return -jnp.take_along_axis(log_p, y[..., None], axis=-1).mean()

    @jax.jit
    def update(parameters: Any, X: Any, y: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(parameters, X, y)
        return value, [p - LR * g for p, g in zip(parameters, gradients, strict=True)]

    parameters, batch = [*map(jnp.asarray, start)], (jnp.asarray(X), jnp.asarray(y))

    def step() -> None:
        value, parameters[:] = update(parameters, *batch)
        value.block_until_ready()

    return step, lambda: [*map(np.asarray, parameters)]


def with_torch(start: Arrays, X: np.ndarray, y: np.ndarray) -> Contender:
    import torch

    torch.set_num_threads(1)
    layers: list[torch.nn.Module] = []
    for W, b in zip(start[::2], start[1::2], strict=True):
        linear = torch.nn.Linear(W.shape[1], W.shape[0])
        linear.load_state_dict({"weight": torch.tensor(W), "bias": torch.tensor(b)})
        layers += [linear, torch.nn.Tanh()]
    model, inputs, labels = torch.nn.Sequential(*layers[:-1]), torch.tensor(X), torch.tensor(y)
    optimizer = torch.optim.SGD(model.parameters(), LR)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return step, lambda: [p.detach().numpy() for p in model.parameters()]


def with_mygrad(start: Arrays, X: np.ndarray, y: np.ndarray) -> Contender:
    import mygrad
    from mygrad.nnet.losses import softmax_crossentropy

    parameters = [mygrad.tensor(p) for p in start]

    def step() -> None:
        softmax_crossentropy(_scores(mygrad, parameters, X), y).backward()
        for p in parameters:
            p.data -= LR * p.grad

    return step, lambda: [p.data for p in parameters]


def with_autograd(start: Arrays, X: np.ndarray, y: np.ndarray) -> Contender:
    import autograd
    import autograd.numpy as anp

    def loss(parameters: Any) -> Any:
        z = _scores(anp, parameters, X)
        z = z - anp.max(z, axis=1, keepdims=True)
        return anp.mean(anp.log(anp.sum(anp.exp(z), axis=1)) - z[np.arange(len(y)), y])

    parameters, gradient = [p.copy() for p in start], autograd.grad(loss)

    def step() -> None:
        for p, g in zip(parameters, gradient(parameters), strict=True):
            p -= LR * g

    return step, lambda: parameters


CONTENDERS = {
    **{name: partial(ours, name) for name in OUR_STEPS},
    "NumPy by hand": by_hand,
    "jax.jit": with_jax,
    "PyTorch": with_torch,
    "MyGrad": with_mygrad,
    "HIPS autograd": with_autograd,
}


def checked(contenders: dict[str, Contender], start: Arrays, against: str) -> dict[str, Step]:
    """Every contender's step, once each has shown that two steps move the weights alike."""
    moves = {}
    for name, (step, read) in contenders.items():
        step(), step()
        moves[name] = np.concatenate([(a - b).ravel() for a, b in zip(start, read(), strict=True)])
    for name, move in moves.items():
        if not np.linalg.norm(move - moves[against]) <= 1e-3 * np.linalg.norm(moves[against]):
            raise AssertionError(f"{name} computes another gradient than {against}")
    return {name: step for name, (step, _) in contenders.items()}


def checked_steps(sizes: list[int], batch: int) -> dict[str, Step]:
    start, X, y = problem(sizes, batch)
    contenders = {name: contender(start, X, y) for name, contender in CONTENDERS.items()}
    return checked(contenders, start, against="NumPy by hand")
