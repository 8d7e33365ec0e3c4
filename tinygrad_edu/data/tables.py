"""Tables in text files. `layout` finds the rows, and pandas reads the cells."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .cells import folded, is_gap, is_number, listed, marks_that_fit, quoted, to_input
from .dataset import Array, Dataset
from .labels import Targets
from .layout import find_layout, rows
from .named import extra

_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?")
_ID_NAME = re.compile(r"(?i:#|id|idx|index|no\.?|row|.*[ _.-]id)|.*[a-z]I[dD]")
_SUMMARY = {"total", "totals", "grand total", "sum", "mean", "average"}


class Table:
    """A table whose rows have been found, and whose columns are read as they are asked for."""

    def __init__(
        self, content: bytes, header: bool | None, decimal: str | None, known: Sequence[str]
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f'the decimal mark is "." or ",", not {decimal!r}')
        self.pandas = extra("pandas", "reading a table")
        self.layout = find_layout(_text(content), header, decimal, known)
        self.names, self.width = self.layout.names, self.layout.width
        self.remarks = list(self.layout.remarks)
        self.decimal = decimal
        self._body = "\n".join(self.layout.lines).encode()
        self._refuse_a_total()

    def choose_roles(self, target: str | int | None, ignore: Sequence[str | int]) -> list[str]:
        """What each column is for: "input", "target" or "ignored"."""
        roles = ["input"] * self.width
        for column in ignore:
            roles[self.find(column)] = "ignored"
        if target is None and "input" not in roles:
            raise ValueError("every column is ignored")
        last = max((j for j, role in enumerate(roles) if role == "input"), default=0)
        roles[last if target is None else self.find(target)] = "target"
        inputs = roles.count("input")
        for j in range(self.width):
            if roles[j] == "input" and (reason := self._no_input(j, inputs == 1)):
                roles[j] = "ignored"
                self.remarks.append(f"left out {self._column(j)}, which {reason}")
        if "input" not in roles:
            raise ValueError("a table needs a column of inputs beside the target; found only one")
        self._refuse_twins([j for j, role in enumerate(roles) if role != "ignored"])
        return roles

    def match(self, like: Dataset, with_target: bool) -> tuple[list[int], int | None]:
        """The columns that hold the inputs of `like`, in its order, and its target."""
        if self.names and like.columns:
            wanted = [*like.columns, *[like.target] * with_target]
            index = self._index()
            found = [index.get(name, index.get(folded(name), [])) for name in wanted]
            if missing := [name for name, js in zip(wanted, found, strict=True) if not js]:
                raise ValueError(
                    f"it lacks the column {listed(missing)} of the training data. "
                    f"Its columns are {listed(self.names)}"
                )
            self._refuse_twins([j for js in found for j in js])
            columns = [js[0] for js in found]
            return (columns[:-1], columns[-1]) if with_target else (columns, None)

        roles = self._roles_by_position(like, with_target)
        if self.names or like.columns:
            self.remarks.append("matched the columns by position, as only one side has names")
        inputs = [j for j, role in enumerate(roles) if role == "input"]
        return inputs, roles.index("target") if with_target else None

    def find(self, column: str | int) -> int:
        """The position of a column, given by name, or by number from 1 (-1 is the last)."""
        name, index = str(column).strip(), self._index()
        if isinstance(column, str) and (found := index.get(name, index.get(folded(name)))):
            self._refuse_twins(found)
            return found[0]
        if re.fullmatch(r"-?\d+", name) and 0 < abs(int(name)) <= self.width:
            return int(name) - 1 if int(name) > 0 else self.width + int(name)
        names = f"The columns are {listed(self.names, 20)}" if self.names else "There is no header"
        raise ValueError(
            f"there is no column {quoted(name)}. {names}; numbers from 1 to {self.width} work too"
        )

    def read(self, inputs: list[int], target: int | None) -> tuple[Array, Targets | None]:
        used = inputs if target is None else [*inputs, target]
        mark = self.decimal or self._decimal_mark(used)
        frame = self._frame(inputs, decimal=mark)
        X = np.full((len(frame), len(inputs)), np.nan)
        for i, j in enumerate(inputs):
            if frame[j].dtype.kind in "fiub":
                X[:, i] = frame[j].to_numpy()
        # Whatever pandas did not take for plain numbers gets a closer look.
        if doubtful := np.flatnonzero(~np.isfinite(X).all(axis=0)).tolist():
            frame = self._frame([inputs[i] for i in doubtful], dtype=str)
            for i in doubtful:
                X[:, i] = self._numbers(frame[inputs[i]], inputs[i], mark)
        if target is None:
            return X, None
        codes, spellings = self.pandas.factorize(self._cells(target))
        return X, Targets(list(spellings), codes, lambda i: self._place(i, target), mark)

    def _frame(self, columns: list[int], **options: Any) -> Any:
        # A first line of full width keeps pandas from taking the width from a shorter row.
        separator = self.layout.separator
        top = separator.join(map(str, range(self.width))).encode() + b"\n"
        try:
            with warnings.catch_warnings(action="ignore", category=self.pandas.errors.DtypeWarning):
                frame = self.pandas.read_csv(
                    io.BytesIO(top + self._body),
                    sep=separator,
                    usecols=columns,
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    na_filter=False,
                    **options,
                )
        except self.pandas.errors.ParserError as error:
            last = self.layout.numbers[-1]
            raise ValueError(f"row {last} has a quote that never closes ({error})") from error
        return frame.rename(columns=int)

    def _cells(self, j: int) -> Any:
        return self._frame([j], dtype=str)[j]

    def _numbers(self, cells: Any, j: int, mark: str) -> Array:
        codes, spellings = self.pandas.factorize(cells)
        numbers = []
        for k, cell in enumerate(spellings):
            if (number := to_input(cell, mark)) is None:
                place = self._place(int(np.argmax(codes == k)), j)
                all_text = not any(map(is_number, spellings[:1000]))
                raise ValueError(f"{place}: {_why_no_number(cell, mark, all_text)}")
            numbers.append(number)
        thousands = "," if mark == "." else "."
        grouped = next((k for k, cell in enumerate(spellings) if thousands in cell), None)
        if grouped is not None:
            example = f"{quoted(spellings[grouped])} as {numbers[grouped]:.15g}"
            self.remarks.append(f"in {self._column(j)}, read {example}")
        return np.asarray(np.array(numbers)[codes])

    def _decimal_mark(self, columns: list[int]) -> str:
        """The mark of the first number that can be read one way only."""
        separator = self.layout.separator
        if separator != ";" and (b'"' if separator == "," else b",") not in self._body:
            return "."
        doubt = ""
        for i, line in enumerate(self.layout.lines):
            if "." not in line and ('"' if separator == "," else ",") not in line:
                continue
            cells = next(rows([line], separator)).cells
            for j in (j for j in columns if j < len(cells) and re.search("[.,]", cells[j])):
                marks = marks_that_fit(cells[j])
                if len(marks) == 1:
                    return marks[0]
                if marks and not doubt and ("," in cells[j] or separator == ";"):
                    doubt = f"{self._place(i, j)}: {quoted(cells[j])}"
        if doubt:
            raise ValueError(
                f"{doubt} could have decimals or thousands. Name the file's decimal mark with "
                "--decimal . or --decimal ,"
            )
        return "."

    def _no_input(self, j: int, only_input: bool) -> str:
        """Why the column says nothing about its row, if so. In sorted data, an id gives the
        label away."""
        name = self.names[j] if self.names else None
        if name is None:
            is_counter = j == 0 and not only_input and self._counts_rows(j)
            return "counts the rows (to keep it, name it in a header)" if is_counter else ""
        if _INDEX_NAME.fullmatch(name):
            cells = self._cells(j).str.strip()
            if not cells.str.len().any():
                return "is empty"
            if (j == 0 or name) and not cells.str.fullmatch(r"-?\d*[.,]\d+").any():
                return "is an unnamed index"
            raise ValueError(f"column {j + 1} has no name. Give it one, or pass --ignore {j + 1}")
        if _ID_NAME.fullmatch(name) and not only_input:
            cells = self._cells(j)
            if cells.is_unique and not cells.str.contains(r"\d[.,]\d*[1-9]").any():
                return "is an id (to keep it, rename it)"
        return ""

    def _counts_rows(self, j: int) -> bool:
        steps = self.pandas.to_numeric(self._cells(j), errors="coerce").diff()[1:]
        return len(steps) >= 4 and bool((steps == 1).all())

    def _roles_by_position(self, like: Dataset, with_target: bool) -> list[str]:
        """The columns are those of the training file, perhaps less its target or ignored ones."""
        n = like.X.shape[1]
        full = like.roles or ("input",) * n + ("target",)
        forms = {
            tuple(role for role in full if role not in absent)
            for absent in ((), ("ignored",), ("target",), ("target", "ignored"))
            if not (with_target and "target" in absent)
        }
        indexed = self.width > n and bool(
            _INDEX_NAME.fullmatch(self.names[0]) if self.names else self._counts_rows(0)
        )
        fitting = {form for form in forms if len(form) == self.width}
        if indexed:
            skipping = {("ignored", *form) for form in forms if len(form) == self.width - 1}
            skipping = {form for form in skipping if form[1] != "ignored"}
            if skipping and fitting and not self.names and "ignored" not in full:
                fitting |= skipping  # a first input that happens to count, or an index?
            else:
                fitting = {form for form in fitting if form[0] == "ignored"} or skipping or fitting
        elif len(fitting) > 1 and full[0] == "ignored" and is_number(self._cells(0)[0]):
            fractions = self._cells(0).str.contains("[.,]").any()
            fitting = {form for form in fitting if not fractions or form[0] != "ignored"}
        if len(fitting) != 1:
            problem = "which can be matched in two ways" if fitting else "which does not fit"
            raise ValueError(
                f"it has {self.width} column(s), {problem}: the training data has {n} input(s) "
                "and a target. With a header in both files, columns are matched by name"
            )
        return list(fitting.pop())

    def _index(self) -> dict[str, list[int]]:
        """The columns of each name. Another case matches where the exact name is absent."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            exact.setdefault(name, []).append(j)
            loose.setdefault(folded(name), []).append(j)
        return loose | exact

    def _refuse_twins(self, columns: list[int]) -> None:
        first: dict[str, int] = {}
        for j in columns if self.names else ():
            if first.setdefault(self.names[j], j) != j:
                raise ValueError(
                    f"columns {first[self.names[j]] + 1} and {j + 1} have the same name, "
                    f"{quoted(self.names[j])}. Rename one of these duplicates"
                )

    def _refuse_a_total(self) -> None:
        *others, last = self.layout.lines
        for cell in next(rows([last], self.layout.separator)).cells:
            if folded(cell).rstrip(":") in _SUMMARY and not any(cell in line for line in others):
                raise ValueError(
                    f"row {self.layout.numbers[-1]} says {quoted(cell)}, so it looks like a "
                    "summary and not an example. Delete it"
                )

    def _column(self, j: int) -> str:
        return f"column {j + 1}" + (
            f" ({quoted(self.names[j])})" if self.names and self.names[j] else ""
        )

    def _place(self, i: int, j: int) -> str:
        return f"row {self.layout.numbers[i]}, {self._column(j)}"


def _text(content: bytes) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"row {row} is not UTF-8 text. Save the table as CSV UTF-8") from error
    if "\0" in text:  # pandas would end the cell there, without a word
        row = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"row {row} has a NUL character. Save the table as CSV UTF-8")
    return text


def _why_no_number(cell: str, mark: str, all_text: bool) -> str:
    if not cell.strip() or is_gap(cell):
        shown = quoted(cell) if cell.strip() else "the cell is empty"
        return f"a value is missing ({shown}). Fill it in, delete the row, or --ignore the column"
    if marks_that_fit(cell):
        return f"{quoted(cell)} is not a number where the decimal mark is {mark!r}, as it is here"
    if all_text:
        return (
            f"{quoted(cell)} is not a number, and inputs must be. If this column is the label, "
            "name it with --target; otherwise turn it into numbers, or --ignore it"
        )
    return f"{quoted(cell)} is not a finite number"
