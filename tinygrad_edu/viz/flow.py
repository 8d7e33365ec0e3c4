"""Plots of `gradient_flow`: layer by layer, for several networks at once, and over time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from ..analysis.flow import GradientFlow
from ..support.text import number
from .axes import MARKERS, add_legend, by_name, finished, panels, series_colour, set_heading
from .picture import Plot
from .style import FAINT, MUTED, RAMP, blend, shortened

Flows = GradientFlow | Sequence[GradientFlow] | Mapping[Any, GradientFlow]

_MOST_LINES = 10  # layers in a plot over time


def draw_flow(flows: Flows, *, over_time: bool | None = None, title: str | None = None) -> Plot:
    """The gradient at each layer, what changes it there, the outputs, and the idle units.

    A list or a dict of flows compares networks; a dict's keys name them. `over_time` reads a
    list as one network's epochs instead, which is the default for a list of more than six.
    """
    if over_time or (over_time is None and isinstance(flows, list) and len(flows) > 6):
        return draw_flow_over_time(flows, title=title)
    named = by_name(flows)
    if not all(isinstance(flow, GradientFlow) for flow in named.values()):
        raise TypeError("draw_flow takes what gradient_flow returns, or a list or dict of those")
    figure, (sizes, factors, outputs, idle) = panels(4, (4.6, 2.9), columns=2)
    entries = []
    for n, (name, flow) in enumerate(named.items()):
        look: dict[str, Any] = {"color": series_colour(n), "marker": MARKERS[n % len(MARKERS)]}
        look["markersize"] = 5 if len(flow.layers) <= 24 else 0
        hollow: dict[str, Any] = look | {"linestyle": "--", "markerfacecolor": "white"}
        x = np.arange(len(flow.layers))
        verdict = ", ".join(finding.kind for finding in flow.findings) or "no findings"
        drawn = _plot_sizes(sizes, x, _each(flow, "grad_norm"), **look)
        entries.append((drawn, f"{shortened(str(name), 16)}: {verdict}" if name != "" else verdict))
        _plot_sizes(factors, x, _each(flow, "weight_factor"), **look)
        _plot_sizes(factors, x, _each(flow, "slope_factor"), **hollow)
        _plot_sizes(outputs, x, _each(flow, "std"), **look)
        idle.plot(x, _each(flow, "dead"), **look)
        idle.plot(x, _each(flow, "saturated"), **hollow)

    factors.axhline(1, color=FAINT, linewidth=1, zorder=0)
    set_heading(sizes, "Gradient at each layer's output")
    set_heading(factors, "What each layer multiplies it by")
    set_heading(outputs, "Spread of the outputs (std)")
    set_heading(idle, "Units that pass no gradient")
    for axes in (sizes, factors, outputs):
        _log_axis(axes)
    _share_axis(idle)
    _line_key(factors, "weights", "slope")
    _line_key(idle, "dead", "saturated")
    for axes in (sizes, factors, outputs, idle):
        _counting_axis(axes, "layer, from input to output" if axes in (outputs, idle) else "")
        axes.set_xlim(-0.5, max(1, *(len(flow.layers) for flow in named.values())) - 0.5)
    add_legend(figure, entries, loc="outside lower center", ncols=min(len(entries), 3))
    return finished(figure, title)


def draw_flow_over_time(history: Any, *, title: str | None = None) -> Plot:
    """Each layer's gradient and idle units as training goes.

    `history` comes from `fit(..., record_flow=True)`, or is a list of flows. A dict of histories
    compares networks, a row each.
    """
    is_one_run = isinstance(history, list | tuple) and all(
        isinstance(flow, GradientFlow) for flow in history
    )
    runs = {"": history} if is_one_run else by_name(history)
    runs = {name: getattr(run, "flow", run) for name, run in runs.items()}
    if not all(isinstance(run, list | tuple) and run for run in runs.values()):
        raise ValueError("no gradient flow was recorded. Train with fit(..., record_flow=True)")
    figure, axes = panels(3 * len(runs), (3.9, 2.9), columns=3)
    for row, (name, flows) in enumerate(runs.items()):
        loss, sizes, idle = axes[3 * row : 3 * row + 3]
        _plot_run(flows, loss, sizes, idle)
        set_heading(loss, f"{name}: loss" if name != "" else "Loss")
    _log_axis(*axes[1::3])
    low, high = (
        min(0, *(x.get_ylim()[0] for x in axes[::3])),
        max(x.get_ylim()[1] for x in axes[::3]),
    )
    for loss in axes[::3]:
        loss.set_ylim(low, high)
    return finished(figure, title)


def _plot_run(flows: Sequence[GradientFlow], loss: Axes, sizes: Axes, idle: Axes) -> None:
    epochs, marker = np.arange(len(flows)), "o" if len(flows) == 1 else ""
    loss.plot(epochs, [flow.loss for flow in flows], color=series_colour(0), marker=marker)
    names = [layer.name for layer in flows[0].layers]
    shown = np.linspace(0, len(names) - 1, min(len(names), _MOST_LINES)).round().astype(int)
    by_layer = [{layer.name: layer for layer in flow.layers} for flow in flows]
    entries = []
    for n, i in enumerate(shown):
        look: dict[str, Any] = {"color": blend(RAMP, n / max(len(shown) - 1, 1)), "marker": marker}
        size, dead, saturated = (
            np.array([getattr(x.get(names[i]), what, math.nan) for x in by_layer])
            for what in ("grad_norm", "dead", "saturated")
        )
        entries.append((_plot_sizes(sizes, epochs, size, **look), names[i]))
        idle.plot(epochs, dead + saturated, **look)
    set_heading(sizes, "Gradient at each layer's output")
    set_heading(idle, "Dead or saturated")
    _share_axis(idle)
    for axes in (loss, sizes, idle):
        _counting_axis(axes, "epochs of training")
    if entries:
        add_legend(idle, entries[::-1], loc="center left", bbox_to_anchor=(1, 0.5))


def _each(flow: GradientFlow, what: str) -> Any:
    return np.array([getattr(layer, what) for layer in flow.layers], float)  # None becomes nan


def _plot_sizes(axes: Axes, x: Any, y: Any, **look: Any) -> Any:
    """A line for a log axis. What such an axis cannot hold is marked at its edge."""
    too_small, too_large = y < 1e-100, y > 1e100
    (drawn,) = axes.plot(x, np.where(too_small | too_large, np.nan, y), **look)
    for off_scale, height, marker in ((too_small, 0, "v"), (too_large, 1, "^")):
        if off_scale.any():
            at_edge: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "clip_on": False,
                "zorder": 5,
            }
            edge = np.full(off_scale.sum(), height)
            axes.plot(x[off_scale], edge, marker, color=look["color"], scaley=False, **at_edge)
    return drawn


def _log_axis(*all_axes: Axes) -> None:
    """One scale for them all, never so narrow that a flat line looks steep."""
    low = min(axes.dataLim.minposy for axes in all_axes)
    high = max(axes.dataLim.y1 for axes in all_axes)
    if not 0 < low <= high < math.inf:
        low = high = 1.0
    room = max(6 / math.sqrt(high / low), 2)
    for axes in all_axes:
        axes.set_yscale("log")
        axes.set_ylim(low / room, high * room)
        if high / low < 100:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: number(y, 2)))
        axes.yaxis.set_minor_locator(NullLocator())


def _share_axis(axes: Axes) -> None:
    axes.set_ylim(-0.04, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _counting_axis(axes: Axes, name: str) -> None:
    axes.set_xlabel(name, color=MUTED, fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))


def _line_key(axes: Axes, solid: str, dashed: str) -> None:
    lines = [axes.plot([], [], style, color=MUTED)[0] for style in ("-", "--")]
    add_legend(axes, list(zip(lines, (solid, dashed), strict=True)), ncols=2)
