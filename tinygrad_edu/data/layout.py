"""Finding the table in a text file: its separator, its header, and the rows that hold data."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from .cells import folded, is_gap, is_number, quoted, tidy, to_number
from .files import MAX_COLUMNS, check_shape

SAMPLE_ROWS, SAMPLE_CELLS = 200, 20_000  # how much of the top is studied
ASK = "Pass --header if it names the columns, or --no-header if it is data"


class Row(NamedTuple):
    number: int  # the line that it starts on, from 1
    cells: list[str]  # without the empty ones at its end
    text: str


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    names: list[str]  # empty without a header
    lines: list[str]  # the text of each data row
    numbers: list[int]  # and where it stands in the file
    remarks: list[str]


def find_layout(
    text: str, header: bool | None, decimal: str | None, known: Sequence[str]
) -> Layout:
    """`header` overrules the guess. A row that holds all the `known` names is the header."""
    check_shape(text.count("\n"), 1)
    lines = text.split("\n")
    separator = _separator(lines, "\t;| " if decimal == "," and '"' not in text else "\t;,| ")
    sample = _sample(lines, separator)
    if not sample:
        raise ValueError("the file is empty")
    width = _usual_width(sample)
    check_shape(len(lines) - lines.count(""), width)
    start, names = _top(sample, width, separator, header, known)
    width = max(width, len(names))
    if names and len(names) < width:  # R writes no header cell over its row names
        names = ["", *names]
    if start == len(sample):
        raise ValueError("there is a header, but no rows of data")
    titles = sample[: start - bool(names)]
    remarks = [f"skipped row {row.number} as a title: {quoted(row.text)}" for row in titles]

    kept, numbers = [], []
    for row in rows(lines, separator):
        if row.number >= sample[start].number:
            _check_row(row, width, separator)
            kept.append(row.text)
            numbers.append(row.number)
    return Layout(separator, width, names, kept, numbers, remarks)


def rows(lines: list[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty. A space as the separator stands for any run of blanks."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield Row(done + 1, cells, "\n".join(lines[done : reader.line_num]))
            done = reader.line_num
    except csv.Error as error:
        raise ValueError(f"row {done + 1} has a huge cell, or a quote that never closes") from error


def _sample(lines: list[str], separator: str) -> list[Row]:
    sample: list[Row] = []
    cells = 0
    for row in islice(rows(lines[: 50 * SAMPLE_ROWS], separator), SAMPLE_ROWS):
        sample.append(row)
        cells += len(row.cells)
        if cells > SAMPLE_CELLS and len(sample) >= 8:
            break
    return sample


def _usual_width(sample: list[Row]) -> int:
    """The width of most rows. Titles are narrow and at the top, so rows with numbers count more."""
    votes: Counter[int] = Counter()
    for row in sample:
        votes[len(row.cells)] += 1 + 2 * any(map(is_number, row.cells[:20]))
    return max(votes, key=lambda width: (votes[width], width))


def _separator(lines: list[str], candidates: str) -> str:
    """The separator that cuts the most numbers out of rows of equal width."""
    longest = max(lines, key=len)
    if len(longest) > 100 * MAX_COLUMNS:
        raise ValueError(
            f"too large: row {lines.index(longest) + 1} has {len(longest):,} characters"
        )
    if len(longest) > MAX_COLUMNS:
        words = len(longest.split(maxsplit=2 * MAX_COLUMNS))
        check_shape(1, max(words, *(longest.count(mark) + 1 for mark in ",;|")))
    scores = {}
    for separator in candidates:
        try:
            sample = _sample(lines, separator)[:40]
        except ValueError:
            continue
        if not sample or (width := _usual_width(sample)) == 1:
            continue
        even = [row for row in sample if len(row.cells) == width]
        scores[separator] = sum(is_number(cell) for row in even for cell in row.cells) / len(sample)
        if separator == "\t" and scores["\t"] and all(len(r.cells) in (1, width) for r in sample):
            break  # spaces inside these cells are part of them
    return max(scores, key=scores.__getitem__, default="," if "," in candidates else ";")


def _top(
    sample: list[Row], width: int, separator: str, header: bool | None, known: Sequence[str]
) -> tuple[int, list[str]]:
    """Where in the sample the data starts, and the names in the header, if there is one."""
    if known and header is not False:
        wanted = set(map(folded, known))
        for i, row in enumerate(sample[:20]):
            names = _names(row, separator)
            is_named = header or not all(map(is_number, known)) or len(set(names)) == len(names) > 2
            if is_named and wanted <= set(map(folded, names)):
                if len(names) < width - _have_row_names(sample[i + 1 :]):
                    raise ValueError(_ragged(row, width, separator))
                return i + 1, names

    body = [row.cells for row in sample[len(sample) // 2 :] if len(row.cells) == width]
    numeric = [j for j in range(width) if 2 * sum(is_number(r[j]) for r in body) > len(body)]
    start = next((i for i, r in enumerate(sample) if _is_data(r, numeric, sample[i + 1 :])), None)
    if start is None:  # no numbers at all: whatever reads the cells will say so
        start = 1 + next(i for i, row in enumerate(sample) if len(row.cells) == width)
    above = sample[:start]
    if above and header is not False and _is_header(above, sample[start:], width, separator):
        return start, _names(above[-1], separator)

    if start == len(sample):
        raise ValueError("there are no rows of data")
    for row in above:
        if not _is_title(row, separator, sample[start - 1 : start + 1]):
            if len(row.cells) == width:
                return sample.index(row), []
            raise ValueError(_ragged(row, width, separator))
    if header or (header is None and _numbers_as_names(sample[start:])):
        return start + 1, _names(sample[start], separator)
    return start, []


def _names(row: Row, separator: str) -> list[str]:
    """The cells of a header, less the # that NumPy puts before it."""
    names = [tidy(cell) for cell in row.cells]
    if names[0] == "#":
        return names[1:] if separator == " " else names
    return [names[0].removeprefix("# "), *names[1:]]


def _is_data(row: Row, numeric: list[int], below: list[Row]) -> bool:
    """Whether the row is an example, if perhaps one with a typing mistake or a gap."""
    if row.text.startswith("# "):
        return False
    cells = [row.cells[j] for j in numeric if j < len(row.cells)]
    numbers = sum(is_number(cell) or is_gap(cell) for cell in cells)
    if 2 * numbers > len(numeric):
        return True
    alike = [other.cells for other in below if len(other.cells) == len(row.cells)]
    if not numeric or 2 * len(alike) <= len(below):
        return False
    has_fraction = any(is_number(cell) and not cell.strip().isdecimal() for cell in cells)
    has_usual_label = sum(other[-1] == row.cells[-1] for other in alike) > 1
    return 2 * numbers == len(numeric) or has_fraction or has_usual_label


def _is_header(above: list[Row], below: list[Row], width: int, separator: str) -> bool:
    """Whether the last row above the data names its columns."""

    def spans_the_table(row: Row) -> bool:
        names = _names(row, separator)
        if len(names) == width - 1 > 1:
            return _have_row_names(below)
        if len(names) > width and below:  # its last columns are empty, but they are there
            return below[0].text.count(separator) + 1 >= len(names)
        return len(names) == width

    if not spans_the_table(above[-1]):
        return False
    if len(above) > 1 and separator != " " and above[-2].number + 1 == above[-1].number:
        upper = above[-2]
        if len(upper.cells) == width > 2 and all(upper.cells[1:]) and upper.text[0] != "#":
            raise ValueError(
                f"rows {upper.number} and {above[-1].number} both look like a header, as "
                f"{quoted(above[-1].text)} is not numbers. Keep just one row of column names"
            )
    return True


def _have_row_names(data: list[Row]) -> bool:
    """Whether rows begin as R writes them: with a quoted name, or with their number."""
    firsts = [row.cells[0] for row in data]
    if all(row.text.startswith('"') for row in data):
        return len(set(firsts)) == len(firsts) and not any(re.search("[.,]", x) for x in firsts)
    return len(data) > 2 and any(firsts == [str(i + k) for i in range(len(data))] for k in (0, 1))


def _is_title(row: Row, separator: str, last_and_data: list[Row]) -> bool:
    """Over a table without a header, only what cannot be a damaged row or header is a title."""
    if row.text.startswith("#") or (len(row.cells) == 1 and not is_number(row.cells[0])):
        return True
    return separator == " " and last_and_data[-1].number > last_and_data[0].number + 1


def _numbers_as_names(sample: list[Row]) -> bool:
    """Whether a first row of numbers is a header, such as the 0, 1, 2 that pandas writes."""
    first, *rest = sample
    cells = [cell.strip() for cell in first.cells]
    body = [row.cells for row in rest if len(row.cells) == len(cells)]
    if not body or len(set(cells)) < len(cells):
        return False
    if not is_number(cells[-1]) and any(row[-1].strip() == cells[-1] for row in body):
        return False  # it has a label like the other rows
    named = cells[1:] if not cells[0] else cells
    inputs = named if is_number(named[-1]) else named[:-1]
    if len(inputs) > 1 and inputs == [str(j) for j in range(len(inputs))]:
        whole = all(cell.strip().lstrip("-").isdecimal() for row in body for cell in row)
        if not cells[0] or len(inputs) > 4 or inputs != named or (len(inputs) > 2 and not whole):
            return True
    elif not _far_from(cells, body) and not _rises_like_years(inputs, inputs != named, body):
        return False
    raise ValueError(f"row {first.number}, {quoted(first.text)}, could be a header. {ASK}")


def _rises_like_years(cells: list[str], has_own_label: bool, body: list[list[str]]) -> bool:
    """Whether the cells are rising whole numbers, and unlike the rows below in some other way."""

    def steps(row: list[str]) -> set[int]:
        whole = all(cell.strip().isdecimal() for cell in row)
        return {int(b) - int(a) for a, b in pairwise(row)} if whole else set()

    if min(steps(cells), default=0) <= 0:
        return False
    if len(cells) >= 4 and len(steps(cells)) == 1 and len(steps(body[0][: len(cells)])) != 1:
        return True
    if len(body) < 5:
        return False
    labels_repeat = min(Counter(row[-1] for row in body).values()) > 1
    only_whole_row = len(cells) > 2 and not any(steps(row[: len(cells)]) for row in body)
    return (has_own_label and labels_repeat) or only_whole_row


def _far_from(cells: list[str], body: list[list[str]]) -> bool:
    """Whether most numbers of a row lie far outside the range of their columns."""
    far = []
    for j, cell in enumerate(cells):
        x = to_number(cell)
        column = [to_number(row[j]) or to_number(row[j], ",") or 0.0 for row in body]
        if x is not None and (size := max(column) - min(column)):
            far.append(not min(column) - 3 * size <= x <= max(column) + 3 * size)
    return len(body) >= 5 and 2 * sum(far) > len(far) > 1


def _check_row(row: Row, width: int, separator: str) -> None:
    if "\n" in row.text and any(
        cell.partition("\n")[2].count(separator) >= max(width - 1, 1) for cell in row.cells
    ):
        raise ValueError(f"row {row.number} opens a quote that swallows the rows below it")
    too_short = len(row.cells) < width and (
        separator == " " or row.text.count(separator) < width - 1
    )
    if too_short or len(row.cells) > width:
        raise ValueError(_ragged(row, width, separator))


def _ragged(row: Row, width: int, separator: str) -> str:
    found = len(row.cells)
    hint = (
        ". A number with a comma in it needs quotes" if separator == "," and found > width else ""
    )
    column = f"column {min(found, width) + 1} is {'extra' if found > width else 'missing'}"
    return (
        f"row {row.number}, {quoted(row.text)}, has {found} cell(s) where the table has "
        f"{width} columns, so {column}{hint}"
    )
