"""Make the pictures of gradients.md: python docs/make_gradient_pictures.py"""

from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.viz.flow import draw_flow_over_time

FOLDER = Path(__file__).parent / "pictures"


def deep_networks() -> None:
    moons = tg.data.load("moons")
    X, y = moons.X, moons.y
    models = {name: nn.MLP(2, [32] * 9 + [2], name, seed=0) for name in ("sigmoid", "relu")}
    flows = {name: tg.gradient_flow(nn.cross_entropy(m(X), y), m) for name, m in models.items()}
    tg.draw(flows).save(FOLDER / "flow_by_layer.svg")
    tg.viz.draw_histograms(flows).save(FOLDER / "flow_histograms.svg")
    histories = {}
    for name, model in models.items():
        optimizer = nn.SGD(model.parameters(), lr=0.02)
        histories[name] = tg.fit(
            model, X, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=30, seed=0,
            record_flow=True,
        )  # fmt: skip
    draw_flow_over_time(histories).save(FOLDER / "flow_over_time.svg")


def recurrent_networks() -> None:
    tokens = np.random.default_rng(0).integers(0, 27, (32, 25))
    cells = {name: nn.RNN(8, 32, seed=1) for name in ("RNN", "small weights")}
    cells["small weights"].weight_hh.data[:] *= 0.3
    flows = {}
    for name, cell in (cells | {"LSTM": nn.LSTM(8, 32, seed=1)}).items():
        table, head = nn.Embedding(27, 8, seed=2), nn.Layer(32, 27, "identity", seed=3)
        loss = nn.cross_entropy(head(cell(table(tokens[:, :-1]))[0]), tokens[:, 1:])
        flows[name] = tg.gradient_flow(loss, [table, cell, head])
    tg.draw(flows).save(FOLDER / "flow_through_time.svg")


def update_ratios() -> None:
    moons, net = tg.data.load("moons"), nn.MLP(2, [32, 32, 2], "tanh", seed=0)
    optimizer, updates = nn.SGD(net.parameters(), lr=0.1), tg.UpdateRatios(net)
    for _ in range(200):
        optimizer.zero_grad()
        nn.cross_entropy(net(moons.X), moons.y).backward()
        optimizer.step()
        updates.record()
    tg.draw(updates).save(FOLDER / "flow_updates.svg")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    deep_networks()
    recurrent_networks()
    update_ratios()
