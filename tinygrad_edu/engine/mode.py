"""The circumstances in which ops run. Each thread and each async task has its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any


@dataclass(slots=True, eq=False)
class ModuleCall:
    """One call of a module, and the call of the module that made it."""

    module: Any
    outer: ModuleCall | None


@dataclass(slots=True)
class Mode:
    recording: bool = True
    call: ModuleCall | None = None
    # Set while code is traced: told whenever numbers leave the graph, as in `.data` or an `if`.
    on_read: Callable[[Any, str], None] | None = None
    # Inside one of the library's own modules: where the user called it, found once for all nodes.
    site: tuple[CodeType, int] | None = None


_ORDINARY = Mode()
MODE: ContextVar[Mode] = ContextVar("mode", default=_ORDINARY)
current_mode = MODE.get


@contextmanager
def switched(**changes: Any) -> Iterator[None]:
    token = MODE.set(replace(current_mode(), **changes))
    try:
        yield
    finally:
        MODE.reset(token)


def no_grad() -> AbstractContextManager[None]:
    """Compute without recording a graph, in a `with` block or as a decorator."""
    return switched(recording=False)


def tracing() -> bool:
    return current_mode().on_read is not None
