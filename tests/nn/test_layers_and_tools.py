"""Every tool works on the modules beyond the MLP, and each of them explains a wrong input."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

IMAGES, SEQUENCES = (3, 2, 5, 4), (3, 3, 4)

# What builds the module, given a seed and a dtype, and the shape of a batch.
CASES = {
    "Conv2d": (lambda **k: nn.Conv2d(2, 2, (3, 2), "tanh", stride=2, padding=1, **k), IMAGES),
    "MaxPool2d": (lambda **k: nn.Sequential(nn.Conv2d(2, 2, 1, **k), nn.MaxPool2d(2)), IMAGES),
    "AvgPool2d": (lambda **k: nn.Sequential(nn.Conv2d(2, 2, 1, **k), nn.AvgPool2d(2)), IMAGES),
    "Flatten": (lambda **k: nn.Sequential(nn.Flatten(), nn.Layer(12, 2, **k)), SEQUENCES),
    "BatchNorm of rows": (lambda **k: nn.BatchNorm(4, 0.01, 0.3, **k), (3, 4)),
    "BatchNorm of images": (lambda **k: nn.BatchNorm(2, **k), IMAGES),
    "LayerNorm": (lambda **k: nn.LayerNorm(4, 0.01, **k), SEQUENCES),
    "RNN": (lambda **k: nn.RNN(4, 2, **k), SEQUENCES),
    "LSTM": (lambda **k: nn.LSTM(4, 2, **k), SEQUENCES),
    "Attention": (lambda **k: nn.Attention(4, 2, **k), SEQUENCES),
    "causal Attention": (lambda **k: nn.Attention(4, 1, causal=True, **k), SEQUENCES),
}


@pytest.fixture(params=CASES)
def case(request):
    build, shape = CASES[request.param]
    return build, np.random.default_rng(0).normal(size=shape)


def outputs(model, x):
    result = model(x)
    return result[0] if isinstance(result, tuple) else result


def loss(model, x):
    y = outputs(model, x)
    return (y + np.arange(y.size, dtype=y.dtype).reshape(y.shape)).sin().mean()


def assert_same_state(model, other, **tolerance):
    expected = other.state_dict()
    assert model.state_dict().keys() == expected.keys()
    for name, numbers in model.state_dict().items():
        assert_allclose(numbers, expected[name], strict=True, err_msg=name, **tolerance)


@pytest.mark.parametrize("training", [True, False])
def test_gradcheck(case, training):
    build, x = case
    model, x = build(seed=0).train(training), Value(x)
    report = tg.gradcheck(lambda: loss(model, x))
    assert report, report
    assert not report.kinks


def test_second_derivatives(case):
    build, x = case
    model, direction = build(seed=0), np.random.default_rng(1).normal(size=x.shape)
    slope = tg.grad(lambda x: loss(model, x))
    curvature = tg.grad(lambda x: (slope(x) * direction).sum())(x)
    ahead, behind = (slope(x + h * direction).data for h in (1e-6, -1e-6))
    assert np.abs(ahead - behind).max() > 1e-9
    assert_allclose(curvature.data, (ahead - behind) / 2e-6, atol=1e-7)


def test_explain_arrives_at_the_gradient(case):
    build, x = case
    model = build(seed=0)
    weight, total = model.parameters()[0], loss(model, x)
    index = tuple(n - 1 for n in weight.shape)
    explanation = tg.explain(total, weight, index)
    total.backward()
    assert weight.grad[index] != 0
    assert explanation.total == pytest.approx(weight.grad[index])
    assert explanation.paths[0].value != 0


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_a_compiled_step_is_the_eager_one(case, dtype, tolerance):
    build, x = case
    compiled, eager = build(seed=0, dtype=dtype), build(seed=0, dtype=dtype)
    step = tg.jit(lambda x: loss(compiled, x), nn.SGD(compiled, lr=0.1))
    optimizer = nn.SGD(eager, lr=0.1)
    for batch in (x, x * x, -x, x[:2], x + 1):
        optimizer.zero_grad()
        expected = loss(eager, batch)
        expected.backward()
        optimizer.step()
        assert step(batch) == pytest.approx(expected.item(), abs=tolerance)
    assert_same_state(compiled, eager, atol=tolerance)


def test_save_and_load(case, tmp_path):
    build, x = case
    model = build(seed=0, dtype="float32")
    loss(model, x).backward()
    nn.SGD(model, lr=0.1).step()
    nn.save(model, tmp_path / "model.safetensors")
    loaded = nn.load(tmp_path / "model.safetensors")
    assert (repr(loaded), loaded.n_parameters()) == (repr(model), model.n_parameters())
    assert_array_equal(outputs(loaded, x).data, outputs(model.eval(), x).data)
    assert_array_equal(outputs(loaded.train(), x).data, outputs(model.train(), x).data)
    assert_same_state(loaded, model)


def test_copies_compute_the_same(case):
    build, x = case
    model = build(seed=0)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(outputs(twin, x).data, outputs(model, x).data)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, Value, lambda x: x.astype(int)])
def test_float32_is_kept_whatever_the_input(case, form):
    build, x = case
    model = build(dtype="float32")
    y = outputs(model, form(x))
    y.sum().backward()
    arrays = [y, *model.state_dict().values(), *(p.grad for p in model.parameters())]
    assert {array.dtype.name for array in arrays} == {"float32"}


def test_a_seed_fixes_the_weights(case):
    build, _ = case
    first, other = build(seed=0), build(seed=1)
    assert_same_state(first, build(seed=0))
    is_random = first.declaration.kind != "norm"
    assert (first.parameters()[0].data != other.parameters()[0].data).all() == is_random


def test_in_eval_mode_an_example_does_not_depend_on_its_batch(case):
    build, x = case
    model = build(seed=0).eval()
    assert_allclose(outputs(model, x[1:2]).data, outputs(model, x).data[1:2])


def stripes(n):
    """Noisy images with a bright row, of class 0, or a bright column, of class 1."""
    rng = np.random.default_rng(n)
    X, y = rng.normal(0, 0.2, (n, 1, 6, 6)), np.arange(n) % 2
    for image, label in zip(X, y, strict=True):
        (image[0].T if label else image[0])[rng.integers(6)] += 1
    return X, y


def first_tokens(n):
    """Sequences whose class is their first token."""
    X = np.random.default_rng(n).integers(0, 2, (n, 4))
    return X, X[:, 0]


def counts(n):
    """Sequences whose class says which token is in the majority."""
    X = np.random.default_rng(n).integers(0, 2, (n, 5))
    return X, (X.sum(1) > 2).astype(int)


def cnn():
    steps = nn.Conv2d(1, 4, 3, padding=1, seed=0), nn.BatchNorm(4), "relu", nn.MaxPool2d(2)
    return [*steps, nn.AvgPool2d(3), nn.Flatten()]


def recurrent(module):
    return [nn.Embedding(2, 3, seed=0), module(3, 4, seed=0), lambda pair: pair[0][:, -1]]


def transformer():
    steps = nn.Embedding(2, 4, seed=0), nn.LayerNorm(4), nn.Attention(4, 2, causal=True, seed=0)
    return [*steps, lambda x: x[:, -1]]


@pytest.mark.parametrize(
    ("body", "data"),
    [
        (cnn, stripes),
        (lambda: recurrent(nn.RNN), first_tokens),
        (lambda: recurrent(nn.LSTM), first_tokens),
        (transformer, counts),
    ],
    ids=["CNN", "RNN", "LSTM", "transformer"],
)
def test_fit_learns(body, data):
    model = nn.Sequential(*body(), nn.Layer(4, 2, "identity", seed=0))
    optimizer = nn.Adam(model, lr=0.03)
    tg.fit(model, *data(100), loss=nn.cross_entropy, optimizer=optimizer, epochs=20, seed=0)
    assert tg.training.accuracy(model, *data(60)) >= 0.95


@pytest.mark.parametrize(
    ("module", "shape", "message"),
    [
        (nn.Conv2d(3, 4, 3), (2, 8, 8, 3), r"channels come last, pass x.transpose\(0, 3, 1, 2\)"),
        (nn.Conv2d(1, 4, 3), (2, 8, 8), r"grey images as x\[:, None\]"),
        (nn.Conv2d(1, 4, 3), (2, 64), r"x.reshape\(-1, 1, height, width\)"),
        (nn.Conv2d(8, 4, 3), (2, 4, 5, 5), r"\(n, 8, height, width\).*channels"),
        (nn.Conv2d(1, 4, 5), (2, 1, 4, 9), "at least 5x5 pixels"),
        (nn.Conv2d(1, 4, 5, padding=(1, 3)), (2, 1, 2, 9), "at least 3x1 pixels"),
        (nn.MaxPool2d(2), (2, 3, 1, 1), "at least 2x2 pixels"),
        (nn.AvgPool2d(2), (8, 8), r"\(n, channels, height, width\)"),
        (nn.Flatten(), (8,), "two axes or more"),
        (nn.BatchNorm(3), (2, 5, 3), "3 features or channels on axis 1"),
        (nn.BatchNorm(3), (3,), "a batch"),
        (nn.LayerNorm(3), (3, 1), "3 features on the last axis"),
        (nn.RNN(1, 4), (2, 5), r"x\[..., None\]"),
        (nn.LSTM(3, 4), (2, 5), "through an Embedding"),
        (nn.LSTM(3, 4), (2, 3, 5), r"\(n, steps, 3\)"),
        (nn.RNN(3, 4), (2, 0, 3), "at least one step"),
        (nn.Attention(4, 2), (5, 4), r"a single sequence as x\[None\]"),
    ],
)
def test_a_wrong_shape_is_told_in_the_users_terms(module, shape, message):
    with pytest.raises(ValueError, match=message) as error:
        module(np.zeros(shape))
    assert str(error.value).startswith(f"{type(module).__name__} expects ")
    assert f"got shape {shape}" in str(error.value)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Conv2d(1, 4, 0), "size must be a whole number of 1 or more"),
        (lambda: nn.Conv2d(1, 4, (3, 3, 3)), "size must be"),
        (lambda: nn.Conv2d(1, 4, 3, stride=0), "stride must be"),
        (lambda: nn.Conv2d(1, 4, 3, padding=-1), "padding must be a whole number of 0 or more"),
        (lambda: nn.Conv2d(1, 4, 3, "softmax"), r"softmax\(1\)"),
        (lambda: nn.Conv2d(1, 1, 3, weights=np.ones((3, 3))), r"shape \(1, 1, 3, 3\)"),
        (lambda: nn.MaxPool2d(1.5), "size must be"),
        (lambda: nn.BatchNorm(3, momentum=9), "momentum must be from 0 to 1"),
        (lambda: nn.LayerNorm(3, eps=-1), "0 or more"),
        (lambda: nn.LSTM(3, 0), "n_hidden must be"),
        (lambda: nn.RNN(3, 4, dtype=int), "float32 or float64"),
        (lambda: nn.Attention(6, 4), "4 heads cannot share 6 features"),
    ],
)
def test_a_wrong_setting_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
