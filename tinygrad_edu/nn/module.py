"""A module is any object that holds parameters and computes with them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from ..engine.mode import MODE, Mode, ModuleCall, current_mode
from ..engine.numbers import to_floats
from ..engine.op import Data
from ..engine.source import user_site
from ..engine.value import Value


class Module:
    """Subclass it, keep Values and other modules in attributes, and define `forward`."""

    training: bool = True
    _built_in: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._built_in = cls.__module__.startswith(f"{__package__}.")

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        mode = current_mode()  # every node made from here on remembers this call
        site = (mode.site or user_site()) if self._built_in else None
        token = MODE.set(Mode(mode.recording, ModuleCall(self, mode.call), mode.on_read, site))
        try:
            return self.forward(*args, **kwargs)
        finally:
            MODE.reset(token)

    def _members(self) -> Iterator[tuple[str, Value | Module]]:
        """Every Value and module inside, once each, with a path such as "layers.0.weight"."""
        met: set[int] = set()

        def visit(path: str, thing: Any) -> Iterator[tuple[str, Value | Module]]:
            if not isinstance(thing, _SEARCHED) or id(thing) in met:
                return
            met.add(id(thing))
            if isinstance(thing, Value | Module):
                yield path, thing
            if not isinstance(thing, Value):
                thing = vars(thing) if isinstance(thing, Module) else thing
                for key, part in thing.items() if isinstance(thing, dict) else enumerate(thing):
                    yield from visit(f"{path}.{key}" if path else str(key), part)

        return visit("", self)

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, with the path "", and every module inside it."""
        return [(path, m) for path, m in self._members() if isinstance(m, Module)]

    def named_state(self) -> list[tuple[str, Value]]:
        """The parameters, frozen ones too."""
        return [(path, v) for path, v in self._members() if isinstance(v, Value) and v.declared]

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
        return {path: np.array(v.read("state_dict"), order="C") for path, v in self.named_state()}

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
            v.update(new[path])

    def __repr__(self) -> str:
        parts = [(path, m) for path, m in self.named_modules() if path]
        inner = [m for _, part in parts for _, m in part.named_modules()[1:]]
        lines = [f"{path}: {m!r}" for path, m in parts if not any(m is x for x in inner)]
        body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
        return f"{type(self).__name__}({self._counted()}){body}"

    def _counted(self) -> str:
        n = self.n_parameters()
        return f"{n:,} parameter{'s' * (n != 1)}"


_SEARCHED = (Value, Module, list, tuple, deque, dict)
