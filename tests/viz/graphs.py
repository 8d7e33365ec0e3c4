"""Graphs to draw, and ways to read a picture back."""

import random
import re
from xml.etree import ElementTree

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

AWKWARD_LABELS = ["<w> + <b>", "tail\\", "\\N", '"q" & </script>', "&amp; ]]>", "$x$ <!--", "{a|b}"]
SVG = "{http://www.w3.org/2000/svg}"


def lines_of(picture, kind="node"):
    """The lines of text on each node, edge or cluster, as a viewer would show them."""
    groups = ElementTree.fromstring(picture.svg()).iter(f"{SVG}g")
    chosen = [group for group in groups if kind in group.get("class", "").split()]
    return [[text.text.strip() for text in group.iter(f"{SVG}text")] for group in chosen]


def boxes_of(picture):
    return {title: rest for title, *rest in lines_of(picture)}


def text_of(picture):
    return "\n".join(lines_of(picture, "graph")[0])


def width_of(picture):
    return float(re.search(r'width="([\d.]+)pt"', picture.svg())[1])


def neuron():
    x = Value(2.0, "x", requires_grad=False)
    y = (Value(-3.0, "w") * x + Value(6.8813735870195432, "b")).tanh()
    y.label = "y"
    return y


def used_thrice():
    a = Value(3.0, "a")
    y = a * a + a
    y.label = "y"
    return y


def chain(n):
    """Every link of x + x + ... + x."""
    links = [Value(1.0, "x")]
    for _ in range(n):
        links.append(links[-1] + links[0])
    return links


def scalar_network(sizes):
    """A loss built as micrograd builds it: a Value for every weight, and no modules."""
    rng = random.Random(0)
    x = [Value(rng.random(), requires_grad=False) for _ in range(sizes[0])]
    for n in sizes[1:]:
        x = [sum((Value(rng.gauss(0, 0.1)) * xi for xi in x), Value(0.0)).tanh() for _ in range(n)]
    return sum((out - 1) ** 2 for out in x)


def batch_loss(model, rows=32):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, model.sizes[-1], rows)
    return nn.cross_entropy(model(rng.random((rows, model.sizes[0]))), labels)


def xor_loss(row_by_row=False):
    model = nn.MLP(2, [2, 1], seed=0)
    x, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]])
    if row_by_row:
        return sum(nn.mse(model(row), target) for row, target in zip(x, y, strict=True))
    return nn.mse(model(x), y)


def random_graph(seed, n):
    """Tangled scalar ops, with modules that are called again and again."""
    rng = random.Random(seed)
    units = [nn.Perceptron(2, seed=k) for k in range(3)]
    made = [Value(rng.random()), Value(rng.random())]
    moves = [
        lambda a, b: (a + b) / 2,
        lambda a, b: a * b,
        lambda a, b: (a - b).tanh(),
        lambda a, b: a * Value(rng.random()),
        lambda a, b: tg.maximum(a, b.detach()),
        lambda a, b: rng.choice(units)([a, b]) if seed % 2 else a.sin(),
    ]
    for _ in range(n):
        made.append(rng.choice(moves)(made[-1], rng.choice(made)))
    return made[-1]


def assorted_graphs():
    """One for each sort of thing that a node can be."""
    t = Value(np.arange(6.0).reshape(2, 3) + 1)
    with tg.no_grad():
        cut = t * 2
    cube = tg.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * float(x) ** 2)
    return {
        "leaf": Value(1.0),
        "constant": Value(1.0, requires_grad=False) * 2,
        "tensor result": t.tanh(),
        "empty": t[:0].sum(),
        "masks": tg.where((t > 2) & (t < 5), t.sqrt(), 0).sum() + t[t > 3].sum(),
        "indices": t[[1, 0, 1], 1:].sum() + t[0, 0],
        "cut": (t.detach() * t + cut).mean(),
        "joined": np.concatenate([t, t.T.reshape(2, 3)]).max(),
        "matrices": np.linalg.det(t @ t.T) + np.einsum("ij,ij->", t, t),
        "many axes": (Value(np.ones((2, 3, 4, 5), np.float32)) * Value(2.0)).softmax().std(),
        "not finite": Value(0.0).sqrt() + (t - 2).log().sum() + Value(1e308) * 1e308,
        "extremes": Value(1e-300) * 1.7e308 + Value(1.0) * 5e-324,
        "own op": cube(Value(2.0)),
        "dropout": nn.Dropout(0.5)(t).sum(),
        "unit": nn.Layer(3, 2, seed=0)[1](t).sum(),
        "one value many times": Value([t[0, 0]] * 500).sum(),
        "backward graph": tg.backward_graph((t * t).tanh().sum(), t).sum(),
    }
