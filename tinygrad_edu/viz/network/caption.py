"""The key under a picture of a network. It explains only the signs that the picture uses."""

from __future__ import annotations

import textwrap

from ...support.text import counted, number
from .. import style
from ..graph.labels import SMALL_SIZE, Label, line, small, stacked
from ..style import GRADIENT, INK, MUTED, LogScale, shortened
from .columns import Network
from .layout import Place


def caption(network: Network, places: list[Place], scale: LogScale | None) -> Label:
    """`scale` is given if edges are coloured by their gradient."""
    facts = [shortened(network.name), counted(network.n_parameters, "parameter")]
    if network.examples > 1:
        facts.append(counted(network.examples, "example"))
    if network.loss is not None:
        facts.append(f"{shortened(network.loss[0])} {number(network.loss[1])}")
    rows = [line("  ·  ".join(facts), INK, 12)]

    if scale is not None:
        samples = [_joined([small("▬ ", scale.colour(x)), small(number(x))]) for x in scale.ticks()]
        rows.append(_row([small("size of gradient:"), *samples]))
    elif any(place.wired for place in places):
        positive = line("—— positive weight", style.POSITIVE, SMALL_SIZE)
        negative = line("– – negative weight", style.NEGATIVE, SMALL_SIZE)
        rows.append(_row([positive, negative, small("wider is larger")]))

    circles = [x for x, place in zip(network.columns, places, strict=True) if place.radius]
    blocks = [x for x, place in zip(network.columns, places, strict=True) if not place.radius]
    one = network.examples == 1
    has_blames = any(x.blames is not None for x in (network.columns if one else blocks))
    has_gradients = any(x.grad_size is not None for x in network.columns)
    used = [
        ("in a circle: its output", MUTED, one and circles),
        ("outputs: mean ± std", MUTED, any(x.outputs is not None for x in blocks)),
        ("b: bias", MUTED, any(x.biases is not None for x in circles)),
        ("∇: gradient", GRADIENT, has_gradients),
        ("δ: blame, ∂loss/∂(weighted sum)", GRADIENT, has_blames),
        ("|…|: norm", GRADIENT, has_gradients and blocks),
    ]
    signs = [small(text, colour) for text, colour, is_used in used if is_used]
    if signs:
        rows.append(_row(signs))
    notes = list(network.notes)
    if one and not has_blames:
        notes.append("Pass a target too, to see each unit's blame.")
    return stacked(rows + [small(x) for note in notes for x in textwrap.wrap(note, 90)], 3)


def _row(labels: list[Label]) -> Label:
    return _joined([part for label in labels for part in (small("    "), label)][1:])


def _joined(labels: list[Label]) -> Label:
    width, height = sum(x.width for x in labels), max(x.height for x in labels)
    return Label("".join(x.html for x in labels), width, height)
