"""Opening a data file, gzipped or not, within limits that are checked before memory is spent."""

from __future__ import annotations

import gzip
import io
import zlib
from pathlib import Path

MAX_BYTES = 500_000_000  # once inflated. All of MNIST as CSV has 130 million
MAX_CELLS = 100_000_000  # all of MNIST has 55 million
MAX_ROWS = 5_000_000
MAX_COLUMNS = 50_000


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"too large: it holds more than the limit of {MAX_BYTES:,} bytes")


def check_shape(rows: int, columns: int) -> None:
    for size, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise ValueError(f"too large: it has {size:,} {what}, and the limit is {limit:,}")


def read_bytes(path: Path) -> bytes:
    """The content of a file or a pipe, inflated if it is gzipped."""
    check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    check_bytes(len(content))
    return _inflated(content) if content.startswith(b"\x1f\x8b") else content


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04") and b"xl/workbook.xml" in content


def _inflated(content: bytes) -> bytes:
    # The size that a gzip file states can be wrong, so count it first, and keep nothing.
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while file.read(1 << 20):
                check_bytes(file.tell())
            file.seek(0)
            return file.read()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"this gzip file is truncated or damaged ({error})") from error
