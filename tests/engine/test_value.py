"""What a Value holds, hands out and refuses."""

import asyncio
import math
import threading
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn


@pytest.mark.parametrize("given", [1, True, np.int8(1), np.float32(1), np.array(1), Fraction(1)])
def test_a_scalar_is_a_python_float(given):
    x = Value(given)
    assert (type(x.data), type(x.grad), x.grad) == (float, float, 0)
    (x * np.ones(2, np.float32)).sum().backward()
    assert (type(x.grad), x.grad) == (float, 2)


@pytest.mark.parametrize("given", [[1, 0], [True, False], np.uint8([1, 0]), pd.Series([1, 0])])
def test_integers_and_booleans_become_float64(given):
    assert_array_equal(Value(given).data, [1.0, 0.0], strict=True)


@pytest.mark.parametrize("scalar", [2.0, np.float64(2), np.int64(2), np.array(2.0), Value(2.0)])
def test_no_scalar_promotes_float32(scalar):
    x = Value(np.float32([1, 2]))
    mine = tg.Op("mine", np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
    for out in [
        x * scalar,
        scalar / x,
        x**scalar,
        np.maximum(x, scalar),
        mine(x, scalar),
        x * (x > 1),
    ]:
        assert out.dtype == np.float32


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (1j, "complex"),
        ([1, 2j], "complex"),
        ("1.5", "text"),
        (None, "None"),
        ([1, None], "None"),
        ([[1, 2], [3]], "same length"),
        (np.ma.masked_less([1, 2], 2), "mask"),
    ],
)
def test_what_is_not_real_numbers_is_refused(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Value(given)
    with pytest.raises((TypeError, ValueError), match=message):
        Value(1.0) + given


def test_arithmetic_on_masks_and_small_integers_counts():
    x = Value([-1.0, 2.0])
    assert ((x > -5) + (x > 0)).tolist() == [1, 2]
    assert ((x > 0) - (x < 0)).tolist() == [-1, 1]
    assert (x > 0).mean().data == 0.5
    y = Value(1.0)
    (np.uint8([200]) ** y).backward()
    assert y.grad == pytest.approx(200 * math.log(200), rel=1e-12)


def test_a_list_of_values_stays_in_the_graph():
    a, b = Value(1.0), Value(2.0)
    (Value([[a, 3], [b, a]]) * [[1, 2], [3, 4]]).sum().backward()
    assert (a.grad, b.grad) == (5, 3)
    (Value(a) * 2 + tg.sum([a, b])).backward()
    assert (a.grad, b.grad) == (8, 4)


def test_each_grad_owns_its_memory():
    a, b, start = Value([1.0, 2.0]), Value([1.0, 2.0]), np.ones(2)
    total = a + b
    total.backward(start)
    start[:] = 7
    a.grad *= 3
    total.grad[0] = 5
    assert (a.grad.tolist(), b.grad.tolist()) == ([3, 3], [1, 1])
    earlier = b.grad
    total.sum().backward()
    assert (earlier.tolist(), b.grad.tolist()) == ([1, 1], [2, 2])


def test_assigning_data_and_grad():
    x = Value(np.float32([1, 2]))
    x.grad, x.data = 0, [3, 4]
    assert x.grad.dtype == x.data.dtype == np.float32
    for name in ["data", "grad"]:
        with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
            setattr(x, name, [1, 2, 3])


@pytest.mark.parametrize(
    "f",
    [
        lambda w: w * w,
        lambda w: w.T * w.T,
        lambda w: w[0] * w[0],
        lambda w: w[...].reshape(-1) ** 2,
        lambda w: w * w.detach(),
        lambda w: np.broadcast_to(w, (2, 2, 2)).sin(),
    ],
)
@pytest.mark.parametrize("taken", ["before", "after"])
def test_an_edit_changes_the_next_pass_and_no_recorded_one(f, taken):
    w, untouched = Value([[1.0, 2.0], [3.0, 4.0]]), Value([[1.0, 2.0], [3.0, 4.0]])
    array = w.data if taken == "before" else None
    out, expected = f(w), f(untouched)
    (w.data if array is None else array)[:] = 9
    for result in (out, expected):
        result.sum().backward()
    assert_array_equal(out.data, expected.data)
    assert_array_equal(w.grad, untouched.grad)
    assert_array_equal(tg.backward_graph(out.sum(), w).data, untouched.grad)
    assert_array_equal(f(w).data, f(Value(np.full((2, 2), 9))).data)


def test_the_array_a_value_was_made_from_and_an_index_are_copied():
    source, index = np.array([1.0, 2.0]), np.array([0, 0])
    w = Value(source)
    y = (w[index] ** 2).sum()
    source[:], index[:] = 5, 1
    y.backward()
    assert w.grad.tolist() == [4, 0]


def test_an_inner_nodes_data_is_read_only():
    inner = Value([1.0]) * 2
    with pytest.raises(AttributeError, match="read-only"):
        inner.data = [3.0]
    with pytest.raises(ValueError, match="read-only"):
        inner.data[0] = 3.0


@pytest.mark.parametrize(
    ("cut", "advice"),
    [
        (lambda v: float(v[0]), r"\.item\(\)"),
        (lambda v: int(v[0]), r"\.item\(\)"),
        (lambda v: round(v[0]), r"\.item\(\)"),
        (np.asarray, r"\.data"),
        (lambda v: np.array([v[0], v[1]]), r"np\.stack"),
        (np.median, r"np\.median.*\.data"),
        (np.fft.fft, r"np\.fft\.fft.*\.data"),
        (scipy.special.erf, r"erf.*tg\.Op"),
        (lambda v: np.sum(v, where=[True, False]), "where"),
        (lambda v: np.exp(v, out=np.zeros(2)), r"array = array \+ v"),
        (lambda v: np.zeros(2).dot(v), r"\.data"),
        (lambda v: v.__setitem__(0, 1.0), r"np\.where"),
        (lambda v: v[v], "index"),
        (bool, r"\.any\(\)"),
    ],
)
def test_the_graph_is_never_cut_silently(cut, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        cut(Value([1.0, 0.0]))


def test_a_constant_may_leave_the_graph():
    x = Value([1.0, 5.0, 6.0]).detach()
    assert (np.median(x), float(x[0]), np.asarray(x).sum()) == (5, 1, 12)


def test_questions_and_formatting_need_no_detach():
    x = Value([1.0, 5.0])
    assert (np.argmax(x), np.shape(x), np.allclose(x, [1, 5])) == (1, (2,), True)
    assert f"{x[0]:.3f} {x:.1f}" == "1.000 [1.0 5.0]"
    assert repr(Value(2.0, "w")) == "Value(data=2, grad=0, label='w')"


def test_a_table_on_the_left():
    w = Value([1.0, 2.0])
    table = pd.DataFrame([[1, 2], [3, 4]])
    ((table * w).sum() + (table[0] * w).sum()).backward()
    assert w.grad.tolist() == [5, 9]


def test_comparisons_and_hashing():
    a, b, x = Value(1.0), Value(1.0), Value([1.0, 2.0, 3.0])
    assert a == b
    assert len({a, b}) == 2
    assert a not in [None, "a"]
    assert not (x > 1).requires_grad
    assert x[(x > 1) & ~(x == 3) | (x < 0)].tolist() == [2]
    assert np.arange(3)[x > 1].tolist() == [1, 2]
    assert max(a, x[2]).data == 3


def test_augmented_assignment_makes_a_new_node():
    total = first = Value([1.0])
    total += 1
    assert (total.tolist(), first.tolist()) == ([2], [1])


@pytest.mark.parametrize("data", [1.0, [1.0]])
def test_no_grad_and_detach_keep_no_past(data):
    x = Value(data)
    with tg.no_grad():
        y = x * x
    for constant in (y, (x * x).detach()):
        assert (constant.requires_grad, constant.inputs) == (False, ())
        with pytest.raises(ValueError, match="no_grad"):
            constant.backward()


def test_recording_is_switched_per_thread_and_task():
    x, found = Value(1.0), []
    with tg.no_grad():
        thread = threading.Thread(target=lambda: found.append((x * x).requires_grad))
        thread.start()
        thread.join()

    async def not_recording():
        with tg.no_grad():
            await asyncio.sleep(0)
            found.append((x * x).requires_grad)

    async def recording():
        found.append((x * x).requires_grad)

    async def both():
        await asyncio.gather(not_recording(), recording())

    thread = threading.Thread(target=asyncio.run, args=[both()])
    thread.start()
    thread.join()
    assert found == [True, True, False]


def test_a_node_knows_its_line_and_module():
    def cube(z):
        return z**3

    model, x = nn.MLP(1, [1, 1], cube), Value(2.0)
    for node, text in [
        (x * x, "x * x"),
        (2 - x, "2 - x"),
        (np.var(x * [1, 2]), "np.var"),
        (model([1.0]), "model([1.0])"),
        (model([1.0]).inputs[0], "z**3"),
    ]:
        assert text in node.source.text
        assert node.line == f"test_value.py:{node.source.number}"
    assert model([1.0]).module is model.layers[1]
    assert (x * x).module is None


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + np.ones(2), r"\(2, 3\) and \(2,\).*\[:, None\]"),
        (lambda x: x @ x, r"\(2, 3\) and \(2, 3\).*\.T"),
        (lambda x: np.stack([x, x[0]]), r"\(2, 3\) and \(3,\)"),
        (lambda x: x.backward(), r"\(2, 3\).*\.sum\(\)"),
        (lambda x: x.backward([1, 2, 3]), r"\(3,\).*\(2, 3\)"),
    ],
)
def test_errors_give_the_shapes_and_a_fix(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(Value(np.ones((2, 3))))


def test_a_training_loop_written_for_micrograd():
    w, b = [Value(0.5), Value(-0.5)], Value(0)
    for _ in range(200):
        outputs = [sum((wi * xi for wi, xi in zip(w, x, strict=True)), b) for x in np.eye(2)]
        loss = sum(
            (1 + -yi * out.tanh()).relu()
            for yi, out in zip(np.array([-1, 1]), outputs, strict=True)
        )
        for p in [*w, b]:
            p.grad = 0
        loss.backward()
        for p in [*w, b]:
            p.data -= np.float64(0.5) * p.grad
    assert loss.data < 0.02
    assert type(b.data) is float


@pytest.mark.parametrize("data", [2.0, [2.0]])
def test_hooks_watch_and_change_the_gradient(data):
    x, seen = Value(data), []
    inner = x * 3
    inner.register_hook(lambda g: seen.append(float(np.sum(g))))
    remove = inner.register_hook(lambda g: -g)
    y = inner * inner
    y.backward()
    assert (seen, x.grad) == ([12], -36)
    remove()
    y.backward()
    assert x.grad == 0
    x.register_hook(lambda g: np.ones(5))
    with pytest.raises(ValueError, match=r"hook.*\(5,\)"):
        y.backward()
