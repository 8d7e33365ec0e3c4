"""Further building blocks: a chain of modules, dropout, and a table of learned vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.arrays import Data
from ..engine.ops.layout import whole_numbers
from ..engine.ops.table import built_in
from ..engine.value import Value, as_value
from ..support.arguments import whole_size
from .activations import Seed, activate, checked, name_of
from .layers import float_dtype, parameter
from .module import Module


class Sequential(Module):
    """Runs its steps in order: modules, names of activations, or functions of a Value."""

    def __init__(self, *layers: str | Callable[..., Any] | list[Any]) -> None:
        steps: Any = layers[0] if len(layers) == 1 and isinstance(layers[0], list) else layers
        self.layers = [checked(step) for step in steps]

    def forward(self, x: Any) -> Value:
        for step in self.layers:
            x = step(x) if isinstance(step, Module) else activate(step, as_value(x))
        return as_value(x)

    def __getitem__(self, i: int) -> Any:
        return self.layers[i]

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __repr__(self) -> str:
        steps = [repr(step) if isinstance(step, Module) else name_of(step) for step in self.layers]
        body = "".join(f"\n{step}" for step in steps).replace("\n", "\n  ")
        return f"Sequential({self._counted()}){body}"


class Dropout(Module, kind="dropout", settings=("p",)):
    """In training, sets each input to 0 with probability `p`. After `eval()`, does nothing."""

    def __init__(self, p: float = 0.5, *, seed: Seed = None) -> None:
        if not 0 <= p < 1:
            raise ValueError(f"the share of units to drop must be at least 0 and below 1, not {p}")
        self.p, self.rng = float(p), np.random.default_rng(seed)

    def forward(self, x: Any) -> Value:
        value = as_value(x)
        if not self.training or self.p == 0:
            return value
        mask: Value = ops.dropout_mask(value, rate=self.p, rng=self.rng)
        return value * mask

    def __repr__(self) -> str:
        return f"Dropout({self.p:g})"


def _rows(indices: Data, n: int) -> Data:
    indices = whole_numbers(indices, "an Embedding's indices")
    wrong = (indices < 0) | (indices >= n)
    if wrong.any():
        raise ValueError(
            f"an Embedding of {n} items takes indices 0 to {n - 1}, not {indices[wrong].flat[0]}"
        )
    return indices.astype(np.intp)  # so that True is row 1, not a mask


# An op, so that a compiled step makes the same check. NumPy would read -1 as the last row.
in_range = built_in("logical", "in_range", _rows, None)


class Embedding(Module, kind="lookup", settings=("n", "dim")):
    """A learned vector of length `dim` for each of `n` items: indices (...) to (..., dim)."""

    def __init__(
        self, n: int, dim: int, *, weights: Any = None, seed: Seed = None, dtype: Any = None
    ) -> None:
        self.n, self.dim = whole_size(n, "n"), whole_size(dim, "dim")
        dtype = float_dtype(dtype, weights)
        if weights is None:
            weights = np.random.default_rng(seed).normal(size=(n, dim))
        self.weight = parameter(weights, (self.n, self.dim), dtype, "weights")

    def forward(self, indices: Any) -> Value:
        return self.weight[in_range(as_value(indices), n=self.n)]

    def __repr__(self) -> str:
        return f"Embedding({self.n} -> {self.dim}, {self._counted()})"
