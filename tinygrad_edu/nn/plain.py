"""Models that are not modules: a plain class with `parameters()`, or a list of Values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..engine.value import Value
from ..support import trees
from .module import Module, attributes


def as_module(model: Any) -> Module:
    """`model` behind the methods of a Module, so that a tool need not tell them apart."""
    if isinstance(model, Module):
        return model
    if not _listed(model):
        raise TypeError(
            "a model is an nn.Module, an object with a parameters() method, or a list of Values, "
            f"not {type(model).__name__}"
        )
    name = type(model).__name__ if hasattr(model, "parameters") else "parameters"
    return type(name, (_Plain,), {})(model)  # type: ignore[no-any-return]


def plain_attributes(thing: Any) -> trees.Branches:
    """Opens every object that has parameters, as well as containers."""
    holds_parameters = hasattr(type(thing), "parameters") and hasattr(thing, "__dict__")
    return vars(thing).items() if holds_parameters else attributes(thing)


def _listed(model: Any) -> list[Value | Module]:
    given = model.parameters() if callable(getattr(model, "parameters", None)) else model
    parts = trees.leaves(list(given) if isinstance(given, Iterator) else given)
    return parts if all(isinstance(part, Value | Module) for part in parts) else []


class _Plain(Module):
    def __init__(self, model: Any) -> None:
        self.model = model

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if not callable(self.model):
            raise TypeError(f"{type(self).__name__} cannot be called. Pass a loss made with it")
        return self.model(*args, **kwargs)

    def _members(self) -> Iterator[tuple[str, Value | Module]]:
        """What the model lists, by its path of attributes, or else by its place in the list."""
        paths: dict[int, str] = {}
        modules: list[Value | Module] = []
        for path, thing in trees.walk(self.model, plain_attributes):
            paths.setdefault(id(thing), ".".join(map(str, path)))
            modules += [thing] if isinstance(thing, Module) else []
        listed = _listed(self.model)
        inside = [v for part in listed if isinstance(part, Module) for _, v in part.named_state()]
        yield "", self
        for i, thing in enumerate({id(x): x for x in [*listed, *inside, *modules]}.values()):
            yield getattr(thing, "label", None) or paths.get(id(thing)) or str(i), thing
