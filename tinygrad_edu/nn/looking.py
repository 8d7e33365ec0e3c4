"""A tool that only looks at a model leaves it as it was found."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..engine.arrays import is_writable
from ..engine.mode import current_mode, switched
from ..engine.ops.noise import rewinding_noise
from ..engine.value import Value
from ..support import trees
from .members import attributes, is_array
from .module import ALL_IN_EVAL_MODE, set_training


class Snapshot:
    """The attributes, arrays, Values and random generators of some models, to go back to.

    With `keep_logs`, a list keeps what was appended to it, unless that is arrays or Values.
    """

    def __init__(self, *models: Any, keep_logs: bool = False) -> None:
        self._keep_logs = keep_logs
        self._kept: dict[int, Any] = {}
        self._undo: list[Callable[[], object]] = []
        for model in models:
            self.add(model)

    def add(self, model: Any) -> None:
        """Take in whatever of `model` is not in the snapshot yet."""
        unseen = [getattr(model, "__self__", model)]
        while unseen:
            thing = unseen.pop()
            if not isinstance(thing, float | int | str) and id(thing) not in self._kept:
                self._kept[id(thing)] = thing
                inside = attributes(thing)
                unseen += [part for _, part in inside or ()]
                is_object = inside is not None and hasattr(thing, "__dict__")
                self._keep(thing.__dict__ if is_object and not isinstance(thing, dict) else thing)

    def _keep(self, thing: Any) -> None:
        if isinstance(thing, Value):
            self._undo.append(partial(setattr, thing, "raw", thing.raw))
            thing = thing.raw
        if is_writable(thing):
            self._undo.append(partial(np.copyto, thing, thing.copy()))
        elif isinstance(thing, dict):
            self._undo += [thing.clear, partial(thing.update, dict(thing))]
        elif hasattr(thing, "extend") and trees.branches(thing) is not None:
            self._undo.append(partial(self._refill, thing, list(thing)))
        elif hasattr(thing, "bit_generator"):
            bits = thing.bit_generator
            self._undo.append(partial(setattr, bits, "state", bits.state))

    def _refill(self, items: Any, before: list[Any]) -> None:
        added = list(items)[len(before) :]
        is_log = not any(isinstance(x, Value) or is_array(x) for x in trees.leaves(added))
        items.clear()
        items.extend(before + added if self._keep_logs and is_log else before)

    def restore(self) -> None:
        for undo in self._undo:
            undo()


@contextmanager
def before_each_module(visit: Callable[[Any], None]) -> Iterator[None]:
    """In this block, `visit` is given each module that is about to run."""
    outer = current_mode().on_call

    def on_call(module: Any) -> None:
        if outer is not None:
            outer(module)
        visit(module)

    with switched(on_call=on_call):
        yield


@contextmanager
def looking_only(*models: Any, evaluating: bool = False, keep_logs: bool = False) -> Iterator[None]:
    """On leaving, put back the state of `models`, and of every module that ran in the block.

    With `evaluating`, every module runs in eval mode.
    """
    snapshot = Snapshot(*models, keep_logs=keep_logs)
    with ExitStack() as undo, rewinding_noise(), before_each_module(snapshot.add):
        undo.callback(snapshot.restore)
        if evaluating:
            undo.callback(ALL_IN_EVAL_MODE.reset, ALL_IN_EVAL_MODE.set(True))
            for model in models:
                set_training(model, False)
        yield
