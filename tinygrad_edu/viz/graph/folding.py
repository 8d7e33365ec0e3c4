"""Which nodes of a graph share a box, so that a graph of any size fits a budget."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from ...analysis.names import Names, calls_of
from ...engine.value import Value
from ...nn import Module
from .parts import Part

Kind: TypeAlias = Literal["parameter", "input", "constant", "op"]
Target: TypeAlias = str | Module | Value
Places: TypeAlias = np.ndarray[Any, np.dtype[np.intp]]  # positions in the list of nodes

_LEAF_KINDS: tuple[Kind, ...] = ("constant", "input", "parameter")
_FEW_LEAVES = 6


def kind_of(node: Value) -> Kind:
    if node.inputs:
        return "op"
    if node.requires_grad:
        return "parameter"
    is_plain_number = not node.shape and not node.declared and node.made_by is None
    return "constant" if is_plain_number else "input"


@dataclass(eq=False)
class Box:
    """One node, the ops of a folded part, or a bundle of leaves of one kind."""

    nodes: list[Value]
    part: Part | None = None

    @property
    def last(self) -> Value:
        return self.nodes[-1]

    @property
    def kind(self) -> Kind:
        return kind_of(self.last)

    @property
    def folded(self) -> bool:
        return len(self.nodes) > 1


def fold(
    nodes: list[Value], names: Names, budget: int, kept: Collection[Value], opened: list[Target]
) -> list[Box]:
    """The boxes to draw `nodes` in. The `kept` nodes, and the last one, get a box each."""
    values = [target for target in opened if isinstance(target, Value)]
    folder = _Folder(nodes, [nodes[-1], *kept, *values])
    whole = Part("", [node for node in nodes[:-1] if node.inputs], names, max(budget // 5, 3))
    # Opening comes first, so that a wrong name is refused whatever the size of the graph.
    parts = whole.parts
    wanted: set[Value] = set()
    for target in opened:
        if not isinstance(target, Value):
            parts, found = _with_open(parts, target, nodes, names)
            wanted.update(found)
    if folder.size(np.arange(len(nodes))) <= budget:
        return [Box([node]) for node in nodes]

    # An overview reads best with room to spare. A part that was asked for gets a whole budget.
    used = folder.size(folder.owners(parts))
    room = used + budget if wanted else len(kept) + budget * 2 // 3
    tried: set[Part] = set()
    while closed := [
        part
        for part in parts
        if part.ops[1:] and not part.run and part not in tried
        if not wanted or part.ops[0] in wanted
    ]:
        # The smallest first, and parts of one size together, so that like parts look alike.
        smallest = min(len(part.ops) for part in closed)
        alike = {part for part in closed if len(part.ops) == smallest}
        tried |= alike
        finer = _opening(parts, alike)
        adds_detail = not any(inner.run for part in alike for inner in part.parts)
        is_most_of_it = 2 * smallest * len(alike) > len(wanted or whole.ops)
        if (adds_detail or (is_most_of_it and len(alike) == 1)) and (
            folder.size(folder.owners(finer)) <= room
        ):
            parts = finer

    owners = folder.owners(parts, _FEW_LEAVES)
    if folder.size(owners) > room:
        owners = folder.owners(parts)
    boxes = {owner: Box([]) for owner in np.unique(owners).tolist()}
    for node, owner in zip(nodes, owners.tolist(), strict=True):
        boxes[owner].nodes.append(node)
    for part in parts:
        for owner in np.unique(owners[folder.places_of(part)]).tolist():
            boxes[owner].part = part if boxes[owner].folded else None
    return list(boxes.values())


def _opening(parts: list[Part], chosen: Collection[Part]) -> list[Part]:
    return [inner for part in parts for inner in (part.parts if part in chosen else [part])]


def _with_open(
    parts: list[Part], target: str | Module, nodes: list[Value], names: Names
) -> tuple[list[Part], set[Value]]:
    """`parts` with `target` opened, and all that held it; and the ops of `target`."""
    name = target if isinstance(target, str) else names.of_module(target)
    module_name = name.partition(" part ")[0]
    calls = {
        call
        for call, node in {node.call: node for node in nodes if node.inputs}.items()
        for outer in calls_of(node)
        if outer.module is target or names.of_module(outer.module) == target
        or (module_name != name and names.of_module(outer.module) == module_name)
    }  # fmt: skip
    in_module = {node for node in nodes if node.inputs and node.call in calls}
    found = set(in_module) if module_name == name else set()

    def holds_target(part: Part) -> bool:
        if part.name == name and isinstance(target, str):
            found.update(part.ops)
        elif not part.name or not name.startswith((f"{part.name}.", f"{part.name} part ")):
            shared = sum(op in in_module for op in part.ops)
            return 0 < shared < len(part.ops) or (shared > 0 and part.name == module_name)
        return True

    shown = [part.name for part in parts if part.ops[1:]]
    while chosen := {part for part in parts if part.ops[1:] and holds_target(part)}:
        parts = _opening(parts, chosen)
    if not found:
        hint = f". Its outermost parts are {', '.join(map(repr, shown))}" if shown else ""
        raise ValueError(f"this graph has no part {name!r} to open{hint}")
    return parts, found


class _Folder:
    """Tries out foldings on arrays. A folding gives each node an owner, the last node in its box."""

    def __init__(self, nodes: list[Value], kept: Iterable[Value]) -> None:
        self.place = place = {node: i for i, node in enumerate(nodes)}
        pairs = [(place[source], i) for i, node in enumerate(nodes) for source in node.inputs]
        self.sources, self.users = np.array(pairs, np.intp).reshape(-1, 2).T
        self.kept = np.zeros(len(nodes), bool)
        self.kept[[place[node] for node in kept]] = True
        self._places: dict[Part, Places] = {}

        is_op = np.bincount(self.users, minlength=len(nodes)) > 0
        self.leaves = np.flatnonzero(~is_op & ~self.kept)
        kinds = [_LEAF_KINDS.index(kind_of(nodes[i])) for i in self.leaves.tolist()]
        self.leaf_kinds = np.array(kinds, np.intp)
        first_user = np.full(len(nodes), len(nodes) - 1)
        np.minimum.at(first_user, self.sources, self.users)
        self.first_users = first_user[self.leaves]

    def places_of(self, part: Part) -> Places:
        if part not in self._places:
            self._places[part] = np.array([self.place[op] for op in part.ops], np.intp)
        return self._places[part]

    def owners(self, parts: list[Part], leaves_apart: int = 2) -> Places:
        """Fold each part, and bundle the leaves that feed it if they are over `leaves_apart`."""
        owners = np.arange(len(self.kept))
        for part in parts:
            places = self.places_of(part)
            # A kept node cuts its part in two, so that arrows still point forward.
            for stretch in np.split(places, np.flatnonzero(self.kept[places])):
                stretch = stretch[~self.kept[stretch]]
                owners[stretch] = stretch[-1:]

        is_folded = np.bincount(owners) > 1
        keys = owners[self.first_users] * len(_LEAF_KINDS) + self.leaf_kinds
        for key in np.unique(keys).tolist():
            user, kind = divmod(key, len(_LEAF_KINDS))
            leaves = self.leaves[keys == key]
            if not is_folded[user]:
                if len(leaves) > _FEW_LEAVES:
                    owners[leaves[2:-1]] = leaves[-2]
            elif _LEAF_KINDS[kind] == "constant":
                owners[leaves] = user
            elif len(leaves) > leaves_apart:
                owners[leaves] = leaves[-1]
        return owners

    def size(self, owners: Places) -> int:
        """The number of boxes, or half the number of arrows if that is more."""
        sources, users = owners[self.sources], owners[self.users]
        arrows = np.unique((sources * len(owners) + users)[sources != users])
        return max(int(np.count_nonzero(np.bincount(owners))), len(arrows) // 2)
