"""Which elements of an op's output depend on which elements of an input, and with what slope."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ...engine import ops
from ...engine.arrays import Data
from ...engine.value import Value
from ...nn import loss_ops
from ...structure.backward_pass import contribution, rule_result

Array: TypeAlias = np.ndarray[Any, Any]
Element: TypeAlias = tuple[Value, int]  # one number of a node, by its flat position
Links: TypeAlias = Iterable[tuple[int, int, float]]  # place in the input, in the output, slope

MOST_LINKS = 40_000  # from one input of one op
_MOST_PROBED = 20_000_000  # numbers that probing one op's rule may go through

LAY_BACK = (ops.scatter, ops.scatter_all, ops.overlap_add)  # several elements may land in one place
_MIX_ALONG_AXIS = (ops.softmax, ops.log_softmax, ops.cumsum)
_LOSS_PER_ROW = (loss_ops.cross_entropy, loss_ops.soft_cross_entropy)


def links(node: Value, i: int, places: list[int], g: Data) -> tuple[Links, bool]:
    """The links from `places` in input `i`, most important first, and whether these are all."""
    op, x = node.op, node.inputs[i]
    assert op is not None
    if not node.shape and not x.shape:
        return [(0, 0, contribution(node, i, 1.0))], True
    if op in LAY_BACK:  # run on the output's places, its rule says where each element went
        targets = op.run_rule(i, positions(node.shape), None, node.saved, node.params)
        return [(j, int(np.asarray(targets).flat[j]), 1.0) for j in places], True
    if op.kind == "layout":
        return _one_source_each(moved_from(node, i), places, 1.0, g)
    if is_elementwise(node, i):
        sources = np.broadcast_to(positions(x.shape), node.shape)
        slopes = rule_result(node, i, np.ones(node.shape) if node.shape else 1.0)
        return _one_source_each(sources, places, slopes, g)
    if is_product(node, i):
        fan_out = max(node.size * _summed_length(node) // x.size, 1)
        kept = places[: max(MOST_LINKS // fan_out, 1)]
        return [link for j in kept for link in _through_product(node, i, j)], kept == places
    if node.size == 1 or (op.kind == "reduction" and op not in _MIX_ALONG_AXIS):
        return _one_target_each(node, i, places), True
    if op in _MIX_ALONG_AXIS:
        return _along_axis(node, places)
    return _probed(node, i, places, g)


def share_at(node: Value, i: int, j: int, k: int, g: float = 1.0) -> float:
    """What the op's rule sends to place `j` of input `i`, for a gradient `g` at place `k` alone."""
    return float(np.ravel(_share_from(node, i, k, g))[j])


def _share_from(node: Value, i: int, k: int, g: float) -> Data:
    alone = np.zeros(node.shape, node.dtype)
    alone.flat[k] = g
    return contribution(node, i, alone if node.shape else g)


@lru_cache(maxsize=8)
def positions(shape: tuple[int, ...]) -> Array:
    numbered = np.arange(math.prod(shape)).reshape(shape)
    numbered.setflags(write=False)
    return numbered


def moved_from(node: Value, i: int) -> Array:
    """For each element of a layout op's output, its place in input `i`, or -1 if it has none."""
    op, shape = node.op, node.inputs[i].shape
    assert op is not None
    if op in (ops.stack, ops.concatenate):
        axis, cuts = node.params["axis"], node.params.get("cuts")
        own = slice(cuts[i], cuts[i + 1]) if cuts else i
        places = np.full(node.shape, -1)
        places[ops.layout.along(axis, own)] = positions(shape)
        return places
    if op in (ops.index, ops.transpose, ops.broadcast_to, ops.windows):
        return np.asarray(op.run_forward([positions(shape), *node.saved[1:]], node.params), np.intp)
    return positions(node.shape)


def is_elementwise(node: Value, i: int) -> bool:
    assert node.op is not None
    if node.op is ops.linear:
        return i == 2
    if node.op.kind != "custom":
        return node.op.kind == "elementwise"
    # A user's op does not say. It is if its rule scales each element of any gradient on its own.
    g = np.random.default_rng(0).uniform(0.5, 1, node.shape)
    slopes = rule_result(node, i, np.ones(node.shape) if node.shape else 1.0)
    fits = np.shape(slopes) == node.shape and node.inputs[i].size <= node.size
    return fits and np.allclose(rule_result(node, i, g), g * slopes, 1e-5, 0, equal_nan=True)


def is_product(node: Value, i: int) -> bool:
    return node.op is ops.matmul or (node.op is ops.linear and i < 2)


def _one_source_each(
    sources: Array, places: list[int], slopes: Data, g: Data
) -> tuple[Links, bool]:
    flat, slopes = np.ravel(sources), np.broadcast_to(slopes, sources.shape).ravel()
    targets = np.flatnonzero(flat == places[0] if len(places) == 1 else np.isin(flat, places))
    kept = targets
    if len(targets) > MOST_LINKS:
        kept = targets[np.argsort(-np.abs(slopes * np.ravel(g))[targets])[:MOST_LINKS]]
    found = zip(flat[kept].tolist(), kept.tolist(), slopes[kept].tolist(), strict=True)
    return found, len(kept) == len(targets)


def _one_target_each(node: Value, i: int, places: list[int]) -> Links:
    x = node.saved[i]
    slopes = np.ravel(contribution(node, i, np.ones(node.shape, node.dtype) if node.shape else 1.0))
    if node.size == 1:
        return [(j, 0, float(slopes[j])) for j in places]
    lost = ops.reductions.axes_of(x, -1 if node.op in _LOSS_PER_ROW else node.params.get("axis"))
    lined_up = [1 if axis in lost else n for axis, n in enumerate(x.shape)]
    targets = np.broadcast_to(positions(node.shape).reshape(lined_up), x.shape).flat[places]
    return zip(places, targets.tolist(), slopes[places].tolist(), strict=True)


def _summed_length(node: Value) -> int:
    return node.inputs[0].shape[-1]


def product_terms(node: Value) -> list[Array]:
    """The terms a[.., n, m] · b[.., m, p] of a product, as places in a, in b and in the output.

    The three arrays are views of one shape, (.., n, m, p).
    """
    a, b = (positions(x.shape) for x in node.inputs[:2])
    b = b.T if node.op is ops.linear else b
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    out = positions(node.shape).reshape(*batch, a.shape[-2], 1, b.shape[-1])
    return [a[..., None], b[..., None, :, :], out]


def partners(node: Value, i: int, j: int) -> tuple[Array, Array]:
    """What place `j` of a product's input `i` multiplies in the other, and where each term goes."""
    terms = product_terms(node)
    whole = np.broadcast_shapes(*(x.shape for x in terms))
    own = terms[i].shape
    if node.op is ops.linear and i == 1:  # the weights were transposed
        row, column = divmod(j, node.inputs[1].shape[1])
        j = column * node.inputs[1].shape[0] + row
    at = zip(np.unravel_index(j, own), own, strict=True)
    key = (..., *(place if n > 1 else slice(None) for place, n in at))
    other, out = (np.broadcast_to(x, whole)[key].ravel() for x in (terms[1 - i], terms[2]))
    return other, out


def _through_product(node: Value, i: int, j: int) -> Links:
    # The partner only ranks the paths. The slope that is shown comes from the op's own rule.
    other, targets = partners(node, i, j)
    slopes = np.asarray(node.saved[1 - i]).flat[other]
    return [(j, k, slope) for k, slope in zip(targets.tolist(), slopes.tolist(), strict=True)]


def _along_axis(node: Value, places: list[int]) -> tuple[Links, bool]:
    """Rows do not mix, so one run of the rule serves the same column of every row."""
    axis = node.params.get("axis", -1) % node.ndim
    n, stride = node.shape[axis], math.prod(node.shape[axis + 1 :])
    kept = np.array(places[: max(MOST_LINKS // n, 1)])
    columns = min(n, max(_MOST_PROBED // node.size, 1))
    found: list[tuple[int, int, float]] = []
    for column in range(columns):
        g = np.zeros(node.shape, node.dtype)
        g[ops.layout.along(axis, column)] = 1
        slopes = np.ravel(contribution(node, 0, g))[kept]
        targets = kept + (column - kept // stride % n) * stride
        found += zip(kept.tolist(), targets.tolist(), slopes.tolist(), strict=True)
    if node.op is ops.cumsum:
        found = [(j, k, slope) for j, k, slope in found if k >= j]
    return found, len(kept) == len(places) and columns == n


def _probed(node: Value, i: int, places: list[int], g: Data) -> tuple[Links, bool]:
    """For any other op, run the rule once for each output element, largest gradient first."""
    cost = node.size + sum(x.size for x in node.inputs) + 5000
    found: list[tuple[int, int, float]] = []
    for n, k in enumerate(np.argsort(-np.abs(np.ravel(g)), kind="stable").tolist()):
        if n * cost > _MOST_PROBED or len(found) > MOST_LINKS:
            return found, False
        slopes = np.ravel(_share_from(node, i, k, 1.0))[places].tolist()
        found += [(j, k, slope) for j, slope in zip(places, slopes, strict=True) if slope]
    return found, True
