"""A text file, a workbook or an ARFF file as lines of text, so that one reader serves all."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from typing import NamedTuple

from .cells import quoted
from .dataset import extra
from .files import check_bytes, is_workbook


class Sheet(NamedTuple):
    text: str
    separator: str | None = None  # these three are given where the format declares them
    header: bool | None = None
    word_columns: tuple[int, ...] = ()
    remarks: tuple[str, ...] = ()


def sheet_of(content: bytes) -> Sheet:
    if is_workbook(content):
        return _from_workbook(content)
    advice = "Save the table as CSV UTF-8, or as .xlsx"
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"row {row} is not UTF-8 text. {advice}") from error
    if "\0" in text:  # pandas would end the cell there, without a word
        row = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"row {row} has a NUL character. {advice}")
    return _from_arff(text) if re.search(r"(?im)^ *@relation\s", text) else Sheet(text)


def _from_workbook(content: bytes) -> Sheet:
    extra("openpyxl", "reading a workbook")
    try:
        check_bytes(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).filelist))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its styles
            sheets = extra("pandas", "reading a table").read_excel(
                io.BytesIO(content), None, header=None, dtype=str, na_filter=False
            )
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own kinds
        raise ValueError(f"this workbook cannot be read ({error}). Save it as CSV") from error
    name = max(sheets, key=lambda name: sheets[name].size)
    remarks = (f"read the largest sheet, {quoted(name)}",) if len(sheets) > 1 else ()
    text = sheets[name].to_csv(header=False, index=False, lineterminator="\n")
    return Sheet(text, ",", remarks=remarks)


def _from_arff(text: str) -> Sheet:
    arff = extra("arff", "reading an ARFF file")
    # The library would cut the fractions that Weka allows off an "integer", and knows no dates.
    text = re.sub(r"(?im)^(@attribute.*\s)integer\s*$", r"\1real", text)
    text = re.sub(r"""(?im)^(@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*""", r"\1string", text)
    try:
        found = arff.loads(text)
    except arff.ArffException as error:
        raise ValueError(f"this ARFF file cannot be read: {error}") from error
    names = [name for name, _ in found["attributes"]]
    nominal = tuple(j for j, (_, kind) in enumerate(found["attributes"]) if isinstance(kind, list))
    frame = extra("pandas", "reading a table").DataFrame(found["data"], columns=names)
    return Sheet(frame.to_csv(index=False, lineterminator="\n"), ",", True, nominal)
