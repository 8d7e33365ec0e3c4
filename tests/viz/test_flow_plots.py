import numpy as np
import pytest

import tinygrad_edu as tg
from tests.analysis.networks import Reader, Transformer, tokens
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


def test_time_steps_and_skip_connections_get_a_panel_each():
    models = Reader(nn.RNN), Transformer(1)
    rnn, transformer = (tg.gradient_flow(model.loss(*tokens(6)), model) for model in models)
    in_time, skips = tg.draw([rnn, transformer]).figure.axes[4:]
    assert tuple(in_time.lines[0].get_ydata()) == rnn.recurrences[0].from_last_step
    assert list(skips.lines[1].get_ydata()) == [skip.through for skip in transformer.skips]


@pytest.mark.filterwarnings("error")
def test_histograms_share_a_scale_that_holds_them_all():
    flows = {name: flow_of(network(name)) for name in ("sigmoid", "relu")}
    flows["zeros"] = flow_of(network("relu", init="zeros"))
    plot = tg.viz.draw_histograms(flows)
    assert "100% are 0" in plot.svg() and "layers.9" in plot.svg()
    low, high = plot.figure.axes[1].get_xlim()
    assert plot.figure.axes[3].get_xlim() == (low, high)
    for layer in flows["sigmoid"].layers + flows["relu"].layers:
        assert low <= layer.gradients.low < layer.gradients.high <= high


@pytest.mark.parametrize("compile", [True, False])
def test_fit_records_every_steps_update(compile):
    model = nn.MLP(4, [8, 2], seed=0)
    with pytest.raises(ValueError, match=r"\.record\(\)"):
        tg.draw(tg.UpdateRatios(model))
    nn.cross_entropy(model(X[:16]), Y[:16]).backward()
    w = model.layers[0].weight
    first = 0.1 * np.linalg.norm(w.grad) / np.linalg.norm(w.data)
    settings = {"epochs": 3, "batch_size": 16, "shuffle": False, "compile": compile}
    history = tg.fit(
        model,
        X,
        Y,
        loss=nn.cross_entropy,
        optimizer=nn.SGD(model, lr=0.1),
        record_flow=True,
        **settings,
    )
    ratios = tg.draw(history.updates).figure.axes[0].lines[0].get_ydata()
    assert len(ratios) == 6 and ratios[0] == pytest.approx(first)
