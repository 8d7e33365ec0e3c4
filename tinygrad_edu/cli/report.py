"""The page that `train` writes. It is one file, and needs no network."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from ..data.dataset import Array
from ..engine.value import Value
from ..support.text import html_table, number
from ..viz import plots
from ..viz.flow import draw_flow
from ..viz.graph import draw_graph
from ..viz.network import draw_network
from ..viz.picture import Picture
from ..viz.style import printable
from ..viz.walkthrough import walkthrough
from .outcome import Outcome
from .recipe import Run


def report(outcome: Outcome) -> str:
    sections = {
        "Results": _results,
        "Training": _training,
        "The network": _network,
        "Gradient flow": _flow,
        "The graph": _graph,
        "One example, step by step": _walkthrough,
        "Gradient check": _check,
    }
    anchors = {title: part.__name__.lstrip("_") for title, part in sections.items()}
    facts = [*outcome.before_training(), *outcome.after_training()]
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        name=_text(outcome.run.training.name),
        cards="".join(f"<div><b>{_text(x)}</b>{_text(what)}</div>" for x, what in _cards(outcome)),
        facts="".join(f"<dt>{topic}</dt><dd>{_text(text)}</dd>" for topic, text in facts),
        contents="".join(f'<a href="#{anchors[title]}">{title}</a>' for title in sections),
        sections="\n".join(
            f'<section id="{anchors[title]}"><h2>{title}</h2>{"".join(part(outcome))}</section>'
            for title, part in sections.items()
        ),
    )


def _cards(outcome: Outcome) -> Iterator[tuple[str, str]]:
    metrics, rows = outcome.metrics(), "test" if outcome.held_out else "training"
    if outcome.test.classes:
        yield f"{outcome.scores['test_accuracy']:.1%}", f"{rows} accuracy"
    else:
        yield number(outcome.scores["test_rmse"], 3), f"{rows} error (RMSE)"
    yield number(metrics["train_loss"], 3), "training loss"
    yield f"{metrics['parameters']:,}", "parameters"
    yield metrics["gradient_check"], "gradient check"


def _results(outcome: Outcome) -> Iterator[str]:
    test, predictor, predicted = outcome.test, outcome.run.predictor, outcome.predicted
    training, figures = outcome.run.training, []
    if not test.classes:
        caption = "Predictions for the test rows. A perfect model puts them all on the diagonal."
        figures.append(_figure(lambda: plots.plot_predictions(predicted, test.y), caption))
        if test.X.shape[1] == 1:
            caption = "The function that the network has learned, over the training rows."
            curve = plots.plot_curve(predictor.outputs, training.X, training.y)
            figures.append(_figure(lambda: curve, caption))
    else:
        caption = (
            "The confusion matrix of the test rows. Whatever is off the diagonal is a mistake."
        )
        figures.append(
            _figure(lambda: plots.plot_confusion(outcome.confusion(), test.classes), caption)
        )
        if test.X.shape[1] >= 2 and not training.image_shape:
            figures.append(_regions(outcome.run))
    yield f'<div class="row">{"".join(figures)}</div>'
    if test.classes and training.image_shape:
        yield _sample_images(outcome)


def _regions(run: Run) -> str:
    data, model = run.training, run.predictor.model
    if data.X.shape[1] == 2:
        names: dict[str, Any] = {"classes": data.classes, "features": data.columns or None}
        return _figure(
            lambda: plots.plot_regions(run.predictor.outputs, data.X, data.y, **names),
            "Decision regions: the class given to each point, under the training rows.",
        )
    X, y = run.sample(400)
    plane = np.linalg.svd(X, full_matrices=False).Vh[:2]
    names = {"classes": data.classes, "features": [f"principal component {i}" for i in (1, 2)]}
    return _figure(
        lambda: plots.plot_regions(lambda points: model(points @ plane), X @ plane.T, y, **names),
        f"Decision regions in a slice through the {X.shape[1]} inputs, along the two directions "
        "in which they vary most. Training rows are flattened onto it, so the score differs.",
    )


def _sample_images(outcome: Outcome) -> str:
    test, predicted = outcome.test, outcome.predicted
    order = np.random.default_rng(0).permutation(len(test))
    wrong = predicted[order] != test.y[order]
    rows = np.concatenate([order[wrong][:10], order[~wrong]])[:20]
    labels = [
        test.classes[k] if k == right else f"{test.classes[k]}, not {test.classes[right]}"
        for k, right in zip(predicted[rows], test.y[rows], strict=True)
    ]
    marked = (predicted[rows] != test.y[rows]).tolist()
    height, width, *_ = outcome.run.training.image_shape
    grey = test.X[rows].reshape(len(rows), height, width, -1).mean(axis=-1)
    return _figure(
        lambda: plots.plot_images(grey, labels, marked=marked),
        "Sample test images with the network's answers. Mistakes come first.",
    )


def _training(outcome: Outcome) -> Iterator[str]:
    run, recipe = outcome.run, outcome.run.recipe
    loss = "cross-entropy" if run.training.classes else "squared error of the standardised target"
    caption = f"The loss curves show the mean {loss}."
    if run.validation:
        caption += (
            " No step learns from the validation rows, so where their loss rises while the training"
            " loss falls, the network is memorising. Then an earlier epoch is kept."
        )
    yield _figure(lambda: plots.draw_history(run.history), caption)
    settings = {
        "optimiser": "Adam" if recipe.optimizer == "adam" else "SGD, momentum 0.9",
        "learning rate": number(recipe.lr),
        "weight decay": number(recipe.weight_decay),
        "batch size": str(min(recipe.batch_size, len(run.training))),
        "epochs": str(run.history.epochs),
        "seed": str(recipe.seed),
    }
    yield html_table(list(settings), [list(settings.values())])


def _network(outcome: Outcome) -> Iterator[str]:
    model, data = outcome.run.predictor.model, outcome.run.training
    x, y, which = _example(outcome)
    yield _figure(
        lambda: draw_network(model, x, y, loss=outcome.run.loss),
        f"The trained network on {which}.",
    )
    if len(data.image_shape) == 2:
        yield _figure(
            lambda: plots.plot_weights(model, shape=data.image_shape, most=10),
            "What the units of the first layer look for: each unit's weights as a picture.",
        )


def _flow(outcome: Outcome) -> Iterator[str]:
    flows = {"before": outcome.flow_before, "after": outcome.flow_after}
    yield _figure(
        lambda: draw_flow(flows),
        f"The gradient's size at each layer, on {outcome.flow_after.examples} training rows. "
        "On its way back, each layer multiplies it by the activation's slope and by the weights.",
    )
    for moment, flow in flows.items():
        yield f'<h3>Diagnosis {moment} training</h3><div class="wide">{flow._repr_html_()}</div>'


def _graph(outcome: Outcome) -> Iterator[str]:
    X, y = outcome.run.sample(outcome.run.recipe.batch_size)
    loss = _loss(outcome.run, X, y)
    outcome.run.predictor.model.zero_grad()
    loss.backward()
    yield _figure(
        lambda: draw_graph(loss),
        f"The computation graph of the loss on a batch of {len(X)} rows, with its gradients.",
    )


def _walkthrough(outcome: Outcome) -> Iterator[str]:
    x, y, which = _example(outcome)
    yield f"<p>A walkthrough of the forward and the backward pass on {_text(which)}.</p>"
    yield _or_why_not(lambda: walkthrough(_loss(outcome.run, x, y))._repr_html_())


def _check(outcome: Outcome) -> Iterator[str]:
    yield (
        "<p>Before training, the gradients from the backward pass were held against the slopes "
        "that come from nudging each number a little.</p>"
    )
    yield f'<div class="wide">{outcome.check._repr_html_()}</div>'


def _example(outcome: Outcome) -> tuple[Array, Array, str]:
    """Of some training rows, the one with the largest loss, since it has the most to show."""
    run = outcome.run
    X, y = run.sample(32)
    losses = [run.loss(run.predictor.model(x), t).item() for x, t in zip(X, y, strict=True)]
    i = int(np.argmax(losses))
    which = f"the hardest of {len(X)} training rows"
    if run.training.classes:
        name = run.training.classes[y[i]]
        which += f", of class {name}" + f" (number {y[i]}, from 0)" * (name != str(y[i]))
    return X[i], y[i], which


def _loss(run: Run, inputs: Array, targets: Array) -> Value:
    """The walkthrough shows these lines to the reader."""
    model, loss_function = run.predictor.model, run.loss
    x = Value(inputs, label="x", requires_grad=False)
    target = Value(targets, label="target", requires_grad=False)
    output = model(x)
    loss = loss_function(output, target)
    loss.label = "loss"
    return loss


def _figure(draw: Callable[[], Picture], caption: str) -> str:
    picture = _or_why_not(lambda: draw().svg())
    return f"<figure><div>{picture}</div><figcaption>{_text(caption)}</figcaption></figure>"


def _or_why_not(render: Callable[[], str]) -> str:
    """Without Graphviz, the rest of the page is still worth having."""
    try:
        return render()
    except RuntimeError:
        return "<p>This picture needs Graphviz, which could not be run. Is it installed?</p>"


def _text(text: str) -> str:
    return html.escape(printable(text))
