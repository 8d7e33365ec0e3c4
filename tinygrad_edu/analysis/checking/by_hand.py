"""Checking hand-written backprop: a plain NumPy function, and the gradient claimed for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...engine.source import SourceLine, user_frame
from ...engine.value import Value
from . import slips
from .claim import Claim
from .end_to_end import how_sampled
from .report import Culprit, GradCheck, Kink, Row, index_of, result_of, subscript
from .search import Findings, examine, off_the_kink, step_curve
from .slopes import Array
from .subject import argument_names

Path = tuple[Any, ...]  # an input's number, then keys into any lists and dicts of arrays


def _is_nested(thing: Any) -> bool:
    """Whether this is a collection of arrays, such as a network's weights, and not one array."""
    if isinstance(thing, list | tuple):
        return any(x is None or getattr(x, "ndim", 0) or _is_nested(x) for x in thing)
    return isinstance(thing, dict)


def _parts(thing: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if path and not _is_nested(thing):
        yield path, thing
        return
    for key, part in thing.items() if isinstance(thing, dict) else enumerate(thing):
        yield from _parts(part, (*path, key))


def _rebuilt(thing: Any, numbers: dict[Path, Array], path: Path = ()) -> Any:
    """`thing` with `numbers` put in. They are copies, since a function may write to its inputs."""
    if path in numbers:
        return np.array(numbers[path])[()]
    if path and not _is_nested(thing):
        return thing.copy() if isinstance(thing, np.ndarray) else thing
    if isinstance(thing, dict):
        return {key: _rebuilt(part, numbers, (*path, key)) for key, part in thing.items()}
    return [_rebuilt(part, numbers, (*path, i)) for i, part in enumerate(thing)]


def _plain(x: Any) -> Array:
    return np.array(x.raw if isinstance(x, Value) else x)


class HandCheck:
    def __init__(self, f: Callable[..., Any], inputs: Sequence[Any], claimed: Any) -> None:
        self.f, self.inputs, self.claimed = f, list(inputs), claimed
        self.rng = np.random.default_rng(0)
        self.point = {
            path: _plain(x).astype(float)
            for path, x in _parts(self.inputs)
            if _plain(x).dtype.kind == "f"
        }
        for path in self.gradients(self.point):  # whole numbers are labels, unless they have one
            self.point.setdefault(path, _plain(dict(_parts(self.inputs))[path]).astype(float))
        frame = user_frame()
        self.source = SourceLine(frame.f_code.co_filename, frame.f_lineno)
        if code := getattr(claimed, "__code__", None):
            self.source = SourceLine(code.co_filename, code.co_firstlineno)

    def result(self, point: dict[Path, Array]) -> Array:
        result = self.f(*_rebuilt(self.inputs, point))
        if result is None or isinstance(result, tuple):
            raise TypeError(f"the function must return the loss alone, not {type(result).__name__}")
        return _plain(result) * 1.0

    def gradients(self, point: dict[Path, Array]) -> dict[Path, Array]:
        given, n = self.claimed, len(self.inputs)
        if callable(given):
            given = given(*_rebuilt(self.inputs, point))
        is_listed = isinstance(given, list | tuple) and len(given) == n
        if n == 1 and not (is_listed and _depth(given) > _depth(self.inputs[0])):
            given = [given]
        elif not is_listed:
            raise ValueError(
                f"there are {n} inputs, so `claimed` must give a list of {n} gradients. "
                "Put None for an input that has none, such as the labels"
            )
        found = {}
        for path, _ in _parts(self.inputs):
            gradient = given
            for key in path:
                if isinstance(gradient, dict) and key not in gradient:
                    raise ValueError(f"`claimed` has no gradient for {key!r}. Put None to skip it")
                gradient = None if gradient is None else gradient[key]
            if gradient is not None:
                found[path] = _plain(gradient) * 1.0
        if not found:
            raise ValueError("`claimed` holds no gradient. Is a `return` missing?")
        return found

    def claim(self, point: dict[Path, Array], path: Path, gradient: Array) -> Claim:
        y = self.result(point)
        # A gradient that was worked out in float32 is held to float32's precision.
        coarse = gradient.dtype.itemsize < 8
        slack = 16 * float(np.finfo(gradient.dtype).eps * np.abs(gradient).max(initial=0)) * coarse
        f = partial(self._result_with, point, path)
        return Claim(f, point[path], y, np.ones(y.shape), gradient.astype(float), slack=slack)

    def _result_with(self, point: dict[Path, Array], path: Path, x: Array) -> Array:
        return self.result({**point, path: x})

    def is_repeatable(self, times: int) -> bool:
        y = self.result(self.point)
        return all(np.array_equal(y, self.result(self.point), equal_nan=True) for _ in range(times))

    def report(self) -> GradCheck:
        report, y = GradCheck(), self.result(self.point)
        if self.is_repeatable(2) and np.isfinite(y).all():
            for path, gradient in self.gradients(self.point).items():
                self._check(report, path, gradient)
        if not self.is_repeatable(2 if report else 20):
            return GradCheck(doubts=["the function is random: the same input gives other results"])
        if not np.isfinite(y).all():
            return GradCheck(doubts=["the function is nan or inf at this point"])
        if y.size > 1:
            report.notes.append("The result is an array, so the gradient is that of its sum.")
        return report

    def _check(self, report: GradCheck, path: Path, gradient: Array) -> None:
        name = argument_names(self.f, path[0] + 1)[-1] + "".join(f"[{key!r}]" for key in path[1:])
        op, shape = (
            getattr(self.f, "__name__", "f").replace("<lambda>", "f"),
            self.point[path].shape,
        )
        culprit = Culprit(op, path[0], str(self.source), self.source.text, "", name=name)
        if gradient.shape != shape and not gradient.size == 1 == self.point[path].size:
            detail = f"the gradient has shape {gradient.shape}, but the input has shape {shape}"
            slip = slips.slip_in_shape(gradient.shape, shape)
            report.culprits.append(replace(culprit, slip=slip, detail=detail))
            report.rows.append(Row(name, "its shape", "WRONG"))
            return

        claim = self.claim(self.point, path, gradient.reshape(shape))
        found = self._examined(claim)
        there, faults = claim, found
        for point in self._beside() if found.rough and callable(self.claimed) else ():
            with suppress(Exception):  # one side may be outside the function's domain
                if not faults.wrong and np.isfinite(self.result(point)).all():
                    there = self.claim(point, path, self.gradients(point)[path].reshape(shape))
                    faults = self._examined(there)

        place = int(np.nan_to_num(np.abs(claim.gradient)).argmax()) if claim.x.size else None
        if faults.wrong:
            spot = faults.wrong[0]
            claim, place = there, spot.place
            slip = slips.likely_slip(slips.Sample(claim, spot, faults.elementwise))
            index, at = index_of(place, shape), float(claim.x.flat[place])
            slopes = {"claimed": spot.claimed, "numeric": spot.numeric}
            report.culprits.append(replace(culprit, slip=slip, index=index, at=at, **slopes))  # type: ignore[arg-type]
        elif found.kinks:
            spot = found.kinks[0]
            place, sides = spot.place, (spot.left, spot.right, spot.claimed)
            index, at = index_of(place, shape), float(claim.x.flat[place])
            report.kinks.append(
                Kink(None, name + subscript(index), index, at, *sides, count=found.n_kinks)
            )
        elif found.unsure and not found.confirmed:
            report.doubts.append(f"the slope by {name} is undefined here, or lost in rounding")
        if place is not None and (
            report.curve is None or (faults.wrong and len(report.culprits) == 1)
        ):
            report.curve = step_curve(claim, place, name + subscript(index_of(place, shape)))
        result = result_of(faults.wrong, found.kinks, not found.confirmed)
        report.rows.append(Row(name, how_sampled(claim, found), result, found.gap))

    def _examined(self, claim: Claim) -> Findings:
        return examine(claim, self.rng, elementwise=None, singly=64)

    def _beside(self) -> Iterator[dict[Path, Array]]:
        nudged = self.gradients(self.point)
        sides = {path: off_the_kink(self.point[path], self.rng) for path in nudged}
        for side in (0, 1):
            yield {**self.point, **{path: both[side] for path, both in sides.items()}}


def _depth(thing: Any) -> int:
    if isinstance(thing, dict):
        thing = list(thing.values())
    if isinstance(thing, list | tuple):
        return 1 + max(map(_depth, thing), default=0)
    return int(getattr(thing, "ndim", 0))
