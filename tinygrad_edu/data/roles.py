"""What each column of a training table is for, judged by what it holds."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from .cells import folded, is_number, quoted
from .column import Column
from .dataset import Array
from .labels import is_free_text, task_for
from .problems import Problem
from .tables import Table

MAX_WORDS = 100  # in one column, each of which becomes an input
ID_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|(?i:#|id|idx|index|no\.?|row|.*[ _.-]id)|.*[a-z]I[dD]")


def default_target(table: Table, columns: dict[int, Column], task: str | None) -> int:
    """The last column. If another is likelier, that is a problem, and reading goes on with it."""
    *others, last = sorted(columns)
    likely = [j for j in others if _could_be_a_target(columns[j])]
    if not likely:
        return last
    first, ending = likely[0], columns[last]
    if len(others) > 1 and not _could_be_a_target(ending):
        doubt = f"The last, {ending.title}, holds ids, free text, or only one class or value"
        guess, other = likely[-1], first
    elif not table.names and task != "regression" and not _are_classes(ending):
        first = likely[_differ(columns[first]) and len(likely) > 1]  # a sample number may lead
        if first > 1 or not _are_classes(columns[first]):
            return last
        doubt = (
            f"There is no header, and column {first + 1} looks like classes but the last does not"
        )
        guess, other = first, last
    else:
        return last
    choices = " or ".join(f"--target {table.handle(j)}" for j in sorted({guess, other}))
    text = f"which column is the target? {doubt}. Name it, as in {choices}"
    table.problems.append(Problem(text, "--target", table.handle(guess)))
    return guess


def _could_be_a_target(column: Column) -> bool:
    is_id = is_free_text(column) and (column.is_mostly_words or counts_rows(column))
    return not is_id and bool((column.cells != column.cells[0]).any())


def _are_classes(column: Column) -> bool:
    return task_for(column)[0] == "classification"


def words_of(column: Column, declared: bool, kept: bool) -> tuple[str, ...]:
    """The categories in a column of inputs, or none if it holds numbers."""
    if not column.is_word.any() and not declared:
        return ()
    counts = Counter(column.cells[~column.is_blank])
    words = Counter(column.cells[column.is_word])
    units = Counter(m[1] for word in words if (m := re.fullmatch(r"[-\d.,]+ ?(\D{1,9})", word)))
    is_text = column.is_mostly_words and 2 * len(words) >= len(counts)
    is_text = is_text and 2 * sum(map(is_number, words)) <= len(words)
    if not (declared or is_text or _are_codes(column) or _are_levels(column, counts, words)):
        raise ValueError(f"{column.stray_words()}. Correct it")
    if not (declared or kept) and max(units.values(), default=0) > max(4, len(counts) / 2):
        raise ValueError(f"{column.at(column.is_word)} is a number with a unit. Take the units off")
    commonest: dict[str, str] = {}
    for word, _ in counts.most_common():
        commonest.setdefault(word_key(word), word)
    return tuple(sorted(commonest.values()))


def word_key(word: str) -> str:
    """Male and MALE are one word, but a and A are two codes."""
    return folded(word).rstrip(".") if len(word) > 1 else word


def _are_levels(column: Column, counts: Counter[str], words: Counter[str]) -> bool:
    """Whether a few whole numbers and a word that comes often are levels, as in 1, 2 and 3+."""
    is_common = min(words.values()) >= max(3, counts.total() / 50)
    return column.is_whole and len(counts) <= 12 and is_common and not any(map(is_number, words))


def _are_codes(column: Column) -> bool:
    """Whether whole numbers mix with too many different words for typos, as on tickets."""
    different_words = sum(not is_number(word) for word in set(column.cells[column.is_word]))
    return column.is_whole and different_words > max(10, len(set(column.cells)) / 10)


def why_text_is_no_input(column: Column, words: tuple[str, ...]) -> str:
    example = f"such as {quoted(column.cells[column.is_word.argmax()])}"
    if is_free_text(column) or len(words) == len(column.cells) > 2:
        return f"holds ids or free text: {len(words):,} different entries, {example}"
    return f"has {len(words):,} different words, {example}" if len(words) > MAX_WORDS else ""


def why_numbers_are_no_input(
    column: Column, name: str | None, is_first: bool, groups: Array
) -> str:
    """Why the column is an id, if it is. In sorted data, an id gives the target away.

    `groups` numbers the rows by their class, or by the fifth of the targets that they lie in.
    """
    numbers = column.numbers
    if not _differ(column):
        return ""
    if counts_rows(column):
        return "counts the rows"
    if name is not None and ID_NAME.fullmatch(name):
        return "is an id" if name else "is an unnamed index"
    if len(numbers) < 20:
        return ""
    is_sorted_by_target = np.count_nonzero(np.diff(groups)) == len(set(groups)) - 1
    if is_sorted_by_target and (np.diff(numbers) > 0).all():
        return "rises from row to row of a table that is sorted by its target, as an id does"
    have_one_length = len(str(int(numbers.min()))) == len(str(int(numbers.max())))
    are_long = np.median(numbers) >= 100_000 and (is_first or have_one_length)
    if are_long and not _goes_with(numbers, groups):
        return "holds long serial numbers that say nothing of the target"
    return ""


def x_of_a_curve(columns: dict[int, Column], y: Array) -> int | None:
    """The last rising column, if the target moves smoothly along it without being sorted."""
    steps = np.diff(y)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    if is_sorted or np.abs(steps).mean() > 0.3 * np.abs(y - y.mean()).mean():
        return None
    return max((j for j, c in columns.items() if (np.diff(c.numbers) > 0).all()), default=None)


def _differ(column: Column, share: float = 0.9) -> bool:
    """Whether the column is whole numbers that nearly all differ. An id may come twice."""
    is_whole = np.isfinite(column.numbers).all() and column.is_whole
    return bool(is_whole and len(np.unique(column.numbers)) > share * len(column.numbers))


def counts_rows(column: Column) -> bool:
    """Whether the numbers count up, or fill a range without a repeat, as no measurement would."""
    numbers, n = column.numbers, len(column.numbers)
    if n < 20:
        return n >= 5 and bool((np.diff(numbers) == 1).all())
    return _differ(column, 0.97) and bool(np.ptp(numbers) < 1.9 * n)


def _goes_with(numbers: Array, groups: Array) -> bool:
    """Whether the groups explain more of the variance of the numbers' ranks than chance would."""
    ranks = numbers.argsort().argsort()
    sizes = np.bincount(groups)
    group_means = np.bincount(groups, ranks)[groups] / sizes[groups]
    by_chance = (np.count_nonzero(sizes) - 1) / len(ranks)
    return bool(group_means.var() / ranks.var() > 0.02 + 2 * by_chance)
