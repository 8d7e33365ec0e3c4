"""The key under a picture of a network. It explains only the signs that the picture uses."""

from __future__ import annotations

import textwrap

from ...analysis.text import number
from .. import style
from ..graph.labels import SMALL_SIZE, Label, counted, line, stacked
from ..style import GRADIENT, INK, MUTED, LogScale, shortened
from .columns import Network


def caption(network: Network, scale: LogScale | None, wired: bool, numbered: bool) -> Label:
    """`scale` is given if edges are coloured by their gradient."""
    facts = [shortened(network.name), counted(network.n_parameters, "parameter")]
    if network.examples > 1:
        facts.append(counted(network.examples, "example"))
    if network.loss is not None:
        facts.append(f"{shortened(network.loss[0])} {number(network.loss[1])}")
    rows = [line("  ·  ".join(facts), INK, 12)]

    if scale is not None:
        samples = [line(f"▬ {number(x)}", scale.colour(x), SMALL_SIZE, True) for x in scale.ticks()]
        rows.append(_row([_small("size of gradient:"), *samples]))
    elif wired:
        positive = line("—— positive weight", style.POSITIVE, SMALL_SIZE)
        negative = line("– – negative weight", style.NEGATIVE, SMALL_SIZE)
        rows.append(_row([positive, negative, _small("wider is larger")]))

    columns, one = network.columns, network.examples == 1
    has_blames = any(x.blames is not None for x in columns)
    has_gradients = any(x.grad_size is not None for x in columns)
    signs = [_small("in a circle: its output")] * (one and wired)
    signs += [_small("b: bias")] * any(x.biases is not None and wired for x in columns)
    signs += [_small("∇: gradient", GRADIENT)] * has_gradients
    signs += [_small("δ: blame, ∂loss/∂(weighted sum)", GRADIENT)] * (
        has_blames and (one or not numbered)
    )
    if signs:
        rows.append(_row(signs))
    notes = list(network.notes)
    if one and not has_blames:
        notes.append("Pass a target too, to see each unit's blame.")
    return stacked(rows + [_small(x) for note in notes for x in textwrap.wrap(note, 90)], 3)


def _small(text: str, colour: str = MUTED) -> Label:
    return line(text, colour, SMALL_SIZE)


def _row(labels: list[Label]) -> Label:
    spaced = [part for label in labels for part in (_small("    "), label)][1:]
    width, height = sum(x.width for x in spaced), max(x.height for x in spaced)
    return Label("".join(x.html for x in spaced), width, height)
