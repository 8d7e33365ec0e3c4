"""Score gradient checkers on one corpus: python benchmarks/checkers.py [--seeds N] [--details]

Each peer keeps its default step and tolerances, and runs in float64 as its docs advise, unless the
case is about float32. JAX and autograd check first-order reverse mode, the only rules planted.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any, NamedTuple

import checker_corpus as corpus
import numpy as np
from checker_corpus import Case

import tinygrad_edu as tg
from tinygrad_edu.analysis.checking.short import wrong_rules


class Outcome(NamedTuple):
    accepted: bool
    named: bool  # whether the faulty op is named, and no other


def _with_our_op(case: Case) -> Callable[..., Any]:
    rule, op = case.rule, None
    if rule:
        rules = [lambda g, out, x, w, one=one: one(np, g, x, w) for one in rule.rules]
        op = tg.Op(rule.name, partial(rule.forward, np), *rules)
    return partial(case.f, np, op)


def ours(case: Case) -> Outcome:
    report = tg.gradcheck(_with_our_op(case), *case.inputs)
    blamed = {culprit.op for culprit in report.culprits}
    return Outcome(bool(report), bool(case.rule) and blamed == {case.rule.name})


def short(case: Case) -> Outcome:
    result = _with_our_op(case)(*map(tg.Value, case.inputs))
    blamed = {node.op.name for node, _ in wrong_rules(result)}
    return Outcome(not blamed, bool(case.rule) and blamed == {case.rule.name})


def _by_raising(check: Callable[[], Any], rejection: type[Exception], case: Case) -> Outcome:
    """Any other exception is a fault of this script, and must not count against a peer."""
    try:
        check()
    except rejection as error:
        return Outcome(False, bool(case.rule) and case.rule.name in str(error))
    return Outcome(True, False)


def pytorch(case: Case) -> Outcome:
    import torch
    from torch.autograd.gradcheck import GradcheckError

    def forward(context: Any, x: Any, w: Any) -> Any:
        context.numbers = x.detach().numpy().copy(), w.detach().numpy().copy()
        return torch.tensor(case.rule.forward(np, *context.numbers))

    def backward(context: Any, g: Any) -> Any:
        return tuple(torch.tensor(one(np, g.numpy(), *context.numbers)) for one in case.rule.rules)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    op = case.rule and type(case.rule.name, (torch.autograd.Function,), methods).apply
    inputs = [torch.tensor(np.asarray(x), requires_grad=True) for x in case.inputs]
    check = partial(torch.autograd.gradcheck, partial(case.f, torch, op), inputs)
    return _by_raising(check, GradcheckError, case)


def jax(case: Case) -> Outcome:
    import jax
    import jax.numpy as jnp
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)
    rule, op = case.rule, None
    if rule:
        op = jax.custom_vjp(lambda x, w: rule.forward(jnp, x, w))
        op.defvjp(
            lambda x, w: (rule.forward(jnp, x, w), (x, w)),
            lambda saved, g: tuple(one(jnp, g, *saved) for one in rule.rules),
        )
    inputs = tuple(map(jnp.asarray, case.inputs))
    check = partial(check_grads, partial(case.f, jnp, op), inputs, order=1, modes=["rev"])
    return _by_raising(check, AssertionError, case)


def autograd(case: Case) -> Outcome:
    import autograd.numpy as anp
    from autograd.extend import defvjp, primitive
    from autograd.test_util import check_grads

    rule, op = case.rule, None
    if rule:
        op = primitive(lambda x, w: rule.forward(np, x, w))
        defvjp(op, *(lambda out, x, w, one=one: lambda g: one(np, g, x, w) for one in rule.rules))
    xp = SimpleNamespace(**{**vars(anp), "asarray": np.asarray})
    np.random.seed(0)  # it draws its directions from the global generator
    checker = check_grads(lambda inputs: case.f(xp, op, *inputs), modes=["rev"], order=1)
    return _by_raising(partial(checker, case.inputs), AssertionError, case)


CHECKERS = [
    ("tinygrad_edu", "`tg.gradcheck`", ours),
    ("tinygrad_edu", "the short checker alone", short),
    ("torch", "PyTorch {} `gradcheck`", pytorch),
    ("jax", "JAX {} `check_grads`", jax),
    ("autograd", "HIPS autograd {} `check_grads`", autograd),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many corpora to draw")
    parser.add_argument("--details", action="store_true", help="list each case that went wrong")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    planted, correct, awkward = (
        [case for seed in range(args.seeds) for case in cases(seed)]
        for cases in (corpus.planted, corpus.correct, corpus.awkward)
    )
    print(
        f"| Checker | Faults caught, of {len(planted)} | Faults named "
        f"| False alarms, of {len(correct)} right rules | of {len(awkward)} awkward functions |"
    )
    print("|---|--:|--:|--:|--:|")
    mistakes = []
    for package, title, checker in CHECKERS:
        outcomes = [checker(case) for case in planted]
        missed = [case for case, got in zip(planted, outcomes, strict=True) if got.accepted]
        alarms = [[x for x in cases if not checker(x).accepted] for cases in (correct, awkward)]
        scores = len(planted) - len(missed), sum(got.named for got in outcomes), *map(len, alarms)
        print(f"| {title.format(version(package))} | {' | '.join(map(str, scores))} |", flush=True)
        mistakes += [f"{checker.__name__} missed: {case.name}" for case in missed]
        mistakes += [f"{checker.__name__} rejected: {case.name}" for case in alarms[0] + alarms[1]]
    if args.details:
        print("", *mistakes, sep="\n")


if __name__ == "__main__":
    main()
