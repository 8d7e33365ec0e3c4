"""The columns of a network as DOT. Every position is given, so Graphviz only has to draw."""

from __future__ import annotations

import math
from itertools import product

import graphviz
import numpy as np

from ...support.norms import length
from ...support.text import counted, number
from .. import style
from ..graph.labels import Label, line, stacked
from ..style import ALARM, FAINT, GRADIENT, INK, MUTED, LogScale, shortened
from .caption import caption
from .columns import Column, Network
from .layout import BLOCK_WIDTH, MOST_ANNOTATED, Place, clearest_spot, folded, place_columns


def to_dot(network: Network, most_circles: int, edges: str, title: str | None) -> str:
    return _Drawing(folded(network), most_circles, edges).source(title)


def _number(x: float, colour: str = INK, size: int = 12, before: str = "") -> Label:
    return line(before + number(x, 3), colour if math.isfinite(x) else ALARM, size)


class _Drawing:
    def __init__(self, network: Network, most_circles: int, edges: str) -> None:
        self.network, self.columns = network, network.columns
        self.places = place_columns(network, most_circles)
        has_gradients = any(x.grad_size is not None for x in self.columns)
        if edges == "gradients" and not has_gradients:
            raise ValueError("there are no gradients yet: call backward(), or pass a target")
        crowded = not all(place.numbered for place in self.places[1:])
        self.by_gradient = edges == "gradients" or (edges == "auto" and has_gradients and crowded)

        weights: list[float] = []
        sizes: list[float] = []
        for column, place in zip(self.columns, self.places, strict=True):
            if place.wired and column.weights is not None:
                weights += column.weights.flat
                sizes += [] if column.weight_grads is None else column.weight_grads.flat
            else:
                sizes.append(column.grad_size or 0)
        self.heaviest = max((abs(w) for w in weights if math.isfinite(w)), default=0) or 1
        self.scale = LogScale.covering(sizes)
        self.dot = graphviz.Graph("network")
        self._n_extras = 0

    def source(self, title: str | None) -> str:
        self.dot.attr(
            layout="neato", inputscale="72", splines="false", outputorder="edgesfirst",
            pad="0.2", bgcolor=style.PAPER, fontname=style.FONT, tooltip=" ",
        )  # fmt: skip
        self.dot.attr("node", fontname=style.FONT, pin="true", tooltip=" ")
        self.dot.attr("edge", tooltip=" ")
        top = max(place.height for place in self.places) / 2
        for i, place in enumerate(self.places):
            (self._circles if place.radius else self._block)(i)
            self._heading(self.columns[i], place, top)
        bottom = top
        for i, column in enumerate(self.columns):
            if self.places[i].wired:
                self._edges(i)
            elif i - 1 in column.sources:
                self._bundle(i)
            skipping = [source for source in column.sources if source < i - 1]
            for source in skipping[:1] + skipping[1:][-1:]:
                bottom += 20
                self._detour(source, i, -bottom)
        middle = self.places[-1].x / 2
        if title:
            self._text(line(shortened(title, 100), size=17, bold=True), middle, top + 66)
        colours = self.scale if self.by_gradient else None
        key = caption(self.network, self.places, colours)
        self._text(key, middle, -bottom - 12 - key.height / 2)
        return str(self.dot.source)

    # Pieces.

    def _extra(self, x: float, y: float, **look: str) -> str:
        self._n_extras += 1
        name = f"t{self._n_extras}"
        self.dot.node(name, pos=f"{x:.1f},{y:.1f}", **look)
        return name

    def _text(self, label: Label, x: float, y: float, on_paper: bool = False) -> None:
        paper = {"style": "filled", "fillcolor": style.PAPER} if on_paper else {}
        self._extra(x, y, label=f"<{label.html}>", shape="plain", **paper)

    def _tag(self, label: Label, x: float, y: float, outline: str) -> None:
        """Words on an edge, framed in its colour."""
        self._extra(
            x, y, label=f"<{label.html}>", shape="box", style="filled,rounded", color=outline,
            fillcolor=style.PAPER, margin="0.07,0.03", width="0.36", height="0", penwidth="0.8",
        )  # fmt: skip

    def _point(self, x: float, y: float) -> str:
        return self._extra(x, y, shape="point", width="0", style="invis")

    def _heading(self, column: Column, place: Place, top: float) -> None:
        lines = [line(shortened(column.name, 18), bold=True)]
        if any(x.radius for x in self.places):
            lines.append(line(shortened(column.activation, 18) if place.radius else "", MUTED, 12))
        label = stacked(lines)
        self._text(label, place.x, top + 6 + label.height / 2)

    def _circles(self, i: int) -> None:
        column, place, one = self.columns[i], self.places[i], self.network.examples == 1
        letter = "x" if i == 0 else "y" if i == len(self.columns) - 1 else "h"
        size = 14 if place.radius > 20 else 11 if place.radius > 16 else 9
        for k, y in enumerate(place.ys):
            fill, outline = (style.OP, INK) if i else (style.INPUT, style.INPUT_LINE)
            label = line(f"{letter}{k + 1 if column.units > 1 else ''}", INK, size)
            if one and column.outputs is not None:
                label = _fitted(column.outputs[0, k], size)
            elif column.dead is not None and column.dead[k]:
                label, fill, outline = line("dead", ALARM, size), style.ALARM_FILL, ALARM
            self.dot.node(
                f"u{i}_{k}", f"<{label.html}>", pos=f"{place.x:.1f},{y:.1f}", shape="circle",
                width=f"{place.radius / 36:.3f}", fixedsize="shape", style="filled",
                fillcolor=fill, color=outline, penwidth="1.4",
            )  # fmt: skip
            if column.units <= MOST_ANNOTATED:
                self._beside_unit(column, k, place, min(size, 12))

    def _beside_unit(self, column: Column, k: int, place: Place, size: int) -> None:
        """The bias, and below it the blame, which for one example is the bias's gradient too."""
        notes = {}
        if column.biases is not None:
            notes[1] = _number(column.biases[k], INK, size, "b = ")
        if self.network.examples == 1 and column.blames is not None:
            notes[-1] = _number(column.blames[0, k], GRADIENT, size, "δ = ")
        elif column.bias_grads is not None:
            notes[-1] = _number(column.bias_grads[k], GRADIENT, size, "∇b = ")
        for up, note in notes.items():
            if place.notes_beside:
                self._text(note, place.side(1) + 6 + note.width / 2, place.ys[k] + up * 7)
            else:
                self._text(note, place.x, place.ys[k] + up * (place.radius + 9), on_paper=True)

    def _block(self, i: int) -> None:
        column, place = self.columns[i], self.places[i]
        is_input = column.kind == "input"
        self.dot.node(
            f"u{i}", f"<{stacked(self._block_lines(column), 3).html}>", pos=f"{place.x:.1f},0",
            shape="box", style="filled,rounded", fixedsize="shape", penwidth="1.4",
            width=f"{BLOCK_WIDTH / 72:.3f}", height=f"{place.height / 72:.3f}",
            fillcolor=style.INPUT if is_input else style.OP,
            color=style.INPUT_LINE if is_input else INK,
        )  # fmt: skip

    def _block_lines(self, column: Column) -> list[Label]:
        if column.kind == "gap":
            return [line("…", size=20), line(counted(column.units, "more layer"), MUTED, 12)]
        lines = [line(f"{column.units:,}", size=20, bold=True)]
        if column.activation:
            lines.append(line(shortened(column.activation, 14)))
        if column.kind == "parameter":
            lines.append(line(column.shapes, MUTED, 11))
            if column.grad_size is not None:
                lines.append(_number(column.grad_size, GRADIENT, 12, "|∇| "))
        if (outputs := column.outputs) is not None:
            with np.errstate(all="ignore"):
                mean, std = number(outputs.mean(), 2), number(outputs.std(), 2)
            lines.append(line(f"{mean} ± {std}", MUTED, 11))
        if column.blames is not None:
            lines.append(_number(length(column.blames), GRADIENT, 12, "|δ| "))
        if column.dead is not None:
            share, word = column.dead.mean(), "off" if self.network.examples == 1 else "dead"
            worrying = share > 0.5 and word == "dead"
            lines.append(line(f"{share:.0%} {word}", ALARM if worrying else INK, 12))
        if column.saturated is not None:
            lines.append(line(f"{column.saturated:.0%} saturated", size=12))
        return lines

    def _edges(self, i: int) -> None:
        """An edge for each weight."""
        column, left, right = self.columns[i], self.places[i - 1], self.places[i]
        weights, grads = column.weights, column.weight_grads
        assert weights is not None
        thin = 1 if weights.size <= 24 else 0.7 if weights.size <= 100 else 0.4
        along = clearest_spot(left.ys, right.ys) if right.numbered else 0
        sizes = np.abs(grads if self.by_gradient and grads is not None else weights)
        for place in np.argsort(sizes, axis=None, kind="stable"):  # the strongest on top
            k, j = divmod(int(place), weights.shape[1])
            w, g = weights[k, j], None if grads is None else grads[k, j]
            if self.by_gradient:
                colour, width = self.scale.colour(g or 0), self.scale.width(g or 0) - 0.4
            else:
                colour = style.NEGATIVE if w < 0 else style.POSITIVE if w > 0 else FAINT
                width = 0.6 + 3.4 * (abs(w) / self.heaviest if math.isfinite(w) else 1)
            self.dot.edge(
                f"u{i - 1}_{j}", f"u{i}_{k}", color=colour, penwidth=f"{width * thin:.2f}",
                style="dashed" if w < 0 and not self.by_gradient else "solid",
                tooltip=f"weight {number(w)}" + ("" if g is None else f", gradient {number(g)}"),
            )  # fmt: skip
            if right.numbered:
                lines = [_number(w, size=13)]
                lines += [] if g is None else [_number(g, GRADIENT, 11, "∇ ")]
                x, y = np.array([[left.x, right.x], [left.ys[j], right.ys[k]]]) @ [1 - along, along]
                self._tag(stacked(lines, 0), x, y, colour)

    def _bundle(self, i: int) -> None:
        """A few lines that stand for all the weights between two columns."""
        column, left, right = self.columns[i], self.places[i - 1], self.places[i]
        size = column.grad_size
        colour = self.scale.colour(size) if size is not None and self.by_gradient else FAINT
        ends = [
            [f"u{n}_{k}" for k in range(len(place.ys))]
            if place.radius
            else [self._point(place.side(towards), y) for y in place.ys]
            for n, place, towards in ((i - 1, left, 1), (i, right, -1))
        ]
        for start, end in product(*ends):
            self.dot.edge(start, end, color=colour, penwidth="0.6")
        lines = [line(x, size=12) for x in column.shapes.rsplit(" ", 1) if x]
        lines += [] if size is None else [line(f"|∇| {number(size, 2)}", GRADIENT, 12)]
        if lines:
            self._tag(stacked(lines), (left.side(1) + right.side(-1)) / 2, 0, colour)

    def _detour(self, source: int, i: int, y: float) -> None:
        """A connection that skips columns runs underneath them."""
        left, right = self.places[source], self.places[i]
        corners = [
            (left.x + 10, -left.height / 2), (left.x + 10, y),
            (right.x - 10, y), (right.x - 10, -right.height / 2),
        ]  # fmt: skip
        points = [self._point(*corner) for corner in corners]
        for n in range(3):
            head = "forward" if n == 2 else "none"
            self.dot.edge(points[n], points[n + 1], color=MUTED, dir=head, arrowsize="0.7")


def _fitted(x: float, size: int) -> Label:
    """A number short enough for the inside of a circle."""
    text = number(x, 3) if len(number(x, 3)) <= 6 else number(x, 2)
    return line(text, INK if math.isfinite(x) else ALARM, size - (len(text) > 6))
