"""From a traced forward pass to the terms of a whole step: forward, backward and update."""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.arrays import snapshot
from ..engine.backward import walk
from ..engine.graph import depending_on, nodes_of, passes_back
from ..engine.mode import switched
from ..engine.node import next_serial
from ..engine.pitfalls import start_gradient
from ..engine.value import Value, as_value
from ..nn import ACTIVATIONS, SGD, Adam, Optimizer, loss_ops
from . import vectorise
from .slots import LeafSlot, PackedSlot, RateSlot, Slot, StateSlot, TrainedArraySlot
from .terms import Term, Terms, copy, may_alias
from .tracing import Trace, refuse_opaque

# A nan passes through these to the loss and comes back as a nan gradient, never as a zero.
_MASK_NOTHING = {
    ops.linear, ops.matmul, ops.add, ops.sub, ops.neg, ops.tanh, ops.sigmoid, ops.sum, ops.mean,
    ops.reshape, ops.astype, ops.power, loss_ops.cross_entropy, loss_ops.binary_cross_entropy,
}  # fmt: skip


@dataclass
class Plan:
    terms: list[Term]
    loss: Term
    arguments: dict[int, Term]
    slots: list[tuple[Term, Slot]] = field(default_factory=list)
    gradients: list[tuple[Term, list[Value]]] = field(default_factory=list)  # with their leaves
    updates: dict[Term, Term] = field(default_factory=dict)  # a slot's term, and its next numbers

    @property
    def returned(self) -> list[Term]:
        """The slots that cannot be changed in place, so that their new numbers are returned."""
        packed = {term for term, slot in self.slots if isinstance(slot, PackedSlot)}
        return [term for term in self.updates if not term.shape or term in packed]


def updates_inline(optimizer: Optimizer) -> bool:
    """Whether the update can be traced too. If not, the optimiser's own `step` runs after."""
    overridden = {"step", "update"} & vars(optimizer).keys()
    return type(optimizer) in (SGD, Adam) and optimizer.max_norm is None and not overridden


class Planner:
    def __init__(
        self,
        trace: Trace,
        optimizer: Optimizer,
        argument_names: Sequence[str],
        leaf_names: dict[Value, str],
    ) -> None:
        self.trace, self.optimizer, self.leaf_names = trace, optimizer, leaf_names
        self.terms = Terms()
        self.term_of: dict[Value, Term] = {
            x: Term(x.raw, hint=argument_names[i]) for i, x in trace.arguments.items()
        }
        self.members: dict[Value, list[Value]] = {x: [x] for x in trace.leaves}
        self.slots: list[tuple[Term, Slot]] = []
        self.unguarded: set[Value] = set()
        self.handed_out: set[Term] = set()

    def plan(self) -> Plan:
        # Everything from here on is the library's code, so a read of the numbers is harmless.
        with switched(recording=True, on_read=lambda value, how: None), np.errstate(all="ignore"):
            loss = self._vectorised() if vectorise.is_worth_it(self.trace) else self.trace.loss
            nodes = nodes_of(loss, since=self.trace.start)
            hints = self._hints(nodes) | {loss: "loss"}
            arguments = {i: self.term_of[x] for i, x in self.trace.arguments.items()}
            trained = set(self.optimizer.parameters if updates_inline(self.optimizer) else ())
            self.slots = [self._slot(x, hints[x], trained) for x in nodes if x in self.members]
            number = loss.reshape(()) if loss.shape else loss
            self._translate([number], hints | {number: "loss"})
            result = self.term_of[number]
            if result.op is None:  # a parameter itself, which the update is about to change
                result = self.terms.fresh(ops.identity, (result,), {}, result.sample)
            plan = Plan(self.terms.all, result, arguments, self.slots)

            self.terms.section = "backward"
            gradients = self._backward(loss, nodes)
            leaves = [x for x in nodes if x in self.members and x in gradients]
            named = {g: f"d_{hints[x]}" for x, g in gradients.items() if x in hints}
            self._translate([gradients[x] for x in leaves], named)
            for leaf in leaves:
                term = self._owned(self.term_of[gradients[leaf]])
                term.hint, self.term_of[gradients[leaf]] = f"d_{hints[leaf]}", term
                plan.gradients.append((term, self.members[leaf]))

            self.terms.section = "update"
            rate_slot = RateSlot(self.optimizer)
            rate = self._input(rate_slot, "lr") if trained else None
            for leaf in leaves:
                if rate is not None and self.members[leaf][0] in trained:
                    self._update(leaf, gradients[leaf], rate, plan)
            met = {
                (bool(x.shape), x.dtype)
                for x in plan.terms
                if rate is not None and self.term_of[rate] in x.args
            }
            if [is_array for is_array, _ in met] == [True]:
                rate_slot.array = np.zeros((), met.pop()[1])
        return plan

    def _vectorised(self) -> Value:
        """Scalar leaves that are treated alike become one vector."""
        reached, stack = {self.trace.loss}, [self.trace.loss]
        while stack:
            node = stack.pop()
            for i, x in enumerate(node.inputs):
                if x not in reached and passes_back(node, i):
                    reached.add(x)
                    stack.append(x)
        trained = set(self.optimizer.parameters)
        kinds: dict[tuple[bool, bool], list[Value]] = {}
        for leaf in self.trace.leaves:
            if not leaf.shape:
                kinds.setdefault((leaf in reached, leaf in trained), []).append(leaf)
        packs = {
            Value([x.raw for x in leaves], "parameters" if learns else "fixed", learns): leaves
            for (learns, _), leaves in kinds.items()
        }
        self.members.update(packs)
        return vectorise.Vectoriser(self.trace, packs).run()

    def _hints(self, nodes: list[Value]) -> dict[Value, str]:
        """The user's own names where there are any, and the textbook's W1, z1, h1 elsewhere."""
        hints: dict[Value, str] = {}
        counts: Counter[str] = Counter()
        layers: dict[int, int] = {}
        last_on_line = {x.source: x for x in nodes if x.op is not None and x.serial < self._end}
        for node in nodes:
            if node.op is None or node.serial < self.trace.start:
                continue
            for x in node.inputs:
                for attribute, letter in [("weight", "W"), ("bias", "b")]:
                    if node.call and vars(node.module).get(attribute) is x:
                        number = layers.setdefault(id(node.module), len(layers) + 1)
                        hints.setdefault(x, f"{letter}{number}")
            letter = "z" if node.op is ops.linear else "h" if node.op.name in ACTIVATIONS else ""
            letter = "mask" if node.op is ops.dropout_mask else letter
            if letter:
                counts[letter] += 1
                hints[node] = f"{letter}{counts[letter]}"
            elif node.op is loss_ops.binary_cross_entropy:
                hints[node] = "losses"
        for line, node in last_on_line.items():
            if assigned := re.match(r"(\w+) *= ", line.text) if node.call is None else None:
                hints[node] = assigned[1]
        for node in nodes:
            if node in self.members and node not in hints:
                hints[node] = self.leaf_names.get(node, "p")
            if node.label:
                hints[node] = node.label
        return hints

    @property
    def _end(self) -> int:
        """The nodes from here on were made by the compiler, not by the user's lines."""
        return self.trace.loss.serial + 1

    def _slot(self, leaf: Value, hint: str, trained: set[Value]) -> tuple[Term, Slot]:
        members = self.members[leaf]
        self.term_of[leaf] = term = Term(snapshot(leaf.raw), hint=hint)
        if members[0] is not leaf:
            return term, PackedSlot([LeafSlot(x) for x in members])
        return term, TrainedArraySlot(leaf) if leaf.shape and leaf in trained else LeafSlot(leaf)

    def _input(self, slot: Slot, hint: str) -> Value:
        stand_in = as_value(slot.get())
        self.term_of[stand_in] = term = Term(stand_in.raw, hint=hint)
        self.slots.append((term, slot))
        return stand_in

    def _translate(self, roots: list[Value], hints: dict[Value, str]) -> None:
        found, stack = set(), list(roots)
        while stack:
            node = stack.pop()
            if node not in found and node not in self.term_of:
                found.add(node)
                stack += node.inputs if node.serial > self.trace.start else ()
        nodes = sorted(found, key=lambda x: x.serial)
        refuse_opaque(nodes)
        for node in nodes:
            if node.op is None and node.serial < self.trace.start:  # only a user's rule reads it
                term = self.term_of[self._input(LeafSlot(node), self.leaf_names.get(node, "p"))]
            elif node.op is None or node.serial < self.trace.start:
                name = node.label or self.leaf_names.get(node, "")
                term = self.terms.constant(snapshot(node.raw), name)
            elif node in self.unguarded:
                term = self.term_of[node.inputs[1]]
            else:
                args = tuple(self.term_of[x] for x in node.inputs)
                term = self.terms.apply(node.op, args, node.params, node.raw)
            self.term_of[node] = term
            if node in hints and term.op is not None and term.section == self.terms.section:
                term.hint = hints[node]

    def _backward(self, loss: Value, nodes: list[Value]) -> dict[Value, Value]:
        within = depending_on([x for x in self.members if x.requires_grad], nodes)
        gradients: dict[Value, Value] = {}
        reached_at: list[int] = []
        for node, g in walk(nodes, as_value(start_gradient(loss, None)), within):
            gradients[node] = g
            reached_at.append(next_serial())

        # The slope of tanh or sigmoid is nan only where its output is. If nothing between there
        # and the loss can mask that output, the gradient is nan too, and the guard has no work.
        maskable: set[Value] = set()
        for node in reversed(nodes):
            if node in maskable or (node.op is not None and node.op not in _MASK_NOTHING):
                maskable.update(node.inputs)
        order = list(gradients)
        for node in nodes_of(*gradients.values(), since=reached_at[0]):
            if node.op is ops.keep_zero and node.serial > reached_at[0]:
                owner = order[bisect(reached_at, node.serial) - 1]
                if owner.op in (ops.tanh, ops.sigmoid) and owner not in maskable:
                    self.unguarded.add(node)
        return gradients

    def _owned(self, term: Term) -> Term:
        """`term`, copied if its memory is also a parameter's, an argument's or a `.grad`'s."""
        shared = term.section != "backward" or may_alias(term) or term in self.handed_out
        if shared or (term.op is not None and term.op.kind == "custom"):
            term = self.terms.fresh(copy if term.shape else ops.identity, (term,), {}, term.sample)
        self.handed_out.add(term)
        return term

    def _update(self, leaf: Value, g: Value, rate: Value, plan: Plan) -> None:
        members, name = self.members[leaf], self.term_of[leaf].hint
        probe: dict[str, Any] = {}
        self.optimizer.update(leaf, g, probe, rate)  # to learn what it remembers
        state = {}
        for key, sample in probe.items():
            slot: Slot = StateSlot(self.optimizer, leaf, key, bool(np.shape(sample)))
            if members[0] is not leaf:
                slot = PackedSlot([StateSlot(self.optimizer, x, key, False) for x in members])
            state[key] = self._input(slot, f"{key}_{name}")
        before = dict(state)
        moved = self.optimizer.update(leaf, g, state, rate)
        self._translate([*state.values(), moved], {})
        for old, new in [*((before[key], state[key]) for key in state), (leaf, moved)]:
            plan.updates[self.term_of[old]] = self.term_of[new]
