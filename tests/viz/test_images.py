import numpy as np
import pytest

import tinygrad_edu as tg
from tests.viz import networks
from tinygrad_edu import nn


def images(plot):
    return [axes.images[0].get_array() for axes in plot.figure.axes if axes.images]


class Mixed(nn.Module):
    def __init__(self):
        self.last, self.W = nn.Layer(3, 2, seed=0), networks.weights(5, 3)

    def forward(self, x):
        return self.last((x @ self.W).tanh())


def test_the_first_layer_is_the_one_that_the_data_meets():
    model = Mixed()
    np.testing.assert_array_equal(images(tg.plot_weights(model))[0], model.W.data.T)
    last = images(tg.plot_weights(model, layer="last"))[0]
    np.testing.assert_array_equal(last, model.last.weight.data)
    with pytest.raises(ValueError, match=r"no layer 'first'.*last\.weight"):
        tg.plot_weights(model, layer="first")


def test_a_list_of_values_runs_the_way_that_its_loss_shows():
    W = networks.weights(4, 3)
    loss = (networks.normal(2, 4) @ W).sum()
    np.testing.assert_array_equal(images(tg.plot_weights([W], loss))[0], W.data.T)
    np.testing.assert_array_equal(images(tg.plot_weights([W]))[0], W.data)
    assert np.shape(images(tg.plot_weights([W], shape=(2, 2)))) == (3, 2, 2)


def test_filters_are_images():
    model = networks.cnn()[0]
    np.testing.assert_array_equal(images(tg.plot_weights(model)), model[0].weight.data[:, 0])
    second = images(tg.plot_weights(model, layer="layers.2", most=2))
    np.testing.assert_array_equal(second[1][6:11, :5], model[2].weight.data[1, 3])
    model = networks.op_cnn()[0]
    np.testing.assert_array_equal(images(tg.plot_weights(model)), model.filters.data)


def test_filters_with_their_channels_last():
    w = networks.weights(3, 3, 1, 2)
    np.testing.assert_array_equal(images(tg.plot_weights([w]))[1], w.data[:, :, 0, 1])


def test_attention_has_a_heat_map_for_each_head():
    model, X, _ = networks.transformer()
    plot = tg.plot_attention(model, X, labels="emma.")
    block = model.blocks[0]
    expected = block.attend.weights(block.norm(model.table(X))).data[0]
    assert len(images(plot)) == 8
    np.testing.assert_allclose(images(plot)[:2], expected)
    assert [x.get_text() for x in plot.figure.axes[0].get_xticklabels()] == list("emma.")
    model, X, _ = networks.own_transformer()
    assert np.shape(images(tg.plot_attention(model, X))) == (8, 5, 5)


def test_attention_refusals():
    with pytest.raises(ValueError, match="no attention"):
        tg.plot_attention(*networks.cnn()[:2])
    with pytest.raises(ValueError, match="2 entries for 5 steps"):
        tg.plot_attention(*networks.transformer()[:2], labels="ab")


@pytest.mark.parametrize("before", [[], [nn.LayerNorm(2)]], ids=["plain", "after a norm"])
def test_an_example_of_zeros_shows_the_first_layer_too(before):
    first = nn.Layer(2, 5, "sigmoid", seed=0)
    model = nn.Sequential(*before, first, nn.Layer(5, 1, seed=0))
    (image,) = images(tg.plot_weights(model, np.zeros(2)))
    np.testing.assert_array_equal(image, first.weight.data)
