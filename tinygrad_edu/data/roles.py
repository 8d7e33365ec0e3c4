"""What each column of a training table is for, judged by what it holds."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from ..support.arrays import Array
from .cells import is_number, quoted, word_key
from .column import Column
from .labels import task_for
from .problems import Problem
from .tables import Table

MAX_WORDS = 100  # in one column, each of which becomes an input
_ID_NAME = re.compile(r"Unnamed: [\d.]+|(?i:#|id|idx|index|no\.?|row|.*[ _.-]id)|.*[a-z]I[dD]")


def default_target(table: Table, columns: dict[int, Column], task: str | None) -> int:
    """The last column. If another is likelier, that is a problem, and reading goes on with it."""
    *others, last = sorted(columns)
    likely = [j for j in others if _could_be_a_target(columns[j])]
    if not likely:
        return last
    has_leading_id = len(likely) > 1 and _all_differ(columns[likely[0]])
    first = likely[1] if has_leading_id else likely[0]
    doubt = "" if table.names or first > 1 else _why_first(columns[first], columns[last], task)
    guess, other = first, last
    if len(others) > 1 and not _could_be_a_target(columns[last]):
        doubt = f"The last, {columns[last].title}, holds ids, free text, or only one class or value"
        guess, other = likely[-1], first
    if not doubt:
        return last
    choices = " or ".join(f"--target {table.handle(j)}" for j in sorted({guess, other}))
    text = f"which column is the target? {doubt}. Name it, as in {choices}"
    table.problems.append(Problem(text, "--target", table.handle(guess)))
    return guess


def _could_be_a_target(column: Column) -> bool:
    is_id = column.is_free_text and (column.is_mostly_words or counts_rows(column))
    return not is_id and bool((column.cells != column.cells[0]).any())


def _why_first(first: Column, last: Column, task: str | None) -> str:
    """Why a table without a header may have its classes in front, as many public ones do."""
    if task == "regression" or task_for(first)[0] == "regression":
        return ""
    doubt = f"There is no header, and {first.title} looks like classes but the last"
    could_be_levels = (
        first.is_mostly_words and not last.is_mostly_words and len(set(last.cells)) > 2
    )
    if task_for(last)[0] == "regression" or could_be_levels:
        return f"{doubt} holds numbers"
    return f"{doubt} has missing cells" if last.is_blank.any() and not first.is_blank.any() else ""


def words_of(column: Column, declared: bool, kept: bool) -> tuple[str, ...]:
    """The categories in a column of inputs, or none if it holds numbers."""
    if not column.is_word.any() and not declared:
        return ()
    counts = Counter(column.cells[~column.is_blank])
    words = Counter(column.cells[column.is_word])
    if not declared and _are_typos(column, counts, words):
        raise ValueError(f"{column.stray_words()}. Correct it")
    units = {re.sub(r"^-?[\d.,]+ ?(?=[^\d-]+$)", "", word) for word in words}
    if len(units) == 1 and len(words) > 4 and not (declared or kept):
        raise ValueError(f"{column.at(column.is_word)} is a number with a unit. Take the units off")
    commonest = {word_key(word): word for word, _ in reversed(counts.most_common())}
    return tuple(sorted(commonest.values()))


def _are_typos(column: Column, counts: Counter[str], words: Counter[str]) -> bool:
    """Whether the `words` stray into a column of numbers. `counts` has all of its cells."""
    misspelt_numbers = sum(map(is_number, words))  # with another decimal mark or currency
    if column.is_mostly_words and 2 * len(words) >= len(counts):
        return 2 * misspelt_numbers > len(words)
    are_common = min(words.values()) >= max(3, counts.total() / 50)
    are_levels = len(counts) <= 12 and are_common  # as in 1, 2, 3+
    are_codes = len(words) > max(10, len(counts) / 10)  # as on tickets: 113803, PC 17599
    return bool(misspelt_numbers) or not (column.is_whole and (are_levels or are_codes))


def why_text_is_no_input(column: Column, words: tuple[str, ...]) -> str:
    example = f"such as {quoted(column.cells[column.is_word.argmax()])}"
    if column.is_free_text or len(words) > MAX_WORDS or len(words) == len(column.cells) > 2:
        return f"holds ids, dates or free text: {len(words):,} different entries, {example}"
    return ""


def why_numbers_are_no_input(
    column: Column, name: str | None, is_first: bool, y: Array, is_regression: bool
) -> str:
    """Why the column is an id, if it is. In a sorted table, an id gives the target away."""
    if not _all_differ(column):
        return ""
    has_id_name = name == "" or _ID_NAME.fullmatch(name or "")
    present = np.isfinite(column.numbers)
    numbers, y = column.numbers[present], y[present]
    if is_regression and not has_id_name and _is_x_of_a_curve(numbers, y):
        return ""
    if counts_rows(column):
        return "counts the rows"
    if has_id_name:
        return "is an id" if name else "is an unnamed index"
    if len(numbers) < 20:
        return ""
    groups = np.searchsorted(np.quantile(y, [0.2, 0.4, 0.6, 0.8]), y) if is_regression else y
    if _is_sorted(numbers) and np.count_nonzero(np.diff(groups)) == len(set(groups)) - 1:
        return "numbers the rows of a table that is sorted by its target"
    have_one_length = len(str(int(numbers.min()))) == len(str(int(numbers.max())))
    are_long = np.median(numbers) >= 100_000 and (is_first or have_one_length)
    if are_long and not _goes_with(numbers, groups):
        return "holds long serial numbers that say nothing of the target"
    return ""


def counts_rows(column: Column) -> bool:
    """Whether the numbers fill their range step by step without repeats, as no measurement does."""
    if len(column.numbers) < 20:
        return len(column.numbers) >= 5 and bool((np.diff(column.numbers) == 1).all())
    if not _all_differ(column, 0.97):
        return False
    steps = np.diff(np.unique(column.numbers[np.isfinite(column.numbers)]))
    return len(steps) > 10 and bool(np.median(steps) == steps.min())


def _all_differ(column: Column, share: float = 0.9) -> bool:
    """Whether the column is whole numbers that nearly all differ. An id may come twice."""
    different = len(np.unique(column.numbers[np.isfinite(column.numbers)]))
    return column.is_whole and different > share * len(column.numbers)


def _is_x_of_a_curve(x: Array, y: Array) -> bool:
    """Whether the target moves smoothly along x, and not just because it was sorted."""
    y = y[x.argsort()]
    # The mean step over the mean deviation is 1.4 for noise. 1, 2, 3 needs more proof than years.
    roughness = 0.3 if x.min() in (0, 1) and x.max() < 2 * len(x) else 1.0
    return not _is_sorted(y) and np.abs(np.diff(y)).mean() < roughness * np.abs(y - y.mean()).mean()


def _is_sorted(numbers: Array) -> bool:
    return bool((np.diff(numbers) >= 0).all() or (np.diff(numbers) <= 0).all())


def _goes_with(numbers: Array, groups: Array) -> bool:
    """Whether the groups explain more of the variance of the numbers' ranks than chance would."""
    ranks = numbers.argsort().argsort()
    sizes = np.bincount(groups)
    group_means = np.bincount(groups, ranks)[groups] / sizes[groups]
    by_chance = (np.count_nonzero(sizes) - 1) / len(ranks)
    return bool(group_means.var() / ranks.var() > 0.02 + 2 * by_chance)
