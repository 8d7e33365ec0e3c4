"""Everything that a function can reach from outside, and a quick test that none of it has changed.

A trace bakes in the numbers, arrays and objects that it met. So before each compiled step, one
generated expression checks them all, and any change leads to a new trace.
"""

from __future__ import annotations

import dis
import functools
import io
import operator
import pickle
import random
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import groupby
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from .. import nn
from ..engine.op import Op
from ..engine.source import _PACKAGE
from ..engine.value import Value
from ..nn import Module, Optimizer

_MISSING = object()
_UNCHANGING = (int, float, complex, str, bytes, type(None), range, slice, np.generic, np.dtype)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_LOOKS_UP_BY_TEXT = {"getattr", "vars", "__dict__", "asdict", "attrgetter"}
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_LONGEST_SPELLED_OUT = 8


class Watch:
    def __init__(self, roots: Mapping[str, Any], optimizer: Optimizer) -> None:
        # Only attributes that some code mentions are watched, and watching turns up more code.
        self._words: set[str] = {"forward", "__call__"}
        known = -1
        while known != len(self._words):
            known = len(self._words)
            self._scan(roots, optimizer)
        self.holds: Callable[[], bool] = self._compiled([test for _, test in self._tests])

    def _scan(self, roots: Mapping[str, Any], optimizer: Optimizer) -> None:
        self._tests: list[tuple[str, str]] = []  # what is watched, and the expression that tests it
        self._kept: dict[str, Any] = {"MISSING": _MISSING, "is_": operator.is_, "np": np}
        self._met: dict[int, Any] = {}
        self._generators: list[tuple[str, Any, bytes]] = []
        self.names: dict[Value, str] = {}
        self.arrays: dict[str, Any] = {}
        self.tallies: set[str] = set()  # counters and logs that the function only adds to
        self.iterators: list[str] = []
        self._queue = deque([*roots.items(), ("np.random", np.random), ("random", random)])
        self._visit_queue()
        self._optimizer(optimizer)  # last, so that a parameter keeps the name the user knows it by
        self._visit_queue()

    def _visit_queue(self) -> None:
        while self._queue:
            name, thing = self._queue.popleft()
            if not isinstance(thing, _UNCHANGING) and id(thing) not in self._met:
                self._met[id(thing)] = thing
                self._visit(name, thing)

    def changed(self) -> str | None:
        """The name of something that has changed since the watch began."""
        if self.holds():
            return None
        return next(name for name, test in self._tests if not self._compiled([test])())

    def covers(self, things: Iterable[Any]) -> bool:
        return all(id(thing) in self._met for thing in things)

    def drawn_from(self) -> str | None:
        """The name of a random generator that has been used since the watch began."""
        return next((name for name, rng, then in self._generators if _state(rng) != then), None)

    def _compiled(self, tests: list[str]) -> Callable[[], bool]:
        # The text holds only names made here. Every object of the user's is passed by reference.
        check = eval(f"lambda: {' and '.join(tests)}", self._kept)

        def holds() -> bool:
            try:
                return check()  # type: ignore[no-any-return]
            except (AttributeError, LookupError, ValueError):  # it has been deleted
                return False

        return holds

    def _test(self, name: str, template: str, *things: Any) -> None:
        keys = [f"k{len(self._kept) + i}" for i in range(len(things))]
        self._kept.update(zip(keys, things, strict=True))
        self._tests.append((name, template.format(*keys)))

    def _entry(self, name: str, holder: Mapping[Any, Any], key: Any) -> None:
        found = holder.get(key, _MISSING)
        self._test(name, "{}.get({}, MISSING) is {}", holder, key, found)
        if found is not _MISSING:
            self._queue.append((name, found))

    def _optimizer(self, optimizer: Optimizer) -> None:
        """Its settings are baked in. Its learning rate and state are read at every step."""
        self._test("the optimiser", "len({}) == {}", vars(optimizer), len(vars(optimizer)))
        for key in (
            "momentum",
            "nesterov",
            "weight_decay",
            "betas",
            "eps",
            "max_norm",
            "parameters",
        ):
            if key in vars(optimizer):
                self._entry(f"optimizer.{key}", vars(optimizer), key)

    def _visit(self, name: str, thing: Any) -> None:
        if isinstance(thing, Value):
            self._value(name, thing)
        elif isinstance(thing, FunctionType):
            self._function(name, thing)
        elif isinstance(thing, MethodType):
            self._queue += [(name, thing.__func__), (name, thing.__self__)]
        elif isinstance(thing, BuiltinMethodType):
            self._queue.append((name, thing.__self__))
        elif isinstance(thing, functools.partial):
            self._queue += [(name, thing.func), (name, thing.args), (name, thing.keywords)]
        elif isinstance(thing, Op):
            self._queue += [(name, f) for f in (thing.forward, *thing.rules)]
        elif isinstance(thing, _GENERATORS) or thing is np.random or thing is random:
            self._generators.append((name, thing, _state(thing)))
        elif isinstance(thing, ModuleType):
            if _is_users(getattr(thing, "__file__", None)):
                self._attributes(name, vars(thing))
        elif isinstance(thing, type):
            self._class(name, thing)
        elif hasattr(type(thing), "__array__") and not isinstance(thing, Module):
            self.arrays[name] = np.asarray(thing)
            same = "np.asarray({0}).tobytes() == {1} and np.shape({0}) == {2}"
            self._test(name, same, thing, self.arrays[name].tobytes(), np.shape(thing))
        elif isinstance(thing, dict | MappingProxyType):
            self._items(name, thing.keys(), [])
            self._items(name, thing.values(), [f"{name}[{key!r}]" for key in thing])
        elif isinstance(thing, list | tuple | deque | set | frozenset):
            self._items(name, thing, (f"{name}[{i}]" for i in range(len(thing))))
        else:
            self._instance(name, thing)

    def _value(self, name: str, value: Value) -> None:
        self.names[value] = name
        if value.op is None:  # its numbers are read at every step
            same = "{0}.requires_grad is {1} and {0}.hooks is {2}"
            self._test(name, same, value, value.requires_grad, value.hooks)
            if value.shape:
                self._test(name, "{}.raw.dtype == {}", value, value.dtype)

    def _items(self, name: str, items: Any, names: Iterable[str]) -> None:
        now = tuple(items)
        if isinstance(items, list) and len(now) <= _LONGEST_SPELLED_OUT:
            self._test(name, "len({}) == {}", items, len(now))
            for i, item in enumerate(now):
                self._test(name, "{}[{}] is {}", items, i, item)
        elif not isinstance(items, tuple | frozenset):
            self._test(name, "len({0}) == len({1}) and all(map(is_, {0}, {1}))", items, now)
        self._queue.extend(zip(names, now, strict=False))

    def _function(self, name: str, function: FunctionType) -> None:
        code = function.__code__
        reads = set(code.co_freevars)  # a library's wrapper, as from `grad`, may hold the user's
        if _is_users(code.co_filename):
            reads = self._users_code(code, function.__globals__)
            self._queue += [(name, function.__defaults__), (name, function.__kwdefaults__)]
            self._attributes(name, vars(function))
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if key in reads and not repr(cell).endswith("empty>"):
                self._test(key, "{}.cell_contents is {}", cell, cell.cell_contents)
                self._queue.append((key, cell.cell_contents))

    def _users_code(self, code: CodeType, its_globals: dict[str, Any]) -> set[str]:
        """Watch the globals and modules that `code` reads. Returns the outer names read."""
        reads: set[str] = set()
        tallies: set[str] = set()
        for inner in _with_nested(code):
            texts = [c for c in inner.co_consts if isinstance(c, str)]
            self._words.update(inner.co_names, texts)
            self._queue += [(n, sys.modules[n]) for n in inner.co_names if n in sys.modules]
            reads.update(texts if "globals" in inner.co_names else ())
            for variable, is_tally in _loads(inner):
                (tallies if is_tally else reads).add(variable)
        self.tallies.update(tallies - reads)
        for key in sorted(reads - set(code.co_freevars)):
            self._entry(key, its_globals, key)
        return reads

    def _attributes(self, name: str, holder: Mapping[str, Any], also: Container[str] = ()) -> None:
        by_text = not self._words.isdisjoint(_LOOKS_UP_BY_TEXT)
        for key, thing in list(holder.items()):
            special = key.startswith("__")
            is_operator = special and isinstance(thing, FunctionType) and key != "__init__"
            if key in also or key in self._words or is_operator or (by_text and not special):
                self._entry(f"{name}.{key}", holder, key)

    def _class(self, name: str, kind: type) -> None:
        for base in kind.__mro__:
            if _is_users_class(base):
                self._attributes(base.__name__, vars(base))

    def _instance(self, name: str, thing: Any) -> None:
        kind = type(thing)
        self._queue.append((name, kind))
        if isinstance(thing, property | staticmethod | classmethod):
            self._queue.append((name, getattr(thing, "fget", None) or thing.__func__))  # type: ignore[union-attr]
        elif hasattr(thing, "__dict__"):
            self._test(name, "len({}) == {}", vars(thing), len(vars(thing)))
            self._attributes(name, vars(thing), _read_by_library(thing))
        for key in sorted(self._words):
            if isinstance(getattr(kind, key, None), MemberDescriptorType) and hasattr(thing, key):
                self._slot(name, thing, key)
        if isinstance(thing, Iterator) and not isinstance(thing, io.IOBase):
            self.iterators.append(name)
        self._queue.append((name, getattr(thing, "__dict__", {}).get("__wrapped__")))

    def _slot(self, name: str, thing: Any, key: str) -> None:
        found = getattr(thing, key)
        if found is getattr(thing, key):  # types written in C may make a new object every time
            self._test(f"{name}.{key}", "getattr({}, {}) is {}", thing, key, found)
            self._queue.append((f"{name}.{key}", found))


def _read_by_library(thing: Any) -> set[str]:
    """The attributes of a module that the library's own code may read."""
    if not isinstance(thing, Module):
        return set()
    if any(
        base is not Module and base.__module__.startswith(nn.__name__)
        for base in type(thing).__mro__
    ):
        return set(vars(thing))
    paths = [path for path, _ in [*thing.named_modules(), *thing.named_state()]]
    return {"training", *(path.partition(".")[0] for path in paths)}


def _is_users(path: str | None) -> bool:
    if path is None or path.startswith("<frozen"):
        return False
    return not (path.startswith(_PACKAGE) or path.startswith(_INSTALLED))


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    if module is None or kind.__module__ == "__main__":
        return True
    return _is_users(getattr(module, "__file__", None))


def _state(rng: Any) -> bytes:
    if isinstance(rng, np.random.Generator):
        state = rng.bit_generator.state
    else:
        state = rng.get_state() if hasattr(rng, "get_state") else rng.getstate()
    return pickle.dumps(state)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _loads(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Each use of an outer variable, and whether it only keeps a tally: `n += 1`, `log.append`."""
    real = (i for i in dis.get_instructions(code) if i.opname not in ("NOP", "RESUME", "PUSH_NULL"))
    for _, on_line in groupby(real, key=lambda i: i.positions and i.positions.lineno):
        line = list(on_line)
        for position, instruction in enumerate(line):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                after = [i.argrepr for i in line[position + 1 :]]
                on_attribute = any("ATTR" in i.opname or "METHOD" in i.opname for i in line)
                counts = position == 0 and "+=" in after and "1" in after and not on_attribute
                appends = bool(after) and line[position + 1].argval == "append"
                yield instruction.argval, counts or appends
