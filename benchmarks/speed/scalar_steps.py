"""A 2-16-16-1 ReLU network of scalar Values, with the hinge loss. It serves micrograd too."""

import random
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

import tinygrad_edu as tg

LR = 0.01


class ScalarNetwork:
    def __init__(self, value: Any, points: int = 100) -> None:
        rng = random.Random(0)
        self.value = value
        self.layers = [
            [([value(rng.uniform(-1, 1)) for _ in range(n_in)], value(0.1)) for _ in range(n_out)]
            for n_in, n_out in pairwise([2, 16, 16, 1])
        ]
        self.parameters = [p for layer in self.layers for w, b in layer for p in (*w, b)]
        self.X = [[rng.gauss(0, 1), rng.gauss(0, 1)] for _ in range(points)]
        self.y = [rng.choice([-1.0, 1.0]) for _ in range(points)]

    def score(self, x: Any) -> Any:
        x = [self.value(xi) for xi in x]
        for layer in self.layers:
            z = [sum((wi * xi for wi, xi in zip(w, x, strict=True)), b) for w, b in layer]
            x = z if layer is self.layers[-1] else [zi.relu() for zi in z]
        return x[0]

    def loss(self, X: Any, y: Any) -> Any:
        margins = [yi * self.score(x) for x, yi in zip(X, y, strict=True)]
        return sum((1 - margin).relu() for margin in margins) / len(margins)

    def step(self) -> None:
        loss = self.loss(self.X, self.y)
        for p in self.parameters:
            p.grad = 0
        loss.backward()
        for p in self.parameters:
            p.data -= LR * p.grad

    def compiled_step(self, pure: bool) -> Callable[[], float]:
        step = tg.jit(self.loss, tg.nn.SGD(self.parameters, LR), pure)
        X, y = (np.array(self.X), np.array(self.y)) if pure else (self.X, self.y)
        return lambda: step(X, y)

    def gradients(self) -> list[float]:
        return [p.grad for p in self.parameters]
