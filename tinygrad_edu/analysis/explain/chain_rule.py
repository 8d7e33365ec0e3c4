"""`explain`: a gradient as the sum, over paths, of products of local derivatives."""

from __future__ import annotations

import math
import operator
from itertools import chain, groupby
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.value import Value
from ...structure.backward_pass import BackwardPass
from ...structure.formula import Formula, latex_text
from .delta_rule import delta_rule
from .links import Element, is_product, share_at
from .paths import PathMap, Step
from .report import Explanation, Factor, Path
from .symbols import Symbols, indexed, is_moved, moved_element, partial

_ALL_UP_TO, _LARGEST, MOST_PATHS = 12, 5, 1000
_LONGEST, _ENDS = 16, 4  # a longer path shows so many steps at each end


def explain(loss: Value, w: Value, index: Any = None, *, paths: int | None = None) -> Explanation:
    """The chain rule for d loss / d w: each path in symbols and in numbers, then their sum.

    `index` picks one element of a tensor `w`. `paths` is how many of the largest to show: by
    default all of up to 12, or else 5. It runs its own backward pass, and changes no `.grad`.

    >>> a = Value(3.0, label="a")
    >>> [path.value for path in explain(a * a + a, a).paths]
    [3.0, 3.0, 1.0]
    """
    if not isinstance(loss, Value) or not isinstance(w, Value):
        raise TypeError(
            "explain takes the loss and a Value that it was computed from, not "
            f"{type(loss).__name__} and {type(w).__name__}"
        )
    if not w.requires_grad:
        raise ValueError("w is a constant, which has no gradient. Make it with Value(...)")
    if loss.size != 1:
        raise ValueError(
            f"explain needs a loss that is one number, not shape {loss.shape}. Pick an element, "
            "or reduce it with .sum() or .mean()"
        )
    if paths is not None and not 1 <= operator.index(paths) <= MOST_PATHS:
        raise ValueError(f"paths must be from 1 to {MOST_PATHS}, not {paths}")
    record, start = BackwardPass(loss), (w, _place(w, index))
    while start[0] not in record.grads and is_moved(start[0]):  # as in explain(loss, W[0, 1])
        start = moved_element(start)
    with np.errstate(all="ignore"):
        return _explained(PathMap(record, start), paths)


def _place(w: Value, index: Any) -> int:
    if index is None and w.size == 1:
        return 0
    at = tuple(index) if isinstance(index, tuple | list) else (index,)
    if len(at) != w.ndim or not all(isinstance(n, int | np.integer) for n in at):
        wanted = f"pick one element, as in index={(0,) * w.ndim}" if w.shape else "pass no index"
        raise ValueError(f"w has shape {w.shape}, so {wanted}")
    if not all(-size <= n < size for n, size in zip(at, w.shape, strict=True)):
        raise IndexError(f"index {index} is outside w, which has shape {w.shape}")
    return int(np.ravel_multi_index(at, w.shape, mode="wrap"))


def _explained(found: PathMap, n_shown: int | None) -> Explanation:
    record, (w, place) = found.record, found.start
    total = float(np.ravel(record.grads[w])[place]) if w in record.grads else 0.0
    routes = found.largest(n_shown or (_ALL_UP_TO if found.n_paths <= _ALL_UP_TO else _LARGEST))
    symbols = Symbols(record, w)
    routes_shown = [_grouped([s for s in x if not symbols.is_skipped(s.node)]) for x in routes]
    visible = {group[0].node for groups in routes_shown for group in groups if not group[1:]}
    for node in sorted(visible, key=lambda node: node.serial):
        symbols.of(node)  # so that u1, u2, ... count along the forward pass
    paths = [_path(found, symbols, groups) for groups in routes_shown]

    gradient = symbols.gradient(found.start)
    rule = delta_rule(found, symbols, gradient)
    remainder, notes = _remainder(found, total, paths)
    own_name = Formula(symbols.names.of(w) or symbols.of(w).text, "")
    return Explanation(
        total,
        paths,
        remainder,
        found.n_paths,
        found.is_complete,
        gradient,
        (indexed(own_name, w.shape, place).text, symbols.of(record.root).text),
        symbols.definitions(visible),
        rule,
        notes,
    )


def _grouped(steps: list[Step]) -> list[list[Step]]:
    """The steps of each factor. A long path merges its runs of additions, and then its middle."""
    groups = [[step] for step in steps]
    if len(groups) > _LONGEST:
        groups = []
        for adds, run in groupby(steps, lambda step: step.node.op is ops.add):
            together = list(run)
            groups += [together] if adds else [[step] for step in together]
    if len(groups) > _LONGEST:
        groups[_ENDS:-_ENDS] = [list(chain.from_iterable(groups[_ENDS:-_ENDS]))]
    return groups


def _path(found: PathMap, symbols: Symbols, groups: list[list[Step]]) -> Path:
    factors, whole = [], []
    for group in groups:
        steps = [
            step._replace(slope=share_at(step.node, step.i, step.j, step.k))
            if is_product(step.node, step.i)
            else step
            for step in group
        ]
        whole += steps
        first, words = steps[0], f"{len(steps):,} factors"
        name = partial(symbols.element(first.target), symbols.element(steps[-1].source))
        if steps[1:]:
            merged = Formula(f"[{words}]", rf"\text{{[{words}]}}")
            factors.append(Factor(name, merged, _along(found, steps)))
        else:
            factors += [
                *_hook(found, first.target),
                Factor(name, symbols.slope(first), first.slope),
            ]
    at_w = _hook(found, found.start)
    return Path(factors + at_w, _along(found, whole) * math.prod(x.value for x in at_w))


def _hook(found: PathMap, element: Element) -> list[Factor]:
    node, k = element
    if node not in found.hook_factors:
        return []
    hook = Formula("hook", latex_text("hook"))
    return [Factor(hook, hook, float(found.hook_factors[node][k]))]


def _along(found: PathMap, steps: list[Step]) -> float:
    """What a gradient of 1 becomes on its way back along `steps`."""
    g = 1.0
    for node, k, i, j, slope in steps:
        g *= math.prod(x.value for x in _hook(found, (node, k)))
        # Zero times inf is for the rule to decide, as it does in the backward pass.
        g = share_at(node, i, j, k, g) if math.isnan(g * slope) else g * slope
    return g


def _remainder(found: PathMap, total: float, paths: list[Path]) -> tuple[float, list[str]]:
    """What the paths shown leave of the total, and whatever about it needs saying."""
    notes = []
    if any(x.value == 0 and not all(math.isfinite(f.value) for f in x.factors) for x in paths):
        notes.append("A factor of exactly 0 switches a path off, even against inf or nan.")
    shown, scale = sum(x.value for x in paths), sum(abs(x.value) for x in paths)
    shows_all = found.is_complete and len(paths) == found.n_paths
    if not math.isfinite(shown) or not math.isfinite(total):
        if math.isfinite(total):
            notes.append(
                "The backward pass adds paths up where they meet. These cancel there, before the "
                "factor that is not finite."
            )
        return (0.0 if shows_all else total - shown), notes
    rounding = max(float(np.finfo(node.dtype).eps) for node in found.record.grads or [Value(0)])
    if abs(total - shown) <= scale * (rounding**0.75 if shows_all else 2 * rounding):
        return 0.0, notes
    if shows_all:
        notes.append(
            "The rest is no product of slopes: it comes from a hook, from a rule that is not "
            "linear in g, or from rounding."
        )
    return total - shown, notes
