"""The code that a student is told to read is the code that runs."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tinygrad_edu import Value

TOUR = {"op.py", "arithmetic.py", "node.py", "value.py", "backward.py", "broadcast.py"}


def calls_of_one_neuron(x):
    w, b, calls = Value(-3.0), Value(6.88), Counter()

    def note(frame, event, arg):
        if event == "call" and "tinygrad_edu" in Path(frame.f_code.co_filename).parts:
            calls[Path(frame.f_code.co_filename).name, frame.f_code.co_name] += 1

    sys.setprofile(note)
    try:
        (w * x + b).tanh().backward()
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("x", [2.0, np.array([2.0])], ids=["float", "array"])
def test_floats_and_arrays_take_the_path_of_the_tour(x):
    calls = calls_of_one_neuron(Value(x, requires_grad=False))
    assert {file for file, _ in calls} >= TOUR
    assert calls["value.py", "apply"] == 3
    assert calls["backward.py", "chain_rule"] == calls["broadcast.py", "unbroadcast"] == 4
