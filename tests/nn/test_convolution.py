import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def each_patch(x, size, stride):
    """Yield the row and column of each patch, and the index that picks it out of `x`."""
    for i, top in enumerate(range(0, x.shape[2] - size[0] + 1, stride[0])):
        for j, left in enumerate(range(0, x.shape[3] - size[1] + 1, stride[1])):
            yield i, j, np.s_[:, :, top : top + size[0], left : left + size[1]]


def test_a_convolution_by_hand():
    conv = nn.Conv2d(1, 1, 2, weights=[[[[1, 2], [3, 4]]]], bias=10)
    x = Value([[[[1, 0, 2], [0, 1, 0], [3, 0, 1]]]])
    y = conv(x)
    y.sum().backward()
    assert_array_equal(y.data, [[[[15, 17], [21, 15]]]])  # the filter is not flipped
    assert_array_equal(conv.weight.grad, [[[[2, 3], [4, 2]]]])
    assert_array_equal(conv.bias.grad, [4])
    assert_array_equal(x.grad, [[[[1, 3, 2], [4, 10, 6], [3, 7, 4]]]])


@pytest.mark.parametrize(
    ("shape", "size", "stride", "padding", "result"),
    [
        ((2, 3, 7, 5), (3, 3), (1, 1), (0, 0), (5, 3)),
        ((1, 3, 7, 5), (3, 3), (1, 1), (1, 1), (7, 5)),
        ((2, 1, 7, 8), (2, 2), (2, 2), (0, 0), (3, 4)),
        ((2, 2, 9, 6), (1, 4), (4, 1), (0, 2), (3, 7)),
        ((2, 2, 4, 4), (4, 4), (9, 9), (0, 0), (1, 1)),
        ((1, 1, 1, 1), (3, 3), (2, 2), (3, 3), (3, 3)),
        ((0, 2, 4, 4), (3, 3), (1, 1), (1, 1), (4, 4)),
    ],
)
def test_a_convolution_is_the_textbooks_loop(shape, size, stride, padding, result):
    conv = nn.Conv2d(shape[1], 4, size, stride=stride, padding=padding, bias=normal(4), seed=0)
    x, g, w = Value(normal(*shape)), normal(shape[0], 4, *result), conv.weight.data
    y = conv(x)
    y.backward(g)

    padded = np.pad(x.data, [(0, 0), (0, 0), *((p, p) for p in padding)])
    expected, d_w, d_padded = np.zeros_like(g), np.zeros_like(w), np.zeros_like(padded)
    for i, j, patch in each_patch(padded, size, stride):
        expected[:, :, i, j] = np.einsum("nchw,ochw->no", padded[patch], w) + conv.bias.data
        d_w += np.einsum("no,nchw->ochw", g[:, :, i, j], padded[patch])
        d_padded[patch] += np.einsum("no,ochw->nchw", g[:, :, i, j], w)
    d_x = d_padded[:, :, padding[0] :, padding[1] :][:, :, : shape[2], : shape[3]]
    assert_allclose(y.data, expected, atol=1e-12, strict=True)
    assert_allclose(conv.weight.grad, d_w, atol=1e-12)
    assert_allclose(conv.bias.grad, g.sum((0, 2, 3)), atol=1e-12)
    assert_allclose(x.grad, d_x, atol=1e-12)


def test_an_activation_sees_the_channels_on_axis_one():
    x, slopes = normal(2, 1, 4, 5), np.array([1.0, 2, 3]).reshape(3, 1, 1)
    z = nn.Conv2d(1, 3, 2, seed=0)(x).data
    assert_allclose(nn.Conv2d(1, 3, 2, lambda z: z * slopes, seed=0)(x).data, z * slopes)


def test_filters_start_at_a_size_that_suits_a_patch():
    conv = nn.Conv2d(16, 64, 5, "relu", seed=0)
    assert conv.weight.data.std() == pytest.approx((2 / (16 * 25)) ** 0.5, rel=0.02)
    assert nn.Conv2d(1, 2, 3, bias=False).n_parameters() == 18


@pytest.mark.parametrize("module", [nn.MaxPool2d, nn.AvgPool2d])
@pytest.mark.parametrize(
    ("size", "stride", "result"),
    [
        ((2, 2), None, (3, 2)),
        ((3, 3), (2, 2), (3, 2)),
        ((7, 5), None, (1, 1)),
        ((1, 2), (3, 1), (3, 4)),
    ],
)
def test_pooling_is_the_textbooks_loop(module, size, stride, result):
    x, g = Value(normal(2, 3, 7, 5)), normal(2, 3, *result)
    y = module(size, stride)(x)
    y.backward(g)

    expected, d_x = np.zeros_like(g), np.zeros(x.shape)
    for i, j, patch in each_patch(x, size, stride or size):
        pixels = x.data[patch]
        is_largest = pixels == pixels.max((2, 3), keepdims=True)
        shares = is_largest if module is nn.MaxPool2d else 1 / np.prod(size)
        expected[:, :, i, j] = (shares * pixels).sum((2, 3))
        d_x[patch] += shares * g[:, :, i, j, None, None]
    assert_allclose(y.data, expected, atol=1e-12, strict=True)
    assert_allclose(x.grad, d_x, atol=1e-12)


@pytest.mark.parametrize(
    ("patch", "gradient"),
    [
        ([[5, 5], [5, 5]], [[1, 0], [0, 0]]),
        ([[1, 5], [5, 2]], [[0, 1], [0, 0]]),
        ([[-3, -2], [-1, -1]], [[0, 0], [1, 0]]),
        ([[-np.inf] * 2] * 2, [[1, 0], [0, 0]]),
        ([[9, 1], [np.nan, 2]], [[0, 0], [1, 0]]),
    ],
)
def test_in_max_pooling_the_first_of_equals_takes_the_gradient(patch, gradient):
    x = Value([[patch]])
    y = nn.MaxPool2d(2)(x)
    y.sum().backward()
    assert_array_equal(y.item(), np.max(patch))
    assert_array_equal(x.grad, [[gradient]])
    assert_array_equal(tg.grad(lambda x: nn.MaxPool2d(2)(x).sum())(x.data), [[gradient]])


def test_a_compiled_step_finds_the_winners_anew():
    scale = Value(np.ones((2, 2)))
    step = tg.jit(lambda x: nn.MaxPool2d(2)(x * scale).sum(), nn.SGD([scale], lr=0))
    step(np.array([[[[1.0, 2], [3, 4]]]]))
    step(np.array([[[[1.0, 7], [7, 4]]]]))
    assert_array_equal(scale.grad, [[0, 7], [0, 0]])


def test_gradcheck_calls_a_tie_a_kink():
    report = tg.gradcheck(lambda x: nn.MaxPool2d(2)(x).sum(), np.ones((1, 1, 2, 2)))
    assert report.kinks
    assert not report.culprits


@pytest.mark.parametrize("padding", [0, 1])
def test_explain_has_a_path_for_each_place_of_the_filter(padding):
    conv = nn.Conv2d(1, 1, 2, padding=padding, weights=[[[[1, 2], [3, 4]]]])
    x = Value(np.arange(1.0, 10).reshape(1, 1, 3, 3))
    for w, index, terms in [
        (x, (0, 0, 1, 1), [4, 3, 2, 1]),  # the middle pixel meets every weight once
        (conv.weight, (0, 0, 0, 1), range(9, 0, -1) if padding else [6, 5, 3, 2]),
    ]:
        paths = tg.explain(conv(x).sum(), w, index, paths=20).paths
        assert [path.value for path in paths if path.value] == list(terms)


def test_flatten_goes_channel_by_channel_whatever_the_layout_in_memory():
    pooled = nn.MaxPool2d(1)(np.arange(24).reshape(2, 3, 2, 2))
    assert_array_equal(nn.Flatten()(pooled).data, np.arange(24).reshape(2, 12))


def test_a_students_own_convolution_has_the_same_gradients():
    conv, x, g = nn.Conv2d(3, 2, 3, bias=False, seed=0), normal(2, 3, 5, 6), normal(2, 2, 3, 4)

    def own(x):
        windows = sliding_window_view(x, (3, 3), axis=(2, 3))
        return np.einsum("ncijhw,ochw->noij", windows, conv.weight)

    assert_allclose(own(Value(x)).data, conv(x).data)
    assert_allclose(*(tg.grad(lambda x, f=f: (f(x) * g).sum())(x).data for f in (own, conv)))


def test_convolve_multiplies_polynomials():
    a, b = Value([1, 2, 3]), Value([4, 5])
    product = np.convolve(a, b)
    product.backward([1, 10, 100, 1000])  # the product's value at 10
    assert_array_equal(product.data, [4, 13, 22, 15])
    assert_array_equal(a.grad, [54, 540, 5400])
    assert_array_equal(b.grad, [321, 3210])


def test_windows_cannot_be_written_to():
    with pytest.raises(ValueError, match="Leave out writeable=True"):
        sliding_window_view(Value([1, 2, 3]), 2, writeable=True)
