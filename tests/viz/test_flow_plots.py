import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.viz.flow import draw_flow_over_time

X, Y = np.random.default_rng(0).normal(size=(32, 4)), np.arange(32) % 2


def network(activation, **options):
    return nn.MLP(4, [16] * 9 + [2], activation, seed=0, **options)


def flow_of(model):
    return tg.gradient_flow(nn.cross_entropy(model(X), Y), model)


def test_two_networks_side_by_side():
    flows = {"$sigmoid$": flow_of(network("sigmoid")), "_relu": flow_of(network("relu"))}
    plot = tg.draw(flows)
    for line, flow in zip(plot.figure.axes[0].lines, flows.values(), strict=True):
        assert list(line.get_ydata()) == [layer.grad_norm for layer in flow.layers]
    assert "$sigmoid$: vanishing" in plot.svg() and "_relu: no findings" in plot.svg()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("std", [0, 1e40])
def test_gradients_that_a_log_axis_cannot_hold(std):
    flow = flow_of(network("relu", init=lambda shape, rng: rng.normal(0, std, shape)))
    assert flow.findings[0].kind in tg.draw(flow).svg()
    assert "layers.0" in draw_flow_over_time([flow]).svg()


def test_over_time_every_layer_is_on_one_scale():
    histories = {
        name: tg.fit(network(name), X, Y, loss=nn.cross_entropy, epochs=3, record_flow=True, seed=0)
        for name in ("sigmoid", "relu")
    }
    axes = draw_flow_over_time(histories).figure.axes
    first = [flow.layers[0].grad_norm for flow in histories["sigmoid"].flow]
    assert list(axes[1].lines[0].get_ydata()) == first
    assert axes[1].get_ylim() == axes[4].get_ylim() and axes[1].get_ylim()[0] < min(first)


def test_a_long_list_is_one_network_over_time():
    flows = [flow_of(network("tanh"))] * 7
    assert "epochs" in tg.draw(flows).svg()
    assert "run 7" in tg.draw(flows, over_time=False).svg()


def test_a_history_without_flow_says_how_to_get_one():
    history = tg.fit(network("relu"), X, Y, loss=nn.cross_entropy, epochs=1)
    with pytest.raises(ValueError, match="record_flow=True"):
        draw_flow_over_time(history)
