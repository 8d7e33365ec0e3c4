"""`draw`: the right picture for whatever it is given."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..engine.value import Value
from ..nn import Module
from .picture import Picture

# The class of a record, then the module and the function that draw it.
_DRAWERS = {
    "GradCheck": ("checks", "draw_check"),
    "NanOrigin": ("checks", "draw_nan"),
    "GradientFlow": ("flow", "draw_flow"),
    "History": ("plots", "draw_history"),
}


def draw(thing: Any, *args: Any, **options: Any) -> Picture:
    """A picture of a Value's graph, a model, a training history or a report."""
    one = thing
    if isinstance(thing, list | tuple | dict) and thing:
        one = next(iter(thing.values() if isinstance(thing, dict) else thing))
    if isinstance(thing, Value):
        module, function = "graph", "draw_graph"
    elif type(one).__name__ in _DRAWERS:
        module, function = _DRAWERS[type(one).__name__]
    elif type(thing).__module__.startswith("tinygrad_edu.training") and not isinstance(
        thing, Module
    ):
        module, function = "training", "draw_training"
    elif isinstance(thing, Module):
        module, function = "network", "draw_network"
    else:
        raise TypeError(
            f"draw takes a Value, a model, a training history or a report, not {type(thing).__name__}"
        )
    picture: Picture = getattr(import_module(f"..{module}", __name__), function)(
        thing, *args, **options
    )
    return picture
