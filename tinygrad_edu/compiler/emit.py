"""Writes a plan out as a Python function."""

from __future__ import annotations

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import ops
from .expressions import INFIX, Code, Scope, literal, spelled, takes_out
from .plan import Plan
from .terms import Term, may_alias

_LARGE = 16_384  # from this many elements on, reusing an array beats asking for a new one
_LONGEST_INLINE = 64
_RESULTS = {
    ops.add: "total", ops.sum: "total", ops.sub: "difference", ops.mul: "product",
    ops.matmul: "product", ops.div: "ratio", ops.power: "power", ops.sqrt: "root",
    ops.index: "picked", ops.reshape: "reshaped", ops.concatenate: "joined", ops.stack: "stacked",
    ops.greater: "above", ops.less: "below", ops.keep_zero: "g", ops.zero_safe_mul: "g",
}  # fmt: skip


class Writer:
    """`source` defines `step(*arguments, *slots) -> (loss, *gradients, *new numbers for slots)`."""

    def __init__(self, plan: Plan, remarks: Iterable[str]) -> None:
        self.plan, self.scope = plan, Scope()
        self.results = {plan.loss, *(g for g, _ in plan.gradients), *plan.updates.values()}
        self.terms = _needed(plan.terms, self.results)
        self.uses = Counter(x for term in self.terms for x in term.args)
        self.code: dict[Term, Code] = {}
        self.user_of = {x: term for term in self.terms for x in term.args}
        self.buffer_of: dict[Term, str] = {}
        self.in_buffers: set[Term] = set()  # the terms in a buffer, and the views of them
        self.continues: dict[Term, Term] = {}
        self.spare: dict[Any, list[str]] = defaultdict(list)

        inputs = [*plan.arguments.values(), *(term for term, _ in plan.slots)]
        for term in inputs:
            self.code[term] = Code(self.scope.new_name(term.hint))
        self.overwrites = self._overwrites()
        body = self._body()
        header = _wrapped("def step(", [self.code[x].text for x in inputs], "):")
        self.source = "\n".join([*self._preface(remarks), "", header, *body, self._return(), ""])

    def _overwrites(self) -> dict[Term, Term]:
        """The terms of the update that are computed in place, and the array that each goes into."""
        overwrites = {}
        for old, new in self.plan.updates.items():
            overwrites[new] = old
            inner = new.args[0]  # as in velocity = momentum * velocity + g
            if inner.op is ops.mul and old in inner.args and self.uses[inner] == 1:
                overwrites[inner] = old
        return overwrites

    def _body(self) -> list[str]:
        last_use = self._last_uses()
        dying = defaultdict(list)
        for term, position in last_use.items():
            dying[position].append(term)
        lines: list[str] = []
        section = ""
        for position, term in enumerate(self.terms):
            # An elementwise op may write over an input that nothing needs after it.
            if _is_elementwise(term) and term not in self.continues:
                self._release(dying[position])
            line = self._statement(term)
            self._release(dying[position])
            if line and term.section != section:
                section = term.section
                lines += [""] * bool(lines) + [f"    # {section.capitalize()}"]
            lines += [f"    {line}"] if line else []
        return lines

    def _is_large(self, term: Term) -> bool:
        return math.prod(term.shape) >= _LARGE

    def _last_uses(self) -> dict[Term, int]:
        """When each large array is last needed, by itself or through a view of it."""
        last: dict[Term, int] = dict.fromkeys(self.results, len(self.terms))
        for position, term in reversed(list(enumerate(self.terms))):
            end = last.get(term, position) if may_alias(term) else position
            for x in term.args:
                last[x] = max(last.get(x, 0), end)
        return {term: position for term, position in last.items() if self._is_large(term)}

    def _release(self, terms: list[Term]) -> None:
        for term in terms:
            if term in self.buffer_of:
                self.spare[term.shape, term.dtype].append(self.buffer_of.pop(term))

    def _buffer(self, term: Term, earlier: Term | None) -> str:
        spare = self.spare[term.shape, term.dtype]
        if earlier is not None:
            spare.append(self.buffer_of.pop(earlier))
        if not spare:
            note = f"room for {term.dtype}{list(term.shape)}, used again at every step"
            spare.append(self.scope.refer(term, np.empty(term.shape, term.dtype), "space", note))
        self.buffer_of[term] = spare.pop()
        return self.buffer_of[term]

    def _operand(self, term: Term) -> Code:
        if not term.is_constant:
            return self.code[term]
        if not term.shape:
            return literal(term.sample)
        note = f"a constant, {term.dtype}{list(term.shape)}"
        return Code(self.scope.refer(term, term.sample, term.hint or "constant", note))

    def _statement(self, term: Term) -> str:
        """The line that computes `term`, or "" if it is short enough to stand where it is used."""
        assert term.op is not None
        args = [self._operand(x) for x in term.args]
        if term in self.overwrites:
            self.code[term] = self.code[self.overwrites[term]]
            return _augmented(term, self.code[term], args)
        if self._is_large(term) and takes_out(term):
            return self._into_buffer(term, args)
        code = spelled(term, args, self.scope)
        reads_buffer = not self.in_buffers.isdisjoint(term.args)
        if reads_buffer and may_alias(term):
            self.in_buffers.add(term)
        # What waits for its user must not read a buffer, which may be written over by then.
        can_wait = not reads_buffer and term.op.kind not in ("random", "custom")
        can_wait = (
            can_wait and self._is_passing(term) and self.user_of[term].section == term.section
        )
        is_view = term.op is ops.transpose and term not in self.results
        if (can_wait or is_view) and len(code.text) <= _LONGEST_INLINE:
            self.code[term] = code
            return ""
        return f"{self._name(term)} = {code.text}"

    def _is_passing(self, term: Term) -> bool:
        """Whether `term` is a nameless step on the way to a single other."""
        return self.uses[term] == 1 and not term.hint and term not in self.results

    def _name(self, term: Term) -> str:
        assert term.op is not None
        hint = term.hint or _RESULTS.get(term.op, f"{term.op.name}_out")
        self.code[term] = Code(self.scope.new_name(hint))
        return self.code[term].text

    def _into_buffer(self, term: Term, args: list[Code]) -> str:
        """A chain of large terms keeps one name and one buffer: z = x @ w, then z += b."""
        self.in_buffers.add(term)
        earlier = self.continues.get(term)
        if earlier is None:
            last = term
            while self._is_passing(last) and self._can_continue(last, self.user_of[last]):
                self.continues[self.user_of[last]] = last
                last = self.user_of[last]
            self.code[term] = Code(self._name(last))
        else:
            self.code[term] = self.code[earlier]
        name, buffer = self.code[term], self._buffer(term, earlier)
        if earlier and term.op in INFIX and (args[0] == name or term.op in (ops.add, ops.mul)):
            return _augmented(term, name, args)
        return f"{name.text} = {spelled(term, args, self.scope, out=buffer).text}"

    def _can_continue(self, term: Term, user: Term) -> bool:
        is_free = user not in self.continues and user not in self.overwrites
        alike = (user.shape, user.dtype) == (term.shape, term.dtype)
        return is_free and alike and _is_elementwise(user) and takes_out(user)

    def _return(self) -> str:
        gradients = [g for g, _ in self.plan.gradients]
        results = [self.plan.loss, *gradients, *(self.plan.updates[x] for x in self.plan.returned)]
        return "\n" + _wrapped(
            "    return (", [self.code[x].text for x in results], ",)"[len(results) > 1 :]
        )

    def _preface(self, remarks: Iterable[str]) -> list[str]:
        notes = [f"  {name}: {note}" for name, note in self.scope.notes.items() if note]
        lines = [*remarks, *(["Names from outside:", *notes] if notes else [])]
        return [f"# {ascii(line)[1:-1]}".rstrip() for line in lines]


def _is_elementwise(term: Term) -> bool:
    return term.op is not None and term.op.kind == "elementwise"


def _augmented(term: Term, name: Code, args: list[Code]) -> str:
    assert term.op is not None and name in args
    return f"{name.text} {INFIX[term.op][0]}= {args[args[0] == name].text}"


def _needed(terms: list[Term], results: set[Term]) -> list[Term]:
    needed = set(results)
    for term in reversed(terms):
        if term in needed:
            needed.update(term.args)
    return [term for term in terms if term in needed]


def _wrapped(start: str, items: list[str], end: str) -> str:
    indent = " " * len(start)
    text = start + ", ".join(items) + end
    return textwrap.fill(text, 96, subsequent_indent=indent, break_long_words=False)
