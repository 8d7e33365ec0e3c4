"""`find_nan`: the first nan or inf that reaches a loss or a gradient.

The search follows single elements, so a value that a `where`, an index or a zero weight throws
away is never blamed. It reads the recorded graph, and runs no forward function of the user's.
"""

from __future__ import annotations

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..engine import ops
from ..engine.arrays import Data, shape_of
from ..engine.broadcast import unbroadcast
from ..engine.graph import nodes_of
from ..engine.value import Value
from ..structure.backward_pass import BackwardPass, contribution, rule_result
from ..structure.names import Names
from ..support.text import number
from .remedies import remedy_for_backward, remedy_for_forward, remedy_for_input

Phase = Literal["input", "forward", "backward"]

_FAIL_AT_ZERO = (ops.log, ops.log2, ops.log10, ops.div, ops.power)
_IGNORE_MINUS_INF = ("softmax", "log_softmax", "cross_entropy", "soft_cross_entropy", "max")


@dataclass(frozen=True, repr=False, eq=False)
class NanOrigin:
    """Where a nan or inf began."""

    op: str  # "data" or "parameter" if it came in from outside
    phase: Phase
    value: float  # nan, inf or -inf
    index: tuple[int, ...]
    operands: tuple[float, ...]  # the numbers that the op was given there
    remedy: str
    path: list[Value]  # the nodes from here to the loss
    name: str = ""  # of the data or parameter, if it has one

    @property
    def node(self) -> Value:
        return self.path[0]

    @property
    def line(self) -> str:
        return self.node.line

    @property
    def summary(self) -> str:
        """The finding in one line."""
        value, at = number(self.value), f" at {list(self.index)}" if self.index else ""
        if self.phase == "input":
            named = f" {self.name}" if self.name else ""
            return f"the {self.op}{named} holds {value}{at} ({self.line})"
        call = self.op + (f"({', '.join(map(number, self.operands))})" if self.operands else "")
        verb = "gives" if self.phase == "forward" else "passes back a gradient of"
        return f"{call} {verb} {value}{at} in the {self.phase} pass ({self.line})"

    def __repr__(self) -> str:
        steps = [str(node.op or self.name or self.op) for node in self.path]
        if len(steps) > 10:
            steps[5:-4] = [f"({len(steps) - 9:,} more)"]
        path = f"path to the loss: {' -> '.join(steps)}" if steps[1:] else ""
        lines = [self.summary, self.node.source.text, path, f"remedy: {self.remedy}"]
        return "\n  ".join(filter(None, lines))

    def _repr_html_(self) -> str:
        style = 'class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap"'
        return f"<pre {style}>{html.escape(repr(self))}</pre>"


def find_nan(loss: Value) -> NanOrigin | None:
    """The first nan or inf that reaches `loss` or a leaf's gradient, or None if all is well.

    >>> find_nan(Value([4.0, -3.0]).log().sum()).operands
    (-3.0,)
    """
    if not isinstance(loss, Value):
        raise TypeError(f"find_nan reads the graph behind a Value, not a {type(loss).__name__}")
    with np.errstate(all="ignore"):
        if _bad(loss.raw).any():
            return _in_forward([loss], _bad(loss.raw), loss.raw)
        return _in_backward(loss)


def _bad(x: Data) -> Data:
    return ~np.isfinite(x)


def _first(mask: Data) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), np.shape(mask))))


def _any_copy(mask: Data, x: Data) -> Data:
    """For each element of `x`, whether `mask` holds at any of its broadcast copies."""
    return np.asarray(unbroadcast(np.asarray(mask, float), np.empty(shape_of(x)))) > 0


# The forward pass: from the loss towards the leaves.


def _in_forward(path: list[Value], mask: Data, numbers: Data) -> NanOrigin:
    """Follow the elements `mask` of `path[0]` back to the oldest nan or inf that feeds them."""
    # For each node, the numbers being followed, with a harmless 1 in all other places.
    followed = {path[0]: np.where(mask, numbers, 1.0)}
    used_by: dict[Value, Value] = {}
    places: dict[Value, Data] = {}
    oldest = path[0]
    for node in reversed(nodes_of(path[0])):
        if node not in followed or not (mask := followed[node] != 1).any():
            continue
        if _bad(followed[node]).any():
            oldest = node
        if node.op is ops.index:  # it kept only its slice, and must not cost more than that
            source = node.inputs[0]
            if source not in places:
                places[source] = np.arange(source.size).reshape(source.shape)
                followed.setdefault(source, np.ones(source.shape))
            taken = np.asarray(ops.index(places[source], *node.saved[1:], **node.params))
            followed[source].flat[taken[mask]] = followed[node][mask]
            used_by.setdefault(source, node)
            continue
        for source, x, feeds in _feeding(node, followed[node]):
            if feeds.any():
                followed[source] = np.where(feeds, x, followed.get(source, 1.0))
                used_by.setdefault(source, node)

    start = [oldest]
    while start[-1] is not path[0]:
        start.append(used_by[start[-1]])
    path = start + path[1:]
    index = _first(_bad(followed[oldest]))
    value = float(followed[oldest][index])
    if not oldest.inputs:
        is_parameter = oldest.requires_grad and any(
            oldest in set(node.module.parameters()) for node in path[1:2] if node.module is not None
        )
        what = "parameter" if is_parameter else "data"
        remedy, name = remedy_for_input(oldest, is_parameter), Names(path).of(oldest) or ""
        return NanOrigin(what, "input", value, index, (value,), remedy, path, name)
    operands = _operands(oldest, index)
    remedy = remedy_for_forward(str(oldest.op), operands, value)
    return NanOrigin(str(oldest.op), "forward", value, index, operands, remedy, path)


def _feeding(node: Value, followed: Data) -> Iterator[tuple[Value, Data, Data]]:
    """Each input, its numbers, and the elements of it that are to blame for those followed."""
    bad, zero = _bad(followed), followed == 0
    for i, (source, x) in enumerate(zip(node.inputs, node.saved, strict=True)):
        feeds = _bad(x)
        if feeds.any():
            # A zero may be an overflow in disguise: 1 / inf, on its way to log(0).
            hides_inf = node.op in (ops.div, ops.power)
            feeds = feeds & _read_by(node, i, bad | (zero & hides_inf))
        if str(node.op) in _IGNORE_MINUS_INF and (feeds & (x != -np.inf)).any():
            feeds = feeds & (x != -np.inf)
        wants_zeros = zero | (bad & (node.op in _FAIL_AT_ZERO))
        if wants_zeros.any():
            feeds = feeds | ((x == 0) & _read_by(node, i, wants_zeros))
        yield source, x, feeds


def _read_by(node: Value, i: int, mask: Data) -> Data:
    """The elements of input `i` that the outputs in `mask` were computed from."""
    op, x = node.op, node.saved[i]
    assert op is not None
    if op.kind != "custom" and not op.has_rule(i):
        return np.zeros(shape_of(x), bool)
    if op is ops.where:
        mask = mask & (np.asarray(node.saved[0], bool) == (i == 1))
    elif op is ops.zero_safe_mul and i == 1:
        mask = mask & (node.saved[0] != 0)
    elif op in (ops.maximum, ops.minimum, ops.clip):
        mask = mask & ((x == node.raw) | np.isnan(x))
    if _is_one_to_one(node, i):
        return _any_copy(mask, x)

    g = np.asarray(mask, float)[()]
    if op.kind == "layout" or op is ops.cumsum:
        return np.asarray(contribution(node, i, g)) > 0
    if op in (ops.matmul, ops.linear, ops.contract):  # their rules, on ones, count the uses
        ones = [np.ones(shape_of(each)) for each in node.saved]
        return _any_copy(op.run_rule(i, g, None, ones, node.params), x)
    if op.kind == "reduction":
        if "reduction" in node.params:  # a loss, already summed over its examples
            return np.full(shape_of(x), np.any(mask))
        axis = node.params.get("axis", -1 if op.name in _IGNORE_MINUS_INF[:4] else None)
        if np.shape(mask) == shape_of(x):
            return np.broadcast_to(np.any(mask, axis=axis, keepdims=True), shape_of(x))
        spread = {"axis": axis, "keepdims": node.params.get("keepdims", False)}
        return np.asarray(ops.sum.run_rule(0, g, None, [x], spread)) > 0
    return np.full(shape_of(x), np.any(mask))


def _is_one_to_one(node: Value, i: int) -> bool:
    """Whether each output comes from the matching input. For a custom op, the numbers must tell."""
    assert node.op is not None
    if node.op.kind == "custom" and shape_of(node.saved[i]) == node.shape:
        inputs_bad = [_bad(x) for x in node.saved if shape_of(x) in ((), node.shape)]
        explained = np.any(np.broadcast_arrays(*inputs_bad), axis=0)
        return bool(np.array_equal(explained, _bad(node.raw)))
    return node.op.kind == "elementwise"


def _operands(node: Value, index: tuple[int, ...]) -> tuple[float, ...]:
    """What an op was given at one output: the matching elements, or else each input's largest."""
    assert node.op is not None
    operands = []
    for x in node.saved:
        if node.op.kind == "elementwise" or shape_of(x) == node.shape:
            operands.append(float(np.broadcast_to(x, node.shape)[index]))
        elif np.size(x):
            operands.append(float(np.ravel(x)[np.argmax(np.abs(x))]))
    return tuple(operands)


# The backward pass: from the leaves' gradients towards the loss.


def _in_backward(loss: Value) -> NanOrigin | None:
    record = BackwardPass(loss, np.ones(loss.shape))
    spoiled = {
        node: _bad(g)
        for node, g in record.grads.items()
        if node.op is None and not (math.isfinite(g) if type(g) is float else np.isfinite(g).all())
    }
    if not spoiled:
        return None
    blamed: tuple[Value, int, Data, Data] | None = None
    for node in record.nodes:
        for edge in record.edges(node):
            if edge.source in spoiled:
                hit, share = _spoiling(node, edge.operand, edge.upstream, spoiled[edge.source])
                if (inherited := hit & _bad(edge.upstream)).any():
                    spoiled[node] = spoiled.get(node, False) | inherited
                elif hit.any():
                    blamed = node, edge.operand, hit, share  # a later node runs backward earlier

    newest = max(spoiled, key=lambda node: node.serial)
    if blamed is None or newest.serial > blamed[0].serial:  # no rule made it
        index, path = _first(spoiled[newest]), _path(newest, record)
        value = float(np.asarray(record.grads[newest])[index])
        op = "hook" if newest.hooks else "add"
        remedy = remedy_for_backward(op, ())
        return NanOrigin(op, "backward", value, index, (), remedy, path)

    node, _, hit, share = blamed
    path = _path(node, record)
    for i, (source, x) in enumerate(zip(node.inputs, node.saved, strict=True)):
        if (feeds := _bad(x) & _read_by(node, i, hit)).any():  # the rule was handed a nan or inf
            return _in_forward([source, *path], feeds, x)
    if (hit & _bad(node.raw)).any():
        return _in_forward(path, hit & _bad(node.raw), node.raw)
    index = _first(hit)
    value, operands = float(np.ravel(share)[np.argmax(_bad(share))]), _operands(node, index)
    remedy = remedy_for_backward(str(node.op), operands)
    return NanOrigin(str(node.op), "backward", value, index, operands, remedy, path)


def _spoiling(node: Value, i: int, g: Data, spoiled: Data) -> tuple[Data, Data]:
    """The outputs of `node` that send nan or inf to the `spoiled` elements of input `i`."""
    assert node.op is not None
    if node.op is ops.index:
        return np.asarray(ops.index(spoiled, *node.saved[1:], **node.params)) & _bad(g), g
    share = rule_result(node, i, g)
    if node.op.kind in ("elementwise", "custom") and shape_of(share) == node.shape:
        hit = _bad(share) & spoiled
        if node.op.kind == "elementwise" or not _bad(g).any():
            return hit, np.where(hit, share, 0.0)
    share = unbroadcast(share, node.saved[i])
    return np.full(node.shape, (_bad(share) & spoiled).any()), share


def _path(node: Value, record: BackwardPass) -> list[Value]:
    used_by = {x: user for user in record.grads for x in user.inputs}
    path = [node]
    while path[-1] is not record.root:
        path.append(used_by[path[-1]])
    return path
