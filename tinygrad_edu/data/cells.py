"""What the text of one cell means: a number, a name, or a gap."""

from __future__ import annotations

import math
import re
import unicodedata

_GAPS = {"na", "n/a", "nan", "-nan", "null", "none", "<na>", "?", "-", "."}
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_TRUTH = {"true": 1.0, "false": 0.0}


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    digits = rf"(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[+-]?(?:{digits})(?:[eE][+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def tidy(cell: str) -> str:
    """One spelling for text that looks the same: accents composed, and single spaces."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def folded(cell: str) -> str:
    """What is left of a name without its case, letter width and invisible characters."""
    letters = unicodedata.normalize("NFKC", tidy(cell)).casefold()
    return "".join(c for c in letters if unicodedata.category(c) != "Cf")


def to_number(cell: str, mark: str = ".") -> float | None:
    """The number in a cell whose decimal mark is `mark`, or None.

    >>> to_number("1.234,5", ","), to_number("1,234.5"), to_number("1,5")
    (1234.5, 1234.5, None)
    """
    text = tidy(cell).replace("−", "-")
    if not _NUMBER[mark].fullmatch(text):
        return None
    number = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
    return number if math.isfinite(number) else None


def to_input(cell: str, mark: str) -> float | None:
    """Like `to_number`, with True and False as 1 and 0."""
    return _TRUTH.get(cell.strip().lower(), to_number(cell, mark))


def marks_that_fit(cell: str) -> list[str]:
    """The decimal marks with which the cell is a number. Both fit 12, and also 1,234."""
    return [mark for mark in _NUMBER if to_number(cell, mark) is not None]


def is_number(cell: str) -> bool:
    return cell.isdecimal() or to_input(cell, ".") is not None or to_input(cell, ",") is not None


def is_gap(cell: str) -> bool:
    """Whether the cell is one of the usual ways to write that a value is missing."""
    return cell.strip().lower() in _GAPS or bool(SPREADSHEET_ERROR.fullmatch(cell.strip()))


def quoted(cell: str) -> str:
    """A cell for a message: short, and on one line."""
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")


def listed(cells: list[str] | tuple[str, ...], most: int = 8) -> str:
    more = f" and {len(cells) - most:,} more" if len(cells) > most else ""
    return ", ".join(map(quoted, cells[:most])) + more
