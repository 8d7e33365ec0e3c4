"""What `gradient_flow` returns. These records hold plain numbers, never the graph."""

from __future__ import annotations

import html
import textwrap
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ...support.text import html_table, number, plain_table

Kind: TypeAlias = Literal[
    "vanishing", "exploding", "dead", "saturated", "symmetric", "disconnected", "blocked"
]


@dataclass(frozen=True)
class LayerFlow:
    """One layer in one backward pass. A size is a Euclidean norm over all examples and units.

    A field is None where there is nothing to measure, as in a layer that the loss does not use.
    """

    name: str
    activation: str
    units: int
    grad_norm: float = 0.0  # of the gradient at the layer's output
    delta_norm: float = 0.0  # of the gradient at its weighted sums
    weight_grad_norm: float = 0.0  # of the gradients of its weights and biases
    slope_factor: float | None = None  # what the activation multiplies the gradient's size by
    weight_factor: float | None = None  # what the weights then multiply it by
    mean: float | None = None  # of the outputs
    std: float | None = None
    dead: float = 0.0  # the share of units that are off for every example
    saturated: float = 0.0  # the share of outputs on a flat end of the activation
    copies: int = 0  # how many units have the same weights as an earlier one

    @property
    def factor(self) -> float | None:
        """The size of the gradient leaving for the layer before, over that of the one arriving."""
        if self.slope_factor is None or self.weight_factor is None:
            return 0.0 if self.slope_factor == 0 else None
        return self.weight_factor * self.slope_factor


@dataclass(frozen=True)
class Finding:
    kind: Kind
    layers: tuple[str, ...]
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.cause} {self.remedy}"


_HEADER = (
    "layer", "units", "gradient", "factor", "= weights", "× slope", "weight grad",
    "output mean ± std", "dead", "saturated",
)  # fmt: skip
_HEALTHY = "No findings: nothing here stops the network from learning."


@dataclass(frozen=True, repr=False)
class GradientFlow:
    layers: list[LayerFlow]  # from the input to the output
    findings: list[Finding]  # empty for a healthy network
    loss: float
    examples: int
    remarks: list[str]  # what these examples leave undecided

    def _rows(self) -> list[list[str]]:
        def cell(x: float | None) -> str:
            return "-" if x is None else number(x, 2)

        return [
            [
                layer.name,
                f"{layer.units} {layer.activation}",
                *map(cell, [layer.grad_norm, layer.factor, layer.weight_factor]),
                *map(cell, [layer.slope_factor, layer.weight_grad_norm]),
                "-" if layer.mean is None else f"{cell(layer.mean)} ± {cell(layer.std)}",
                f"{layer.dead:.0%}",
                f"{layer.saturated:.0%}",
            ]
            for layer in self.layers
        ]

    def __repr__(self) -> str:
        findings = [textwrap.fill(str(x), 100, subsequent_indent="  ") for x in self.findings]
        verdict = [*findings, *self.remarks] or [_HEALTHY]
        return "\n".join([plain_table(_HEADER, self._rows()), "", *verdict])

    def _repr_html_(self) -> str:
        findings = [
            f"<b>{x.kind}</b>: {html.escape(x.cause)} <i>{html.escape(x.remedy)}</i>"
            for x in self.findings
        ]
        findings += map(html.escape, self.remarks)
        return html_table(_HEADER, self._rows()) + "".join(
            f'<p class="tex2jax_ignore mathjax_ignore">{x}</p>' for x in findings or [_HEALTHY]
        )
