"""A Value's numbers and gradient, and the rules for handing them to the user.

Arrays are locked and shared freely between nodes. The first time the user asks for one that they
may write to, the Value swaps it for an unlocked copy, and recorded graphs keep the locked one.
Gradients are shared too, and copied in the same way when `.grad` is first read.
"""

from __future__ import annotations

from enum import Enum
from typing import Any

import numpy as np

from .mode import current_mode
from .numbers import holds_values, settle, to_floats
from .op import Data, Op, Operand


class GradState(Enum):
    UNSET = "no backward pass has reached it"
    FRESH = "the next backward pass adds to it"
    SPENT = "an optimiser has used it, so the next backward pass replaces it"


class Storage(Operand):
    __slots__ = ("_users_grad", "grad_state", "op", "raw", "raw_grad", "requires_grad")

    # `raw` and `raw_grad` are for tools that only look. Everyone else uses `data` and `grad`.
    raw: Data
    raw_grad: Data | None
    grad_state: GradState
    _users_grad: Data
    requires_grad: bool
    op: Op | None  # None for a leaf

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.raw, "shape", ())

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return getattr(self.raw, "size", 1)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.raw.dtype if type(self.raw) is np.ndarray else np.result_type(self.raw)

    @property
    def is_writable(self) -> bool:
        """Whether the user holds an array through which these numbers can change."""
        return type(self.raw) is np.ndarray and self.raw.flags.writeable

    def snapshot(self) -> Data:
        """The numbers as they are now, safe from any later change."""
        data = self.raw
        return settle(data.copy()) if type(data) is np.ndarray and data.flags.writeable else data

    def read(self, how: str) -> Data:
        """The numbers, on their way out of the graph. A tracer loses them, so it is told."""
        on_read = current_mode().on_read
        if on_read is not None:
            on_read(self, how)
        return self.raw

    @property
    def data(self) -> Data:
        """A float or an array. A leaf's can be changed; graphs already recorded stay the same."""
        data = self.read(".data")
        if self.op is None and type(data) is np.ndarray and not data.flags.writeable:
            self.raw = data = data.copy()
        return data

    @data.setter
    def data(self, new: Any) -> None:
        if self.op is not None:
            raise AttributeError(
                f"the .data of a computed Value (here by {self.op}) is read-only. "
                "Change a leaf's .data and run the forward pass again"
            )
        if new is not self.read(".data"):  # `p.data -= step` hands the same array back
            keeps_own_dtype = isinstance(new, np.ndarray) and new.dtype.kind == "f"
            self.raw = self._fitted(new, ".data", cast=not keeps_own_dtype)

    def update(self, new: Data) -> None:
        """Give a leaf new numbers, which nobody else holds. An array the user took sees them."""
        old = self.raw
        if type(old) is not np.ndarray:
            self.raw = float(new)
        elif old.flags.writeable:
            old[...] = new
        else:
            self.raw = settle(new if new.dtype == old.dtype else new.astype(old.dtype))

    @property
    def grad(self) -> Data:
        """The slope of the last result that ran `backward`, in the shape of `data`; zero before."""
        self.read(".grad")
        g = self.raw_grad
        if type(self.raw) is not np.ndarray:
            return 0.0 if g is None else g
        if g is None or not self.user_holds_grad or g.dtype != self.raw.dtype:
            dtype = self.raw.dtype if self.raw.dtype.kind == "f" else np.float64
            g = np.zeros(self.shape, dtype) if g is None else np.array(g, dtype)
            self.raw_grad = self._users_grad = g
        return g

    @grad.setter
    def grad(self, new: Any) -> None:
        if new is None:
            self.zero_grad()
            return
        if new is not self.raw_grad:
            filled = (
                np.full(self.shape, new) if self.shape and isinstance(new, int | float) else new
            )
            self.raw_grad = self._fitted(filled, ".grad", cast=True)
        self.grad_state = GradState.FRESH

    @property
    def user_holds_grad(self) -> bool:
        return getattr(self, "_users_grad", None) is self.raw_grad

    @property
    def has_grad(self) -> bool:
        """Whether `grad` holds a gradient, rather than the zeros it reads as before."""
        if self.grad_state is not GradState.UNSET:
            return True
        return self.raw_grad is not None and bool(self.raw_grad.any())  # after p.grad[i] = ...

    def zero_grad(self) -> None:
        """Forget the gradient."""
        self.raw_grad, self.grad_state = None, GradState.UNSET

    def add_grad(self, g: Data) -> None:
        """Take a leaf's gradient from a backward pass. It adds to any that is still unspent."""
        if self.raw_grad is not None and self.grad_state is not GradState.SPENT:
            g = self.raw_grad + g
        self.raw_grad, self.grad_state = g, GradState.FRESH

    def _fitted(self, new: Any, what: str, cast: bool) -> Data:
        if type(new) is not float and holds_values(new):
            raise TypeError(f"{what} takes plain numbers, not a Value. Use that Value's .data")
        new = to_floats(new)
        if getattr(new, "shape", ()) != self.shape:
            raise ValueError(
                f"{what} has shape {self.shape} and cannot take shape {np.shape(new)}. "
                f"To fill it, assign to {what}[...]"
            )
        return settle(new.astype(self.dtype)) if cast and self.shape else new
