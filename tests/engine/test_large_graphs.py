"""Depth and size. Growth is judged by memory and by counted calls, never by the clock."""

import copy
import cProfile
import gc
import pickle
import pstats
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value

CLONES = [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]


def chain(x, n):
    nodes = [x]
    for _ in range(n):
        nodes.append(nodes[-1] + x)
    return nodes


def test_a_million_ops():
    gc.disable()
    try:
        x, *_, y = chain(Value(1.0), 1_000_000)
        del _
        y.backward()
        assert x.grad == 1_000_001
        assert repr(y) == "Value(data=1e+06, grad=1, op=add)"
        alive = weakref.ref(x)
        del x, y
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("clone", CLONES)
@pytest.mark.parametrize("data", [1.0, [1.0]])
def test_copies_of_a_deep_graph_keep_its_nodes_joined(clone, data):
    nodes = chain(Value(data), 5000)
    last, middle, x = clone((nodes[-1], nodes[2500], nodes[0]))
    last.backward()
    assert (x.grad, middle.grad, nodes[0].grad) == (5001, 1, 0)
    assert last.line == nodes[-1].line
    assert clone(last).item() == 5001


def rows(n):
    X = Value(np.ones((n, 50)))
    X.data[0] = 2  # the user now holds the array, so the graph may not share it
    sum((row * row).sum() for row in X).backward()


def elements(n):
    x = Value(np.ones(n)) * 2
    sum(x[i] * x[[i, 0]].sum() for i in range(n)).backward()


def stacked(n):
    Value([Value(1.0) for _ in range(n)]).sum().backward()


def second_order(n):
    tg.jvp(lambda x: sum(xi * xi for xi in x), np.ones(n), np.ones(n))


def copied(n):
    pickle.dumps(chain(Value(1.0), n))


@pytest.mark.parametrize("job", [rows, elements, stacked, second_order, copied])
def test_ten_times_the_graph_costs_ten_times_as_much(job):
    def cost(n):
        profile = cProfile.Profile()
        tracemalloc.start()
        profile.runcall(job, n)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, pstats.Stats(profile).total_calls])

    assert (cost(1500) < 15 * cost(150)).all()
