"""What a user meets: verdicts, culprits, the inputs that are taken, and the state that is left."""

import math
import random

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Op, Value, nn
from tinygrad_edu.engine import ops

_rng = np.random.default_rng(0)
X, W, B = _rng.normal(size=(5, 4)), _rng.normal(size=(4, 4)), _rng.normal(size=4)
LABELS = np.array([0, 1, 2, 3, 0])


@pytest.mark.parametrize(
    ("f", "x", "verdict"),
    [
        (lambda x: x * x * x, np.float32([0.7, 1.3]), "pass"),
        (lambda x: x**3, 0, "pass"),
        (lambda x: x**2, 0, "pass"),
        (lambda x: (x.sum(), x * x), B, "pass"),
        (lambda x: (x.astype("float32") ** 3).sum(), X, "pass"),
        (lambda x: np.where(x > 1, x.sqrt(), 0).sum(), [-1, 0, 4], "pass"),
        (lambda x: x[x > 0], [1e-7, 1, -1], "pass"),
        (lambda x: tg.grad(lambda y: x * y**3)(2.0), 1.3, "pass"),
        (lambda z: (z - z.max().detach()).softmax(), B, "pass"),
        (lambda z: z.log_softmax(), [0, 1, -np.inf], "pass"),
        (lambda z: nn.binary_cross_entropy(z, [1, 1, 0, 1]), [0, 30, -33, -60], "pass"),
        (lambda p: nn.binary_cross_entropy(p, [1, 0, 1], probabilities=True), [1, 0, 0.5], "pass"),
        (np.linalg.det, np.ones((3, 3)), "pass"),
        (lambda x: x.relu(), [0, 1], "kink"),
        (lambda x: x.sqrt() ** 2, 0, "kink"),
        (lambda x: x.relu() - (-x).relu(), 0, "kink"),
        (lambda x: x if x > 0 else -x, 0, "kink"),
        (lambda x: x.step(), [0, 1], "kink"),
        (lambda x: x.norm(), [0, 0], "kink"),
        (lambda x: np.where(x == 0, 0, x), 0, "fail"),
        (lambda x: x.log(), -3, "inconclusive"),
        (lambda w: np.array([[1, 2], [3, np.inf]]) @ w, [1, 2], "inconclusive"),
        (lambda y: (-2.0) ** y, 2.0, "inconclusive"),
    ],
)
def test_verdicts(f, x, verdict):
    report = tg.gradcheck(f, x)
    assert report.verdict == verdict
    assert bool(report) == (verdict in ("pass", "kink"))
    assert report.culprits == []
    assert verdict in str(report) and verdict in report._repr_html_()


def test_a_tiny_slope_with_the_wrong_sign():
    tiny = Op("tiny", lambda x: 1e-8 * x * x, lambda g, out, x: -g * 2e-8 * x)

    def f(x):
        return tiny(x).sin()

    [culprit] = tg.gradcheck(f, 1.5).culprits
    assert (culprit.op, culprit.operand, culprit.slip) == ("tiny", 0, "flipped sign")
    assert culprit.line == f"test_gradcheck.py:{f.__code__.co_firstlineno + 1}"
    assert (culprit.claimed, culprit.numeric) == pytest.approx((-3e-8, 3e-8), abs=0, rel=1e-6)


def test_two_faults_are_both_named():
    a, b = Op("a", np.sin, lambda g, out, x: g), Op("b", np.exp, lambda g, out, x: g * x)
    assert [c.op for c in tg.gradcheck(lambda x: b(a(x).tanh()).sum(), X).culprits] == ["a", "b"]


def test_faults_that_cancel_end_to_end_are_named():
    flip = Op("flip", np.sin, lambda g, out, x: -g * np.cos(x))
    report = tg.gradcheck(lambda x: flip(flip(x)), 0.5)
    assert report.mismatches == [] and [c.op for c in report.culprits] == ["flip"]


def test_a_wrong_built_in_rule_is_named(monkeypatch):
    monkeypatch.setattr(ops.tanh, "rules", (lambda g, out, x: g * (1 - out),))
    for x in (0.5, X):
        assert [c.op for c in tg.gradcheck(lambda x: (x * x).tanh(), x).culprits] == ["tanh"]


@pytest.mark.parametrize(
    ("forward", "rule", "x", "said"),
    [
        (np.sin, lambda g, out, x: None, 1.0, "`return` missing"),
        (np.sin, lambda g, out, x: g * {}["slope"], 1.0, "KeyError"),
        (np.sin, None, 1.0, "the rule is None"),
        (np.sin, lambda g, out, x: abs(g) * np.cos(x), 1.0, "upstream"),
        (np.transpose, lambda g, out, x: g, X, "transposed"),
        (np.transpose, lambda g, out, x: g, W, "transposed"),
        (lambda x: x @ X.T, lambda g, out, x: g @ X.T, W, "ValueError"),
        (lambda x: np.tile(x, (3, 1)), lambda g, out, x: g, B, "missing sum"),
        (lambda x: x[::-1], lambda g, out, x: g, B, "numeric"),
        (np.round, lambda g, out, x: g, [1.3, 2.2], "claimed 1, numeric 0"),
        (lambda x: np.maximum(x, 0), lambda g, out, x: g, [-0.01, 2], "wrong at 1 of 2"),
        (lambda x: np.maximum(x, 0), lambda g, out, x: 2 * g * (x > 0), 0.0, "2 times"),
        (lambda x: 1 / (1 + np.exp(-x)), lambda g, out, x: g * np.exp(-x) * out**2, -800.0, "nan"),
    ],
)
def test_a_broken_rule_is_a_culprit_and_no_crash(forward, rule, x, said):
    [culprit] = tg.gradcheck(Op("mine", forward, rule), x).culprits
    assert culprit.op == "mine" and said in str(culprit)


def test_one_wrong_element_among_thousands_is_found():
    def rule(g, out, w):
        share = x.T @ g
        share[17, 33] *= 1.01
        return share

    rng = np.random.default_rng(1)
    x, w = rng.normal(size=(32, 100)), rng.normal(size=(100, 50))
    [culprit] = tg.gradcheck(Op("times", lambda w: x @ w, rule), w).culprits
    assert culprit.index == (17, 33)


def test_a_fault_in_a_call_that_the_sample_left_out_is_named():
    rule = Op("mine", np.sin, lambda g, out, x: g * np.cos(x) * (3 if x[0] == 1.5 else 1))
    rows = np.random.default_rng(0).uniform(0, 3, (400, 2))
    rows[123] = 1.5, 1.6
    assert [c.op for c in tg.gradcheck(lambda x: sum(map(rule, x)), rows).culprits] == ["mine"]


def test_a_scalar_rule_may_use_if_and_math():
    def f(slope):
        op = Op("mine", math.log, lambda g, out, x: g / x if x < 9 else g * slope(x))
        return lambda x: sum(op(x * k) for k in range(1, 11))

    assert tg.gradcheck(f(lambda x: 1 / x), 1.0).verdict == "pass"
    assert "from 9 to 10" in tg.gradcheck(f(lambda x: 0.0), 1.0).culprits[0].detail


def test_a_kink_is_given_with_its_unit_and_both_slopes():
    [kink] = tg.gradcheck(lambda x: x.leaky_relu(0.1), [1, 0]).kinks
    assert (kink.op, kink.unit) == ("leaky_relu", "x[1]")
    assert (kink.left, kink.right) == pytest.approx((0.1, 1))

    [kink] = tg.gradcheck(lambda x: np.where(x > 0, 3 * x, x), [1, 0]).kinks
    assert (kink.op, kink.unit) == (None, "x[1]")
    assert (kink.left, kink.right) == pytest.approx((1, 3))

    model = nn.MLP(2, [2, 1], "relu", weights=[[[1, 1], [1, -1]], [[1, 1]]])
    [kink] = tg.gradcheck(lambda: model([[1, 2], [1, 3], [2, 2]]).sum()).kinks
    assert kink.unit == "unit 1 of layers.0 for example 2"


def test_a_kink_hides_no_other_fault():
    assert tg.gradcheck(lambda x: x.relu() + x * x.detach(), [0, 2]).verdict == "fail"


def under_no_grad(x):
    with tg.no_grad():
        same = x * 1
    return x * same


def hooked(x):
    square = x * x
    square.register_hook(lambda g: g / 2)
    return square


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: x * x.detach(), "cut by detach"),
        (lambda x: x * x.data, "cut by .data"),
        (under_no_grad, "cut by no_grad"),
        (hooked, "hook"),
    ],
)
def test_a_cut_graph_fails_end_to_end_with_its_cause(f, cause):
    report = tg.gradcheck(f, [3.0])
    [mismatch] = report.mismatches
    assert report.verdict == "fail" and report.culprits == []
    assert (mismatch.claimed, mismatch.numeric) == pytest.approx((3, 6))
    assert cause in mismatch.cause


@pytest.mark.parametrize(("width", "batch"), [(6, 5), (32, 100)])
def test_a_cut_behind_many_sigmoids_is_found(width, batch):
    model, x = nn.MLP(4, [width] * 10 + [2], "sigmoid", seed=1), np.resize(X, (batch, 4))
    assert tg.gradcheck(lambda x: model(x * x.detach()).sum(), x).verdict == "fail"


def test_a_parameter_that_backward_never_reaches():
    w, b = Value(B), Value(1.0, "b")
    for wrt in ([w, b], None):
        [mismatch] = tg.gradcheck(lambda: (w * w).sum() + b.data, wrt=wrt).mismatches
        assert mismatch.name == "b" and "never reaches" in mismatch.cause
    unused = tg.gradcheck(lambda: (w * w).sum(), wrt=[w, b])
    assert unused.verdict == "fail" and "never reaches b" in unused.reason
    not_asked_about = tg.gradcheck(lambda w, b: (w * w).sum(), w, b)
    assert not_asked_about.verdict == "pass" and "never reaches b" in str(not_asked_about)


def test_wrt_limits_the_check():
    bad, a, b = Op("bad", np.sin, lambda g, out, x: g), Value(1.0), Value(2.0)
    assert tg.gradcheck(lambda: a * bad(b), wrt=a).verdict == "pass"
    assert tg.gradcheck(lambda: a * bad(b), wrt=b).verdict == "fail"


def test_a_result_computed_earlier_counts_as_a_leaf():
    w = Value(B)
    doubled = w * 2
    assert tg.gradcheck(lambda: (doubled * w).sum()).verdict == "pass"
    assert doubled.op is ops.mul


@pytest.mark.parametrize(
    ("f", "inputs"),
    [
        (lambda z, y: nn.cross_entropy(z, y), (X, LABELS)),
        (lambda z, t: nn.cross_entropy(z, t), (W, np.eye(4))),
        (lambda x, i: (x[i] ** 2).sum(), ([1, 2, 3], [2, 0, 2])),
        (lambda x, y: x[y.data.astype(int)].sum(), (B, [2, 1])),
        (lambda x, mask: np.where(mask, x, 0), (B, [1, 0, 0, 1])),
        (lambda x, mask: x[mask], (B, B > 0)),
        (lambda x, n: sum(x**k for k in range(n)), (1.2, 4)),
        (lambda x, n: x**n, (-1.2, 3)),
        (lambda xs: xs[0] * xs[1], ([Value(2.0), Value(3.0)],)),
    ],
)
def test_labels_masks_and_sizes_raise_no_alarm(f, inputs):
    report = tg.gradcheck(f, *inputs)
    assert report.verdict == "pass" and report.rows[0].result == "ok"


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_large_float32_model_is_sampled_in_few_calls(activation):
    model = nn.MLP(784, [100, 10], activation, seed=0, dtype="float32")
    images, calls = np.random.default_rng(0).random((32, 784)), []

    def loss():
        calls.append(None)
        return nn.cross_entropy(model(images), np.arange(32) % 10)

    report = tg.gradcheck(loss, wrt=model)
    assert report.verdict == "pass" and len(calls) < 1000
    assert "layers.0.weight" in str(report) and "random direction" in str(report)


def test_a_loop_over_rows_says_what_was_sampled():
    report = tg.gradcheck(lambda x: sum(row @ row for row in x), np.ones((300, 5)))
    assert report.verdict == "pass" and "of 300 calls, sampled" in str(report)


def test_dropout_is_held_fixed_and_left_as_found():
    def network():
        return nn.Sequential(nn.Layer(4, 8, seed=0), nn.Dropout(0.5, seed=0))

    model = network()
    assert tg.gradcheck(lambda: model(X).sum()).verdict == "pass"
    assert np.array_equal(model(X).data, network()(X).data)


def test_a_random_function_is_inconclusive_and_its_state_is_put_back():
    rng = np.random.default_rng(0)
    noisy = Op("noisy", lambda x: x * np.random.rand(), lambda g, out, x: g)

    def states():
        return (
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            random.getstate(),
            rng.bit_generator.state,
        )

    np.random.seed(0)
    random.seed(0)
    before = states()
    for f in (lambda x: x * rng.random(), lambda x: x * random.choice([1, 2]), noisy):
        report = tg.gradcheck(f, 1.0)
        assert report.verdict == "inconclusive" and "random" in report.reason
        assert states() == before


@pytest.mark.parametrize("calls_before_failing", [0, 1, 7, 10**9])
def test_data_and_grad_are_left_as_found(calls_before_failing):
    model = nn.MLP(4, [3, 2], seed=0, dtype="float32")
    model(X).sum().backward()
    held = [(p.data, p.grad) for p in model.parameters()]
    copies, calls = [(data.copy(), grad.copy()) for data, grad in held], []

    def step():
        model.zero_grad()
        loss = (model(X) ** 2).sum()
        loss.backward()
        model.layers[0].bias.data -= 1
        calls.append(None)
        if len(calls) > calls_before_failing:
            raise KeyboardInterrupt
        return loss

    try:
        assert tg.gradcheck(step).verdict == "pass"
    except KeyboardInterrupt:
        assert len(calls) == calls_before_failing + 1
    for p, (data, grad), (old_data, old_grad) in zip(model.parameters(), held, copies, strict=True):
        assert p.data is data and p.grad is grad
        assert np.array_equal(data, old_data) and np.array_equal(grad, old_grad)


def test_it_works_under_no_grad():
    with tg.no_grad():
        assert tg.gradcheck(lambda x: x * x.detach(), 2.0).verdict == "fail"
        assert tg.gradcheck(lambda x: x * x, 2.0).verdict == "pass"


def test_higher_orders():
    assert tg.gradcheck(lambda x: x.log() ** 2, 1.0, order=2).verdict == "pass"
    assert tg.gradcheck(lambda x: (x @ x).softmax(), W[:2, :2], order=3).verdict == "pass"

    cos = Op("my_cos", np.cos, lambda g, out, x: g * np.sin(x))
    for rule, culprit in [
        (lambda g, out, x: g * cos(x), "my_cos"),
        (lambda g, out, x: g * np.cos(ops.detach(x)), "my_sin"),
    ]:
        sin = Op("my_sin", np.sin, rule)
        assert tg.gradcheck(sin, 1.0).verdict == "pass"
        assert [c.op for c in tg.gradcheck(sin, 1.0, order=2).culprits] == [culprit]

    report = tg.gradcheck(Op("s", math.sin, lambda g, out, x: g * math.cos(x)), 1.0, order=2)
    assert report.verdict == "inconclusive" and "plain numbers" in report.reason


def test_names_stay_text_in_a_notebook():
    bad = Op("<script>", np.sin, lambda g, out, x: g)
    page = tg.gradcheck(bad, Value(1.0, "<i>"))._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<i>" not in page


@pytest.mark.parametrize(
    ("call", "error", "said"),
    [
        (lambda: tg.gradcheck(Value(1.0) * 2), TypeError, "lambda"),
        (lambda: tg.gradcheck(lambda x: None, 1), TypeError, "`return` missing"),
        (lambda: tg.gradcheck(np.sin, "one"), TypeError, "text"),
        (lambda: tg.gradcheck(np.sin, 1.0, order=0), ValueError, "order"),
        (lambda: tg.gradcheck(np.sin, 1.0, wrt=[0]), TypeError, "wrt takes"),
        (lambda: tg.gradcheck(np.add, 1.0, 2.0, claimed=1.0), ValueError, "2 gradients"),
        (lambda: tg.gradcheck(np.sin, 1.0, claimed=lambda x: None), ValueError, "no gradient"),
    ],
)
def test_bad_calls_say_what_is_wrong(call, error, said):
    with pytest.raises(error, match=said):
        call()


def test_nothing_to_check_is_no_pass():
    assert tg.gradcheck(lambda: 3.0).verdict == "inconclusive"


def test_each_array_in_a_dict_or_list_is_checked_by_name():
    parameters = {"layers": [(np.full((2, 3), 0.3), np.array([0.1, -0.2]))], "take": np.array([1])}

    def f(p, cut=False):
        [(W, b)] = p["layers"]
        return np.tanh(W.sum(axis=1) + b * (b.detach() if cut else b))[p["take"]]

    assert tg.gradcheck(f, parameters).verdict == "pass"
    report = tg.gradcheck(lambda p: f(p, cut=True), parameters)
    assert report.verdict == "fail"
    assert "p['layers'][0][1][1]" in str(report)


@pytest.mark.parametrize("rule", [lambda g, out, x: g * x / out, lambda g, out, x: g / x])
def test_a_rule_that_gives_no_number_at_a_kink_fails(rule):
    [culprit] = tg.gradcheck(Op("mine", np.abs, rule), [0.0]).culprits
    assert culprit.at == 0 and "nan or inf" in culprit.slip


class Centre:
    """A plain class, whose output depends on a running mean that each call moves."""

    def __init__(self):
        self.gain, self.mean = Value(np.ones(4)), np.zeros(4)

    def __call__(self, x):
        self.mean += 0.1 * (x.mean(axis=0) - self.mean)
        return (x - self.mean) * self.gain

    def parameters(self):
        return [self.gain]


def test_state_that_is_not_trained_is_left_as_found():
    layers, norm = [Centre()], nn.BatchNorm(4)
    before = {name: np.array(x) for name, x in norm.state_dict().items()}
    for wrt in (None, layers[0], [norm, *layers]):
        assert tg.gradcheck(lambda: norm(layers[0](X).tanh()) ** 3, wrt=wrt).verdict == "pass"
    assert not layers[0].mean.any()
    assert all(np.array_equal(x, before[name]) for name, x in norm.state_dict().items())
