"""A network as textbooks draw it: circles and weighted edges, or blocks where layers are wide.

`run` makes a forward and a backward pass, `columns` reads the layers from them, `dot` draws these.
"""

from __future__ import annotations

from typing import Any, Literal

from ...nn import Module
from ..picture import Diagram
from .columns import read_network
from .dot import to_dot
from .run import Loss, run
from .unit import draw_unit

_MOST_CIRCLES = {"auto": 10, "units": 40, "layers": 0}  # in one layer


def draw_network(
    model: Module,
    example: Any = None,
    target: Any = None,
    *,
    loss: Loss = None,
    view: Literal["auto", "units", "layers", "ops"] = "auto",
    unit: tuple[int, int] | None = None,
    edges: Literal["auto", "weights", "gradients"] = "auto",
    title: str | None = None,
) -> Diagram:
    """The layers of `model` with their weights and, after a backward pass, their gradients.

    example: one input shows each unit's output. A batch shows statistics and dead units.
    target: what the output should be, which gives gradients and each unit's blame.
    loss: a function of the output and `target`, by default `nn.mse`, or `nn.cross_entropy` for
        class labels. Or a loss that is already computed, in place of `example` and `target`.
    view: "units" draws layers of up to 40 units as circles, and "layers" draws all as blocks.
    unit: (layer, unit) draws that one perceptron as scalar ops. So does view="ops", for (0, 0).
    edges: what colour and width show. By default the weights, or the gradients where there are
        some and no room to write them out.

    No `.data` or `.grad` is changed, and dropout is off for the picture.
    """
    if not isinstance(model, Module):
        raise TypeError(f"draw_network takes an nn.Module, not {type(model).__name__}")
    if view not in (*_MOST_CIRCLES, "ops"):
        raise ValueError(f'view is "auto", "units", "layers" or "ops", not {view!r}')
    if edges not in ("auto", "weights", "gradients"):
        raise ValueError(f'edges is "auto", "weights" or "gradients", not {edges!r}')
    passes = run(model, example, target, loss)
    if unit is not None or view == "ops":
        return draw_unit(passes, *(unit or (0, 0)))
    return Diagram(to_dot(read_network(passes), _MOST_CIRCLES[view], edges, title))
