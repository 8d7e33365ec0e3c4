"""Tables of numbers as pictures: example images and first-layer weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .. import nn
from ..support.arguments import whole_size
from ..training.data_checks import Array, as_array
from .axes import finished, label, panels, set_heading
from .picture import Plot
from .style import ALARM, FAINT, INK, NEGATIVE, PAPER, POSITIVE

_SIGNED = LinearSegmentedColormap.from_list("signed", [NEGATIVE, PAPER, POSITIVE])
_SMALLEST_IMAGE = 64  # 16 or 36 inputs are more often a table's columns than a square of pixels
_MOST_NAMED = 30  # the most rows or columns that get a label each


def plot_images(
    images: Any,
    labels: Sequence[Any] | None = None,
    *,
    shape: tuple[int, ...] | None = None,
    marked: Sequence[bool] | None = None,
    columns: int = 10,
    most: int = 40,
    title: str | None = None,
) -> Plot:
    """The first `most` images, dark on white. Flat rows are folded to `shape`, or to a square.

    `marked` says which to point out, such as those that a model gets wrong.
    """
    images = as_array(images, "images")
    for name, given in [("labels", labels), ("marked", marked)]:
        if given is not None and len(given) != len(images):
            raise ValueError(f"there are {len(images)} images, but {name} has {len(given)} entries")
    tiles = _folded(images[:most], shape).astype(float)
    tiles = (tiles - tiles.min()) / (np.ptp(tiles) or 1.0)
    figure, _ = _tiled(tiles, labels, marked, columns, cmap="gray_r", vmin=0, vmax=1)
    return finished(figure, _with_count(title, len(tiles), len(images), "images"))


def plot_weights(
    model: nn.Module,
    *,
    shape: tuple[int, ...] | None = None,
    labels: Sequence[Any] | None = None,
    features: Sequence[Any] | None = None,
    columns: int = 10,
    most: int = 40,
    title: str | None = None,
) -> Plot:
    """What each unit of the first layer looks for. Blue weights excite it, and orange inhibit it.

    Each unit's weights are one image if `shape` is given, or if the inputs are a square of 64 or
    more. Otherwise they are one row of a table. `labels` names the units, `features` the inputs.
    """
    weights, own_labels = _first_weights(model)
    n_units, n_in = weights.shape
    for name, given, n in [("labels", labels, n_units), ("features", features, n_in)]:
        if given is not None and len(given) != n:
            raise ValueError(f"{name} has {len(given)} entries, but the first layer needs {n}")
    weights, labels = weights[:most], list(own_labels if labels is None else labels)[:most]
    limit = float(np.abs(weights).max()) or 1.0
    colours: dict[str, Any] = {"cmap": _SIGNED, "vmin": -limit, "vmax": limit}
    is_square = n_in >= _SMALLEST_IMAGE and math.isqrt(n_in) ** 2 == n_in
    if shape is not None or (is_square and features is None):
        tiles = _folded(weights, shape)
        if tiles.ndim != 3:
            raise ValueError(f"shape must be (rows, columns), not {shape}")
        figure, drawn = _tiled(tiles, labels, None, columns, **colours)
    else:
        size = min(2.6 + 0.35 * n_in, 9), 1.7 + 0.15 * len(weights)
        figure, (axes,) = panels(1, size)
        drawn = axes.imshow(weights, aspect="auto", interpolation="none", **colours)
        axes.set_yticks(range(len(weights)), [label(name, 20) for name in labels])
        axes.set_xlabel("input")
        _name_ticks(axes.xaxis, n_in, features)
    figure.set_figwidth(figure.get_figwidth() + 0.8)
    thinness = figure.get_figheight() / 0.15  # a bar of the same width in any figure
    bar = figure.colorbar(drawn, ax=figure.axes, label="weight", aspect=thinness, pad=0.02)
    bar.ax.tick_params(labelsize=8)
    return finished(figure, _with_count(title, len(weights), n_units, "units"))


def _first_weights(model: nn.Module) -> tuple[Array, list[str]]:
    """The first layer's weights with a row for each unit, and the units' names."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"plot_weights takes a model, not {type(model).__name__}")
    holders = [m for _, m in model.named_modules() if isinstance(m, nn.Layer | nn.Perceptron)]
    if not holders:
        raise ValueError(
            "this model has no Layer or Perceptron, so it is not known which way its weights run. "
            "Pass a matrix with a row for each unit to viz.plots.plot_images"
        )
    first = holders[0]
    side_by_side = [m for m in holders if type(m) is nn.Perceptron and m.n_in == first.n_in]
    rows = [m.weight.raw for m in (side_by_side if first in side_by_side else [first])]
    weights = as_array(np.vstack(rows), "the first layer's weight")
    return weights, [f"unit {i}" for i in range(len(weights))]


def _name_ticks(axis: Any, n: int, names: Sequence[Any] | None) -> None:
    if n > _MOST_NAMED:
        axis.set_major_locator(MaxNLocator(integer=True))
        return
    texts = [label(name, 20) for name in (range(n) if names is None else names)]
    slanted = axis.axis_name == "x" and max(map(len, texts)) > 3
    style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(range(n), texts, **style)


def _folded(rows: Array, shape: tuple[int, ...] | None) -> Array:
    n = rows[0].size
    if shape is None:
        shape = rows.shape[1:] if rows.ndim > 2 else (math.isqrt(n), math.isqrt(n))
    if math.prod(shape) != n or len(shape) < 2 or tuple(shape[2:]) not in [(), (1,), (3,)]:
        raise ValueError(
            f"{n} numbers do not make an image of shape {shape}. Pass shape=(rows, columns)"
        )
    return rows.reshape(len(rows), *shape)


def _tiled(
    tiles: Array, labels: Sequence[Any] | None, marked: Any, columns: int, **colours: Any
) -> tuple[Figure, Any]:
    texts = [] if labels is None else [str(text) for text in labels][: len(tiles)]
    lines = [line for text in texts for line in text.split("\n")]
    side = float(np.clip(8 / min(len(tiles), whole_size(columns, "columns")), 0.8, 2.0))
    width = min(max(side, 0.075 * max(map(len, lines), default=0)), 2.0)
    height = side + 0.18 * max((text.count("\n") + 1 for text in texts), default=0)
    figure, all_axes = panels(len(tiles), (width, height), columns)
    flags = [False] * len(tiles) if marked is None else list(marked)
    for i, axes in enumerate(all_axes):
        drawn = axes.imshow(tiles[i], interpolation="none", **colours)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(
            visible=True, color=ALARM if flags[i] else FAINT, lw=0.8 + 1.2 * flags[i]
        )
        if texts:
            set_heading(axes, texts[i], ALARM if flags[i] else INK, size=9)
    return figure, drawn


def _with_count(title: str | None, shown: int, total: int, things: str) -> str | None:
    """The title, saying what was left out."""
    if shown == total:
        return title
    count = f"the first {shown} of {total:,} {things}"
    return f"{title} ({count})" if title else count
