"""From a table's columns to inputs: numbers stay, words become 0/1, and gaps are filled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..support.arrays import Array
from ..support.text import counted
from . import roles
from .cells import quoted, quoted_list, word_key
from .column import Column
from .dataset import Dataset, Field
from .files import check_shape
from .labels import encode, encode_like
from .problems import Problem
from .tables import Table

Columns = Sequence[str | int]


def training_rows(
    table: Table, target: str | int | None, ignore: Columns, keep: Columns, task: str | None
) -> Dataset:
    """Choose the target and the inputs, and encode them."""
    ignored, kept = ({j for c in given for j in table.find(c)} for given in (ignore, keep))
    chosen = [] if target is None else table.find(target)
    if len(chosen) > 1:
        raise Problem(f"the target must be one column, but {quoted(str(target))} means several")
    if not (wanted := [j for j in range(table.width) if j not in ignored or j in chosen]):
        raise Problem("every column is ignored")
    table.remarks += [f"left out {table.title(j)}, as asked" for j in sorted(ignored - {*chosen})]
    likely_target = chosen or wanted[-1:]
    columns = table.read(wanted, as_text=[*likely_target, *table.sheet.word_columns])
    # An empty column goes, and so do notes in the margin. A named target has to be there.
    expected = chosen or [j for j in wanted if table.names and table.names[j]][-1:]
    for j in sorted({*wanted} - {*expected}):
        empty = columns[j].is_blank.mean()
        if empty == 1 or (empty > 0.5 and table.names and not table.names[j]):
            state = "empty" if empty == 1 else "unnamed and mostly empty"
            table.remarks.append(f"left out {columns.pop(j).title}, which is {state}")
    if len(columns) < 2:
        raise Problem("a table needs a column of inputs beside the target; found only one")
    if target is not None and not chosen:
        _choose_fields(table, columns, kept, np.zeros(len(table.lines), int), False)  # problems
        raise table.problems.pop()

    t = chosen[0] if chosen else roles.default_target(table, columns, task)
    columns = _with_a_target(table, columns | table.read([t], [t]), t)
    targets = columns.pop(t)
    task = task or ("classification" if t in table.sheet.word_columns else None)
    try:
        y, classes, choices = encode(targets, task)
    except Problem as problem:  # the inputs may have problems too
        table.problems.append(problem)
        y, classes, choices = np.zeros(len(targets.cells), int), (), []
    fields = _choose_fields(table, columns, kept, y, not classes)
    _refuse_twins(table, [*fields, t])
    if not fields:
        raise Problem(". ".join(["no other column can be an input", *table.remarks]))
    for j, (_, words) in fields.items():
        if words:
            inputs = f"{counted(len(words), 'input')} of 0 or 1: {quoted_list(words, 6)}"
            table.remarks.append(f"turned {table.title(j)} into {inputs}")
    X, filled = _inputs(table, [columns[j] for j in fields], list(fields.values()))
    role_of = dict.fromkeys(fields, "input") | {t: "target"}
    data = Dataset(
        X,
        y,
        classes,
        columns=tuple(name for f in fields.values() for name in f.inputs) if table.names else (),
        target=table.names[t] if table.names else "",
        roles=tuple(role_of.get(j, "ignored") for j in range(table.width)),
        remarks=(*table.remarks, *choices),
        fields=tuple(fields.values()),
        filled=filled,
    )
    return data.filled_from(data)


def _with_a_target(table: Table, columns: dict[int, Column], t: int) -> dict[int, Column]:
    """The columns without the rows whose target is missing."""
    target = columns[t]
    missing = target.is_blank
    # Among class names NA is ambiguous, unless the file's columns of numbers use it for gaps.
    numeric = [c for c in columns.values() if c.cells.dtype == object and not c.is_word.any()]
    if any("NA" in column.cells for column in numeric):
        missing = missing | (target.cells == "NA")
    if missing.all():
        raise Problem(f"the target, {target.title}, is empty")
    if not missing.any():
        return columns
    rows = counted(int(missing.sum()), "row")
    table.remarks.append(f"left out {rows} without a target, from row {target.lines[missing][0]}")
    return {j: column.take(~missing) for j, column in columns.items()}


def _choose_fields(
    table: Table, columns: dict[int, Column], kept: set[int], y: Array, is_regression: bool
) -> dict[int, Field]:
    """The columns that become inputs. The others get a remark, or are a problem."""
    fields, left_out = {}, {}
    for j, column in sorted(columns.items()):
        name, declared = table.names[j] if table.names else None, j in table.sheet.word_columns
        ignoring = ("--ignore", table.handle(j))
        try:
            words = roles.words_of(column, declared, j in kept)
        except ValueError as error:
            table.problems.append(Problem(f"{error}, or pass {' '.join(ignoring)}", *ignoring))
            continue
        fields[j] = Field(name or "", words)
        if j in kept or declared:
            continue
        if words:
            left_out[j] = roles.why_text_is_no_input(column, words)
        else:
            left_out[j] = roles.why_numbers_are_no_input(column, name, j == 0, y, is_regression)
        if name == "" and not left_out[j]:
            text = f"{column.title} has no name. Give it one, or pass {' '.join(ignoring)}"
            table.problems.append(Problem(text, *ignoring))
    left_out = {j: reason for j, reason in left_out.items() if reason}
    numeric = [j for j, field in fields.items() if not field.words]
    if numeric and len(left_out) == len(columns):  # it is the x to fit a curve to
        del left_out[numeric[-1]]
    for j, reason in left_out.items():
        way_back = f"--keep {table.handle(j)} keeps it"
        table.remarks.append(f"left out {table.title(j)}, which {reason} ({way_back})")
    return {j: field for j, field in fields.items() if j not in left_out}


def _refuse_twins(table: Table, used: list[int]) -> None:
    if not table.names:
        return
    first: dict[str, int] = {}
    for j in sorted(used):
        if (i := first.setdefault(table.names[j], j)) != j:
            text = f"columns {i + 1} and {j + 1} have the same name, {quoted(table.names[j])}"
            table.problems.append(Problem(f"{text}. Rename one of these duplicates"))


def _inputs(table: Table, columns: list[Column], fields: list[Field]) -> tuple[Array, Array | None]:
    """X, with nan where a number is missing, and the mask of those cells if there are any."""
    check_shape(len(columns[0].cells), sum(len(field.inputs) for field in fields))
    parts = []
    for column, field in zip(columns, fields, strict=True):
        if field.words:
            parts.append(_one_hot(column, field.words, table.remarks))
            continue
        parts.append(column.numbers)
        if gaps := int(np.isnan(column.numbers).sum()):
            cells = counted(gaps, "missing cell")
            table.remarks.append(
                f"in {column.title}, filled {cells} with the training rows' median"
            )
    X = np.column_stack(parts).astype(float, copy=False)
    return X, np.isnan(X) if np.isnan(X).any() else None


def _one_hot(column: Column, words: tuple[str, ...], remarks: list[str]) -> Array:
    """A 0/1 column for each word. A missing or unknown word is 0 in all of them."""
    place = {word_key(word): k for k, word in enumerate(words)}
    code_of = {cell: place.get(word_key(cell), -1) for cell in set(column.cells)}
    encoded: Array = np.equal.outer([code_of[c] for c in column.cells], np.arange(len(words)))
    if (blank := column.is_blank).any():
        cells = counted(int(blank.sum()), "missing cell")
        remarks.append(f"in {column.title}, took {cells} as none of its words")
    if (unseen := ~encoded.any(axis=1) & ~blank).any():
        remarks.append(
            f"{column.title} has unseen words, from row "
            f"{column.lines[unseen][0]}: {quoted_list(dict.fromkeys(column.cells[unseen]))}. "
            "They count as none of its words"
        )
    return encoded


def further_rows(table: Table, like: Dataset, with_target: bool) -> Dataset:
    """The table's rows in the encoding of `like`."""
    fields = list(like.input_fields)
    by_name = bool(table.names and like.columns)
    places = _by_name(table, like, with_target) if by_name else _by_position(table, like)
    if with_target and len(places) == len(fields):
        raise Problem("it has the inputs of the training data, but no column for the target")
    places = places if with_target else places[: len(fields)]
    text = [j for j, field in zip(places, fields, strict=False) if field.words]
    columns = table.read(sorted(places), text + places[len(fields) :])
    if with_target:
        columns = _with_a_target(table, columns, places[-1])
    for j, field in zip(places, fields, strict=False):
        if not field.words and columns[j].is_word.any():
            table.problems.append(Problem(columns[j].stray_words()))
        elif not field.words and not len(like) and columns[j].is_blank.any():
            place = columns[j].at(columns[j].is_blank)
            table.problems.append(Problem(f"{place} is missing, and this model cannot fill it"))
    X, filled = _inputs(table, [columns[j] for j in places[: len(fields)]], fields)
    y = encode_like(columns[places[-1]], like) if with_target else np.full(len(X), np.nan)
    data = replace(like, X=X, y=y, filled=filled, remarks=tuple(table.remarks))
    return data if table.problems else data.filled_from(like)


def _by_name(table: Table, like: Dataset, with_target: bool) -> list[int]:
    """The columns that hold the inputs of `like`, in its order, and then its target."""
    wanted = [field.name for field in like.input_fields]
    if with_target:
        wanted.append(like.target)
    found = {name: table.named(name) for name in wanted}
    if missing := [name for name in wanted if not found[name]]:
        raise Problem(
            f"it lacks the column {quoted_list(missing, 40)} of the training data. "
            f"Its columns are {quoted_list(table.names, 40)}"
        )
    _refuse_twins(table, [j for places in found.values() for j in places])
    return [found[name][0] for name in wanted]


def _by_position(table: Table, like: Dataset) -> list[int]:
    """Likewise, for the columns of the training file, perhaps less its target or ignored ones."""
    fields = like.input_fields
    full = like.roles or ("input",) * len(fields) + ("target",)
    absent = [parts for n in range(3) for parts in combinations(("ignored", "target"), n)]
    forms = {tuple(role for role in full if role not in parts) for parts in absent}
    columns = table.read(range(table.width), [])
    has_index = roles.counts_rows(columns[0]) or table.names[:1] == [""]
    if has_index and full[0] != "ignored":
        forms |= {("ignored", *form) for form in forms}

    def misfits(form: tuple[str, ...]) -> int:
        """How many columns hold another kind of thing than they did in training."""
        inputs = [columns[j] for j, role in enumerate(form) if role == "input"]
        count = sum(c.is_mostly_words != bool(f.words) for c, f in zip(inputs, fields, strict=True))
        if "target" in form and like.classes:
            count += not {str(c) for c in columns[form.index("target")].cells} & {*like.classes}
        if full[0] == "ignored" or table.names:
            count += not columns[0].is_whole if form[0] == "ignored" else has_index
        return count

    fitting = sorted((form for form in forms if len(form) == table.width), key=misfits)
    if not fitting or misfits(fitting[0]) in map(misfits, fitting[1:]):
        problem = "which can be matched in two ways" if fitting else "which does not fit"
        raise Problem(
            f"it has {table.width} column(s), {problem}: the training data has {len(fields)} "
            "input(s) and a target. With a header in both files, columns are matched by name"
        )
    if table.names or like.columns:
        table.remarks.append("matched the columns by position, as only one side has names")
    return [j for kind in ("input", "target") for j, role in enumerate(fitting[0]) if role == kind]
