"""Which line of the user's code made a node."""

from __future__ import annotations

import linecache
import os
import sys
from functools import cache, lru_cache
from types import CodeType, FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_COMMAND = _PACKAGE + "cli" + os.sep  # the command is a user of the library like any other


class SourceLine(NamedTuple):
    path: str
    number: int

    @property
    def text(self) -> str:
        return linecache.getline(self.path, self.number).strip()

    def __str__(self) -> str:
        in_notebook = "ipykernel_" in self.path or self.path.startswith("<ipython-input")
        return f"{'cell' if in_notebook else os.path.basename(self.path)}:{self.number}"


USER_FILES: set[str] = set()  # those met so far; looking one up is quicker than testing it


@cache
def in_library(path: str) -> bool:
    return path.startswith(_PACKAGE) and not path.startswith(_COMMAND)


def user_frame() -> FrameType:
    """The innermost running frame that is not the library's."""
    frame = sys._getframe(2)
    while (path := frame.f_code.co_filename) not in USER_FILES:
        if not in_library(path):
            USER_FILES.add(path)
        elif (outer := frame.f_back) is None:
            break
        else:
            frame = outer
    return frame


def user_site() -> tuple[CodeType, int]:
    frame = user_frame()
    return frame.f_code, frame.f_lasti


def locate(code: CodeType, offset: int) -> SourceLine:
    """Nodes keep a bytecode offset, which is free to read; the line is found when asked for."""
    return SourceLine(code.co_filename, _line_numbers(code)[max(offset, 0) // 2])


@lru_cache(maxsize=256)
def _line_numbers(code: CodeType) -> list[int]:
    return [line or code.co_firstlineno for line, *_ in code.co_positions()]
