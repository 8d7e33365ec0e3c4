"""The frame that the plots of training share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .picture import Plot
from .style import FAINT, INK, MUTED, SERIES, plot_text, shortened

MARKERS = "os^DvPX*<>h"  # classes differ in shape as well as in colour


def panels(n: int, size: tuple[float, float], columns: int = 4) -> tuple[Figure, list[Axes]]:
    """`n` axes of `size` inches each, in rows of at most `columns`."""
    rows = math.ceil(n / columns)
    columns = math.ceil(n / rows)
    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    all_axes = [figure.add_subplot(rows, columns, i + 1) for i in range(n)]
    for axes in all_axes:
        axes.spines[:].set_color(FAINT)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(color=FAINT, labelcolor=MUTED, labelsize=9, which="both")
    return figure, all_axes


def label(thing: Any, most: int = 60) -> str:
    return plot_text(shortened(str(thing), most))


def set_heading(axes: Axes, text: Any, colour: str = INK, size: int = 10) -> None:
    axes.set_title("\n".join(map(label, str(text).split("\n"))), color=colour, fontsize=size)


def add_legend(where: Axes | Figure, entries: list[tuple[Any, Any]], **placing: Any) -> None:
    """`entries` pairs what was drawn with its name."""
    drawn, names = zip(*entries, strict=True)
    where.legend(drawn, [label(name, 36) for name in names], frameon=False, fontsize=9, **placing)


def percent(share: float, _tick: object = None) -> str:
    return f"{round(100 * share, 2):g}%"


def series_colour(i: int) -> str:
    colours = (*SERIES[:6], "#6a3d9a", "#8c6d31", "#999933", "#555555")
    return colours[i % len(colours)]


def by_name(things: Any) -> dict[Any, Any]:
    """One thing, a list or a dict of them, as a dict. A lone thing has the name ""."""
    if isinstance(things, list | tuple):
        things = {f"run {i}": thing for i, thing in enumerate(things, 1)}
    if isinstance(things, Mapping) and not things:
        raise ValueError("there is nothing to plot")
    return dict(things) if isinstance(things, Mapping) else {"": things}


def finished(figure: Figure, title: str | None) -> Plot:
    if title:
        figure.set_figheight(figure.get_figheight() + 0.3)
        figure.suptitle(label(title, 100), color=INK, fontsize=12)
    return Plot(figure)
