"""The columns of a network as DOT. Every position is given, so Graphviz only has to draw."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import accumulate, product

import graphviz
import numpy as np

from ...analysis.text import length, number
from .. import style
from ..graph.labels import Label, counted, line, stacked
from ..style import ALARM, FAINT, GRADIENT, INK, MUTED, LogScale, shortened
from .caption import caption
from .columns import Column, Network

_MOST_COLUMNS = 14
_MOST_NUMBERED = 12  # edges between two columns
_BLOCK_WIDTH = 112  # points, as are all lengths here
_TO_GO = "…"  # the name of the column that stands for those left out


@dataclass
class _Place:
    """Where a column stands. A block has no radius, and its `ys` are where edges meet it."""

    ys: list[float]
    radius: float
    height: float
    x: float = 0.0

    def side(self, towards: int) -> float:
        return self.x + (0 if self.radius else towards * _BLOCK_WIDTH / 2)


def to_dot(network: Network, most_circles: int, edges: str, title: str | None) -> str:
    return _Drawing(_folded(network), most_circles, edges).source(title)


def _folded(network: Network) -> Network:
    """Keep the two ends of a very deep network."""
    n, keep = len(network.columns), _MOST_COLUMNS // 2 - 1
    if n <= _MOST_COLUMNS:
        return network
    gone = n - 2 * keep

    def moved(sources: list[int]) -> list[int]:
        return sorted({min(i, max(keep, i - gone + 1)) for i in sources})

    middle = Column(_TO_GO, gone, sources=network.columns[keep].sources[-1:])
    end = [replace(x, sources=moved(x.sources)) for x in network.columns[-keep:]]
    end[0] = replace(end[0], weights=None)
    note = f"{gone} layers in the middle are left out. tg.gradient_flow lists them all."
    columns = [*network.columns[:keep], middle, *end]
    return replace(network, columns=columns, notes=[*network.notes, note])


def _number(x: float, colour: str = INK, size: int = 12, before: str = "") -> Label:
    return line(before + number(x, 3), colour if math.isfinite(x) else ALARM, size)


class _Drawing:
    def __init__(self, network: Network, most_circles: int, edges: str) -> None:
        self.network, self.columns = network, network.columns
        self.as_circles = [
            x.units <= most_circles and x.name != _TO_GO and x.activation != "numbers"
            for x in self.columns
        ]
        self.wired = [
            x.weights is not None and self.as_circles[i] and self.as_circles[i - 1]
            for i, x in enumerate(self.columns)
        ]
        self.numbered = [
            wired
            and len(self.columns) <= 7
            and x.units * self.columns[i - 1].units <= _MOST_NUMBERED
            for i, (x, wired) in enumerate(zip(self.columns, self.wired, strict=True))
        ]
        has_gradients = any(x.grad_size is not None for x in self.columns)
        if edges == "gradients" and not has_gradients:
            raise ValueError("there are no gradients yet: call backward(), or pass a target")
        crowded = self.numbered[1:] != [True] * (len(self.columns) - 1)
        self.by_gradient = edges == "gradients" or (edges == "auto" and has_gradients and crowded)

        single = [x for x, wired in zip(self.columns, self.wired, strict=True) if wired]
        weights = [w for x in single if x.weights is not None for w in x.weights.flat]
        self.heaviest = max((abs(w) for w in weights if math.isfinite(w)), default=0) or 1
        sizes = [abs(g) for x in single if x.weight_grads is not None for g in x.weight_grads.flat]
        bundled = (x for x, wired in zip(self.columns, self.wired, strict=True) if not wired)
        self.scale = LogScale.covering([*sizes, *(x.grad_size or 0 for x in bundled)])
        self.places = self._placed()
        self.dot = graphviz.Graph("network")
        self._n_extras = 0

    def _placed(self) -> list[_Place]:
        places = []
        for i, column in enumerate(self.columns):
            if not self.as_circles[i]:
                height = min(110 + 14 * math.log2(column.units), 250)
                places.append(_Place(list(np.linspace(0.4, -0.4, 6) * height), 0, height))
                continue
            roomy = any(self.numbered[i : i + 2]) and column.units <= 4
            radius, pitch = (27, 136) if roomy else (20, 76 if column.biases is not None else 62)
            if column.units > 10:
                radius, pitch = 16, 38
            ys = [pitch * ((column.units - 1) / 2 - k) for k in range(column.units)]
            places.append(_Place(ys, radius, ys[0] - ys[-1] + 2 * radius + 44))
        gaps = [self._gap(i) for i in range(1, len(places))]
        for place, x in zip(places, accumulate(gaps, initial=0.0), strict=True):
            place.x = x
        return places

    def _gap(self, i: int) -> float:
        blocks = 2 - self.as_circles[i] - self.as_circles[i - 1]
        if len(self.columns) > 7:
            return 130 + 25 * blocks
        return 260 if self.numbered[i] else 200 + 25 * blocks

    def source(self, title: str | None) -> str:
        self.dot.attr(
            layout="neato", inputscale="72", splines="false", outputorder="edgesfirst",
            pad="0.2", bgcolor=style.PAPER, fontname=style.FONT, tooltip=" ",
        )  # fmt: skip
        self.dot.attr("node", fontname=style.FONT, pin="true", tooltip=" ")
        self.dot.attr("edge", tooltip=" ")
        top = max(place.height for place in self.places) / 2
        for i in range(len(self.columns)):
            (self._circles if self.as_circles[i] else self._block)(i)
            self._heading(i, top + 22)
        bottom = top
        for i, column in enumerate(self.columns):
            if self.wired[i]:
                self._edges(i)
            elif i - 1 in column.sources:
                self._bundle(i)
            skipping = [source for source in column.sources if source < i - 1]
            for source in skipping[:1] + skipping[1:][-1:]:
                bottom += 12
                self._detour(source, i, -bottom)
        middle = self.places[-1].x / 2
        if title:
            self._text(line(shortened(title, 100), size=17, bold=True), middle, top + 66)
        colours = self.scale if self.by_gradient else None
        key = caption(self.network, colours, any(self.wired), any(self.numbered))
        self._text(key, middle, -bottom - 12 - key.height / 2)
        return str(self.dot.source)

    # Pieces.

    def _extra(self, x: float, y: float, **look: str) -> str:
        self._n_extras += 1
        name = f"t{self._n_extras}"
        self.dot.node(name, pos=f"{x:.1f},{y:.1f}", **look)
        return name

    def _text(self, label: Label, x: float, y: float, on_paper: bool = False) -> None:
        paper = {"style": "filled", "fillcolor": f"{style.PAPER}f0"} if on_paper else {}
        self._extra(x, y, label=f"<{label.html}>", shape="plain", **paper)

    def _point(self, x: float, y: float) -> str:
        return self._extra(x, y, shape="point", width="0", style="invis")

    def _heading(self, i: int, y: float) -> None:
        column = self.columns[i]
        if column.name == _TO_GO:
            return
        lines = [line(shortened(column.name, 18), bold=True)]
        if self.as_circles[i]:
            lines.append(line(shortened(column.activation, 18), MUTED, 12))
        self._text(stacked(lines), self.places[i].x, y if self.as_circles[i] else y + 8)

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
            if column.units <= 10:
                self._beside_unit(column, k, place, min(size, 12))

    def _beside_unit(self, column: Column, k: int, place: _Place, size: int) -> None:
        """The bias goes above a circle. The blame goes below, and is the bias's gradient too."""
        y, away = place.ys[k], place.radius + 9
        if column.biases is not None:
            self._text(_number(column.biases[k], INK, size, "b "), place.x, y + away, True)
        if self.network.examples == 1 and column.blames is not None:
            self._text(_number(column.blames[0, k], GRADIENT, size, "δ "), place.x, y - away, True)
        elif column.bias_grads is not None:
            grad = _number(column.bias_grads[k], GRADIENT, size, "∇b ")
            self._text(grad, place.x, y - away, True)

    def _block(self, i: int) -> None:
        column, place = self.columns[i], self.places[i]
        is_input = not column.activation and column.name != _TO_GO
        self.dot.node(
            f"u{i}", f"<{stacked(self._block_lines(column), 3).html}>", pos=f"{place.x:.1f},0",
            shape="box", style="filled,rounded", fixedsize="shape", penwidth="1.4",
            width=f"{_BLOCK_WIDTH / 72:.3f}", height=f"{place.height / 72:.3f}",
            fillcolor=style.INPUT if is_input else style.OP,
            color=style.INPUT_LINE if is_input else INK,
        )  # fmt: skip

    def _block_lines(self, column: Column) -> list[Label]:
        if column.name == _TO_GO:
            return [line("…", size=20), line(counted(column.units, "more layer"), MUTED, 12)]
        lines = [line(f"{column.units:,}", size=20, bold=True)]
        if column.activation:
            lines.append(line(shortened(column.activation, 14)))
        if column.activation == "numbers":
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
        along = _clearest_spot(left.ys, right.ys) if self.numbered[i] else 0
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
            if self.numbered[i]:
                lines = [
                    _number(w, size=13),
                    *([] if g is None else [_number(g, GRADIENT, 12, "∇ ")]),
                ]
                x, y = np.array([[left.x, right.x], [left.ys[j], right.ys[k]]]) @ [1 - along, along]
                self._text(stacked(lines), x, y, on_paper=True)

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
        lines += [] if size is None else [_number(size, GRADIENT, 12, "|∇| ")]
        if lines:
            self._text(stacked(lines, 2), (left.side(1) + right.side(-1)) / 2, 0, on_paper=True)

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


def _clearest_spot(starts: list[float], ends: list[float]) -> float:
    """How far along their edges the labels are furthest apart."""

    def clearance(t: float) -> float:
        ys = sorted((1 - t) * a + t * b for a, b in product(starts, ends))
        return min(float(np.diff(ys).min(initial=60)), 60) - abs(t - 0.5)

    return max((n / 100 for n in range(25, 76)), key=clearance)
