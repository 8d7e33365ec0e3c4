"""Arrays in binary files: NumPy's .npz, and the IDX files that MNIST comes in."""

from __future__ import annotations

import io
import math
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..support.arrays import Array, first_index
from .cells import quoted_list
from .column import Column
from .files import check_bytes, check_shape, is_workbook, read_bytes

_INPUTS = ("x", "data", "images", "features", "inputs", "arr_0")
_TARGETS = ("y", "target", "targets", "labels", "label", "arr_1")
_IDX_TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def is_npz(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04") and not is_workbook(content)


def is_idx(content: bytes) -> bool:
    return len(content) >= 4 and content[:2] == b"\0\0" and content[2] in _IDX_TYPES


def npz_names(content: bytes, part: str) -> tuple[str | None, str | None, list[str]]:
    """The arrays with the inputs and the targets of `part` ("train" or "test"), then all names."""
    with _archive(content) as archive:
        names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise ValueError("this zip archive has no arrays. Unpack it, or save its table as CSV")
    by_key = {name.lower(): name for name in names}

    def first_of(words: tuple[str, ...]) -> str | None:
        keys = [f"{word}_{part}" for word in words] + [f"{part}_{word}" for word in words]
        if part == "train":
            keys += words
        return next((by_key[key] for key in keys if key in by_key), None)

    return first_of(_INPUTS), first_of(_TARGETS), names


def has_test_set(content: bytes) -> bool:
    return is_npz(content) and npz_names(content, "test")[0] is not None


def read(
    path: Path, content: bytes, part: str, target: str, with_target: bool
) -> tuple[Array, tuple[int, ...], Array]:
    """The rows of inputs, the shape of the pictures that they were, and the targets if wanted."""
    if is_idx(content):
        if (X := _idx_array(content)).ndim < 2:
            raise ValueError("this IDX file holds labels. Pass the file of images beside it")
        return *_as_inputs(X), _idx_labels(path) if with_target else np.empty(0)
    x_name, y_name, names = npz_names(content, part)
    y_name = target or y_name
    if x_name is None or (with_target and y_name not in names):
        wanted = f"X and {target or 'y'}" if with_target else "X"
        raise ValueError(f"it needs arrays named {wanted}, but has {quoted_list(names)}")
    X = _member(content, x_name)
    return *_as_inputs(X), _member(content, str(y_name)) if with_target else np.empty(0)


def _member(content: bytes, name: str) -> Array:
    """One array of an .npz file. Its stated size is checked before anything is inflated."""
    npy = np.lib.format
    with _archive(content) as archive, archive.open(name + ".npy") as file:
        check_bytes(archive.getinfo(name + ".npy").file_size)
        is_old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise ValueError(
                f"{name} holds pickled Python objects, and loading those could run code. "
                "Save it with .astype(float) or .astype(str)"
            )
        _check_size(shape, dtype)
        file.seek(0)
        return np.asarray(npy.read_array(file, allow_pickle=False))


@contextmanager
def _archive(content: bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield archive
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # zipfile, its codecs and NumPy's parser each have their own kinds
        raise ValueError(f"this .npz file is truncated or damaged ({error})") from error


def _idx_labels(path: Path) -> Array:
    """The labels from the file beside the images."""
    name = re.sub(r"idx\d", "idx1", path.name.replace("images", "labels")).removesuffix(".gz")
    for labels in (path.with_name(name), path.with_name(name + ".gz")):
        if "images" in path.name and labels.is_file():
            try:
                return _idx_array(read_bytes(labels))
            except ValueError as error:
                raise ValueError(f"its labels, {labels.name}: {error}") from error
    raise ValueError(
        "its labels are missing. They belong beside it, in a file with 'labels' in place of "
        "'images' in its name, as train-labels-idx1-ubyte.gz is to train-images-idx3-ubyte.gz"
    )


def idx_in(folder: Path, part: str) -> Path | None:
    """The file of training or test images in a folder that is laid out like MNIST's."""
    word = "train" if part == "train" else "t10k|test"
    found = [
        p for p in folder.iterdir() if re.search(rf"({word})-images.idx", p.name) and p.is_file()
    ]
    if len({p.name.removesuffix(".gz") for p in found}) > 1:
        raise ValueError(f"{folder} has several sets of images. Name the file that you mean")
    return min(found, default=None)


def _idx_array(content: bytes) -> Array:
    if not is_idx(content) or not content[3] or len(content) < (start := 4 + 4 * content[3]):
        raise ValueError("this is not a whole IDX file")
    shape = struct.unpack(f">{content[3]}I", content[4:start])
    dtype = np.dtype(_IDX_TYPES[content[2]])
    _check_size(shape, dtype)
    if len(content) - start != math.prod(shape) * dtype.itemsize:
        raise ValueError(
            f"this IDX file is truncated or damaged: it states shape {shape}, "
            f"but has {len(content) - start:,} bytes of numbers"
        )
    return np.frombuffer(content, dtype, offset=start).reshape(shape)


def _check_size(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> None:
    check_shape(math.prod(shape[:1]), math.prod(shape[1:]))
    check_bytes(math.prod(shape) * dtype.itemsize)


def _as_inputs(X: Array) -> tuple[Array, tuple[int, ...]]:
    """Rows of floats, and the shape of the pictures that they were, if they were."""
    if X.dtype.kind not in "fiub" or not X.ndim or not X.size:
        raise ValueError(
            f"the inputs must be rows of real numbers, not {X.dtype} of shape {X.shape}"
        )
    shape = tuple(n for n in X.shape[1:] if n > 1)
    is_picture = len(shape) >= 2 and min(shape[:2]) >= 8 and shape[2:] in ((), (3,))
    rows = X.reshape(len(X), -1).astype(np.result_type(X.dtype, np.float32), copy=False)
    if not (finite := np.isfinite(rows)).all():
        i, j = first_index(~finite)
        raise ValueError(f"row {i + 1}, column {j + 1}: {rows[i, j]} is not a finite number")
    return rows, shape if is_picture else ()


def as_targets(y: Array, n: int) -> Column:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.dtype.kind in "fiub" and _is_one_hot(y):
        y = y.argmax(axis=1)
    if y.shape != (n,) or y.dtype.kind not in "fiubUS":
        raise ValueError(
            f"{n:,} rows of inputs need {n:,} labels, numbers or one-hot rows, "
            f"but the targets are {y.dtype} of shape {y.shape}"
        )
    cells = [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in y.tolist()]
    target = Column.of_text("the targets", np.arange(n) + 1, cells)
    if (missing := target.is_blank).any():
        raise ValueError(f"row {missing.argmax() + 1} of the targets marks a missing value")
    return target


def _is_one_hot(y: Array) -> bool:
    return bool(((y == 0) | (y == 1)).all() and (y.sum(axis=1) == 1).all())
