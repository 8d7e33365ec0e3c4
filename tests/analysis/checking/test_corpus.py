"""The checker itself is checked: every planted fault is named, and no right rule is blamed."""

from functools import partial

import numpy as np
import pytest

import tinygrad_edu as tg
from benchmarks import checker_corpus as corpus

SEED = 7  # not one of those that the published table uses


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def checked(case):
    rule, op = case.rule, None
    if rule:
        rules = [lambda g, out, x, w, one=one: one(np, g, x, w) for one in rule.rules]
        op = tg.Op(rule.name, partial(rule.forward, np), *rules)
    return tg.gradcheck(partial(case.f, np, op), *case.inputs)


@each([case for case in corpus.planted(SEED) if case.name.endswith((" 0", " 5", " 14"))])
def test_a_planted_fault_is_named_with_its_input_and_slip(case):
    report = checked(case)
    [culprit] = report.culprits
    assert report.verdict == "fail" and not report
    assert (culprit.op, culprit.operand) == (case.rule.name, case.rule.wrong_operand)
    assert case.rule.slip in culprit.slip
    assert culprit.code == "h = op(x, w)"


@each([case for case in corpus.correct(SEED) if case.name.endswith((" 0", " 9"))])
def test_a_right_rule_passes(case):
    assert checked(case).verdict == "pass"


@each(corpus.awkward(SEED))
def test_an_awkward_function_is_no_alarm(case):
    assert checked(case).verdict == ("kink" if case.name in ("on a kink", "a tie") else "pass")
