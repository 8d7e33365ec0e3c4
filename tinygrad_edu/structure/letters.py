"""The textbook's letters for the nodes of a network."""

from __future__ import annotations

from ..engine.value import Value
from .dense import DenseLayer, role


def textbook_letters(nodes: list[Value], layers: list[DenseLayer]) -> dict[Value, str]:
    """x; W, b, z and h for each layer; y for the last output, and t for its target.

    A lone unit needs no numbers. Layers written with scalars get no letters.
    """
    sites = [
        (site, layer)
        for layer in layers
        for site in layer.sites
        if role(site.products[0][0]) == "matrix product" and len(layer.units) == 1
    ]
    is_lone_unit = len(sites) == 1 and sites[0][0].unit_axis is None
    letters: dict[Value, str] = {}
    numbers: dict[Value, int] = {}  # of the layers, by their first parameter
    outputs: set[Value] = set()
    for site, layer in sites:
        n = "" if is_lone_unit else numbers.setdefault(layer.parameters[0], len(numbers) + 1)
        letters[site.z] = f"z{n}"
        if len(site.products) == 1 and not is_lone_unit:
            letters |= {site.weights[0]: f"W{n}", **dict.fromkeys(site.biases[:1], f"b{n}")}
        if site.steps:
            letters[site.out] = f"h{n}" if layer.is_hidden else "y"
        if not layer.is_hidden:
            outputs.update([site.z, site.out])
        for product, i in site.products:
            if product.inputs[1 - i].op is None:
                letters.setdefault(product.inputs[1 - i], "x")
    for node in nodes:
        compares = role(node) == "loss" or (node.op is not None and node.op.symbol == "-")
        if compares and node.inputs[0] in outputs and node.inputs[-1].op is None:
            letters.setdefault(node.inputs[-1], "t")
    return letters
