"""The traced step as a list of terms, simplified as it is built.

Constants are worked out, equal terms are shared, and fused ops are opened up so that the forward
and backward passes share their pieces.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.arrays import Data, Params, shape_of
from ..engine.op import Op
from ..nn import loss_ops


def _helper(name: str, forward: Callable[..., Data]) -> Op:
    return Op(name, forward, None, kind="logical")


copy = _helper("copy", np.array)
class_indices = _helper("class_indices", loss_ops.class_indices)


@dataclass(eq=False)
class Term:
    sample: Data  # its numbers in the trace
    op: Op | None = None  # None for an input or a constant
    args: tuple[Term, ...] = ()
    params: Params = field(default_factory=dict)
    is_constant: bool = False
    section: str = ""
    hint: str = ""  # what to call it; a term with a hint gets a line of its own

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.sample)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self.sample)

    @property
    def uniform(self) -> float | None:
        """The one number that a constant holds everywhere, if it does."""
        if not self.is_constant or not np.size(self.sample) or self.dtype.kind != "f":
            return None
        first = float(np.asarray(self.sample).flat[0])
        same = (self.sample == first) & (np.signbit(self.sample) == np.signbit(first))
        return first if np.all(same) else None


def may_alias(term: Term) -> bool:
    """Whether this term may share its memory with one of its inputs."""
    op = term.op
    return op is not None and (op in _PASS_THROUGH or (op.kind == "layout" and op not in _ALLOCATE))


_PASS_THROUGH = {ops.keep_zero, ops.keep_zero_terms, ops.contract, class_indices}
_ALLOCATE = {ops.scatter, ops.scatter_all, ops.stack, ops.concatenate, ops.astype}


class Terms:
    def __init__(self) -> None:
        self.all: list[Term] = []
        self.section = "forward"
        self._shared: dict[Any, Term] = {}

    def constant(self, data: Data, hint: str = "") -> Term:
        key = shape_of(data), np.result_type(data), np.asarray(data).tobytes()
        return self._shared.setdefault(key, Term(data, is_constant=True, hint=hint))

    def make(self, op: Op, *args: Term, sample: Data = None, hint: str = "", **params: Any) -> Term:
        return self.apply(op, args, params, sample, hint)

    def apply(
        self, op: Op, args: tuple[Term, ...], params: Params, sample: Data = None, hint: str = ""
    ) -> Term:
        """The term for `op(*args, **params)`, whose numbers in the trace were `sample`."""
        if op.kind in ("random", "custom"):  # each call may give something new
            return self.fresh(op, args, params, sample)
        if op.needs_floats and all(x.dtype.kind != "f" for x in args):  # as `save_inputs` does
            args = tuple(self.make(ops.astype, x, dtype="float64") for x in args)
        key = op, args, repr(params)
        if key not in self._shared:
            if sample is None:
                sample = op.run_forward([x.sample for x in args], params)
            if all(x.is_constant for x in args):
                return self.constant(sample, hint or _derived_hint(op, args))
            if op.kind == "elementwise":
                args = self._with_scalars(op, args, sample)
            term = self._simpler(op, args, params, sample)
            if term is None and op in _OPENED:
                term = _OPENED[op](self, *args, **params)
            self._shared[key] = term or self.fresh(op, args, params, sample)
        term = self._shared[key]
        term.hint = term.hint or hint
        return term

    def fresh(self, op: Op, args: tuple[Term, ...], params: Params, sample: Data) -> Term:
        self.all.append(Term(sample, op, args, params, section=self.section))
        return self.all[-1]

    def _with_scalars(self, op: Op, args: tuple[Term, ...], sample: Data) -> tuple[Term, ...]:
        """Put a number in place of an array full of it, where another input carries the shape."""
        if not any(not x.is_constant and _alike(x.sample, sample) for x in args[op is ops.where :]):
            return args
        return tuple(x if x.uniform is None else self.constant(x.uniform) for x in args)

    def _simpler(self, op: Op, args: tuple[Term, ...], params: Params, sample: Data) -> Term | None:
        x, y = args[0], args[-1]
        if op in (ops.keep_zero, ops.zero_safe_mul) and x.is_constant and np.all(x.sample):
            return y if op is ops.keep_zero else self.make(ops.mul, y, x)
        if op is ops.keep_zero and _keeps_zero(y, x):
            return y
        if op is ops.transpose and x.op is op and x.params == params == {"axes": (1, 0)}:
            return x.args[0]
        if op is ops.reshape and x.op is op:
            return self.apply(op, x.args, params, sample)
        unchanged = (
            op in (ops.identity, ops.detach, ops.astype, ops.reshape, ops.broadcast_to)
            or (op in (ops.mul, ops.div, ops.power) and y.uniform == 1)
            or (op in (ops.sum, ops.mean) and np.size(x.sample) == np.size(sample))
        )
        if unchanged and _alike(x.sample, sample):
            return x
        if op is ops.mul and x.uniform == 1 and _alike(y.sample, sample):
            return y
        return None


def _derived_hint(op: Op, args: tuple[Term, ...]) -> str:
    """A name for a constant worked out from a named one, such as X_T or y_one_hot."""
    source = next((x.hint for x in args if x.hint and x.shape), "")
    return f"{source}_{'T' if op is ops.transpose else op.name}" if 0 < len(source) <= 16 else ""


def _alike(a: Data, b: Data) -> bool:
    return shape_of(a) == shape_of(b) and np.result_type(a) == np.result_type(b)


def _keeps_zero(share: Term, g: Term) -> bool:
    """Whether `share` is sure to be 0 wherever `g` is, so that no guard is needed."""
    if share.op in (ops.mul, ops.div) and g in share.args:
        other = share.args[share.args[0] is g]
        divisor_is_safe = share.op is ops.mul or (other is share.args[1] and np.all(other.sample))
        is_finite = other.is_constant and bool(np.isfinite(other.sample).all())
        is_mask = other.dtype.kind == "b" or other.op is ops.dropout_mask
        return (is_finite and bool(divisor_is_safe)) or (is_mask and share.op is ops.mul)
    if share.op is ops.zero_safe_mul:
        return share.args[1] is g and share.args[0].dtype.kind == "b"
    if share.op is ops.where:
        return all(x is g or x.uniform == 0 for x in share.args[1:])
    return share is g or (share.op is ops.neg and share.args[0] is g)


def _linear(terms: Terms, x: Term, w: Term, b: Term | None = None) -> Term:
    product = terms.make(ops.matmul, x, terms.make(ops.transpose, w, axes=(1, 0)))
    return product if b is None else terms.make(ops.add, product, b)


def _softmax_pieces(terms: Terms, z: Term, axis: int) -> tuple[Term, Term, Term]:
    top = terms.make(ops.max, z, axis=axis, keepdims=True)
    shifted = terms.make(ops.sub, z, top, hint="shifted")
    exps = terms.make(ops.exp, shifted, hint="exps")
    return shifted, exps, terms.make(ops.sum, exps, axis=axis, keepdims=True, hint="totals")


def _softmax(terms: Terms, z: Term, axis: int = -1) -> Term:
    _, exps, totals = _softmax_pieces(terms, z, axis)
    return terms.make(ops.div, exps, totals, hint="probabilities")


def _log_softmax(terms: Terms, z: Term, axis: int = -1) -> Term:
    shifted, _, totals = _softmax_pieces(terms, z, axis)
    return terms.make(ops.sub, shifted, terms.make(ops.log, totals))


def _labels(terms: Terms, labels: Term, n_classes: int) -> Term:
    return terms.make(class_indices, labels, n_classes=n_classes, hint="labels")


def _cross_entropy(terms: Terms, z: Term, labels: Term, reduction: str = "none") -> Term | None:
    if len(z.shape) != 2:
        return None
    labels, rows = _labels(terms, labels, z.shape[1]), terms.constant(np.arange(z.shape[0]), "rows")
    shifted, _, totals = _softmax_pieces(terms, z, -1)
    right = terms.make(ops.index, shifted, rows, labels, key=(ops.Slot.ARRAY,) * 2)
    log_totals = terms.make(ops.log, terms.make(ops.reshape, totals, shape=z.shape[:1]))
    losses = terms.make(ops.sub, log_totals, right, hint="losses")
    if reduction == "none":
        return losses
    return terms.make(ops.mean if reduction == "mean" else ops.sum, losses)


def _one_hot(terms: Terms, labels: Term, n_classes: int, dtype: Any) -> Term | None:
    if n_classes > 256 or not math.prod(labels.shape) or not labels.shape:
        return None  # the table of rows would be large
    rows = terms.constant(np.eye(n_classes, dtype=dtype), "one_hot")
    return terms.make(ops.index, rows, _labels(terms, labels, n_classes), key=(ops.Slot.ARRAY,))


_OPENED: dict[Op, Callable[..., Term | None]] = {
    ops.linear: _linear,
    ops.softmax: _softmax,
    ops.log_softmax: _log_softmax,
    loss_ops.cross_entropy: _cross_entropy,
    loss_ops.one_hot: _one_hot,
}
