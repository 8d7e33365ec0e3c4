"""Make the pictures of gradients.md: python docs/make_gradient_pictures.py"""

from pathlib import Path

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.viz.flow import draw_flow_over_time

FOLDER = Path(__file__).parent / "pictures"


def small_networks() -> None:
    model = nn.MLP(2, [2, 1], "tanh", "sigmoid", seed=1)
    tg.draw(model, [1, 0], target=1).save(FOLDER / "network_xor.svg")
    tg.draw(model, [1, 0], target=1, unit=(1, 0)).save(FOLDER / "network_unit.svg")


def wide_network() -> None:
    digits = tg.data.load("digits")
    model = nn.MLP(64, [16, 16, 10], "relu", seed=0)
    tg.draw(model, digits.X[:128] / 16, digits.y[:128]).save(FOLDER / "network_blocks.svg")


def deep_networks() -> None:
    moons = tg.data.load("moons")
    X, y = moons.X, moons.y
    models = {name: nn.MLP(2, [32] * 9 + [2], name, seed=0) for name in ("sigmoid", "relu")}
    flows = {name: tg.gradient_flow(nn.cross_entropy(m(X), y), m) for name, m in models.items()}
    tg.draw(flows).save(FOLDER / "flow_by_layer.svg")
    histories = {}
    for name, model in models.items():
        optimizer = nn.SGD(model.parameters(), lr=0.02)
        histories[name] = tg.fit(
            model, X, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=30, seed=0,
            record_flow=True,
        )  # fmt: skip
    draw_flow_over_time(histories).save(FOLDER / "flow_over_time.svg")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    small_networks()
    wide_network()
    deep_networks()
