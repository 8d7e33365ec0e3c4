"""Reading a network's outputs as classes, and counting how many are right."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .. import nn
from ..engine import ops
from ..engine.no_grad import no_grad
from ..engine.provenance import made_by
from ..engine.value import Value, as_value
from ..nn.loss_ops import class_indices
from .data_checks import Array, Examples, as_array, as_examples

Model: TypeAlias = Callable[[Any], Any]
Loss: TypeAlias = Callable[[Any, Any], Value]

CHUNK = 1024  # examples at a time, so that memory does not grow with the data


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """Switch dropout off for a while."""
    modules = model.named_modules() if isinstance(model, nn.Module) else []
    in_training = [module for _, module in modules if module.training]
    for module in in_training:
        module.training = False
    try:
        yield
    finally:
        for module in in_training:
            module.training = True


def chunks(n: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, n, size)]


def predict(model: Model, X: Any) -> Array:
    """The model's outputs for the rows of `X` as a plain array, with dropout off."""
    X = as_array(X, "X")
    with evaluating(model), no_grad():
        outputs = [as_value(model(X[rows])).raw for rows in chunks(len(X), CHUNK)]
    if np.shape(outputs[0])[:1] != (min(len(X), CHUNK),):
        raise ValueError(
            f"X must have a row for each example, but the model turned its shape {X.shape} into "
            f"{np.shape(outputs[0])}. For one example, pass [x]"
        )
    return np.concatenate(outputs)


def accuracy(model: Model, X: Any, y: Any, *, threshold: float | None = None) -> float:
    """The share of examples whose class the model gets right.

    Of several outputs the largest wins. A single output says yes above `threshold`, which is
    0 for a score and 0.5 for an output that stands for 0 or 1.
    """
    chosen, right, _ = _classified(model, X, y, threshold)
    return float(np.mean(chosen == right))


def confusion_matrix(model: Model, X: Any, y: Any, *, threshold: float | None = None) -> Array:
    """`counts[i, j]` is how many examples of class `i` the model puts in class `j`."""
    chosen, right, n = _classified(model, X, y, threshold)
    return np.bincount((right * n + chosen).ravel(), minlength=n * n).reshape(n, n)


def _classified(model: Model, X: Any, y: Any, threshold: float | None) -> tuple[Array, Array, int]:
    X, y = as_examples(X, y)
    outputs = predict(model, X)
    if not np.isfinite(outputs.max()):
        raise ValueError("the model's outputs hold nan or inf, so they name no class")
    if threshold is None:
        threshold = threshold_for(model, X, y, outputs)
    n_classes = 2 if is_single(outputs) else outputs.shape[-1]
    return chosen_classes(outputs, threshold), right_classes(outputs, y), n_classes


def is_single(outputs: Array) -> bool:
    return outputs.size == len(outputs)


def chosen_classes(outputs: Array, threshold: float) -> Array:
    if is_single(outputs):
        return (outputs.ravel() > threshold).astype(np.intp)
    return outputs.argmax(axis=-1)  # type: ignore[no-any-return]


def right_classes(outputs: Array, y: Array) -> Array:
    """The targets as class indices, from indices, one-hot rows, 0 and 1, or -1 and +1."""
    if is_single(outputs):
        labels = set(np.unique(y).tolist())
        if y.size != outputs.size or not (labels <= {0, 1} or labels <= {-1, 1}):
            raise ValueError(
                "one output tells two classes apart, so each target must be one label: "
                "0 or 1, or else -1 or +1"
            )
        return (y.ravel() > 0).astype(np.intp)
    if y.shape == outputs.shape:
        if ((y == y.max(axis=-1, keepdims=True)).sum(axis=-1) > 1).any():
            raise ValueError("a row of targets must single out one class, as [0, 1, 0] does")
        return y.argmax(axis=-1)  # type: ignore[no-any-return]
    if y.shape not in (outputs.shape[:-1], (*outputs.shape[:-1], 1)):
        raise ValueError(f"targets of shape {y.shape} do not fit outputs of shape {outputs.shape}")
    return np.asarray(class_indices(y, outputs.shape[-1])).reshape(outputs.shape[:-1])


def threshold_for(model: Model, X: Array, y: Array, outputs: Array) -> float:
    """Where a single output turns from no to yes."""
    if not is_single(outputs) or y.size != outputs.size or y.min() < 0:
        return 0.0
    with evaluating(model), no_grad():
        if made_by(as_value(model(X[:1]))) in (ops.sigmoid, ops.step):
            return 0.5
    # Squared error draws the output itself to 0 and 1; cross-entropy draws its sigmoid there.
    z, t = outputs.ravel().astype(float), y.ravel()
    with np.errstate(over="ignore"):
        return 0.5 if np.mean((z - t) ** 2) < np.mean((ops.sigmoid(z) - t) ** 2) else 0.0


def base_loss(loss: Loss) -> tuple[Any, dict[str, Any]]:
    """A loss and the settings that `functools.partial` gave it."""
    return (loss.func, loss.keywords) if isinstance(loss, partial) else (loss, {})


def validate(
    model: Model, loss: Loss, examples: Examples, batch_size: int, need_accuracy: bool = False
) -> tuple[float, float | None]:
    """The mean loss, and the accuracy if the loss is one for classes or it is asked for."""
    function, settings = base_loss(loss)
    for_classes = function in (nn.cross_entropy, nn.binary_cross_entropy, nn.hinge)
    # Any other loss may be a sum, which only compares with training in batches of the same size.
    is_mean = (for_classes or function is nn.mse) and settings.get("reduction", "mean") == "mean"
    total, parts = 0.0, []
    with evaluating(model):
        for rows in chunks(len(examples.X), CHUNK if is_mean else batch_size):
            X, y = examples.rows(rows)
            # With a graph, a loss on saturated probabilities can go back to the exact scores.
            out = model(X)
            total += len(X) * loss(out, y).item()
            if for_classes or need_accuracy:
                parts.append(as_value(out).raw)
    mean = total / len(examples.X)
    if not parts or not np.isfinite(mean):
        return mean, None
    outputs = np.concatenate(parts)
    if function in (nn.binary_cross_entropy, nn.hinge):  # each output is its own yes or no
        yes = outputs > (0.5 if settings.get("probabilities") else 0.0)
        return mean, float(np.mean(yes == (examples.y.reshape(yes.shape) > 0.5)))
    chosen = chosen_classes(outputs, threshold_for(model, *examples, outputs))
    if function is nn.cross_entropy and examples.y.shape == outputs.shape:  # rows may be soft
        return mean, float(np.mean(chosen == examples.y.argmax(axis=-1)))
    return mean, float(np.mean(chosen == right_classes(outputs, examples.y)))
