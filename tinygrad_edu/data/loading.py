"""One way in for every source: a name, a table, an .npz file, or IDX files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import arrays
from .dataset import Array, Dataset, split
from .files import read_bytes
from .labels import Targets, encode, encode_like
from .named import MNIST_TRAINING_ROWS, NAMED
from .tables import Table

Source: TypeAlias = str | os.PathLike[str]
Column: TypeAlias = str | int

FEWEST_TO_SPLIT = 10


def load(
    source: Source,
    *,
    target: Column | None = None,
    ignore: Sequence[Column] = (),
    task: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> Dataset:
    """A data set by name (xor, moons, circles, spirals, digits, iris, mnist), or from a file.

    `target` is the column to predict, by default the last, and `ignore` lists columns to leave
    out; both take names, or numbers from 1. `task` ("classification" or "regression"), `header`
    and `decimal` ("." or ",") settle what the file leaves open. The result's `.remarks` say what
    was chosen.
    """
    ignore = [ignore] if isinstance(ignore, str | int) else ignore
    if isinstance(source, str) and source in NAMED:
        if target is not None or ignore or task == "regression":
            raise ValueError(f"{source} has its own target and task; those options are for files")
        return NAMED[source]()
    with _opened(source, "train") as (path, content):
        if arrays.is_npz(content) or arrays.is_idx(content):
            if ignore or (target is not None and arrays.is_idx(content)):
                raise ValueError("this file has no columns to choose from; it is not a table")
            X, shape, targets = _arrays(path, content, "train", target, with_target=True)
            found: dict[str, Any] = {"image_shape": shape, "target": str(target or "")}
            remarks = []
        else:
            named = isinstance(target, str) and not target.lstrip("-").isdecimal()
            table = Table(content, header, decimal, [str(target)] if named else [])
            roles = table.choose_roles(target, ignore)
            inputs, column = [j for j, r in enumerate(roles) if r == "input"], roles.index("target")
            X, targets = table.read(inputs, column)
            found, remarks = {"roles": tuple(roles)}, table.remarks
            if table.names:
                found["columns"] = tuple(table.names[j] for j in inputs)
                found["target"] = table.names[column]
        assert targets is not None
        y, classes, choices = encode(targets, task)
    return Dataset(X, y, classes, path.name, remarks=(*remarks, *choices), **found)


def load_like(
    like: Dataset,
    source: Source,
    *,
    with_target: bool = True,
    header: bool | None = None,
    decimal: str | None = None,
) -> Dataset:
    """More rows for a data set: the same inputs in the same order, and the same class indices.

    Columns are matched by name where both sides have names. Without `with_target`, `y` is nan.
    """
    remarks: list[str] = []
    if isinstance(source, str) and source in NAMED:
        other = NAMED[source]()
        X = other.X
        targets: Targets | None = Targets(list(other.classes), other.y, lambda i: f"row {i + 1}")
    else:
        with _opened(source, "test") as (path, content):
            if arrays.is_npz(content) or arrays.is_idx(content):
                part = "test" if _has_test_arrays(content) else "train"
                names = arrays.npz_names(content, part)[2] if arrays.is_npz(content) else []
                name = like.target if like.target in names and part == "train" else None
                X, _, targets = _arrays(path, content, part, name, with_target)
            else:
                table = Table(content, header, decimal, like.columns)
                X, targets = table.read(*table.match(like, with_target))
                remarks = table.remarks
    with _blaming(source):
        if X.shape[1] != like.X.shape[1]:
            raise ValueError(
                f"it has {X.shape[1]:,} inputs, but the training data has {like.X.shape[1]:,}"
            )
        y = encode_like(targets, like) if targets and with_target else np.full(len(X), np.nan)
    return replace(like, X=X, y=y, name=Path(source).name, remarks=tuple(remarks))


def load_split(
    source: Source, test: Source | None = None, *, seed: int = 0, **options: Any
) -> tuple[Dataset, Dataset]:
    """(training rows, test rows), with the `options` of `load`.

    The test rows come from `test`, else from the source's own test set, else they are a fifth of
    the rows. With under ten rows, as in a truth table, one Dataset is returned as both.
    """
    data = load(source, **options)
    is_name = isinstance(source, str) and source in NAMED
    if test is None and source == "mnist":
        return data.take(slice(MNIST_TRAINING_ROWS)), data.take(slice(MNIST_TRAINING_ROWS, None))
    if test is None and not is_name and _has_test_set(Path(source).expanduser()):
        test = source
    if test is not None:
        reading = {key: options.get(key) for key in ("header", "decimal")}
        return data, load_like(data, test, with_target=True, **reading)
    return (data, data) if len(data) < FEWEST_TO_SPLIT else split(data, seed=seed)


def _has_test_set(path: Path) -> bool:
    if path.is_dir():
        return arrays.idx_in(path, "test") is not None
    return path.suffix.lower() == ".npz" and _has_test_arrays(read_bytes(path))


def _has_test_arrays(content: bytes) -> bool:
    return arrays.is_npz(content) and arrays.npz_names(content, "test")[0] is not None


def _arrays(
    path: Path, content: bytes, part: str, target: Column | None, with_target: bool
) -> tuple[Array, tuple[int, ...], Targets | None]:
    if arrays.is_npz(content):
        X, y = arrays.read_npz(content, part, None if target is None else str(target), with_target)
    else:
        X, y = arrays.read_idx(path, content, with_target)
    X, shape = arrays.as_inputs(X)
    return X, shape, None if y is None else arrays.as_targets(y, len(X))


@contextmanager
def _opened(source: Source, part: str) -> Iterator[tuple[Path, bytes]]:
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(
            f"there is no file {os.fspath(source)!r}, and no data set of that name. "
            f"The names are {', '.join(NAMED)}"
        )
    if path.is_dir():
        if (images := arrays.idx_in(path, part)) is None:
            raise IsADirectoryError(f"{source} is a folder with no IDX images in it. Name a file")
        path = images
    with _blaming(path):
        yield path, read_bytes(path)


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    """Put the file's name before whatever is found wrong with it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{os.fspath(source)}: {error}") from error
