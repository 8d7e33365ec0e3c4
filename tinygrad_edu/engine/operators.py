"""How Python's operators, Value's methods and NumPy's functions find their ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import numpy_api, ops
from .mode import current_mode
from .numpy_api import linalg, shapes, statistics
from .op import Op
from .ops.layout import pick
from .ops.reductions import Axis
from .storage import Storage

if TYPE_CHECKING:
    from .value import Value


class Operators(Storage):
    __slots__ = ()

    label: str | None

    def _apply_small(self, op: Op, other: Any = None) -> Value:
        raise NotImplementedError

    def _reflected(self, op: Op, other: Any) -> Value:
        raise NotImplementedError

    # fmt: off
    def __add__(self, other: Any) -> Value:       return self._apply_small(ops.add, other)
    def __sub__(self, other: Any) -> Value:       return self._apply_small(ops.sub, other)
    def __mul__(self, other: Any) -> Value:       return self._apply_small(ops.mul, other)
    def __truediv__(self, other: Any) -> Value:   return self._apply_small(ops.div, other)
    def __pow__(self, other: Any) -> Value:       return self._apply_small(ops.power, other)
    def __radd__(self, other: Any) -> Value:      return self._reflected(ops.add, other)
    def __rsub__(self, other: Any) -> Value:      return self._reflected(ops.sub, other)
    def __rmul__(self, other: Any) -> Value:      return self._reflected(ops.mul, other)
    def __rtruediv__(self, other: Any) -> Value:  return self._reflected(ops.div, other)
    def __rpow__(self, other: Any) -> Value:      return self._reflected(ops.power, other)
    def __matmul__(self, other: Any) -> Value:    return ops.matmul(self, other)
    def __rmatmul__(self, other: Any) -> Value:   return ops.matmul(other, self)
    def __mod__(self, other: Any) -> Value:       return ops.mod(self, other)
    def __rmod__(self, other: Any) -> Value:      return ops.mod(other, self)
    def __floordiv__(self, other: Any) -> Value:  return numpy_api.floor_divide(self, other)
    def __rfloordiv__(self, other: Any) -> Value: return numpy_api.floor_divide(other, self)
    def __neg__(self) -> Value:                   return self._apply_small(ops.neg)
    def __pos__(self) -> Value:                   return ops.identity(self)
    def __abs__(self) -> Value:                   return self._apply_small(ops.absolute)
    def __getitem__(self, key: Any) -> Value:     return pick(self, key)

    def __lt__(self, other: Any) -> Value:   return ops.less(self, other)
    def __le__(self, other: Any) -> Value:   return ops.less_equal(self, other)
    def __gt__(self, other: Any) -> Value:   return ops.greater(self, other)
    def __ge__(self, other: Any) -> Value:   return ops.greater_equal(self, other)
    def __and__(self, other: Any) -> Value:  return ops.logical_and(self, other)
    def __or__(self, other: Any) -> Value:   return ops.logical_or(self, other)
    def __xor__(self, other: Any) -> Value:  return ops.logical_xor(self, other)
    def __invert__(self) -> Value:           return ops.logical_not(self)
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def exp(self) -> Value:      return self._apply_small(ops.exp)
    def log(self) -> Value:      return self._apply_small(ops.log)
    def sqrt(self) -> Value:     return self._apply_small(ops.sqrt)
    def sin(self) -> Value:      return self._apply_small(ops.sin)
    def cos(self) -> Value:      return self._apply_small(ops.cos)
    def abs(self) -> Value:      return self._apply_small(ops.absolute)
    def tanh(self) -> Value:     return self._apply_small(ops.tanh)
    def sigmoid(self) -> Value:  return self._apply_small(ops.sigmoid)
    def relu(self) -> Value:     return self._apply_small(ops.relu)
    def tan(self) -> Value:      return ops.tan(self)
    def log1p(self) -> Value:    return ops.log1p(self)
    def expm1(self) -> Value:    return ops.expm1(self)
    def sign(self) -> Value:     return ops.sign(self)
    def square(self) -> Value:   return self**2
    def step(self) -> Value:     return ops.step(self)
    def softplus(self) -> Value: return ops.softplus(self)
    def gelu(self) -> Value:     return ops.gelu(self)
    def detach(self) -> Value:   return ops.detach(self)
    def copy(self) -> Value:     return ops.identity(self)

    def leaky_relu(self, slope: float = 0.01) -> Value: return numpy_api.leaky_relu(self, slope)
    def softmax(self, axis: int = -1) -> Value:         return ops.softmax(self, axis=axis)
    def log_softmax(self, axis: int = -1) -> Value:     return ops.log_softmax(self, axis=axis)
    def maximum(self, other: Any) -> Value:             return ops.maximum(self, other)
    def minimum(self, other: Any) -> Value:             return ops.minimum(self, other)
    def dot(self, other: Any) -> Value:                 return linalg.dot(self, other)
    def astype(self, dtype: Any) -> Value:              return shapes.astype(self, dtype)
    def ravel(self) -> Value:                           return shapes.ravel(self)
    def flatten(self) -> Value:                         return shapes.ravel(self)
    def squeeze(self, axis: Axis = None) -> Value:      return shapes.squeeze(self, axis)
    def swapaxes(self, a: int, b: int) -> Value:        return shapes.swapaxes(self, a, b)
    def cumsum(self, axis: int | None = None) -> Value: return statistics.cumsum(self, axis)
    def trace(self, offset: int = 0) -> Value:          return linalg.trace(self, offset)
    def diagonal(self, offset: int = 0) -> Value:       return shapes.diagonal(self, offset)
    # fmt: on

    def sum(self, axis: Axis = None, keepdims: bool = False) -> Value:
        return ops.total(self, **statistics.over(axis, keepdims))

    def mean(self, axis: Axis = None, keepdims: bool = False) -> Value:
        return ops.mean(self, **statistics.over(axis, keepdims))

    def max(self, axis: Axis = None, keepdims: bool = False) -> Value:
        return ops.largest(self, **statistics.over(axis, keepdims))

    def min(self, axis: Axis = None, keepdims: bool = False) -> Value:
        return ops.smallest(self, **statistics.over(axis, keepdims))

    def prod(self, axis: Axis = None, keepdims: bool = False) -> Value:
        return ops.prod(self, **statistics.over(axis, keepdims))

    def var(self, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
        return statistics.var(self, axis, ddof=ddof, keepdims=keepdims)

    def std(self, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
        return statistics.std(self, axis, ddof=ddof, keepdims=keepdims)

    def norm(self, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Value:
        return linalg.norm(self, ord, axis, keepdims)

    def clip(self, min: Any = None, max: Any = None) -> Value:
        return numpy_api.clip(self, min, max)

    def repeat(self, repeats: Any, axis: int | None = None) -> Value:
        return shapes.repeat(self, repeats, axis)

    def reshape(self, *shape: Any) -> Value:
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Value:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Value:
        return shapes.transpose(self)

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return ops.equal(self, other) if _is_numeric(other) else NotImplemented

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return ops.not_equal(self, other) if _is_numeric(other) else NotImplemented

    __hash__ = object.__hash__

    def __iadd__(self, other: Any) -> Value:
        if self.op is None:
            self._refuse_lost_update("+=")
        return self._apply_small(ops.add, other)

    def __isub__(self, other: Any) -> Value:
        if self.op is None:
            self._refuse_lost_update("-=")
        return self._apply_small(ops.sub, other)

    def _refuse_lost_update(self, sign: str) -> None:
        if self.requires_grad and self.has_grad and not current_mode().recording:
            raise TypeError(
                f"`p {sign} ...` makes a new Value and would leave the parameter as it was. "
                f"Write `p.data {sign} ...`"
            )

    def __setitem__(self, key: Any, new: Any) -> NoReturn:
        raise TypeError(
            "a Value cannot be assigned into. Build a new one with np.where(mask, new, old), "
            "np.concatenate or np.stack; to edit a leaf's numbers, write v.data[i] = ..."
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar Value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return numpy_api.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_api.call_function(function, args, kwargs)

    __pandas_priority__ = 5000  # so that `table * w` comes here instead of going cell by cell

    # Ways out of the graph. Those that Python or NumPy could take unasked are closed to a Value
    # that needs a gradient, because the gradient would go missing without a word.

    def item(self) -> float:
        """The one number that this Value holds."""
        if self.size != 1:
            raise ValueError(f"item() needs one number, not shape {self.shape}. Use .data")
        return np.asarray(self.read(".item()")).item()

    def tolist(self) -> Any:
        return np.asarray(self.read(".tolist()")).tolist()

    def argmax(self, axis: int | None = None) -> Any:
        return np.argmax(self.read("argmax"), axis)

    def argmin(self, axis: int | None = None) -> Any:
        return np.argmin(self.read("argmin"), axis)

    def any(self, axis: Axis = None) -> Any:
        return np.any(self.read("any()"), axis)

    def all(self, axis: Axis = None) -> Any:
        return np.all(self.read("all()"), axis)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"a Value of shape {self.shape} is neither true nor false. "
                "Use .any() or .all(), or np.where to choose element by element"
            )
        return bool(self.read("a branch on a Value"))

    def __float__(self) -> float:
        if self.requires_grad:
            raise TypeError(
                "turning a Value into a plain number, as float(v) and math.exp(v) do, would cut it "
                "from its gradient. Use v.exp(), v.log() or np.exp(v) to stay in the graph, or "
                "v.item() for just the number"
            )
        return float(self.item())

    def __int__(self) -> int:
        return int(float(self))

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self.requires_grad:
            raise TypeError(
                "turning a Value into a plain array would cut it from its gradient. Use "
                "np.stack([...]) or Value([...]) to join Values, or v.data for just the numbers"
            )
        return np.array(self.read("np.asarray"), dtype)

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        if not self.shape:
            return format(self.raw, spec)
        return np.array2string(self.raw, formatter={"all": lambda x: format(x, spec)})

    def __repr__(self) -> str:
        parts = [f"data={_shown(self.raw)}"]
        if self.size > _MOST_SHOWN:
            parts = [f"shape={self.shape}", f"dtype={self.dtype}"]
        elif self.requires_grad and (self.has_grad or not self.shape):
            parts.append(f"grad={_shown(self.raw_grad if self.has_grad else 0.0)}")
        if self.op is not None:
            parts.append(f"op={self.op}")
        if self.label is not None:
            parts.append(f"label={self.label!r}")
        if not self.requires_grad:
            parts.append("requires_grad=False")
        return f"Value({', '.join(parts)})"


_MOST_SHOWN = 100


def _shown(data: Any) -> str:
    if isinstance(data, np.ndarray):
        return np.array2string(data, precision=4, separator=", ", prefix="Value(data=")
    return str(data) if isinstance(data, bool) else f"{data:.6g}"


def _is_numeric(other: object) -> bool:
    if isinstance(other, str | bytes):
        return False
    return isinstance(other, int | float | Sequence) or hasattr(other, "__array__")
