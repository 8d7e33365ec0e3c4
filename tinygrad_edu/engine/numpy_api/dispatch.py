"""Sends a NumPy call that involves a Value to the function that stands in for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..arrays import Data, shape_of, snapshot
from ..node import Node
from ..op import Operand
from ..storage import read

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}

# These answer a question about the numbers. The answer has no gradient, so nothing is cut.
QUESTIONS = {
    np.all, np.allclose, np.any, np.argmax, np.argmin, np.argsort, np.argwhere, np.array_equal,
    np.count_nonzero, np.flatnonzero, np.isclose, np.nonzero, np.searchsorted, np.signbit,
}  # fmt: skip
SHAPE_QUESTIONS = {
    np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj,
    np.zeros_like, np.ones_like, np.empty_like,
}  # fmt: skip
_UFUNC_METHODS: dict[Any, Any] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}


def stands_in_for(*functions: Any) -> Callable[[F], F]:
    def register(stand_in: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, stand_in))
        return stand_in

    return register


def blank_like(x: Data) -> np.ndarray[Any, Any]:
    """An array of the same shape and dtype that takes no memory, for asking NumPy about shapes."""
    return np.broadcast_to(np.zeros((), getattr(x, "dtype", float)), shape_of(x))


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
    if function in SHAPE_QUESTIONS:
        return function(*(blank_like(x) if isinstance(x, Operand) else x for x in args), **kwargs)
    stand_in = FUNCTIONS.get(function)
    if stand_in is None:
        return _on_numbers(function, name, args, kwargs)
    kwargs = {key: x for key, x in kwargs.items() if not (key == "out" and x is None)}
    try:
        return stand_in(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(stand_in).bind(*args, **kwargs)
        except TypeError as error:
            return _on_numbers(function, f"{name} with these arguments ({error})", args, kwargs)
        raise


def call_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and not kwargs and ufunc in FUNCTIONS:
        return FUNCTIONS[ufunc](*args)
    if method == "outer" and not kwargs and ufunc in FUNCTIONS:
        column = np.reshape(args[0], np.shape(args[0]) + (1,) * np.ndim(args[1]))
        return FUNCTIONS[ufunc](column, args[1])
    if (ufunc, method) in _UFUNC_METHODS:
        return call_function(_UFUNC_METHODS[ufunc, method], args, {"axis": 0, **kwargs})
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if "out" in kwargs:
        name = "writing into an array, as in `array += v` (write `array = array + v`),"
    elif kwargs:
        name += f" with {', '.join(kwargs)}="
    return _on_numbers(
        ufunc if method == "__call__" else getattr(ufunc, method), name, args, kwargs
    )


def _on_numbers(function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a function that has no derivative here, provided that no gradient is lost by it."""

    def plain(x: Any) -> Any:
        if isinstance(x, list | tuple):
            return [*map(plain, x)] if isinstance(x, list) else (*map(plain, x),)
        if not isinstance(x, Node):
            return x
        if x.requires_grad and function not in QUESTIONS:
            raise TypeError(
                f"{name} is not differentiable here, and would cut a Value from its gradient. "
                "Use v.data for just the numbers, or give it a rule with tg.Op"
            )
        return snapshot(read(x, name))

    return function(*plain(args), **{key: plain(x) for key, x in kwargs.items()})
