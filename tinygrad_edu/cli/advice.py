"""Advice for a run that went wrong. It is found by experiment, so it is known to help."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..support.text import counted, number
from .recipe import Recipe, Run

# The likelier causes come first, as the first remedy that works is the one given.
_SUSPECTS = ("lr", "activation", "weight_decay", "hidden", "epochs", "patience", "batch_size")
_CLEAR_GAIN = 0.1  # in `Run.skill`
_STRONG_DECAY = 0.1


@dataclass(frozen=True)
class Advice:
    cause: str
    options: list[str]
    result: str  # what a trial with those options scored

    def __str__(self) -> str:
        return f"{self.cause} Try {' '.join(self.options)}: in a trial run, that {self.result}."


def advice_for(run: Run, default: Recipe) -> Advice | None:
    """Train again in other ways, and name the first that is clearly better.

    The trials are compared on the validation rows, so none of them sees the test rows.
    """
    return _with_defaults(run, default) or _held_back(run)


def _with_defaults(run: Run, default: Recipe) -> Advice | None:
    """Set the options back to their defaults: all at once, and then one by one.

    The cause is the first that makes up most of the difference.
    """
    changed = [name for name in _SUSPECTS if getattr(run.recipe, name) != getattr(default, name)]
    if not changed:
        return None
    own, best = max(run.skill(), 0.0), run.again(default)
    if (gain := best.skill() - own) < _CLEAR_GAIN:
        return None
    if len(changed) > 1:
        for name in changed:
            trial = run.again(replace(run.recipe, **{name: getattr(default, name)}))
            if trial.skill() - own > 0.6 * gain:
                best, changed = trial, [name]
                break
    cause = " ".join(_cause(name, run.recipe, default) for name in changed)
    options = [word for name in changed for word in _option(name, default)]
    return Advice(cause, options, best.score_in_words())


def _held_back(run: Run) -> Advice | None:
    """More weight decay, for a network that does far better on the rows that it has seen."""
    if not run.has_memorised or run.recipe.weight_decay >= _STRONG_DECAY:
        return None
    trial = run.again(replace(run.recipe, weight_decay=_STRONG_DECAY))
    if trial.skill() - max(run.skill(), 0.0) < _CLEAR_GAIN:
        return None
    cause = "The network has memorised its training rows, and does far worse on others."
    return Advice(cause, [*_option("weight_decay", trial.recipe)], trial.score_in_words())


def _option(name: str, recipe: Recipe) -> tuple[str, str]:
    value = getattr(recipe, name)
    text = ",".join(map(str, value)) if name == "hidden" else str(value or recipe.epochs)
    return f"--{name.replace('_', '-')}", "0" if value == 0 else text


def _cause(name: str, given: Recipe, default: Recipe) -> str:
    """What is wrong with the `given` value of an option."""
    layers = len(given.hidden)
    match name:
        case "lr" if given.lr > default.lr:
            return f"The learning rate of {number(given.lr)} is too high, so the steps overshoot."
        case "lr":
            return f"The learning rate of {number(given.lr)} is too low: the weights hardly move."
        case "activation" if given.activation == "sigmoid" and layers > 1:
            decay = " Weight decay then shrinks their weights to nothing."
            return (
                "A sigmoid's slope is at most 0.25, so the gradient shrinks at each of the "
                f"{layers} hidden layers, and the first ones get almost none."
            ) + (decay if given.weight_decay > 0 else "")
        case "activation" if given.activation == "identity":
            return "Without an activation, all the layers together are one linear function."
        case "weight_decay" if given.weight_decay > default.weight_decay:
            return "The weight decay pulls the weights to 0 faster than the data can move them."
        case "hidden" if not layers:
            return "Without a hidden layer the model is linear, and this data needs a curve."
        case "hidden" if min(given.hidden) < min(default.hidden):
            return f"A layer of {counted(min(given.hidden), 'unit')} is too narrow for this data."
        case "epochs" | "patience" if given.patience or given.epochs < default.epochs:
            return "Training ended too soon."
    return f"{' '.join(_option(name, given))} holds it back."
