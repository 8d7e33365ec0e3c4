"""What the text of one cell means: a number, a word, or a missing value."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

from ..support.text import listed

# The ways to write that a value is missing. The second kind can also be words: NA is a region.
MISSING = re.compile(r"(?i)|\?|n/a|-?nan|null|<na>|#(N/A|[A-Z/0]+[!?])")
PERHAPS_MISSING = re.compile(r"(?i)na|n\.a\.?|none|-+|\.")
SIGN = re.compile(r"(?<![\d.,])[$€£¥₹] ?| ?[%$€£¥₹]$")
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
    """A word without its case, letter width and invisible characters."""
    letters = unicodedata.normalize("NFKC", tidy(cell))
    return "".join(c for c in letters if unicodedata.category(c) != "Cf").casefold()


def word_key(word: str) -> str:
    """Male, MALE and Male. are one word, but a and A are two codes."""
    return folded(word).rstrip(".") if len(word) > 1 else word


def to_number(cell: str, mark: str = ".") -> float | None:
    """The number in a cell whose decimal mark is `mark`, or None.

    >>> to_number("1.234,5", ","), to_number("$1,234.5"), to_number("5%"), to_number("1,5")
    (1234.5, 1234.5, 0.05, None)
    """
    text = SIGN.sub("", tidy(cell).replace("−", "-"), count=1)
    if not _NUMBER[mark].fullmatch(text):
        return None
    number = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
    return number / (100 if "%" in cell else 1) if math.isfinite(number) else None


def to_input(cell: str, mark: str) -> float | None:
    """Like `to_number`, with True and False as 1 and 0."""
    return _TRUTH.get(cell.strip().lower(), to_number(cell, mark))


def is_number(cell: str) -> bool:
    return cell.isdecimal() or to_input(cell, ".") is not None or to_input(cell, ",") is not None


def is_gap(cell: str) -> bool:
    """Whether the cell, if it stands among numbers, says that a value is missing."""
    return bool(MISSING.fullmatch(cell.strip()) or PERHAPS_MISSING.fullmatch(cell.strip()))


def quoted(cell: str) -> str:
    """A cell for a message. Unlike `repr`, it leaves the joiners of Persian or Hindi alone."""
    return f"'{tidy(cell) if len(cell) <= 100 else tidy(cell[:97]) + '...'}'"


def quoted_list(cells: Iterable[str], most: int = 8) -> str:
    return listed(map(quoted, cells), most)
