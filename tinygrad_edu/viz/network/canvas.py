"""A sheet on which every position is given, in points, so that Graphviz only has to draw."""

from __future__ import annotations

import math
from itertools import count, pairwise

import graphviz

from ...support.arguments import whole_size
from ...support.text import number
from .. import style
from ..graph.labels import BLANK, Label, line, scaled, text_scale
from ..picture import Diagram

Point = tuple[float, float]


class Canvas:
    """Lengths are given for text of 12 points and three digits, and grow with either."""

    def __init__(self, digits: int | None, font_size: float, blank: bool | str) -> None:
        if not isinstance(blank, bool | str) or blank not in (True, False, "gradients"):
            raise ValueError(f'for a network, blank is True, False or "gradients", not {blank!r}')
        self.digits = None if digits is None else whole_size(digits, "digits")
        self.blank, self.text_scale = blank, text_scale(font_size)
        self._scale = self.text_scale * max(1, (3 + (digits or 3)) / 6)
        self._names = (f"t{n}" for n in count(1))
        self.dot = graphviz.Graph("network")
        self.dot.attr(
            layout="neato", inputscale="72", splines="false", outputorder="edgesfirst",
            pad="0.2", bgcolor=style.PAPER, fontname=style.FONT, tooltip=" ",
        )  # fmt: skip
        self.dot.attr("node", fontname=style.FONT, pin="true", tooltip=" ")
        self.dot.attr("edge", tooltip=" ", arrowsize=f"{0.6 * self.text_scale:.2f}")

    def given(self, x: float, digits: int = 3) -> str:
        """A weight or an input. The user's choice of digits comes before `digits`."""
        digits = self.digits or digits
        return number(float(f"{x:.{digits}g}"), digits)  # rounded first, for 140 and not 1.4e2

    def computed(self, x: float, digits: int = 3) -> str:
        """A result of the forward pass, which an exercise may leave blank."""
        return BLANK if self.blank is True else self.given(x, digits)

    def slope(self, x: float, digits: int = 3) -> str:
        return BLANK if self.blank else self.given(x, digits)

    def gradient(self, before: str, x: float, size: int = 12, digits: int = 3) -> Label:
        colour = style.GRADIENT if math.isfinite(x) else style.ALARM
        return line(before + self.slope(x, digits), colour, size)

    def node(
        self, label: Label, at: Point, size: Point | None = None, name: str = "", **look: str
    ) -> str:
        if size is not None:
            width, height = (f"{side * self._scale / 72:.3f}" for side in size)
            look |= {"width": width, "height": height, "fixedsize": "shape"}
        html = scaled(label.html, self.text_scale)
        name, (x, y) = name or next(self._names), at
        self.dot.node(name, f"<{html}>", pos=f"{x * self._scale:.1f},{y * self._scale:.1f}", **look)
        return name

    def text(self, label: Label, at: Point, on_paper: bool = False) -> None:
        fill = style.PAPER if on_paper else "none"
        self.node(label, at, shape="plain", style="filled", fillcolor=fill)

    def point(self, at: Point) -> str:
        return self.node(line(""), at, shape="point", width="0", style="invis")

    def arrow(self, corners: list[Point], **look: str) -> None:
        *bends, last = pairwise([self.point(corner) for corner in corners])
        for start, end in bends:
            self.dot.edge(start, end, **look)
        self.dot.edge(*last, dir="forward", **look)

    def finished(self, title: str | None, key: Label, top: Point, bottom: float) -> Diagram:
        """The picture, with `title` above the middle of its `top`, and `key` under its `bottom`."""
        if title:
            self.text(line(style.shortened(title, 100), size=17, bold=True), (top[0], top[1] + 22))
        self.text(key, (top[0], bottom - 12 - key.height / 2))
        return Diagram(str(self.dot.source))
