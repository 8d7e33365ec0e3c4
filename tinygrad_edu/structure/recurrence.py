"""The loops of a network: blocks whose result comes back to the same weights, a step later."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from ..support.order import after_sources
from .blocks import Block


@dataclass(eq=False)
class Recurrence:
    blocks: list[Block]  # in order, with those of a recurrent module that serve all its steps
    steps: list[list[Block]]


def find_recurrences(blocks: list[Block]) -> list[Recurrence]:
    uses: dict[Hashable, set[Block]] = defaultdict(set)  # of a recurrent module, or of a weight
    for block in blocks:
        if block.kind == "recurrent":
            uses[id(block.module)].add(block)
        elif block.time_step is not None:
            for key in block.weight_uses:
                uses[key].add(block)

    # A loop is all that lies between one use and another. Loops that overlap are one.
    loops: list[set[Block]] = []
    for group in dict.fromkeys(map(frozenset, uses.values())):
        later = after_sources((x for block in group for x in block.users), lambda x: x.users)
        if between := set(later).intersection(after_sources(group, lambda x: x.sources)):
            loop = between | group
            loop = loop.union(*(other for other in loops if other & loop))
            loops = [other for other in loops if not other & loop] + [loop]

    found = []
    for loop in loops:
        # The first step starts and the last ends outside that, but on the same lines of code.
        own_code = [x for x in loop if not x.parameters and x.kind != "recurrent"]
        lines = {node.source for block in own_code for node in block.nodes}
        for block in blocks:
            is_free = not block.parameters and not any(block in other for other in loops)
            follows = block.kind != "loss" and not loop.isdisjoint(block.sources)
            prepares = block.kind == "reshape" and not loop.isdisjoint(block.users)
            if is_free and (follows or prepares) and all(x.source in lines for x in block.nodes):
                loop.add(block)
        in_order = [block for block in blocks if block in loop]
        if steps := _steps(in_order):
            found.append(Recurrence(in_order, steps))
    return found


def _steps(loop: list[Block]) -> list[list[Block]]:
    if all(block.kind == "recurrent" for block in loop):
        return [[block] for block in loop if block.time_step is not None]
    step: dict[Block, int] = {}
    for block in loop:
        latest = max((step.get(x, 0) for x in block.sources), default=0)
        starts_a_step = block.kind == "recurrent" and block.time_step is not None
        step[block] = latest + 1 if starts_a_step else max(latest, block.time_step or 0)
    for block in loop:  # joining the state to the next input is part of the next step
        step.update({x: step[block] for x in block.sources if x in step and x.kind == "reshape"})
    steps = defaultdict(list)
    for block in loop:
        steps[step[block]].append(block)
    return [steps[t] for t in sorted(steps)]
