"""The picture of a computation graph."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping

from ...engine.value import Value
from ..picture import Diagram
from ..style import ALARM, LogScale, shortened
from .dot import BACK, Direction, chosen_direction, to_dot
from .folding import Target
from .labels import arrow_label, box_label, line, stacked
from .legend import legend as key_to
from .scene import BUDGET, Scene


def draw_graph(
    value: Value,
    *,
    max_nodes: int = BUDGET,
    open: Target | Iterable[Target] = (),
    marked: Mapping[Value, str] | None = None,
    direction: Direction | None = None,
    legend: bool = True,
) -> Diagram:
    """The graph that computed `value`, with the gradients that `backward()` left on it.

    Past `max_nodes`, parts of it are folded into single boxes. `open` unfolds a part, given by the
    name on its box or as a module, or brings out one Value; it also takes a list of these.
    `marked` maps nodes to notes: each is highlighted, and never folded. `direction` is "across" or
    "down"; by default, a picture runs down only if it would be very wide.
    """
    notes = {} if marked is None else marked
    scene = Scene(value, max_nodes, open, notes)
    lines = {box: box_label(scene, box) for box in scene.boxes}
    for node, note in notes.items():
        wrapped = textwrap.wrap(shortened(str(note), 300), 32)
        lines[scene.box_of[node]] += [line(x, ALARM, bold=True) for x in wrapped]
    boxes = {box: stacked(labels) for box, labels in lines.items()}

    numbered = any(arrow_label(arrow, "") for arrow in scene.arrows)
    direction = chosen_direction(scene, boxes, numbered, direction)
    arrows = {arrow: arrow_label(arrow, BACK[direction]) for arrow in scene.arrows}
    scale = LogScale.covering(arrow.size or 0 for arrow in scene.arrows)
    caption = key_to(scene, scale, BACK[direction]) if legend else None
    highlighted = {scene.box_of[node] for node in notes}
    return Diagram(to_dot(scene, boxes, arrows, direction, scale, highlighted, caption))
