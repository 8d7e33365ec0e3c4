"""Each op alone, at its recorded inputs, under a random upstream gradient of size 1.

A wrong rule shows here however little of the real gradient reaches it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.arrays import shape_of
from ...engine.op import Op
from ...engine.source import SourceLine
from ...engine.user_ops import OpaqueRuleError, RuleError
from ...engine.value import Value
from ...nn import Layer
from ...structure.names import Names
from ...support.text import counted, number
from . import slips
from .calls import Call, calls_to_check
from .claim import Care, Claim, random_signed
from .report import Culprit, GradCheck, Index, Kink, Row, result_of, subscript
from .search import Findings, Spot, StepCurve, examine, off_the_kink, step_curve
from .slopes import Array

_MOST_OPERANDS = 8  # of a stack or a concatenation


@dataclass
class _Tally:
    calls: set[Value] = field(default_factory=set)
    checked: set[Value] = field(default_factory=set)
    gap: float = 0.0
    directions: int = 0
    unmeasured: int = 0
    unsure: bool = False


class OpCheck:
    """Checks the rules that carry a gradient back to the nodes `within`."""

    def __init__(
        self, nodes: list[Value], within: Collection[Value], names: Names, rng: np.random.Generator
    ) -> None:
        self.names, self.rng = names, rng
        self.culprits: list[Culprit] = []
        self.kinks: list[tuple[Kink, Array]] = []  # each with the outputs that sit on it
        self.doubts: list[str] = []
        self.curves: dict[str, StepCurve] = {}
        self.tallies: dict[Op, _Tally] = defaultdict(_Tally)
        self.uses: dict[tuple[Op, int, SourceLine], list[Value]] = defaultdict(list)
        for node in nodes:
            op = node.op
            if op is None:
                continue
            operands = [
                i
                for i, x in enumerate(node.inputs)
                if x in within and x.requires_grad and (op.has_rule(i) or op.kind == "custom")
            ]
            for i in (
                operands[:: len(operands) // _MOST_OPERANDS + 1]
                if type(op) is ops.Join
                else operands
            ):
                self.uses[op, i, node.source].append(node)
                self.tallies[op].calls.add(node)

    def run(self, in_full: bool = False) -> None:
        """Check a sample of each op's calls; `in_full`, the calls of custom ops that it left."""
        for (op, operand, _), nodes in self.uses.items():
            tally = self.tallies[op]
            if in_full and (op.kind != "custom" or tally.checked >= tally.calls):
                continue
            for call in calls_to_check(nodes, operand, in_full):
                if culprit := self._check(call, tally):
                    self.culprits.append(culprit)
                    break

    def _check(self, call: Call, tally: _Tally) -> Culprit | None:
        own = call.op.kind == "custom"
        tally.checked.update(call.nodes)
        y = np.asarray(call.forward(call.x))
        if own and not self._repeats(call, y, 2):
            tally.unsure = True
            return None
        if not call.x.size or not np.isfinite(y).any():
            return None
        g = random_signed(self.rng, y.shape)
        try:
            claim = _claim(call, call.x, g)
            # A rule is linear in g. One that is not may be right for one sign or size only.
            if own and not _is_linear(call, claim):
                claims = [claim, _claim(call, call.x, -2 * g)]
            else:
                claims = [claim]
        except OpaqueRuleError as error:
            self.doubts.append(str(error))
            tally.unsure = True
            return None
        except Exception as error:  # whatever a rule raises, it is at fault
            return self._broken(call, g, error)

        for claim in claims:
            findings = self._examined(call, claim)
            if findings.wrong:
                return self._culprit(call, claim, findings) if self._repeats(call, y, 12) else None
        tally.gap = max(tally.gap, findings.gap)
        tally.directions += findings.directions
        tally.unmeasured += findings.n_unsure
        if findings.kinks:
            self._note_kink(call, claim, findings)
        if findings.rough:  # then the rule has to be right on either side of this point
            for x in off_the_kink(call.x, self.rng):
                with suppress(Exception):  # one side may be outside the op's domain
                    beside = _claim(call, x, g)
                    if (there := self._examined(call, beside)).wrong:
                        return self._culprit(call, beside, there)
        lost = [spot for spot in findings.unsure if spot.claimed != 0]
        if own and lost and not findings.confirmed and not findings.kinks:
            tally.unsure = True
            why = (
                "is undefined on both sides of"
                if np.isnan(lost[0].numeric)
                else "rounds away a nudge to"
            )
            self.doubts.append(f"{call.op} ({call.nodes[0].line}) {why} its input {call.operand}")
        return None

    def _repeats(self, call: Call, y: Array, times: int) -> bool:
        if all(np.array_equal(call.forward(call.x), y, equal_nan=True) for _ in range(times)):
            return True
        self.doubts.append(f"the op {call.op} is random: the same input gives different results")
        return False

    def _examined(self, call: Call, claim: Claim) -> Findings:
        # A nan that enters an op spreads through its rule, which is not the rule's fault.
        is_clean = np.isfinite(claim.y).all() and all(np.isfinite(x).all() for x in call.inputs)
        usable = None if is_clean else np.isfinite(claim.gradient)
        singly = 24 if claim.care is Care.FULL and len(self.tallies[call.op].calls) < 20 else 0
        return examine(claim, self.rng, elementwise=call.elementwise, singly=singly, usable=usable)

    def _described(self, call: Call, place: int, slip: str, detail: str = "") -> Culprit:
        node, index = call.locate(place)
        name = self.names.of(node.inputs[call.operand]) or ""
        where = call.op.name, call.operand, node.line, node.source.text
        return Culprit(*where, slip, index, name=name, detail=detail, node=node)

    def _broken(self, call: Call, g: Array, error: Exception) -> Culprit:
        """A rule that raises, or returns what cannot be a gradient."""
        if not isinstance(error, RuleError):
            slip = ""
            with suppress(Exception):
                claim = Claim(call.forward, call.x, np.asarray(call.forward(call.x)), g, call.x * 0)
                sample = slips.Sample(claim, None)
                slip = slips.TRANSPOSED * any(map(sample.fits, _with_transposes(call, claim)))
            return self._described(call, 0, slip, f"the rule raised {error!r}")
        node = call.nodes[0]
        seen = [np.array(x)[()] for x in (np.ones(node.shape), node.raw, *node.saved)]
        share = call.op.rules[call.operand](*seen, **node.params)  # type: ignore[misc]
        wanted = shape_of(node.saved[call.operand])
        slip = "" if share is None else slips.slip_in_shape(np.shape(share), wanted)
        return self._described(call, 0, slip, str(error))

    def _culprit(self, call: Call, claim: Claim, findings: Findings) -> Culprit:
        spot, detail = findings.wrong[0], ""
        if not call.op.has_rule(call.operand):
            slip = "the rule is None, but the output depends on this input"
        elif not _is_linear(call, claim):
            slip = slips.NO_UPSTREAM
        else:
            sample = slips.Sample(claim, spot, findings.elementwise)
            slip = slips.likely_slip(sample, _with_transposes(call, claim))
        if findings.elementwise and findings.confirmed:
            at = claim.x.ravel()[[one.place for one in findings.wrong]]
            detail = f"wrong at {findings.n_wrong:,} of {claim.x.size:,} inputs"
            if 1 < findings.n_wrong == len(at):
                detail += f", from {number(at.min())} to {number(at.max())}"
        # Where one output depends on the element, dividing by its gradient leaves the local slope.
        unit = 1.0
        is_local = claim.y.size == 1 or (findings.elementwise and claim.y.size == claim.x.size)
        if is_local and slip != slips.NO_UPSTREAM:
            unit = float(claim.g.flat[spot.place % claim.y.size])
        else:
            detail = ", ".join(filter(None, ["under a random upstream gradient", detail]))
        culprit = self._described(call, spot.place, slip, detail)
        self._keep_curve("culprit", call, claim, spot, findings)
        at_spot = float(claim.x.flat[spot.place])
        return replace(
            culprit, at=at_spot, claimed=spot.claimed / unit, numeric=spot.numeric / unit
        )

    def _note_kink(self, call: Call, claim: Claim, findings: Findings) -> None:
        # A kink's slopes mean more to a reader under an upstream gradient of 1.
        plain = _claim(call, call.x, np.ones(claim.y.shape))
        if (again := self._examined(call, plain)).kinks:
            claim, findings = plain, again
        by_node: dict[Value, list[Spot]] = defaultdict(list)
        for spot in findings.kinks:
            by_node[call.locate(spot.place)[0]].append(spot)
        for node, spots in by_node.items():
            spot = min(spots, key=lambda one: one.place)
            index = call.locate(spot.place)[1]
            unit = self._unit(node, call.operand, index)
            at, count = float(call.x.flat[spot.place]), findings.n_kinks if index else 1
            slopes = spot.left, spot.right, spot.claimed
            kink = Kink(call.op.name, unit, index, at, *slopes, node.line, count, node)
            outputs = np.ones(node.shape, bool)
            if findings.elementwise and index and len(spots) == findings.n_kinks:
                on_kink = claim.spread(np.array([one.place for one in spots]), 1.0)
                outputs &= on_kink.reshape(call.x.shape) > 0
            self.kinks.append((kink, outputs))
        self._keep_curve("kink", call, claim, findings.kinks[0], findings)

    def _unit(self, node: Value, operand: int, index: Index) -> str:
        name = self.names.of(node.inputs[operand])
        if name or not isinstance(node.module, Layer) or len(index) not in (1, 2):
            return (name or "its input") + subscript(index)
        example = f" for example {index[0]}" if index[1:] else ""
        return f"unit {index[-1]} of {self.names.of_module(node.module)}{example}"

    def _keep_curve(self, kind: str, call: Call, claim: Claim, spot: Spot, found: Findings) -> None:
        if kind not in self.curves:
            title = f"{call.op} alone, at {number(claim.x.flat[spot.place])}"
            self.curves[kind] = step_curve(claim, spot.place, title, found.elementwise)

    def add_to(self, report: GradCheck) -> None:
        """Enter the culprits, a row for each op, and what was sampled."""
        report.culprits += self.culprits
        report.doubts += dict.fromkeys(self.doubts)
        wrong = {c.node.op for c in self.culprits if c.node is not None}
        kinked = {k.node.op for k in report.kinks if k.node is not None}
        for op, tally in self.tallies.items():
            how = counted(len(tally.calls), "call")
            if len(tally.checked) < len(tally.calls) and op not in wrong:
                how = f"{len(tally.checked):,} of {how}, sampled"
            if tally.directions:
                how += f", {counted(tally.directions, 'random direction')}"
            if tally.unmeasured:
                how += f", {counted(tally.unmeasured, 'slope')} not measured"
            result = result_of(op in wrong, op in kinked, tally.unsure)
            report.rows.append(Row(f"op {op}", how, result, tally.gap))


def _claim(call: Call, x: Array, g: Array) -> Claim:
    y = np.asarray(call.forward(x))
    g = np.where(np.isfinite(y), g, 0.0)
    care = Care.FULL if call.op.kind == "custom" else Care.QUICK  # the test suite covers built-ins
    gradient = call.backward(x, g)
    return Claim(call.forward, x, y, g, gradient, care=care)


def _is_linear(call: Call, claim: Claim) -> bool:
    doubled = call.backward(claim.x, -2 * claim.g)
    return bool(np.allclose(doubled, -2 * claim.gradient, rtol=1e-9, atol=0, equal_nan=True))


def _with_transposes(call: Call, claim: Claim) -> Iterator[Array]:
    """What the rule gives with each of its matrices transposed in turn."""
    if len(call.nodes) > 1:
        return
    arguments = [np.array(x)[()] for x in (claim.g, claim.y, *call.with_operand(claim.x))]
    for i, matrix in enumerate(arguments):
        if np.ndim(matrix) > 1:
            given = arguments.copy()
            given[i] = matrix.swapaxes(-1, -2)
            g, out, *inputs = given
            with suppress(Exception):  # most of them do not fit the rule at all
                rule: Any = call.op.rules[call.operand]
                share = np.asarray(rule(g, out, *inputs, **call.params))
                if share.shape == claim.x.shape:
                    yield share
