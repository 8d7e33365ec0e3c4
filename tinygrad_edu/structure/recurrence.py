"""The loops of a network: blocks whose result comes back to the same weights, a step later."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from .blocks import Arrow, Block


@dataclass(eq=False)
class Recurrence:
    blocks: list[Block]  # in order, with those of a recurrent module that serve all its steps
    steps: list[list[Block]]


def find_recurrences(blocks: list[Block], arrows: list[Arrow]) -> list[Recurrence]:
    sources: dict[Block, list[Block]] = defaultdict(list)
    users: dict[Block, list[Block]] = defaultdict(list)
    for arrow in arrows:
        if arrow.source is not None:
            sources[arrow.user].append(arrow.source)
            users[arrow.source].append(arrow.user)

    uses: dict[Hashable, set[Block]] = defaultdict(set)  # of a recurrent module, or of a weight
    for block in blocks:
        if block.kind == "recurrent":
            uses[id(block.module)].add(block)
        elif block.time_step is not None:
            for parameter in block.parameters:
                uses[block.kind, parameter].add(block)

    # A loop is all that lies between one use and another. Loops that overlap are one.
    loops: list[set[Block]] = []
    for group in dict.fromkeys(map(frozenset, uses.values())):
        if between := _reached(group, users) & (group | _reached(group, sources)):
            loop = between.union(group, *(x for x in loops if x & (between | group)))
            loops = [x for x in loops if not x & loop] + [loop]

    found = []
    for loop in loops:
        # The last step ends with ops that lead to no further use, but come from the same lines.
        lines = {node.source for x in loop if not x.parameters for node in x.nodes}
        for block in blocks:
            is_free = not block.parameters and not any(block in other for other in loops)
            if is_free and loop.intersection(sources[block]) and block.kind != "loss":
                loop.update([block] if all(x.source in lines for x in block.nodes) else [])
        in_order = [block for block in blocks if block in loop]
        if steps := _steps(in_order, sources):
            found.append(Recurrence(in_order, steps))
    return found


def _reached(starts: Iterable[Block], neighbours: dict[Block, list[Block]]) -> set[Block]:
    found: set[Block] = set()
    waiting = list(starts)
    while waiting:
        new = set(neighbours[waiting.pop()]) - found
        found |= new
        waiting += new
    return found


def _steps(loop: list[Block], sources: dict[Block, list[Block]]) -> list[list[Block]]:
    declared = [x for x in loop if x.kind == "recurrent"]
    if len(declared) == len(loop):
        return [[x] for x in loop if x.time_step is not None]
    step: dict[Block, int] = {}
    for block in loop:
        latest = max((step.get(x, 0) for x in sources[block]), default=0)
        starts_a_step = block.kind == "recurrent" and block.time_step is not None
        step[block] = latest + 1 if starts_a_step else max(latest, block.time_step or 0)
    for block in loop:  # joining the state to the next input is part of the next step
        step.update({x: step[block] for x in sources[block] if x in step and x.kind == "reshape"})
    steps = defaultdict(list)
    for block in loop:
        steps[step[block]].append(block)
    return [steps[t] for t in sorted(steps)]
