"""The user's examples as arrays, checked once before any weight changes."""

from __future__ import annotations

from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..data.dataset import hold_out
from ..engine.conversion import holds_values
from ..engine.value import as_value
from ..nn.fitted import Fitted, column_names, fitted_of, in_order
from ..support.text import listed

Array: TypeAlias = np.ndarray[Any, Any]


class Examples(NamedTuple):
    X: Array
    y: Array

    def rows(self, which: Array | slice) -> Examples:
        return Examples(self.X[which], self.y[which])


def as_array(given: Any, name: str) -> Array:
    """Finite numbers, a row for each example. An array is not copied, and integers stay so."""
    if holds_values(given):
        given = as_value(given).raw
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has masked entries. Fill them in, or leave those rows out")
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"the rows of {name} must all have the same length") from error
    if array.ndim == 0:
        raise ValueError(f"{name} must hold a row for each example, not {given!r:.60}")
    if not array.size:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")

    def refuse(wrong: Array, advice: str) -> None:
        if wrong.any():
            place = np.unravel_index(np.argmax(wrong), wrong.shape)
            raise ValueError(
                f"{name} holds {array.item(place)!r} in {_place_text(given, place)}. {advice}"
            )

    if array.dtype.kind not in "fiub":
        refuse(
            ~np.vectorize(lambda x: isinstance(x, Real | np.bool_), [bool])(array),
            "A network needs numbers. To number text labels, use "
            "np.unique(labels, return_inverse=True)",
        )
        array = array.astype(np.float64)
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        refuse(~np.isfinite(array), "Fill in the missing numbers, or leave those rows out")
    return array


def _place_text(given: Any, place: tuple[Any, ...]) -> str:
    row, *rest = map(int, place)
    if hasattr(given, "columns"):
        return f"row {row}, column {given.columns[rest[0]]!r}"
    return f"row {row}" + (f", column {', '.join(map(str, rest))}" if rest else "")


def as_examples(X: Any, y: Any, role: str = "") -> Examples:
    examples = Examples(as_array(X, f"{role}X"), as_array(y, f"{role}y"))
    if len(examples.X) != len(examples.y):
        raise ValueError(
            f"{role}X has {len(examples.X)} rows but {role}y has {len(examples.y)}. "
            "Each example needs one row in both"
        )
    return examples


def examples_for(model: Any, X: Any, y: Any) -> Examples:
    """The examples as `model` knows them from its training: columns by name, classes by index."""
    fitted = fitted_of(model)
    if fitted.classes is not None and np.size(y) == len(y):
        index = {label: i for i, label in enumerate(fitted.classes)}
        labels = np.ravel(y).tolist()
        if unknown := [label for label in labels if label not in index]:
            raise ValueError(f"y holds {unknown[0]!r}, but the classes are {listed(index)}")
        y = [index[label] for label in labels]
    return as_examples(in_order(X, fitted.columns), in_order(y, fitted.targets, "y"))


def names_of(model: Any, X: Any, y: Any) -> Fitted:
    """What `model` is to remember of these examples. Columns keep the order that it first met."""
    known = fitted_of(model)
    columns, targets = known.columns or column_names(X), known.targets or column_names(y)
    # A single target has no order, so its name does not matter.
    return Fitted(columns, targets if len(targets or ()) > 1 else None, classes=known.classes)


def with_validation(
    examples: Examples, validation: Any, names: Fitted, by_class: bool
) -> tuple[Examples, Examples | None]:
    """The examples to train on, and those to validate on: a given pair, or a share held out."""
    if validation is None:
        return examples, None
    if isinstance(validation, Real):
        return split(examples, float(validation), by_class)
    return examples, like_training(validation, names, examples, "validation")


def like_training(pair: Any, names: Fitted, training: Examples, role: str) -> Examples:
    """A further (X, y) pair, with its columns matched to the `names` of the training examples."""
    if hasattr(pair, "X") and hasattr(pair, "y"):
        pair = pair.X, pair.y
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{role} must be a pair (X, y), not {pair!r:.60}")
    X = in_order(pair[0], names.columns, f"{role} X")
    other = as_examples(X, in_order(pair[1], names.targets, f"{role} y"), f"{role} ")
    if other.X.shape[1:] != training.X.shape[1:]:
        raise ValueError(
            f"a row of X has shape {training.X.shape[1:]}, "
            f"but a row of {role} X has shape {other.X.shape[1:]}"
        )
    return other


def split(examples: Examples, share: float, by_class: bool = False) -> tuple[Examples, Examples]:
    """The rest, and the `share` that is held out, each in its order. The rows are the same in
    every call, so that further training never validates on rows that the model has learned."""
    n, classes = len(examples.X), None
    if 0 < share < 1 and round(share * n) >= n:
        raise ValueError(f"holding out {share:g} of {n} example(s) leaves none to train on")
    if by_class:
        y = examples.y
        is_one_hot = y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()
        labels = y.argmax(axis=1) if is_one_hot else y.ravel()
        # Each class keeps a row to train on, which must leave enough to hold out.
        if len(labels) == n and not np.mod(labels, 1).any():
            classes = labels if n - len(np.unique(labels)) > share * n else None
    rest, held = hold_out(n, share, classes=classes)
    return examples.rows(np.sort(rest)), examples.rows(np.sort(held))


def sample_rows(n: int, most: int) -> Array:
    """The numbers of up to `most` of `n` rows, in order, and the same in every call."""
    return np.arange(n) if n <= most else np.sort(hold_out(n, most / n)[1])
