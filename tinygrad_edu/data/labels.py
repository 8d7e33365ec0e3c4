"""From a column of targets to classes, or to numbers to predict."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .cells import SPREADSHEET_ERROR, folded, is_gap, listed, quoted, tidy, to_number
from .dataset import Array, Dataset

TASKS = ("classification", "regression")
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Targets:
    """A column of targets as it was written: row i holds `spellings[codes[i]]`."""

    spellings: list[str]
    codes: Array
    place: Callable[[int], str]  # where a row stands in the file, for messages
    mark: str = "."

    def refuse(self, k: int, reason: str) -> ValueError:
        """The error about the first row that holds spelling `k`."""
        cell = self.spellings[k]
        what = f"{quoted(cell)} {reason}" if cell.strip() else "the target is missing (empty)"
        return ValueError(f"{self.place(int(np.argmax(self.codes == k)))}: {what}")

    def numbers(self) -> list[float | None]:
        return [to_number(cell, self.mark) for cell in self.spellings]


def encode(targets: Targets, task: str | None) -> tuple[Array, tuple[str, ...], list[str]]:
    """Returns y, the class names (none for regression), and remarks on the choice."""
    if task not in (None, *TASKS):
        raise ValueError(f"task is {' or '.join(TASKS)}, not {task!r}")
    numbers = targets.numbers()
    is_text = np.array([x is None for x in numbers])
    remarks: list[str] = []
    if task is None and is_text[targets.codes].mean() <= 0.5:
        y = _as_numbers(
            targets, numbers, "among numbers. If it is a class, pass --task classification"
        )
        task, reason = _task_for(y)
        other = TASKS[task == TASKS[0]]
        remarks.append(f"chose {task}, as the target {reason} (--task {other} overrules that)")
    if task == "regression":
        return _as_numbers(targets, numbers, "and regression needs one"), (), remarks

    names = _class_names(targets, numbers)
    distinct = set(names)
    if len(distinct) > MAX_CLASSES or (
        task is None and len(distinct) > max(20, len(targets.codes) / 2)
    ):
        raise targets.refuse(
            int(targets.codes[0]),
            f"is one of {len(distinct):,} different labels, too many for classes (the limit is "
            f"{MAX_CLASSES:,}, with two rows each). If they are numbers, take off their units. "
            "If this is the wrong column, see --target",
        )
    if task is None:
        _refuse_lookalikes(targets, names)
        remarks.append("chose classification, as the target is text")
    classes = tuple(sorted(distinct, key=None if is_text.any() else lambda c: to_number(c) or 0.0))
    remarks += [
        f"kept {quoted(c)} as a class, not as a missing value" for c in classes if is_gap(c)
    ]
    index = {name: k for k, name in enumerate(classes)}
    y = np.array([index[name] for name in names])[targets.codes]
    if lone := [classes[k] for k in np.flatnonzero(np.bincount(y) == 1)]:
        remarks.append(f"only one row has the class {listed(lone)}")
    return y, classes, remarks


def encode_like(targets: Targets, like: Dataset) -> Array:
    """y in the terms of another data set: the same class gets the same index."""
    numbers = targets.numbers()
    if not like.classes:
        return _as_numbers(targets, numbers, "and regression needs one")
    index: dict[object, int] = {to_number(c): k for k, c in enumerate(like.classes)}
    index |= {c: k for k, c in enumerate(like.classes)}
    index.pop(None, None)
    found = [
        index.get(tidy(c), index.get(x)) for c, x in zip(targets.spellings, numbers, strict=True)
    ]
    if None in found:
        reason = f"is not a class of the training data, which has {listed(like.classes)}"
        raise targets.refuse(found.index(None), reason)
    return np.array(found)[targets.codes]


def _as_numbers(targets: Targets, numbers: list[float | None], why: str) -> Array:
    if None in numbers:
        k = numbers.index(None)
        what = "marks a missing value" if is_gap(targets.spellings[k]) else "is not a number"
        raise targets.refuse(k, f"{what}, {why}")
    return np.array(numbers)[targets.codes]


def _task_for(y: Array) -> tuple[str, str]:
    """Whole numbers are classes if they are few and repeat, or count up and are evenly used."""
    values, counts = np.unique(y, return_counts=True)
    if (values % 1).any():
        return "regression", "has fractions"
    few = len(values) <= 2 or len(values) <= min(20, len(y) / 3)
    counts_up = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    evenly_used = counts.min() >= max(5, counts.max() / 2)
    task = "classification" if few or (counts_up and evenly_used) else "regression"
    return task, f"has {len(values):,} different whole numbers in {len(y):,} rows"


def _class_names(targets: Targets, numbers: list[float | None]) -> list[str]:
    """A name for each spelling. 1 and 1.0 are one class, and a code such as 01 keeps its zero."""
    names = [tidy(cell) for cell in targets.spellings]
    for k, name in enumerate(names):
        if name in ("", "?") or SPREADSHEET_ERROR.fullmatch(name):
            raise targets.refuse(k, "marks a missing value")
        if any(unicodedata.category(c) == "Cc" for c in name):
            raise targets.refuse(k, "has a control character in it")
    if None in numbers:
        return names
    spelled: dict[str, str] = {}
    for k, x in enumerate(numbers):
        if not names[k].isdecimal():
            names[k] = repr((x or 0.0) + 0.0).removesuffix(".0")
        if (twin := spelled.setdefault(names[k].lstrip("0"), names[k])) != names[k]:
            raise targets.refuse(k, f"and {quoted(twin)} may or may not be one class. Respell one")
    return names


def _refuse_lookalikes(targets: Targets, names: list[str]) -> None:
    counts = np.bincount(targets.codes)
    commonest: dict[str, str] = {}
    for k in np.argsort(-counts, kind="stable"):
        twin = commonest.setdefault(folded(names[k]).rstrip("."), names[k])
        if twin != names[k] and max(len(twin), len(names[k])) > 1:  # a and A are two letters
            raise targets.refuse(
                int(k),
                f"looks like another spelling of {quoted(twin)}. Correct it, or pass "
                "--task classification to keep them apart",
            )
