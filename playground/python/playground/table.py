"""Reads the visitor's CSV file. The library's own reader needs pandas, which the page lacks."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

import tinygrad_edu as tg

from .problem import Problem

MOST_ROWS, MOST_COLUMNS, MOST_INPUTS, MOST_CLASSES = 20_000, 200, 100, 12
MOST_NUMBERS = 300_000  # rows times inputs

_MISSING = {"", "?", "na", "n/a", "nan", "null"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    lines: list[int]  # where each cell stands in the file
    separator: str

    @property
    def present(self) -> list[str]:
        return [cell for cell in self.cells if cell.lower() not in _MISSING]

    @property
    def holds_numbers(self) -> bool:
        """Mostly, that is: a stray word among numbers is a typo, and `numbers` refuses it."""
        digits = sum(bool(re.fullmatch(r"[-+\d.,eE ]*\d[-+\d.,eE ]*", x)) for x in self.present)
        return 2 * digits > len(self.present)

    def numbers(self, rows: list[int]) -> list[float]:
        cells = [self.cells[row] for row in rows]
        for row, cell in zip(rows, cells, strict=True):
            if not _NUMBER.fullmatch(cell) or not abs(float(cell.replace(",", "."))) < 1e100:
                raise self._refusal(row, "which is not a plain number")
        marks = {mark: [i for i, cell in enumerate(cells) if mark in cell] for mark in ".,"}
        if marks["."] and marks[","]:
            raise self._refusal(rows[marks[","][0]], "but other cells there have a decimal point")
        # 1,234 may be a thousand and more, and so may 1.234 in a file of semicolons.
        unsure = marks[","] or (marks["."] if self.separator == ";" else [])
        if unsure and all(_MAYBE_THOUSANDS.fullmatch(cells[i]) for i in unsure):
            raise self._refusal(rows[unsure[0]], "whose mark may be for decimals or thousands")
        return [float(cell.replace(",", ".")) for cell in cells]

    def _refusal(self, row: int, why: str) -> Problem:
        return Problem(
            f"Line {self.lines[row]} has “{self.cells[row][:40]}” in the column “{self.name}”, "
            f"{why}. Write plain numbers there, such as 1234.5, or untick the column."
        )


def describe(text: str, header: bool | None) -> dict[str, Any]:
    """The columns, and first choices for the visitor to confirm or change."""
    header, columns = _columns(text, header)
    target = columns[-1]
    kinds = len(set(target.present))
    counts = all(re.fullmatch(r"[-+]?\d+([.,]0*)?", cell) for cell in target.present)
    return {
        "header": header,
        "columns": [column.name for column in columns],
        "target": len(columns) - 1,
        "classify": not target.holds_numbers or (counts and kinds <= MOST_CLASSES),
        "inputs": [i for i, column in enumerate(columns[:-1]) if _is_measurement(column)],
    }


def dataset(
    text: str, header: bool, target: int, inputs: list[int], classify: bool
) -> tuple[tg.data.Dataset, list[str]]:
    """The examples, and a remark on each thing that was done to get them."""
    columns = _columns(text, header)[1]
    answers, chosen = columns[target], [columns[i] for i in inputs if i != target]
    if not chosen:
        raise Problem("Tick at least one column as an input.")
    used, remarks = [*chosen, answers], []
    rows = [
        row
        for row in range(len(answers.cells))
        if all(column.cells[row].lower() not in _MISSING for column in used)
    ]
    if left_out := len(answers.cells) - len(rows):
        gappy = ", ".join(f"“{x.name}”" for x in used if len(x.present) < len(x.cells))
        remarks.append(f"Left out {left_out:,} of {len(answers.cells):,} rows for gaps in {gappy}.")
    if len(rows) < 2:
        raise Problem(" ".join([*remarks, "Training needs two whole rows or more."]))

    features: list[tuple[str, list[float]]] = []
    for column in chosen:
        if column.holds_numbers:
            features.append((column.name, column.numbers(rows)))
            continue
        words, codes = _coded(column, rows, "Untick it.")
        features += [
            (f"{column.name} = {word}", [float(code == k) for code in codes])
            for k, word in enumerate(words)
        ]
        remarks.append(f"“{column.name}” became a 0/1 input for each of its {len(words)} words.")
    if len(features) > MOST_INPUTS:
        raise Problem(f"That makes {len(features)} inputs, and the limit is {MOST_INPUTS}.")
    if len(features) * len(rows) > MOST_NUMBERS:
        raise Problem(
            f"{len(rows):,} rows of {len(features)} inputs are more than the limit of "
            f"{MOST_NUMBERS:,} numbers. Untick some columns."
        )

    classes: list[str] = []
    y: list[int] | list[float]
    if classify:
        classes, y = _coded(answers, rows, "Predict it as a number, or choose another column.")
        if len(classes) < 2:
            raise Problem(
                f"“{answers.name}” is the same in every row, so there is nothing to learn."
            )
    elif answers.holds_numbers:
        y = answers.numbers(rows)
    else:
        raise Problem(f"“{answers.name}” holds words, so predict it as classes.")
    X = np.array([numbers for _, numbers in features]).T
    names = tuple(name for name, _ in features)
    found = tg.data.Dataset(X, np.array(y), tuple(classes), columns=names, target=answers.name)
    return found, remarks


def _coded(column: Column, rows: list[int], advice: str) -> tuple[list[str], list[int]]:
    """The different entries of a column, and which of them each row has."""
    entries: list[Any] = [column.cells[row] for row in rows]
    if column.holds_numbers:
        entries = column.numbers(rows)  # so that 1 and 1.0 are one class
    kinds = sorted(set(entries))
    if len(kinds) > MOST_CLASSES:
        raise Problem(
            f"“{column.name}” has {len(kinds):,} different entries, and the limit is "
            f"{MOST_CLASSES}. {advice}"
        )
    names = [kind if isinstance(kind, str) else f"{kind:.15g}" for kind in kinds]
    return names, [kinds.index(entry) for entry in entries]


def _is_measurement(column: Column) -> bool:
    """Not a row counter, which gives away the class in a sorted file, and not free text."""
    if not column.holds_numbers:
        return 1 < len(set(column.present)) <= MOST_CLASSES
    whole = [int(cell) for cell in column.cells if re.fullmatch(r"[0-9]{1,15}", cell)]
    return whole != list(range(min(whole, default=0), min(whole, default=0) + len(column.cells)))


@lru_cache(maxsize=2)
def _columns(text: str, header: bool | None) -> tuple[bool, list[Column]]:
    separator, lines, rows = _rows(text)
    if header is None:
        header = not all(_NUMBER.fullmatch(cell) or not cell for cell in rows[0][:-1]) and not any(
            _NUMBER.fullmatch(cell) for cell in rows[0]
        )
    if len(rows) < 2 + header:
        raise Problem("The file needs two rows of examples or more.")
    names = rows[0] if header else [""] * len(rows[0])
    columns = [
        Column(
            name or f"column {i + 1}", [row[i] for row in rows[header:]], lines[header:], separator
        )
        for i, name in enumerate(names)
    ]
    columns = [column for column in columns if any(column.cells)]
    if len(columns) < 2:
        raise Problem("The file needs two columns or more: an input, and what to predict.")
    return header, columns


def _rows(text: str) -> tuple[str, list[int], list[list[str]]]:
    """The separator, and the line number and the cells of each row that is not empty."""
    first_line = re.sub(r'"[^"]*"', "", text.lstrip()).partition("\n")[0]
    separator = next((mark for mark in "\t;,|" if mark in first_line), None)
    if separator is None:
        raise Problem(
            "The first line has no comma, semicolon or tab. A CSV file starts with the names of "
            "its columns, or with its first example."
        )
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    lines, rows = [], []
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                lines.append(reader.line_num)
                rows.append(cells)
    except csv.Error as error:
        raise Problem(
            f"Line {reader.line_num} cannot be read: {error}. Check its quotes."
        ) from None
    if not rows:
        raise Problem("The file has no examples.")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if len(rows) > MOST_ROWS + 1 or width > MOST_COLUMNS:
        raise Problem(
            f"The file has {len(rows):,} rows of {width:,} columns, and the limit is "
            f"{MOST_ROWS:,} rows of {MOST_COLUMNS}."
        )
    for line, row in zip(lines, rows, strict=True):
        if len(row) != width:
            raise Problem(f"Line {line} has {len(row)} cells, but most lines have {width}.")
    return separator, lines, rows
