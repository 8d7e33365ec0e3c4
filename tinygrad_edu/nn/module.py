"""A module is any object that holds parameters and computes with them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np

from ..engine.arrays import Data
from ..engine.conversion import to_floats
from ..engine.mode import MODE, Mode, ModuleCall, current_mode, switched
from ..engine.provenance import is_declared
from ..engine.source import user_frame
from ..engine.storage import overwrite, read
from ..engine.value import Value
from ..support import trees
from ..support.text import counted
from .declarations import Declaration, Kind


class Module:
    """Subclass it, keep Values and other modules in attributes, and define `forward`."""

    training: bool = True
    declaration: ClassVar[Declaration] = Declaration()

    def __init_subclass__(
        cls,
        kind: Kind = "",
        settings: tuple[str, ...] | None = None,
        state: tuple[str, ...] = (),
        **kwargs: Any,
    ) -> None:
        super().__init_subclass__(**kwargs)
        inherited = cls.declaration
        if not kind and "forward" not in vars(cls):  # it computes what its parent does
            kind = inherited.kind
        built_in = cls.__module__.startswith(f"{__package__}.")
        cls.declaration = Declaration(kind, settings, (*inherited.state, *state), built_in)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        mode = current_mode()
        if mode.on_call is not None:
            mode.on_call(self)
        site = mode.site if type(self).declaration.built_in else None
        if site is None and type(self).declaration.built_in:
            frame = user_frame()
            site = frame.f_code, frame.f_lasti
        call = ModuleCall(self, mode.call)  # every node made from here on remembers it
        inner = Mode(mode.recording, call, site, None, mode.on_read, mode.defer, mode.on_call)
        token = MODE.set(inner)
        try:
            return self.forward(*args, **kwargs)
        finally:
            MODE.reset(token)

    def _members(self) -> Iterator[tuple[str, Value | Module]]:
        """Every Value and module inside, once each, with a path such as "layers.0.weight"."""
        met: set[int] = set()
        for path, thing in trees.walk(self, attributes):
            if isinstance(thing, Value | Module) and id(thing) not in met:
                met.add(id(thing))
                yield ".".join(map(str, path)), thing

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, with the path "", and every module inside it."""
        return [(path, m) for path, m in self._members() if isinstance(m, Module)]

    def named_state(self) -> list[tuple[str, Value]]:
        """The weights, and the Values of the state that is not trained."""
        return [(path, v) for path, v in self._members() if isinstance(v, Value) and is_declared(v)]

    def named_weights(self) -> list[tuple[str, Value]]:
        """The parameters, frozen ones too."""
        untrained = {
            id(getattr(module, name))
            for _, module in self.named_modules()
            for name in type(module).declaration.state
        }
        return [(path, v) for path, v in self.named_state() if id(v) not in untrained]

    def named_parameters(self) -> list[tuple[str, Value]]:
        """The Values to train, with their paths. A shared one is listed once."""
        return [(path, v) for path, v in self.named_state() if v.requires_grad]

    def parameters(self) -> list[Value]:
        """The Values to train, found in attributes, lists, tuples, dicts and inner modules."""
        return [v for _, v in self.named_parameters()]

    def n_parameters(self) -> int:
        """How many numbers there are to train."""
        return sum(p.size for p in self.parameters())

    def zero_grad(self) -> None:
        """Forget every parameter's gradient."""
        for p in self.parameters():
            p.zero_grad()

    def train(self, mode: bool = True) -> Self:
        """Switch dropout on, here and in every module inside."""
        for _, module in self.named_modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch dropout off."""
        return self.train(False)

    def state_dict(self) -> dict[str, np.ndarray[Any, Any]]:
        """A copy of every parameter's numbers, by path."""
        return {path: np.array(read(v, "state_dict"), order="C") for path, v in self.named_state()}

    def load_state_dict(self, state: Mapping[str, Data]) -> None:
        """Take the numbers from `state`. If anything does not fit, nothing is changed."""
        own = dict(self.named_state())
        missing, extra = [k for k in own if k not in state], [k for k in state if k not in own]
        if missing or extra:
            problems = [
                f"{what} {keys[:5]}" for what, keys in [("lack", missing), ("add", extra)] if keys
            ]
            raise ValueError(
                f"these weights are for another network: they {' and '.join(problems)}"
            )
        new = {path: to_floats(state[path]) for path in own}
        for path, v in own.items():
            if np.shape(new[path]) != v.shape:
                raise ValueError(
                    f"{path} has shape {v.shape}, but was given shape {np.shape(new[path])}"
                )
        for path, v in own.items():
            overwrite(v, new[path])

    def __repr__(self) -> str:
        parts = [(path, m) for path, m in self.named_modules() if path]
        inner = [m for _, part in parts for _, m in part.named_modules()[1:]]
        lines = [f"{path}: {m!r}" for path, m in parts if not any(m is x for x in inner)]
        body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
        return f"{type(self).__name__}({self._counted()}){body}"

    def _counted(self) -> str:
        return counted(self.n_parameters(), "parameter")


def attributes(thing: Any) -> trees.Branches:
    """Opens modules as well as containers."""
    return vars(thing).items() if isinstance(thing, Module) else trees.branches(thing)


def time_step(t: int) -> AbstractContextManager[None]:
    """In a recurrent module's `forward`: the block that works on step `t` of the sequence."""
    call = current_mode().call
    return switched(call=call and ModuleCall(call.module, call.outer, t))
