"""The user's examples as arrays, checked once before any weight changes."""

from __future__ import annotations

from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..engine.conversion import holds_values
from ..engine.value import as_value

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


def with_validation(X: Any, y: Any, validation: Any) -> tuple[Examples, Examples | None]:
    """The examples to train on, and those to validate on: a given pair, or a share held out."""
    examples = as_examples(X, y)
    if validation is None:
        return examples, None
    if isinstance(validation, Real):
        held = held_out_rows(len(examples.X), float(validation))
        return examples.rows(~held), examples.rows(held)
    return examples, like_training(validation, X, examples, "validation")


def like_training(pair: Any, X: Any, training: Examples, role: str) -> Examples:
    """A further (X, y) pair, with its columns matched to those of the training examples `X`."""
    if hasattr(pair, "X") and hasattr(pair, "y"):
        pair = pair.X, pair.y
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{role} must be a pair (X, y), not {pair!r:.60}")
    other_X, other_y = pair
    if hasattr(X, "columns") and hasattr(other_X, "columns"):
        if unmatched := set(X.columns) ^ set(other_X.columns):
            raise ValueError(
                f"X and {role} X must have the same columns, but only one of them has "
                f"{sorted(unmatched, key=str)[:5]}"
            )
        if list(X.columns) != list(other_X.columns):
            other_X = other_X[list(X.columns)]
    other = as_examples(other_X, other_y, f"{role} ")
    if other.X.shape[1:] != training.X.shape[1:]:
        raise ValueError(
            f"a row of X has shape {training.X.shape[1:]}, "
            f"but a row of {role} X has shape {other.X.shape[1:]}"
        )
    return other


def held_out_rows(n: int, share: float) -> Array:
    """A mask of random rows. It is the same in every call, so that training a model further
    never validates it on rows that it has already learned."""
    if not 0 < share < 1:
        raise ValueError(
            f"a share to hold out must lie between 0 and 1, as 0.2 does, not {share:g}"
        )
    count = max(1, round(share * n))
    if count >= n:
        raise ValueError(f"holding out {share:g} of {n} example(s) leaves none to train on")
    return np.random.default_rng(0).permutation(n) < count
