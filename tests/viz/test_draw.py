import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

X, Y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]


def model():
    return nn.MLP(2, [2, 1], seed=0)


def history():
    return tg.fit(model(), X, Y, loss=nn.mse, epochs=2, seed=0)


def flow():
    network = model()
    return tg.gradient_flow(nn.mse(network(X), Y), network)


THINGS = {
    "value": lambda: Value(1.0) * 2,
    "model": model,
    "history": history,
    "histories": lambda: {"one": history(), "other": history()},
    "flow": flow,
    "flows": lambda: [flow(), flow()],
    "check": lambda: tg.gradcheck(lambda x: x * x, 2.0),
    "nan": lambda: tg.find_nan(Value(-1.0).log()),
    "perceptron rule": lambda: tg.train_perceptron(nn.Perceptron(2, "step", seed=0), X, Y),
}


@pytest.mark.parametrize("name", THINGS)
def test_each_kind_of_thing_has_a_picture(name):
    assert "<text" in tg.draw(THINGS[name]()).svg()


@pytest.mark.parametrize(
    ("thing", "advice"),
    [
        (None, "backward"),
        (1.5, "rather than its .data"),
        ([Value(1.0), Value(2.0)], "join them"),
        ([], "not list"),
        ("w * x", "not str"),
    ],
)
def test_anything_else_is_explained(thing, advice):
    with pytest.raises(TypeError, match=advice):
        tg.draw(thing)


def test_the_charts_are_offered_by_viz():
    charts = [name for name in dir(tg.viz) if name.startswith(("plot_", "draw_"))]
    assert "plot_images" in charts
    assert all(callable(getattr(tg.viz, name)) for name in charts)
