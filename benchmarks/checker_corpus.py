"""A seeded corpus of wrong and right derivative rules, for scoring gradient checkers.

Everything is written against `xp`, which stands for NumPy or a library that looks like it, so
that each checker is given the same functions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

DEPTHS = (0, 1, 3, 5, 9, 14)  # sigmoid layers between the planted op and the loss
WIDTH, BATCH = 4, 3

Function = Callable[..., Any]


@dataclass(frozen=True)
class Rule:
    """An op of two inputs, `forward(xp, x, w)`, with `rules[i](xp, g, x, w)` for each."""

    name: str
    forward: Function
    rules: tuple[Function, Function]
    w_shape: tuple[int, ...] | None  # None: one weight for each element of x
    wrong_operand: int | None = None
    slip: str = ""  # what a report should say of it, if the numbers show it


@dataclass(frozen=True)
class Case:
    name: str
    f: Function  # f(xp, op, *inputs), where `op` is `rule` as an op of that library
    inputs: tuple[Any, ...]
    rule: Rule | None = None


def sigmoid(xp: Any, x: Any) -> Any:
    return 1 / (1 + xp.exp(-x))


def _softmax(xp: Any, z: Any) -> Any:
    return xp.exp(z) / xp.sum(xp.exp(z), axis=-1, keepdims=True)


def _softmax_rule(xp: Any, g: Any, x: Any, w: Any) -> Any:
    p = _softmax(xp, x + w)
    return p * (g - xp.sum(g * p, axis=-1, keepdims=True))


def _of_product(name: str, f: Function, slope: Function) -> Rule:
    """f(x * w), element by element."""
    return Rule(
        name,
        lambda xp, x, w: f(xp, x * w),
        (
            lambda xp, g, x, w: g * slope(xp, x * w) * w,
            lambda xp, g, x, w: g * slope(xp, x * w) * x,
        ),
        None,
    )


RIGHT = {
    rule.name: rule
    for rule in [
        _of_product("tanh", lambda xp, z: xp.tanh(z), lambda xp, z: 1 - xp.tanh(z) ** 2),
        _of_product("sin", lambda xp, z: xp.sin(z), lambda xp, z: xp.cos(z)),
        _of_product("cube", lambda xp, z: z**3, lambda xp, z: 3 * z**2),
        _of_product("softplus", lambda xp, z: xp.log(1 + xp.exp(z)), sigmoid),
        _of_product(
            "leaky", lambda xp, z: xp.where(z > 0, z, z / 10), lambda xp, z: xp.where(z > 0, 1, 0.1)
        ),
        Rule(
            "matmul",
            lambda xp, x, w: x @ w,
            (lambda xp, g, x, w: g @ w.T, lambda xp, g, x, w: x.T @ g),
            (WIDTH, WIDTH),
        ),
        Rule(
            "bias",
            lambda xp, x, w: x + w,
            (lambda xp, g, x, w: g, lambda xp, g, x, w: xp.sum(g, axis=0)),
            (WIDTH,),
        ),
        Rule("softmax", lambda xp, x, w: _softmax(xp, x + w), (_softmax_rule, _softmax_rule), None),
    ]
}


def _planted(base: str, fault: str, operand: int, rule: Function, slip: str = "") -> Rule:
    right = RIGHT[base]
    rules = (rule, right.rules[1]) if operand == 0 else (right.rules[0], rule)
    return Rule(f"{base}_{fault}", right.forward, rules, right.w_shape, operand, slip)


def _scaled(base: str, fault: str, operand: int, factor: float, slip: str) -> Rule:
    rule = RIGHT[base].rules[operand]
    return _planted(base, fault, operand, lambda *args: factor * rule(*args), slip)


def _one_element_off(xp: Any, g: Any, x: Any, w: Any) -> Any:
    return (x.T @ g) * (1 + 0.5 * (np.arange(WIDTH**2).reshape(WIDTH, WIDTH) == 6))


def _diagonal_only(xp: Any, g: Any, x: Any, w: Any) -> Any:
    return g * _softmax(xp, x + w) * (1 - _softmax(xp, x + w))


ANY_SHAPE = [
    _scaled("tanh", "flipped", 0, -1, "flipped sign"),
    _scaled("cube", "doubled", 1, 2, "constant factor"),
    _scaled("sin", "one_percent", 0, 1.01, "constant factor"),
    _scaled("softplus", "one_per_mille", 1, 1.001, "constant factor"),
    _scaled("sin", "zero", 1, 0, "zero"),
    _planted("sin", "no_upstream", 0, lambda xp, g, x, w: xp.cos(x * w) * w, "upstream"),
    _planted("tanh", "no_square", 0, lambda xp, g, x, w: g * (1 - xp.tanh(x * w)) * w),
    _planted("cube", "other_input", 0, RIGHT["cube"].rules[1]),
]
TENSORS_ONLY = [
    _planted("matmul", "no_transpose", 0, lambda xp, g, x, w: g @ w, "transposed"),
    _planted("matmul", "transposed", 1, lambda xp, g, x, w: g.T @ x, "transposed"),
    _planted("matmul", "one_element", 1, _one_element_off),
    _planted("bias", "mean", 1, lambda xp, g, x, w: xp.mean(g, axis=0), "missing sum"),
    _planted("bias", "first_row", 1, lambda xp, g, x, w: g[0], "missing sum"),
    _planted("softmax", "diagonal", 0, _diagonal_only),
    _planted("leaky", "negative_side", 0, lambda xp, g, x, w: g * (x * w > 0) * w),
]


def _network(layers: list[Any], xp: Any, op: Function, x: Any, w: Any) -> Any:
    h = op(x, w)
    for weight in layers:
        h = sigmoid(xp, h @ xp.asarray(weight) if np.ndim(weight) else h * weight)
    return xp.sum((h - 0.25) ** 2)


def _in_networks(rules: list[Rule], scalar: bool, rng: np.random.Generator) -> Iterator[Case]:
    shape = () if scalar else (BATCH, WIDTH)
    for rule in rules:
        for depth in DEPTHS:
            layers = [
                rng.normal() if scalar else rng.normal(size=(WIDTH, WIDTH)) / 2
                for _ in range(depth)
            ]
            x, w = (
                rng.uniform(0.3, 1.3, size) * rng.choice([-1, 1], size)
                for size in (shape, rule.w_shape or shape)
            )
            name = f"{rule.name}, {'scalar' if scalar else 'tensor'}, depth {depth}"
            yield Case(name, partial(_network, layers), (x, w), rule)


def planted(seed: int = 0) -> list[Case]:
    """Each wrong rule, in scalar and tensor networks of each depth."""
    rng = np.random.default_rng(seed)
    return [
        *_in_networks(ANY_SHAPE, True, rng),
        *_in_networks(ANY_SHAPE + TENSORS_ONLY, False, rng),
    ]


def correct(seed: int = 0) -> list[Case]:
    """The right rules, in the same kinds of network."""
    rng, rules = np.random.default_rng([seed, 1]), list(RIGHT.values())
    return [*_in_networks(rules[:5], True, rng), *_in_networks(rules, False, rng)]


def awkward(seed: int = 0) -> list[Case]:
    """Functions whose gradients are right, but hard to measure. They use built-in ops only."""
    rng = np.random.default_rng([seed, 2])
    u = partial(rng.uniform, 1, 2, 3)
    functions: list[tuple[str, Function, Any]] = [
        ("float32", lambda xp, x: x * x * x, u().astype(np.float32)),
        ("float32, tanh", lambda xp, x: xp.tanh(x) * x, u().astype(np.float32)),
        ("huge input", lambda xp, x: x * x, u() * 1e12),
        ("huge input, sin", lambda xp, x: xp.sin(x), u() * 1e8),
        ("huge output", lambda xp, x: xp.exp(x), u() * 300),
        ("large offset", lambda xp, x: x * x + 1e10, u()),
        ("cancellation", lambda xp, x: (x * x + 1e9) - 1e9, u()),
        ("tiny input, log", lambda xp, x: xp.log(x), u() * 1e-9),
        ("tiny input, 1/x", lambda xp, x: 1 / x, u() * 1e-7),
        ("tiny input, sqrt", lambda xp, x: xp.sqrt(x), u() * 1e-12),
        ("edge of a domain", lambda xp, x: xp.arccos(x), 1 - u() * 1e-8),
        ("fast wave", lambda xp, x: xp.sin(1e6 * x), u()),
        ("sharp step", lambda xp, x: xp.tanh(1e6 * x), u() * 1e-6),
        ("beside a pole", lambda xp, x: xp.tan(x), np.pi / 2 - u() * 1e-6),
        ("saturated", lambda xp, x: xp.tanh(x), u() * 12),
        ("flat point", lambda xp, x: x**3, np.zeros(3)),
        ("high power", lambda xp, x: x**40, u()),
        ("beside a kink", lambda xp, x: xp.abs(x), u() * 1e-8),
        ("on a kink", lambda xp, x: xp.where(x > 0, x, 0 * x), np.array([0.0, 1.0, -1.0])),
        ("a tie", lambda xp, x: xp.max(x), np.array([6.0, 1.0, 6.0])),
    ]
    return [Case(name, lambda xp, op, x, f=f: f(xp, x), (x,)) for name, f, x in functions]
