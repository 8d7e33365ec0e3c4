"""What a picture of a graph shows: boxes, the arrows between them, their names and numbers."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count

import numpy as np

from ...engine.arrays import Data
from ...engine.graph import nodes_of, passes_back
from ...engine.provenance import is_declared
from ...engine.slices import scatter_together
from ...engine.value import Value
from ...nn import Module
from ...structure.backward_pass import BackwardPass, Edge, contribution, saved_numbers
from ...structure.formula import Formula, forward_formula, literal, symbol
from ...structure.names import Names
from ...support.norms import joint_length, length
from ..style import printable, shortened
from .folding import Box, Target, fold, kind_of

BUDGET = 60  # boxes, unless the user asks for more
MOST_BOXES = 1000  # Graphviz has no time limit of its own
_MOST_PARALLEL = 3
_HIDDEN = Formula("…", r"\dots")  # a node inside a folded box


@dataclass(eq=False)
class Arrow:
    """The uses that the nodes of one box make of the nodes of another."""

    source: Box
    user: Box
    uses: list[tuple[Value, int]]  # a node, and which of its inputs
    flow: dict[Value, Data] = field(default_factory=dict)  # what goes back to each node of `source`
    local: Data | None = None

    @property
    def is_one_edge(self) -> bool:
        return len(self.uses) == 1 and not (self.source.folded or self.user.folded)

    @property
    def size(self) -> float | None:
        return joint_length(self.flow.values()) if self.flow else None


class Scene:
    """The graph behind `root`, folded to fit `max_nodes`.

    Its gradients are those of `record`, or without one, those that `backward()` left on the nodes.
    """

    def __init__(
        self,
        root: Value,
        max_nodes: int,
        open: Target | Iterable[Target] = (),
        marked: Collection[Value] = (),
        record: BackwardPass | None = None,
    ) -> None:
        if not isinstance(max_nodes, int | np.integer) or not 1 <= max_nodes <= MOST_BOXES:
            raise ValueError(
                f"max_nodes must be a whole number from 1 to {MOST_BOXES:,}, not {max_nodes!r}. "
                "To look inside a larger graph, pass open= the name of a folded part"
            )
        self.root, self.nodes = root, record.nodes if record else nodes_of(root)
        self.names = Names(self.nodes)
        self.grads = record.grads if record else _stored_gradients(self.nodes)

        opened = _targets(open)
        asked_for = [*marked, *(target for target in opened if isinstance(target, Value))]
        if not set(self.nodes).issuperset(asked_for):
            raise ValueError("a Value to mark or open is not in the graph that is being drawn")
        # What went into a node explains it, so a few such nodes bring their inputs with them.
        beside = [x for node in asked_for for x in node.inputs if len(node.inputs) <= 3]
        kept = {*asked_for, *(beside if len(beside) <= max_nodes // 4 else ())}
        if len(kept) > MOST_BOXES:
            raise ValueError(f"at most {MOST_BOXES:,} nodes can be marked, not {len(kept):,}")

        boxes = fold(self.nodes, self.names, max_nodes, kept, opened)
        self.box_of = {node: box for box in boxes for node in box.nodes}
        self.arrows = self._arrows()
        self.arrows_into: dict[Box, list[Arrow]] = {box: [] for box in boxes}
        self.arrows_from: dict[Box, list[Arrow]] = {box: [] for box in boxes}
        for arrow in self.arrows:
            self.arrows_into[arrow.user].append(arrow)
            self.arrows_from[arrow.source].append(arrow)
            with np.errstate(all="ignore"):
                self._measure(arrow)
        self.boxes = self._in_running_order(boxes)
        self._saved = saved_numbers(self.nodes)
        self._results: dict[Box, list[Value]] = {}
        self._made_up = self._made_up_names()

    def _arrows(self) -> list[Arrow]:
        between: dict[tuple[Box, Box], list[tuple[Value, int]]] = {}
        for node, user in self.box_of.items():
            for i, x in enumerate(node.inputs):
                if (source := self.box_of[x]) is not user:
                    between.setdefault((source, user), []).append((node, i))
        arrows = []
        for (source, user), uses in between.items():
            apart = len(uses) <= _MOST_PARALLEL and not (source.folded or user.folded)
            arrows += [
                Arrow(source, user, x) for x in ([[use] for use in uses] if apart else [uses])
            ]
        return arrows

    def _measure(self, arrow: Arrow) -> None:
        """Ask the engine's rules what the backward pass sent along `arrow`."""
        flow = arrow.flow
        slices: dict[Value, list[tuple[Value, Data]]] = {}
        for node, i in arrow.uses:
            source, g = node.inputs[i], self.grads.get(node)
            if not passes_back(node, i):
                continue
            if arrow.is_one_edge and (g is not None or not node.shape):
                arrow.local = _local(node, i)
            if g is None:
                continue
            if (
                node.op is not None and node.op.picks_elements
            ):  # all at once, since each alone would fill a whole array
                slices.setdefault(source, []).append((node, g))
                continue
            share = contribution(node, i, g)
            flow[source] = flow[source] + share if source in flow else share
        for source, taken in slices.items():
            flow[source] = flow.get(source, 0.0) + scatter_together(taken)

    def _in_running_order(self, boxes: list[Box]) -> list[Box]:
        """Each box after those it uses. Folded boxes can feed each other; such a loop is cut."""
        place = {box: i for i, box in enumerate(boxes)}
        uses_left = {box: len(self.arrows_from[box]) for box in boxes}
        ready, order = [-place[boxes[-1]]], []
        while uses_left:
            if ready:
                box = boxes[-heappop(ready)]
            else:
                box = next(box for box in reversed(uses_left) if box.kind == "op")
            order.append(box)
            del uses_left[box]
            for source in (arrow.source for arrow in self.arrows_into[box]):
                if source in uses_left:
                    uses_left[source] -= 1
                    if not uses_left[source]:
                        heappush(ready, -place[source])
        return order[::-1]

    # Names.

    def _made_up_names(self) -> dict[Value, str]:
        """v1, v2, ... for the results on show that nothing else names; data1, ... for arrays."""
        shown = [found[0] for box in self.boxes if len(found := self.results(box)) == 1]
        taken = {self.names.of(node) for node in shown}
        free = (f"v{n}" for n in count(1) if f"v{n}" not in taken)
        nameless = [node for node in shown if not self.names.of(node)]
        made_up = {node: next(free) for node in nameless if node.inputs or is_declared(node)}
        arrays = [x for x in nameless if x not in made_up and kind_of(x) != "constant"]
        if arrays[1:] or "data" in taken:
            numbered = (f"data{n}" for n in count(1) if f"data{n}" not in taken)
            made_up.update(zip(arrays, numbered, strict=False))
        return made_up

    def name(self, node: Value) -> str:
        given = self.names.of(node) or self._made_up.get(node)
        if given:
            return shortened(printable(given), 48)
        if kind_of(node) == "constant":
            return literal(node.raw).text
        return _HIDDEN.text if node.inputs or is_declared(node) else "data"

    def term(self, node: Value, user: Value) -> Formula:
        """What stands for `node` in a formula of `user`. A module's own path goes unsaid."""
        if kind_of(node) == "constant" and not self.names.of(node):
            return literal(node.raw)
        name = self.name(node)
        if user.call and not node.label:
            name = name.removeprefix(f"{self.names.of_module(user.module)}.")
        return _HIDDEN if name == _HIDDEN.text else symbol(name)

    def formula(self, node: Value, most: int) -> str:
        """The op call that made `node`, or just the op if that takes over `most` characters."""
        assert node.op is not None
        terms = [self.term(x, node) for x in node.inputs]
        text = forward_formula(node, terms).text
        is_telling = len(text) <= most and _HIDDEN not in (terms[0], terms[-1])
        return printable(text if is_telling else shortened(node.op.name, most))

    # Numbers.

    def data(self, node: Value) -> Data:
        """The numbers that the forward pass saw, even of a leaf that has changed since."""
        return self._saved.get(node, node.raw)

    def results(self, box: Box) -> list[Value]:
        """The nodes of `box` that other boxes use."""
        if box not in self._results:
            uses = (use for arrow in self.arrows_from[box] for use in arrow.uses)
            used = {user.inputs[i] for user, i in uses}
            self._results[box] = [node for node in box.nodes if node in used] or box.nodes
        return self._results[box]

    def adds_up(self, box: Box) -> bool:
        """Whether the gradients in `box` are the sum of what the arrows bring back to it."""
        if box.last is self.root or box.part or box.last not in self.grads:
            return True
        node = box.last
        shares = [arrow.flow[node] for arrow in self.arrows_from[box] if node in arrow.flow]
        with np.errstate(all="ignore"):
            gap, scale = length(sum(shares) - self.grads[node]), sum(map(length, shares))
        return bool(shares) and (not math.isfinite(gap) or gap <= 1e-4 * scale)


def _stored_gradients(nodes: list[Value]) -> dict[Value, Data]:
    return {node: node.raw_grad for node in nodes if node.raw_grad is not None and node.has_grad}


def _local(node: Value, i: int) -> Data | None:
    try:
        return Edge(node, i, node.inputs[i], None).local
    except Exception:  # a user's rule may be broken, and the picture is how they find out
        if node.op is not None and node.op.kind == "custom":
            return None
        raise


def _targets(open: Target | Iterable[Target] | None) -> list[Target]:
    targets = list(open) if isinstance(open, list | tuple | set) else [] if open is None else [open]
    for target in targets:
        if not isinstance(target, str | Module | Value):
            raise TypeError(
                f"open takes the name of a folded part, a module or a Value, not {target!r}"
            )
    return targets  # type: ignore[return-value]
