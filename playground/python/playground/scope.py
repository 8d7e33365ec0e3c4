"""The variables of a program that the playground runs, and the library's tools applied to them."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from typing import Any

import tinygrad_edu as tg
from tinygrad_edu import Value


def quote(filename: str, source: str) -> None:
    """Let tracebacks and the walkthrough show the lines of a source that is in no file."""
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)


class Scope:
    def __init__(self, filename: str, source: str) -> None:
        self.filename = filename
        self.variables: dict[str, Any] = {"__name__": "__main__"}
        quote(filename, source)

    def call(self, tool: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Call `tool` as if from the program: the tools name nodes by their caller's variables."""
        given = {"_tool": tool, "_args": args, "_options": options}
        return eval("_tool(*_args, **_options)", self.variables, given)

    def chain_rule(self, result: Value, node: Value, index: list[int]) -> dict[str, Any]:
        explanation = self.call(tg.explain, result, node, index=tuple(index) or None)
        return {"total": explanation.total, "text": str(explanation), "latex": explanation.latex()}

    def walkthrough(self, result: Value) -> str:
        return str(self.call(tg.walkthrough, result).html)
