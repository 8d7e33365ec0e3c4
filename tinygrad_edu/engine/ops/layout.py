"""Ops that move elements without changing them. Each rule moves the gradient back."""

from collections.abc import Sequence
from enum import Enum
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ..numbers import holds_values, shape_of
from ..op import Data, Op, Operand, Params, built_in

layout = partial(built_in, "layout")


class Slot(Enum):
    """Stands in an index where an array goes. The arrays themselves are inputs of the op."""

    ARRAY = "array"


def whole_numbers(x: Data, what: str) -> Data:
    """`x` as an integer array, or a mask as it is. A Value may hold its integers as floats."""
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return x
    wrong = ~np.isfinite(x) | (x != np.floor(x))
    if wrong.any():
        raise ValueError(f"{what} must be whole numbers, but one is {x[wrong].flat[0]:g}")
    return x.astype(np.intp)


def _filled(key: tuple[Any, ...], arrays: Sequence[Data]) -> tuple[Any, ...]:
    rest = iter(arrays)
    return tuple(whole_numbers(next(rest), "indices") if k is Slot.ARRAY else k for k in key)


def _scatter(x: Data, *arrays: Data, key: tuple[Any, ...], shape: tuple[int, ...]) -> Data:
    out = np.zeros(shape, np.result_type(x))
    if arrays:
        np.add.at(out, _filled(key, arrays), x)  # an element picked twice gets both gradients
    else:
        out[key] = x
    return out


class Join(Op):
    """Takes any number of inputs, so its one rule is `rule(g, i, **params)`."""

    def differentiable(self, n_inputs: int) -> Sequence[int]:
        return range(n_inputs)

    def has_rule(self, i: int) -> bool:
        return True

    def run_rule(self, i: int, g: Data, out: Data, inputs: Sequence[Data], params: Params) -> Data:
        return super().run_rule(0, g, i, (), params)


def _stack(*parts: Data, axis: int) -> Data:
    return np.stack(parts, axis)


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to one axis and leaves the others whole."""
    return (*[slice(None)] * axis, key) if axis >= 0 else (..., key, *[slice(None)] * (-axis - 1))


# fmt: off
identity = layout("identity", lambda x: x, lambda g, out, x: g)

detach = layout("detach", lambda x: x, None)

astype = layout("astype", lambda x, dtype: np.asarray(x).astype(dtype),
    lambda g, out, x, dtype: g)  # the walk casts every gradient to its input's dtype

reshape = layout("reshape", lambda x, shape: np.asarray(x).reshape(shape),
    lambda g, out, x, shape: reshape(g, shape=shape_of(x)))

transpose = layout("transpose", lambda x, axes: np.asarray(x).transpose(axes),
    lambda g, out, x, axes: transpose(g, axes=tuple(map(axes.index, range(len(axes))))))

broadcast_to = layout("broadcast_to", lambda x, shape: np.broadcast_to(x, shape),
    lambda g, out, x, shape: g)  # the walk sums over every broadcast

index = layout("index", lambda x, *arrays, key: np.asarray(x)[_filled(key, arrays)],
    lambda g, out, x, *arrays, key: scatter(g, *arrays, key=key, shape=shape_of(x)))

scatter = layout("scatter", _scatter,
    lambda g, out, x, *arrays, key, shape: index(g, *arrays, key=key))

stack = layout("stack", _stack,
    lambda g, i, axis: index(g, key=along(axis, i)), cls=Join)

concatenate = layout("concatenate", lambda *parts, axis, cuts: np.concatenate(parts, axis),
    lambda g, i, axis, cuts: index(g, key=along(axis, slice(cuts[i], cuts[i + 1]))), cls=Join)
# fmt: on


def pick(x: Data, key: Any) -> Data:
    """`x[key]`, for every form of NumPy indexing."""
    template, arrays = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if getattr(part, "requires_grad", False):
            raise TypeError("an index has no gradient; make it with requires_grad=False")
        if isinstance(part, Operand | np.ndarray | list | tuple | range) or hasattr(part, "iloc"):
            arrays.append(part)
            part = Slot.ARRAY
        template.append(part)
    return index(x, *arrays, key=tuple(template))


def key_text(key: tuple[Any, ...], arrays: Any) -> str:
    """An index as it would be typed. `arrays` yields the name of each array in it."""
    names = iter(arrays)

    def one(part: Any) -> str:
        if isinstance(part, slice):
            ends = [part.start, part.stop, part.step][: 2 if part.step is None else 3]
            return ":".join("" if end is None else str(end) for end in ends)
        return next(names) if part is Slot.ARRAY else "..." if part is ... else str(part)

    return ", ".join(map(one, key)) or "()"


def join(parts: Sequence[Data], axis: int) -> Data:
    """Concatenate, remembering where the parts meet."""
    cuts = tuple(accumulate((shape_of(part)[axis] for part in parts), initial=0))
    return concatenate(*parts, axis=axis, cuts=cuts)


def flatten(x: Data) -> Data:
    return x if len(shape_of(x)) == 1 else reshape(x, shape=(-1,))


def swap_last(x: Data) -> Data:
    """Transpose each matrix of a batch."""
    n = len(shape_of(x))
    return transpose(x, axes=(*range(n - 2), n - 1, n - 2))


def gathered(given: Any) -> Data:
    """A Value as it is, a nested list of Values stacked into one, anything else as numbers."""
    if isinstance(given, Operand | float):
        return given
    if isinstance(given, int):
        return given if isinstance(given, bool) else float(given)
    if not holds_values(given):
        return np.asarray(given)
    if isinstance(given, np.ndarray):
        return gathered(given.tolist())
    return stack(*map(gathered, given), axis=0)
