"""`gradcheck`: hold the backward pass against slopes measured by nudging."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.backward import chain_rule
from ...engine.derivatives import gradients
from ...engine.mode import switched
from ...engine.user_ops import OpaqueRuleError
from ...engine.value import Value, apply, as_value
from ...nn import Module
from ...nn.threads import threads_for
from ...structure.names import Names
from ...support.text import counted
from ..nan import find_nan
from .by_hand import HandCheck
from .calls import Call
from .claim import random_signed
from .each_op import OpCheck
from .end_to_end import DEAR, EndToEnd, Pass
from .report import Culprit, GradCheck, Kink
from .subject import Subject, random_state_kept

RANDOM = "the function is random: the same inputs give different results. Fix its seed inside it"


def gradcheck(
    f: Callable[..., Any], *inputs: Any, wrt: Any = None, order: int = 1, claimed: Any = None
) -> GradCheck:
    """Check the gradients of `f(*inputs)`: end to end, and each op alone.

    The inputs reach `f` as Values. They are checked, and so is every other leaf that the result
    depends on, unless `wrt` names the Values or the module to check. `order=2` checks second
    derivatives too.

    With `claimed`, `f` is a plain NumPy function, and `claimed` is its hand-written gradient: one
    for each input, or a function of the inputs that returns them.

    >>> gradcheck(lambda x: (x * x).tanh(), [0.5, -2.0]).verdict
    'pass'
    >>> gradcheck(np.sin, 1.0, claimed=lambda x: -np.cos(x)).culprits[0].slip
    'flipped sign'
    """
    if not callable(f):
        raise TypeError(
            f"gradcheck runs a function many times, but was given a {type(f).__name__}. "
            "Pass the computation itself, as in gradcheck(lambda: nn.mse(model(X), y))"
        )
    if isinstance(order, bool) or not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order must be a whole number of 1 or more, not {order!r}")
    if claimed is not None and (wrt is not None or order != 1 or not inputs):
        raise ValueError(
            "`claimed` is the first derivative by the inputs: pass them, and no `wrt` or `order`"
        )
    ordinary = switched(recording=True, on_read=None)
    with random_state_kept(f), np.errstate(all="ignore"), ordinary, threads_for():
        if claimed is not None:
            return HandCheck(f, inputs, claimed).report()
        model = wrt if isinstance(wrt, Module) else f if isinstance(f, Module) else None
        asked = None if wrt is None else _values_in(wrt)
        return _check(f, inputs, asked, order, model, must_reach=asked is not None)


def _values_in(wrt: Any) -> list[Value]:
    if isinstance(wrt, Value):
        return [wrt]
    if isinstance(wrt, Module):
        return wrt.parameters()
    if isinstance(wrt, str | np.ndarray) or not isinstance(wrt, Iterable):
        raise TypeError(f"wrt takes Values or a module, not {type(wrt).__name__}")
    parts = wrt.values() if isinstance(wrt, dict) else wrt
    return list(dict.fromkeys(value for part in parts for value in _values_in(part)))


def _check(
    f: Callable[..., Any],
    inputs: Sequence[Any],
    wrt: list[Value] | None,
    order: int,
    model: Module | None,
    must_reach: bool = False,
) -> GradCheck:
    with closing(Subject(f, inputs)) as subject:
        subject.explore(wrt or ())
        leaves = wrt
        if leaves is None:
            leaves = [x for x in subject.point if x.requires_grad and x not in subject.only_selects]
        leaves = sorted((x for x in leaves if x.size), key=lambda x: x.serial)
        first = Pass(subject, {})
        names = Names(first.nodes, model)
        report, each_op = _first_order(first, leaves, wrt is None, names)
        unused = [x for x in leaves if x not in first.grads]
        if report and unused:
            # A zero gradient is right for these. But one that was asked about is a forgotten one.
            finding = f"backward never reaches {_listed(unused, names)}, which the result ignores"
            if must_reach:
                report.errors.append(f"{finding}. Is it missing from the forward pass?")
            else:
                report.notes.append(f"B{finding[1:]}.")
    if order > 1 and report and leaves:
        _next_order(report, _check(_gradient_of(subject, leaves), (), leaves, order - 1, model))
        if not report.culprits and not report.doubts:
            report.culprits += _cut_rules(each_op)
    return report


def _first_order(
    first: Pass, leaves: list[Value], all_ops: bool, names: Names
) -> tuple[GradCheck, OpCheck]:
    subject, rng = first.subject, np.random.default_rng(0)
    report = GradCheck(root=first.root, grads=first.grads)
    within = set(leaves)
    for node in first.nodes:
        is_start = all_ops and node.op is None and node not in subject.only_selects
        if node.requires_grad and (is_start or not within.isdisjoint(node.inputs)):
            within.add(node)
    each_op = OpCheck(first.nodes, within, names, rng)
    each_op.run()
    report.culprits, report.curve = list(each_op.culprits), each_op.curves.get("culprit")

    whole = None
    if first.is_spoiled:
        origin = find_nan(first.root)
        report.doubts.append(
            f"the result is not finite: {origin.summary}" if origin else "the result is empty"
        )
    elif isinstance(first.error, OpaqueRuleError):
        report.doubts.append(str(first.error))
    elif first.error is not None:
        report.errors.append(f"the backward pass raised {first.error!r}")
    elif not subject.is_repeatable(2 if first.work < DEAR else 1):
        report.doubts.append(RANDOM)
    elif report.culprits and first.work > DEAR:
        report.notes.append("Not checked end to end, which would only confirm this.")
    elif leaves:
        whole = EndToEnd(first, leaves, names, rng)
    elif not each_op.tallies:
        report.doubts.append("there is nothing to check: no Value here needs a gradient")

    if whole and not whole.is_smooth and not report.culprits and not subject.is_repeatable(12):
        report.doubts.append(RANDOM)
        whole = None
    report.kinks = _felt_kinks(each_op, first, whole is not None and whole.is_smooth)
    if report.kinks and not report.culprits:
        report.curve = each_op.curves["kink"]
    if whole:
        whole.add_to(report, on_kink=bool(each_op.kinks))
    if (report.mismatches or report.errors) and not report.culprits:
        each_op.run(in_full=True)  # the fault may be in a call that the sample left out
    report.culprits = []
    each_op.add_to(report)
    if report.culprits:
        report.errors = []
    report.notes += _notes(first, leaves, names)
    return report, each_op


def _felt_kinks(each_op: OpCheck, first: Pass, is_smooth: bool) -> list[Kink]:
    """The kinks, one for each line of code, but for those in a branch that is thrown away."""
    merged: dict[tuple[Any, ...], Kink] = {}
    counted_nodes = set()
    selected: set[Value] = set()
    for node in reversed(first.nodes) if each_op.kinks else ():
        if node in selected or node.op in (ops.where, ops.index, ops.zero_safe_mul):
            selected.update(node.inputs)
    for kink, outputs in each_op.kinks:
        assert kink.node is not None
        has_gradient = np.any(outputs & (first.grads.get(kink.node, 0.0) != 0))
        is_discarded = is_smooth and kink.node in selected and not has_gradient
        if not is_discarded and kink.node not in counted_nodes:
            counted_nodes.add(kink.node)
            key = kink.op, kink.line, id(kink.node.module)
            old = merged.get(key)
            merged[key] = replace(old, count=old.count + kink.count) if old else kink
    return list(merged.values())


def _listed(values: list[Value], names: Names) -> str:
    shown = ", ".join(names.of(x) or f"a Value made at {x.line}" for x in values[:4])
    return shown + (f" and {len(values) - 4:,} more" if values[4:] else "")


def _notes(first: Pass, leaves: list[Value], names: Names) -> list[str]:
    subject, notes = first.subject, []
    checked = set(leaves)
    if fixed := [
        x
        for x in subject.point
        if x in subject.only_selects and x.requires_grad and x not in checked
    ]:
        notes.append(f"Not nudged, being a mask, label or index: {_listed(fixed, names)}.")
    inner = [x for x in first.grads if x.op is None and x.serial >= subject.start]
    if inner:
        notes.append(
            f"Made inside the function, so checked op by op only: {counted(len(inner), 'Value')}."
        )
    if any(node.op is ops.dropout_mask for node in first.nodes):
        notes.append("Dropout was held fixed.")
    return notes


def _gradient_of(subject: Subject, leaves: list[Value]) -> Callable[[], list[Value]]:
    """The backward pass as a function. Checking its gradient checks the second derivatives."""

    def gradient() -> list[Value]:
        root = subject.call()
        g = (
            random_signed(np.random.default_rng(2), root.shape)
            if root.size > 1
            else np.ones(root.shape)
        )
        return gradients(root, leaves, as_value(np.where(np.isfinite(root.raw), g, 0.0)))

    return gradient


def _next_order(report: GradCheck, higher: GradCheck) -> None:
    if not higher:
        report.root, report.grads, report.curve = higher.root, higher.grads, higher.curve
    report.culprits += higher.culprits
    report.mismatches += [
        replace(x, name=f"the next derivative by {x.name}") for x in higher.mismatches
    ]
    report.kinks = report.kinks or higher.kinks
    report.errors += higher.errors
    report.doubts += dict.fromkeys(higher.doubts)
    report.rows += [row._replace(what=f"{row.what}, next order") for row in higher.rows]


def _cut_rules(each_op: OpCheck) -> list[Culprit]:
    """The custom rules that give the right numbers, but as a graph with the wrong slope."""
    culprits = []
    for (op, operand, source), nodes in each_op.uses.items():
        if op.kind != "custom" or not op.has_rule(operand):
            continue
        node, call = nodes[0], Call(nodes[:1], operand)
        inputs = [
            Value(x) if old.requires_grad else as_value(x)
            for x, old in zip(call.inputs, node.inputs, strict=True)
        ]
        g = Value(random_signed(each_op.rng, node.shape))

        def rule(call: Call = call, inputs: list[Value] = inputs, g: Value = g) -> Any:
            out = apply(call.op, inputs, call.params)
            return chain_rule(out, call.operand, g, out, inputs)

        for found in _check(rule, (), None, 1, None).mismatches[:1]:
            assert found.node is not None
            slip = "the rule's value is right, but it cuts its own graph, so its derivative is not"
            at = float(np.asarray(found.node.raw)[found.index])
            numbers = found.index, at, found.claimed, found.numeric
            culprits.append(
                Culprit(op.name, operand, str(source), source.text, slip, *numbers, node=node)
            )
    return culprits
