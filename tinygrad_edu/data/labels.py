"""From a column of targets to classes, or to numbers to predict."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from ..support.arrays import Array
from .cells import folded, is_gap, quoted, quoted_list, to_number, word_key
from .column import Column
from .dataset import Dataset
from .problems import Problem

TASKS = ("classification", "regression")
MAX_CLASSES = 1000
_AS_CLASSES = ("--task", "classification")


def encode(target: Column, task: str | None) -> tuple[Array, tuple[str, ...], list[str]]:
    """Returns y, the class names (none for regression), and remarks on the choice."""
    remarks: list[str] = []
    chosen = task
    if chosen is None:
        chosen, reason = task_for(target)
        other = "regression" if chosen == "classification" else "classification"
        could_be_either = target.is_whole and not (reason == "is text" or target.is_free_text)
        way_out = f" (--task {other} overrules that)" if could_be_either else ""
        remarks.append(f"chose {chosen}, as the target {reason}{way_out}")
        if reason != "is text" and target.is_word.any():
            if chosen == "regression":
                raise Problem(f"{target.stray_words()}. Correct it")
            advice = "If it is a class, pass --task classification"
            raise Problem(f"{target.stray_words()}. {advice}", *_AS_CLASSES)
    if chosen == "regression":
        return _as_numbers(target), (), remarks

    names = _class_names(target)
    counts = Counter(names)
    if len(counts) > MAX_CLASSES or (task is None and target.is_free_text):
        raise Problem(
            f"the target, {target.title}, has {len(counts):,} different labels in {len(names):,} "
            f"rows, such as {quoted(names[0])}: too many for classes (the limit is "
            f"{MAX_CLASSES:,}, with two rows each). If they are numbers, take off their units"
        )
    if task is None:
        _refuse_lookalikes(target, counts)
    numbers = {name: to_number(name) for name in counts}
    by_size = None if None in numbers.values() else lambda name: numbers[name] or 0.0
    classes = tuple(sorted(counts, key=by_size))
    remarks += [f"kept {quoted(c)} as a class, not as a gap" for c in classes if is_gap(c)]
    if lone := [name for name in classes if counts[name] == 1]:
        remarks.append(f"only one row has the class {quoted_list(lone)}")
    index = {name: k for k, name in enumerate(classes)}
    return np.array([index[name] for name in names]), classes, remarks


def encode_like(target: Column, like: Dataset) -> Array:
    """y in the terms of another data set: the same class gets the same index."""
    if not like.classes:
        return _as_numbers(target)
    index: dict[object, int] = {}
    for spelling in (to_number, word_key, str):  # the very same name counts most
        index |= {spelling(name): k for k, name in enumerate(like.classes)}
    pairs = zip(target.cells, target.numbers, strict=True)
    y = np.array([index.get(c, index.get(word_key(c), index.get(x, -1))) for c, x in pairs])
    if y.min() < 0:
        known = quoted_list(like.classes)
        raise Problem(f"{target.at(y < 0)} is not a class of the training data, which has {known}")
    return y


def task_for(target: Column) -> tuple[str, str]:
    """The task, and what it is about the target that says so."""
    if target.is_mostly_words or folded(str(target.cells[0])) in ("true", "false"):
        return "classification", "is text"
    if not target.is_whole:
        return "regression", "has fractions"
    values, counts = np.unique(target.numbers[np.isfinite(target.numbers)], return_counts=True)
    found = f"has {len(values):,} different whole numbers in {counts.sum():,} rows"
    if len(values) >= 5 and _is_one_hump(counts):
        return "regression", f"{found}, spread like a count or a grade"
    are_few = len(values) <= max(2, min(10, counts.sum() / 3))
    count_up = len(values) and values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    unevenness = 4 if len(values) < 20 else 2  # marks out of 20 can be fairly even too
    are_numbered_classes = count_up and counts.min() >= max(3, counts.max() / unevenness)
    return ("classification" if are_few or are_numbered_classes else "regression"), found


def _is_one_hump(counts: Array) -> bool:
    """Whether a histogram falls away from one peak. That of an amount does, since neighbouring
    values are about as common. Class numbers are arbitrary, so theirs is flat or jagged."""
    highest_before = np.maximum.accumulate(counts)
    highest_after = np.maximum.accumulate(counts[::-1])[::-1]
    rim = np.minimum(highest_before, highest_after)
    has_valley = (rim - counts > 2 * np.sqrt(rim)).any()  # a count n varies by √n through chance
    return bool(counts.max() > 4 * counts.min() and not has_valley)


def _as_numbers(target: Column) -> Array:
    if (wrong := np.isnan(target.numbers)).any():
        raise Problem(f"{target.at(wrong)} is not a number, and regression needs one")
    return target.numbers


def _class_names(target: Column) -> list[str]:
    """A name for each row. 1 and 1.0 are one class, and a code such as 01 keeps its zero."""
    names: dict[str, str] = {}
    by_number: dict[float, str] = {}
    are_numbers = np.isfinite(target.numbers).all() and not target.cells[0].isalpha()
    for cell, number in dict(zip(target.cells, target.numbers.tolist(), strict=True)).items():
        if re.search("[\x00-\x1f\x7f-\x9f]", cell):
            raise Problem(f"{target.at(target.cells == cell)} has a control character in it")
        respell = are_numbers and not cell.isdecimal()
        names[cell] = repr(number + 0.0).removesuffix(".0") if respell else cell
        if are_numbers and (twin := by_number.setdefault(number, names[cell])) != names[cell]:
            place = target.at(target.cells == cell)
            raise Problem(f"{place} and {quoted(twin)} may or may not be one class. Respell one")
    return [names[cell] for cell in target.cells]


def _refuse_lookalikes(target: Column, counts: Counter[str]) -> None:
    commonest: dict[str, str] = {}
    for name, _ in counts.most_common():
        if (twin := commonest.setdefault(word_key(name), name)) != name:
            raise Problem(
                f"{target.at(target.cells == name)} looks like another spelling of {quoted(twin)}. "
                "Correct it, or pass --task classification to keep them apart",
                *_AS_CLASSES,
            )
