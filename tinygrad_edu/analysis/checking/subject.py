"""The user's function, set up to be run many times on nudged leaves and to leave no trace."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.arrays import Data, freeze, snapshot
from ...engine.conversion import holds_values, to_numbers, uneven_branches
from ...engine.graph import nodes_of
from ...engine.mode import switched
from ...engine.node import next_serial
from ...engine.op import Op
from ...engine.ops.layout import flatten, join
from ...engine.ops.noise import rewinding_noise
from ...engine.source import SourceLine, user_frame
from ...engine.value import Value, as_value
from ...nn import Module
from ...support.trees import leaves, map_leaves, subscripts
from .calls import in_float64

_STATE = ("raw", "raw_grad", "used_by", "hooks", "op")


def named_by(f: Callable[..., Any]) -> list[Any]:
    """`f` itself, and the things outside it that its code names."""
    named = [f, getattr(f, "__self__", None)]
    with suppress(TypeError, ValueError):  # not every callable is a plain function
        variables = inspect.getclosurevars(f)
        named += [*variables.nonlocals.values(), *variables.globals.values()]
    return named


@contextmanager
def random_state_kept(f: Callable[..., Any]) -> Iterator[None]:
    """Put back NumPy's and Python's random state, and that of the generators that `f` names."""
    with ExitStack() as undo:
        for source in [np.random, random, *named_by(f)]:
            if isinstance(source, np.random.Generator):
                undo.callback(setattr, source.bit_generator, "state", source.bit_generator.state)
            elif source is np.random or isinstance(source, np.random.RandomState):
                undo.callback(source.set_state, source.get_state(legacy=False))
            elif source is random or type(source) is random.Random:
                undo.callback(source.setstate, source.getstate())
        yield


def values_in(thing: Any) -> Iterator[Value]:
    """The Values that `thing` is or holds, in modules, lists, tuples and dicts."""
    met: set[int] = set()
    stack = [thing]
    while stack:
        if id(thing := stack.pop()) in met:
            continue
        met.add(id(thing))
        if isinstance(thing, Value):
            yield thing
        elif isinstance(thing, Module):
            yield from thing.parameters()
        elif isinstance(thing, list | tuple | dict):
            stack += reversed(thing.values() if isinstance(thing, dict) else thing)


def _kind_of(given: Any) -> str:
    """NumPy's letter for the kind of numbers in an input, or "O" for one to pass on as it is."""
    if holds_values(given) or isinstance(given, Module):
        return "O"
    to_numbers(given)  # it refuses what is no number
    kind: str = np.asarray(given).dtype.kind
    return "f" if kind == "O" else kind


def argument_names(f: Callable[..., Any], n: int) -> list[str]:
    names: list[str] = []
    with suppress(TypeError, ValueError):
        kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = [p.name for p in inspect.signature(f).parameters.values() if p.kind in kinds]
    return [names[i] if i < len(names) else f"input {i}" for i in range(n)]


def as_one_value(result: Any) -> Value:
    """The result of `f`, with several results laid end to end."""
    if result is None:
        raise TypeError("the function returned nothing. Is a `return` missing?")
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list) and holds_values(result):
        return as_value(join([flatten(as_one_value(part)) for part in result], 0))
    return as_value(result)


class Subject:
    """`f` with its inputs. Every Value older than the check is a leaf to it, and can be nudged."""

    def __init__(self, f: Callable[..., Any], given: Sequence[Any]) -> None:
        self.f, self.given = f, given
        self.inputs: list[Any] = []
        self.start = next_serial()
        self.point: dict[Value, Data] = {}  # the numbers of each leaf, in float64
        self.cuts: list[tuple[Value, str]] = []  # where numbers left the graph, and how
        self.whole: set[Value] = set()  # the inputs that were given as integers
        self.only_selects: set[Value] = set()  # masks, labels and indices
        self._found: dict[Value, list[Any]] = {}
        self._written: list[tuple[Any, Any]] = []
        for value in values_in(named_by(f)):  # `f` may begin by clearing their gradients
            self._remember(value)

    def _remember(self, value: Value) -> None:
        if value not in self._found:
            self._found[value] = [getattr(value, name) for name in _STATE]
            for array in (value.raw, value.raw_grad):
                if isinstance(array, np.ndarray) and array.flags.writeable:
                    self._written.append((array, array.copy()))

    def keep(self, value: Value) -> None:
        """Take an older Value as a leaf, and remember how it was found."""
        if value.serial < self.start and value not in self.point:
            self._remember(value)
            self.point[value] = in_float64(snapshot(value.raw))

    def restore(self) -> None:
        for value, state in self._found.items():
            value.raw, value.raw_grad, value.used_by, value.hooks, value.op = state

    def close(self) -> None:
        self.restore()
        for array, numbers in self._written:
            array[...] = numbers

    def explore(self, wrt: Sequence[Value]) -> None:
        """Run `f` once, to find every Value that it touches, even behind `.data` or `detach`."""
        names = argument_names(self.f, len(self.given))
        raw = [i for i, x in enumerate(self.given) if next(values_in(x), None) is None]
        kinds = {i: {*map(_kind_of, leaves(self.given[i], uneven_branches))} for i in raw}
        integers = [i for i in raw[::-1] if kinds[i] & {"i", "u"}]
        first_error = None
        # Integers are numbers like any other, unless `f` needs them as an index or a size.
        for plain in (
            chosen for n in range(len(integers) + 1) for chosen in combinations(integers, n)
        ):
            self.whole = set()
            self.inputs = [
                map_leaves(
                    partial(self._as_input, "f" if i in plain else "fiu", names[i]),
                    x,
                    uneven_branches,
                )
                if i in raw
                else x
                for i, x in enumerate(self.given)
            ]
            self.start, self.point, self.cuts = next_serial(), {}, []
            try:
                return self._explore(wrt)
            except (TypeError, IndexError) as error:
                first_error = first_error or error
                self.close()
        assert first_error is not None
        raise first_error

    def _as_input(self, kinds: str, name: str, path: tuple[Any, ...], given: Any) -> Any:
        """`given` as a Value, if its numbers are of one of these kinds."""
        name += subscripts(path)
        if (kind := _kind_of(given)) not in kinds:
            return given
        value = Value(in_float64(to_numbers(given)), name)
        if kind != "f":
            self.whole.add(value)
        return value

    def _explore(self, wrt: Sequence[Value]) -> None:
        seen: set[Value] = set()

        def keep_behind(root: Value) -> None:
            stack = [root]
            while stack:
                if (node := stack.pop()) not in seen:
                    seen.add(node)
                    self.keep(node)
                    stack += node.inputs if node.serial >= self.start else ()

        def on_read(value: Value, how: str) -> None:
            keep_behind(value)
            if how == "backward()":
                for node in nodes_of(value):
                    if node.serial < self.start:
                        self._remember(node)
            elif how != ".grad":
                frame = user_frame()
                self.cuts.append(
                    (value, f"{how} ({SourceLine(frame.f_code.co_filename, frame.f_lineno)})")
                )

        for value in values_in([*self.inputs, *wrt]):
            self.keep(value)
        with rewinding_noise(), switched(recording=True, on_read=on_read):
            root = as_one_value(self.f(*self.inputs))
        keep_behind(root)
        self.close()

        self._follow(root)

    def _follow(self, root: Value) -> None:
        """Find where the graph is cut, and which leaves do no more than choose among others."""
        selecting: set[Value] = set()
        carrying = {root}
        for node in reversed(nodes_of(root, since=self.start)):
            if node.op is None or node.serial < self.start:
                continue
            for i, source in enumerate(node.inputs):
                if node not in carrying or self._selects(node.op, i, source):
                    selecting.add(source)
                    continue
                carrying.add(source)
                is_cut = node.op is ops.detach or (node.op.has_rule(i) and not node.requires_grad)
                if is_cut and source.requires_grad:
                    how = "detach" if node.op is ops.detach else "no_grad"
                    self.cuts.append((source, f"{how} ({node.line})"))
        self.only_selects = {
            x for x in selecting - carrying if x in self.point and np.all(self.point[x] % 1 == 0)
        }

    def _selects(self, op: Op, i: int, source: Value) -> bool:
        if op.has_rule(i) or op is ops.detach:
            return False
        if op.kind != "custom" or source in self.whole:
            return True
        # A user's rule of None may stand for a mask, or may have been left out by mistake.
        return source.size > 1 and bool(np.isin(source.raw, (0, 1)).all())

    @contextmanager
    def at(self, numbers: Mapping[Value, Data]) -> Iterator[None]:
        """Give the leaves their float64 numbers, or else `numbers`, for the length of a block."""
        for value, own in self.point.items():
            value.raw, value.raw_grad, value.op = numbers.get(value, own), None, None
        try:
            with rewinding_noise(), switched(recording=True, on_read=None):
                yield
        finally:
            self.restore()

    def call(self) -> Value:
        return as_one_value(self.f(*self.inputs))

    def result(self, numbers: Mapping[Value, Data]) -> Data:
        with self.at(numbers):
            return snapshot(self.call().raw)

    def is_repeatable(self, times: int) -> bool:
        first = self.result({})
        return all(np.array_equal(first, self.result({}), equal_nan=True) for _ in range(times))


def unpacked(leaves: Sequence[Value], x: Any) -> dict[Value, Data]:
    """Share a flat vector out among the leaves."""
    numbers, start = {}, 0
    for leaf in leaves:
        shape, size = leaf.shape, leaf.size
        numbers[leaf] = freeze(x[start : start + size].reshape(shape)) if shape else x.item(start)
        start += size
    return numbers


def packed(parts: Sequence[Data]) -> Any:
    return np.concatenate([np.ravel(part) for part in parts], dtype=float)
