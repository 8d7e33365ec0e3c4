"""The picture of a network: an MLP as circles and edges, and any other as a block diagram.

`run` makes a forward and a backward pass. For an MLP, `columns` reads the numbers, `layout` places
them and `mlp` draws them. For the rest, `folding` gathers the `boxes`, `rows` places them and
`diagram` draws them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..graph.labels import TEXT_SIZE
from ..picture import Diagram
from .canvas import Canvas
from .caption import names_note
from .columns import is_mlp
from .diagram import BlockDiagram
from .mlp import MlpPicture
from .run import Loss, run
from .unit import draw_unit

_MOST_CIRCLES = {"auto": 10, "units": 40, "layers": 0}  # in one layer


def draw_network(
    model: Any,
    example: Any = None,
    target: Any = None,
    *,
    loss: Loss = None,
    view: Literal["auto", "units", "layers", "blocks", "ops"] = "auto",
    unit: tuple[int, int] | None = None,
    edges: Literal["auto", "weights", "gradients"] = "auto",
    open: str | None = None,
    features: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    title: str | None = None,
    digits: int | None = None,
    font_size: float = TEXT_SIZE,
    blank: bool | Literal["gradients"] = False,
) -> Diagram:
    """The layers of `model` with their weights and, after a backward pass, their gradients.

    model: a module, an object with a `parameters()` method, or a list of Values.
    example: one input shows each unit's output. A batch shows statistics and dead units.
    target: what the output should be, which gives gradients and each unit's blame.
    loss: a function of the output and `target`, by default `nn.mse`, or `nn.cross_entropy` for
        class labels. Or a loss that is already computed, in place of `example` and `target`.
    view: "units" draws an MLP's layers of up to 40 units as circles, and "layers" draws none so.
        "blocks" is the block diagram, which is what any other network gets.
    unit: (layer, unit) draws that one perceptron as scalar ops. So does view="ops", for (0, 0).
    edges: what colour and width show in an MLP. By default the weights, or the gradients where
        there are some and no room to write them out.
    open: the name of the folded box to show from inside, or "step" for one step of a loop.
    features, outputs: names for the inputs and for the outputs.
    digits, font_size: the significant digits of numbers, and the size of text in points.
    blank: for an exercise, leave out all that is computed, or only the "gradients".

    The model is left as it was. Dropout is off for the picture, and one example runs in eval mode.
    """
    if view not in (*_MOST_CIRCLES, "blocks", "ops"):
        raise ValueError(f'view is "auto", "units", "layers", "blocks" or "ops", not {view!r}')
    if edges not in ("auto", "weights", "gradients"):
        raise ValueError(f'edges is "auto", "weights" or "gradients", not {edges!r}')
    canvas, passes = Canvas(digits, font_size, blank), run(model, example, target, loss)
    if not passes.model.named_state():
        raise ValueError(f"{type(model).__name__} has no parameters, so it is no network to draw")
    if unit is not None or view == "ops":
        return draw_unit(passes, *(unit or (0, 0)), digits=digits, font_size=font_size, blank=blank)
    with np.errstate(all="ignore"):
        if view != "blocks" and open is None and is_mlp(passes):
            picture = MlpPicture(passes, canvas, _MOST_CIRCLES[view], edges)
            return picture.draw(title, features, outputs)
        notes = names_note("Features", features) + names_note("Outputs", outputs)
        return BlockDiagram(passes, canvas).draw(title, open, notes)
