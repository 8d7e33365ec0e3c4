"""A page that steps through the forward and the backward pass of any graph."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ...engine.conversion import to_floats
from ...engine.value import Value, as_value
from ...structure.backward_pass import BackwardPass
from ...support.files import write_atomically
from .. import style
from ..graph import labels
from ..graph.dot import BACK, Direction, checked_direction, to_dot
from ..graph.folding import Box, Target
from ..graph.legend import folding_note
from ..graph.scene import BUDGET, Scene
from ..picture import Diagram
from .steps import Story


class Walkthrough:
    """One HTML page that needs no network. `html` is the whole of it."""

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"a walkthrough is a web page, so {os.fspath(path)!r} must end in .html. "
                "For a still picture, use draw"
            )
        write_atomically(path, self.html.encode())

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" title="Walkthrough"'
            f' style="width:100%;height:640px;border:1px solid {style.FAINT}"></iframe>'
        )

    def __repr__(self) -> str:
        return '<Walkthrough: show it in a notebook, or call .save("name.html")>'


def walkthrough(
    value: Value,
    g: Any = None,
    *,
    max_nodes: int = BUDGET,
    open: Target | Iterable[Target] = (),
    direction: Direction = "across",
) -> Walkthrough:
    """Step through the graph that computed `value`: forward, then backward an edge at a time.

    It runs a backward pass of its own, and changes no `.data` or `.grad`. The pass starts from `g`,
    or from 1 in every element. `max_nodes`, `open` and `direction` are as for `draw`.
    """
    if not isinstance(value, Value):
        raise TypeError(
            f"walkthrough takes a Value, such as a loss, not {type(value).__name__}. "
            "For a model, pass its loss on one example"
        )
    start = np.ones(value.shape) if g is None else to_floats(as_value(g).raw)
    scene = Scene(value, max_nodes, open, record=BackwardPass(value, start))
    story = Story(scene, summed=bool(value.shape) and g is None).data()
    page = Template(_asset("page.html")).substitute(
        title=html.escape(f"Backpropagation through {scene.name(value)}"),
        colours=_css_colours(),
        style=_asset("page.css"),
        script="".join(_asset(f"{x}.js") for x in ("camera", "amounts", "marking", "page")),
        graph=_graph(scene, checked_direction(direction)).svg(),
        folded=html.escape(style.printable(folding_note(scene))),
        story=json.dumps(story, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return Walkthrough(page)


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _css_colours() -> str:
    names = ("PAPER", "INK", "MUTED", "FAINT", "GRADIENT", "ALARM", "OP", "OP_LINE")
    return "".join(f"--{x.lower()}:{getattr(style, x)};" for x in (*names, "POSITIVE", "NEGATIVE"))


def _graph(scene: Scene, direction: Direction) -> Diagram:
    """The finished picture, whose numbers the page hides until their step."""
    boxes = {box: _label(scene, box) for box in scene.boxes}
    arrows = {arrow: labels.arrow_label(arrow, BACK[direction]) for arrow in scene.arrows}
    scale = style.LogScale.covering(arrow.size or 0 for arrow in scene.arrows)
    return Diagram(to_dot(scene, boxes, arrows, direction, scale))


def _label(scene: Scene, box: Box) -> labels.Label:
    """The page counts on the value coming last, but for the gradient if there is one."""
    if labels.is_bare_number(scene, box):
        return labels.stacked(labels.box_label(scene, box))
    lines = labels.heading(scene, box)
    if text := labels.value_text(scene, box):
        lines.append(labels.line(text))
    if gradients := labels.gradients_of(scene, box):
        uses = sum(bool(arrow.flow) for arrow in scene.arrows_from[box])
        room = " 0000 …" if uses > 1 else ""  # for the sums on the way, which may be longer
        lines.append(labels.line(labels.gradient_text(gradients) + room, style.GRADIENT))
    return labels.stacked(lines)
