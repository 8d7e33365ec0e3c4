"""A tool that only looks at a model leaves it as it was found."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..engine.arrays import is_writable, snapshot
from ..engine.mode import current_mode, switched
from ..engine.ops.noise import rewinding_noise
from ..engine.value import Value
from ..support import trees
from .module import Module
from .plain import plain_attributes


@contextmanager
def looking_only(*models: Any, evaluating: bool = False) -> Iterator[None]:
    """On leaving, put back the state of `models`, and of every module that ran in the block.

    That covers attributes, arrays, Values and random generators. With `evaluating`, all those
    modules run in eval mode.
    """
    kept: dict[int, Any] = {}
    outer = current_mode().on_call

    def unkept(thing: Any) -> trees.Branches:
        return None if id(thing) in kept else plain_attributes(thing)

    def keep(model: Any) -> None:
        if outer is not None:
            outer(model)
        for _, thing in [*trees.walk(model, unkept)]:
            if id(thing) not in kept:
                kept[id(thing)] = thing
                _put_back_later(thing, undo)
                if evaluating and isinstance(thing, Module):
                    thing.training = False

    with ExitStack() as undo, rewinding_noise(), switched(on_call=keep):
        for model in models:
            keep(model)
        yield


def _put_back_later(thing: Any, undo: ExitStack) -> None:
    if isinstance(thing, Value):
        undo.callback(setattr, thing, "raw", thing.raw)
        thing = thing.raw
    elif hasattr(type(thing), "parameters"):
        thing = getattr(thing, "__dict__", None)
    if is_writable(thing):
        undo.callback(np.copyto, thing, snapshot(thing))
    elif isinstance(thing, dict):
        undo.callback(thing.update, dict(thing))
        undo.callback(thing.clear)
    elif isinstance(thing, list):
        undo.callback(thing.__setitem__, slice(None), list(thing))
    elif hasattr(thing, "bit_generator"):
        undo.callback(setattr, thing.bit_generator, "state", thing.bit_generator.state)
