"""Every layer with weights, dense or not, as units with an activation, and which feeds which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from ..engine.graph import depending_on, nodes_of
from ..engine.value import Value
from .blocks import Block
from .dense import DenseLayer, Site, role
from .network import Structure


@dataclass(eq=False)
class Stage:
    """A layer, with the norm and the activation that follow it."""

    layer: DenseLayer
    blocks: list[Block]  # one, or one for each time step or example that it ran on
    norms: list[Block] = field(default_factory=list)
    sources: set[Stage] = field(default_factory=set)  # the stages that feed it, with none between

    @property
    def kind(self) -> str:
        return self.blocks[0].kind

    @property
    def parameters(self) -> list[Value]:
        return list(dict.fromkeys(p for x in self.blocks + self.norms for p in x.parameters))


def find_stages(structure: Structure) -> list[Stage]:
    """The stages, from the input to the output."""
    groups: dict[Hashable, list[Block]] = defaultdict(list)
    for block in structure.blocks:
        if block.dense is not None:
            groups[block].append(block)
        elif block.kind == "recurrent":
            groups[id(block.module)].append(block)
        elif block.parameters and block.kind != "loss":
            groups[block.depth, *block.parameters].append(block)

    stages = [Stage(x[0].dense or _as_layer(x, structure), x) for x in groups.values()]
    others = [stage for stage in stages if stage.kind != "norm" and not stage.blocks[0].dense]
    structure.finder.attach_later_activations([site for x in others for site in x.layer.sites])
    for stage in stages:
        stage.norms = _norms_after(stage, structure)
    absorbed = {block for stage in stages for block in stage.norms}
    stages = [stage for stage in stages if stage.blocks[0] not in absorbed]
    structure.finder.attach_later_activations([site for x in stages for site in x.layer.sites])
    _connect(stages, structure)
    return sorted(stages, key=lambda stage: stage.blocks[0].depth)


def _as_layer(blocks: list[Block], structure: Structure) -> DenseLayer:
    steps = [block for block in blocks if block.time_step is not None]
    sites = [_site(block, structure) for block in steps or blocks]
    is_hidden = sites[-1].out in structure.finder.feeds_a_layer
    first = blocks[0]
    held = {p for _, p in first.module.named_weights()} if first.module is not None else set()
    is_whole_module = first.kind == "recurrent" or held == set(first.parameters)
    name = first.name if is_whole_module else structure.parameters[first.parameters[0]]
    return DenseLayer([sites], first.parameters, first.depth, is_hidden, name or first.kind)


def weights_in(block: Block, structure: Structure) -> set[Value]:
    """The weights that the block uses, and what it makes from them alone, such as `w.T`."""
    known = structure.finder.from_parameters
    weights = {x for node in block.nodes for x in node.inputs if x in known}
    for node in block.nodes:
        if (arrays := {x for x in node.inputs if x.shape or x.requires_grad}) and arrays <= weights:
            weights.add(node)
    return weights


def _site(block: Block, structure: Structure) -> Site:
    """The block's output, as an activation of the last node that needs more than its elements."""
    z, weights, own = block.outputs[-1], weights_in(block, structure), set(block.nodes)
    while block.kind == "code" and z.op and z.op.kind == "layout" and z.inputs[0] in own:
        z = z.inputs[0]  # a reshape at the end prepares what comes next
    steps: list[Value] = []
    taken, needed = list[Value](), {z}
    while (node := max(needed, key=lambda x: x.serial)) in own and node.op is not None:
        if node.op.kind not in ("elementwise", "logical") or not weights.isdisjoint(node.inputs):
            break
        taken.append(node)
        needed = needed - {node} | {x for x in node.inputs if x.shape or x.requires_grad}
        if len(needed) == 1:
            (z,), steps = needed, taken[::-1]
        if not needed:
            break
    axis = None if not z.shape else 1 if z.ndim == 4 else -1  # images have their channels on axis 1
    site = Site([], z, block.nodes, steps=steps, axis=axis)
    if block.kind == "convolution":  # each filter is a unit with a row of weights
        for node in block.nodes:
            found = [(node, i) for i, x in enumerate(node.inputs[:2]) if x in weights]
            site.products += found if role(node) == "matrix product" else []
            site.biases += [node.inputs[i] for _, i in found if role(node) == "sum"]
    return site


def _norms_after(stage: Stage, structure: Structure) -> list[Block]:
    """The blocks with weights on the way to the activation, or else a norm that follows at once."""
    norms = []
    for site in stage.layer.sites:
        start = site.sums[-1]
        if not site.steps and stage.kind != "norm":
            users = {structure.block_of[x] for x in structure.users[start]}
            if len(users) == 1 and (user := users.pop()).kind == "norm":
                site.move_to(user.outputs[-1])
        between = depending_on([start], nodes_of(site.z, since=start.serial), by_gradient=False)
        norms += [structure.block_of[x] for x in between - {start}]
    return [x for x in dict.fromkeys(norms) if x.parameters and x not in stage.blocks]


def _connect(stages: list[Stage], structure: Structure) -> None:
    stage_of = {block: stage for stage in stages for block in stage.blocks}
    feeding: dict[Block, list[Block]] = defaultdict(list)
    for arrow in structure.arrows:
        feeding[arrow.user] += [arrow.source] if arrow.source else []
    latest: dict[Block, set[Stage]] = {}  # the last stages on the routes to a block's output
    for block in structure.blocks:
        latest[block] = {stage for source in feeding[block] for stage in latest[source]}
        if (stage := stage_of.get(block)) is not None:
            stage.sources |= latest[block] - {stage}
            latest[block] = {stage}
