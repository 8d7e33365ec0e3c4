"""The whole function: does nudging a leaf move the result as the backward pass says it will?

This finds what no single op shows: a cut graph, a hook, a parameter that backward never reaches.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from ...engine.arrays import Data, snapshot
from ...engine.backward import topological_order, walk
from ...engine.graph import nodes_of
from ...engine.pitfalls import start_gradient
from ...engine.value import Value
from ...structure.names import Names
from ...support.text import counted
from .claim import Care, Claim, random_signed, rounding_of
from .report import GradCheck, Index, Kink, Mismatch, Row, index_of, result_of, subscript
from .search import Findings, Spot, examine, off_the_kink, step_curve
from .slopes import EPSILON, Array
from .subject import Subject, packed, unpacked

_MOST_LEAVES = 12  # more than this are pooled
# The work of one run of the function, in numbers touched. Recording a node costs about 1,000.
_CHEAP, DEAR = 100_000, 1_000_000


class Pass:
    """One forward and one backward pass, at the subject's own numbers or at `numbers`.

    The elements of a tensor result get random weights, unless they are to be `summed`.
    """

    def __init__(
        self, subject: Subject, numbers: Mapping[Value, Data], summed: bool = False
    ) -> None:
        self.subject, self.numbers = subject, {**subject.point, **numbers}
        self.grads: dict[Value, Data] = {}
        self.error: Exception | None = None
        self.noise = 0.0
        with subject.at(numbers):
            self.root = root = subject.call()
            self.y = np.asarray(snapshot(root.raw))
            plain = summed or root.size == 1
            g = 1.0 if plain else random_signed(np.random.default_rng(1), root.shape)
            self.g = np.where(np.isfinite(self.y), g, 0.0)
            try:
                if root.requires_grad:
                    self.grads = dict(walk(topological_order(root), start_gradient(root, self.g)))
            except Exception as error:  # the check of each op will say whose rule it was
                self.error = error
            # Every node rounds its result, and its gradient says how much of that is felt.
            for node, gradient in self.grads.items():
                if type(node.raw) is float:
                    felt = abs(gradient * node.raw) * EPSILON
                    self.noise += felt if felt < np.inf else 0.0
                else:
                    felt = np.abs(gradient) * rounding_of(node.raw)
                    self.noise += float(np.sum(felt, where=np.isfinite(felt)))
            self.hooked = [node for node in self.grads if node.hooks]
        self.nodes = nodes_of(root)
        self.work = sum(1000 + node.size for node in self.nodes)
        self.is_narrow = any(
            x.shape and x.dtype.itemsize < 8 for x in self.grads if x not in self.numbers
        )

    @property
    def is_spoiled(self) -> bool:
        """Whether nan or inf leaves no slope to check. A masked score of -inf alone does not."""
        finite = np.isfinite(self.y)
        if np.isnan(self.y).any() or not finite.any():
            return True
        of_leaves = (self.grads.get(leaf, 0.0) for leaf in self.numbers)
        return not finite.all() and not all(np.isfinite(g).all() for g in of_leaves)

    def claim(self, leaves: list[Value]) -> Claim:
        def f(x: Array) -> Data:
            return self.subject.result({**self.numbers, **unpacked(leaves, x)})

        x = packed([self.numbers[leaf] for leaf in leaves])
        gradient = packed([self.grads.get(leaf, np.zeros(leaf.shape)) for leaf in leaves])
        slack = 1e-6 * float(np.nanmax(np.abs(gradient), initial=0.0)) if self.is_narrow else 0.0
        care = Care.FULL if self.work < _CHEAP else Care.FAIR if self.work < DEAR else Care.QUICK
        return Claim(f, x, self.y, self.g, gradient, self.noise, slack, care)


class EndToEnd:
    def __init__(
        self, first: Pass, leaves: list[Value], names: Names, rng: np.random.Generator
    ) -> None:
        self.first, self.leaves, self.names, self.rng = first, leaves, names, rng
        self.groups = [[leaf] for leaf in leaves]
        if len(leaves) > (_MOST_LEAVES if first.work < DEAR else 1):
            reached = [leaf for leaf in leaves if leaf in first.grads]
            unreached = [leaf for leaf in leaves if leaf not in first.grads]
            self.groups = [group for group in (reached, unreached) if group]
        self.found = self._examined(first)
        self.is_smooth = not any(found.wrong or found.rough for _, found in self.found)

    def _examined(self, run: Pass) -> list[tuple[Claim, Findings]]:
        claims = [run.claim(group) for group in self.groups]
        singly = 6 if run.work < _CHEAP else 0
        return [(claim, examine(claim, self.rng, singly=singly)) for claim in claims]

    def add_to(self, report: GradCheck, on_kink: bool) -> None:
        """Enter the findings. `on_kink` says that some op is known to sit on one."""
        decisive = self.found
        is_rough = on_kink or any(found.rough for _, found in self.found)
        if is_rough and not self.is_smooth and not report.culprits:
            # On a kink, backward may take any slope. Just beside it there is no such excuse.
            decisive = [(claim, Findings() if on_kink else found) for claim, found in self.found]
            beside = list(islice(self._beside(), 2 if self.first.work < _CHEAP else 1))
            for side in beside:
                decisive = [a if a[1].wrong else b for a, b in zip(decisive, side, strict=True)]
            if on_kink and not beside and any(found.wrong for _, found in self.found):
                report.doubts.append(
                    "this point is on a kink, and the function is undefined beside it"
                )

        for group, here, there in zip(self.groups, self.found, decisive, strict=True):
            claim, found = here
            if there[1].wrong:
                self._add_mismatch(report, group, *there, is_here=there[0] is claim)
            is_label = self._is_label(group, claim, found)
            if not on_kink and not is_label:
                self._add_roughness(report, group, claim, found)
            kinked = not is_label and (found.kinks or found.wrong)
            result = result_of(there[1].wrong, kinked, not found.confirmed)
            what = self._locate(group, 0)[1] if len(group) == 1 else f"{len(group):,} leaves"
            report.rows.append(Row(what, how_sampled(claim, found), result, found.gap))

        for group, (claim, _) in zip(self.groups, self.found, strict=True):
            sizes = np.nan_to_num(np.abs(claim.gradient), posinf=0.0)
            if sizes.any() or group is self.groups[-1]:
                self._keep_curve(report, group, claim, int(sizes.argmax()))

    def _is_label(self, group: list[Value], claim: Claim, found: Findings) -> bool:
        """Integers with no slope are labels or exponents, and were never meant to have one."""
        has_slope = found.confirmed and group[0] in self.first.grads
        has_slope |= bool(np.nan_to_num(claim.gradient).any())
        return set(group) <= self.first.subject.whole and not has_slope

    def _add_mismatch(
        self, report: GradCheck, group: list[Value], claim: Claim, found: Findings, is_here: bool
    ) -> None:
        spot = self._for_the_sum(group, found.wrong[0]) if is_here else found.wrong[0]
        leaf, name, index = self._locate(group, spot.place)
        cause = "" if report.culprits else self._cause(leaf, spot.claimed)
        report.mismatches.append(Mismatch(name, index, spot.claimed, spot.numeric, cause, leaf))
        self._keep_curve(report, group, claim, spot.place)

    def _add_roughness(
        self, report: GradCheck, group: list[Value], claim: Claim, found: Findings
    ) -> None:
        if found.kinks:
            spot = self._for_the_sum(group, found.kinks[0])
            leaf, name, index = self._locate(group, spot.place)
            numbers = float(claim.x[spot.place]), spot.left, spot.right, spot.claimed
            unit = name + subscript(index)
            report.kinks.append(Kink(None, unit, index, *numbers, count=found.n_kinks, node=leaf))
            self._keep_curve(report, group, claim, spot.place)
        if any(not np.isfinite(spot.claimed) for spot in found.unsure):
            name = self._locate(group, found.unsure[0].place)[1]
            report.doubts.append(f"the function is undefined on both sides of {name}")

    def _for_the_sum(self, group: list[Value], spot: Spot) -> Spot:
        """The same finding without the random weights, whose slopes a reader can work out."""
        if self.first.y.size == 1:
            return spot
        claim = Pass(self.first.subject, {}, summed=True).claim(group)
        found = examine(claim, self.rng, singly=1, usable=np.arange(claim.x.size) == spot.place)
        return [*found.wrong, *found.kinks, spot][0]

    def _beside(self) -> Iterator[list[tuple[Claim, Findings]]]:
        x = packed([self.first.numbers[leaf] for leaf in self.leaves])
        for point in off_the_kink(x, self.rng):
            try:
                run = Pass(self.first.subject, unpacked(self.leaves, point))
            except Exception:  # this side is outside the function's domain
                continue
            if run.error is None and np.array_equal(np.isfinite(run.y), np.isfinite(self.first.y)):
                yield self._examined(run)

    def _locate(self, group: list[Value], place: int) -> tuple[Value, str, Index]:
        for leaf in group:
            if place < leaf.size:
                break
            place -= leaf.size
        name = self.names.of(leaf) or f"the Value made at {leaf.line}"
        return leaf, name, index_of(place, leaf.shape)

    def _keep_curve(self, report: GradCheck, group: list[Value], claim: Claim, place: int) -> None:
        if report.curve is None:
            _, name, index = self._locate(group, place)
            report.curve = step_curve(claim, place, f"{name}{subscript(index)}, end to end")

    def _cause(self, leaf: Value, claimed: float) -> str:
        if not leaf.requires_grad:
            return "it has requires_grad=False, so backward never reaches it"
        if not np.isfinite(claimed):
            return "the gradient is not finite; tg.find_nan on the result says where that starts"
        behind = {leaf}
        cuts = self.first.subject.cuts
        for node in nodes_of(*(value for value, _ in cuts), *self.first.hooked):
            if any(x in behind for x in node.inputs):
                behind.add(node)
        causes = [] if leaf in self.first.grads else ["backward never reaches it"]
        if places := dict.fromkeys(how for value, how in cuts if value in behind):
            causes.append(f"the graph is cut by {', '.join(list(places)[:3])}")
        if hooked := [node for node in self.first.hooked if node in behind]:
            causes.append(f"a hook on the Value made at {hooked[0].line} may change the gradient")
        return ": ".join(causes)


def how_sampled(claim: Claim, found: Findings) -> str:
    how = f"end to end, {counted(claim.x.size, 'number')}"
    return f"{how}, {counted(found.directions, 'random direction')}" if found.directions else how
