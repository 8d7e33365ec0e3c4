"""The diagnosis in words: the library's findings, and what the curves of the loss show."""

from __future__ import annotations

from typing import Any

import numpy as np

import tinygrad_edu as tg

from .run import Run

_RECENT = 20  # epochs
_CLEARLY = 1.5  # one loss is clearly above another if it is so many times as large
_NOTICEABLE = 0.05  # and if the gap is this share of the first loss, and so shows in the chart


def findings(run: Run, flow: Any) -> list[dict[str, str]]:
    """`flow` is the library's gradient flow, or None for a perceptron, which has no gradient."""
    if flow is None:
        return [_of_perceptron(run)]
    found = [_finding(x.kind, x.cause, x.remedy) for x in flow.findings]
    if run.has_diverged:
        origin = run.call(tg.find_nan, run.loss_of(run.X, run.y))
        cause = f"The loss became inf or nan in epoch {run.epoch}, so training has stopped."
        where = f" {origin.summary}." if origin else ""
        return [_finding("diverged", cause + where, "Lower the learning rate.")]
    found = [*_unsteady(run.losses["train"]), *_overfitting(run), *found]
    checked = [*flow.checked, "a loss that rises or jumps"]
    if "test" in run.losses:
        checked.append("overfitting")
    return found or [_finding("", f"No findings. Looked for: {'; '.join(checked)}.")]


def _finding(kind: str, cause: str, remedy: str = "") -> dict[str, str]:
    return {"kind": kind, "cause": cause, "remedy": remedy}


def _of_perceptron(run: Run) -> dict[str, str]:
    if run.record is None:
        return _finding(
            "", "A step has no slope, so there is no gradient. Each mistake moves the line instead."
        )
    if run.record.converged:
        return _finding("", f"Every training example is right after epoch {run.epoch}.")
    wrong = round(run.losses["train"][-1] * len(run.X))
    return _finding(
        "not settled",
        f"After epoch {run.epoch}, the line still has {wrong} of {len(run.X)} training examples "
        "on the wrong side. The rule settles only if a straight line separates the classes.",
        "If none does, as for XOR, choose another optimiser and add a hidden layer.",
    )


def _unsteady(losses: list[float]) -> list[dict[str, str]]:
    """Steps that are too long overshoot, so the loss jumps up about as often as down."""
    recent = np.array(losses[-_RECENT - 1 :])
    before, after = recent[:-1], recent[1:]
    jumps = int(np.sum((after > _CLEARLY * before) & (after - before > _NOTICEABLE * losses[0])))
    if losses[-1] > _CLEARLY * losses[0]:
        cause = f"The training loss has risen from {losses[0]:.3g} to {losses[-1]:.3g}."
    elif jumps >= 3 and losses[-1] > min(losses[: -len(after)]):  # and with nothing gained
        cause = f"The training loss jumped up in {jumps} of the last {len(after)} epochs."
    else:
        return []
    return [_finding("unsteady", cause, "Steps that overshoot do this: try a lower learning rate.")]


def _overfitting(run: Run) -> list[dict[str, str]]:
    if "test" not in run.losses:
        return []
    train, test = run.losses["train"], run.losses["test"]
    best = int(np.argmin(test))
    is_worse = test[-1] > max(_CLEARLY * test[best], test[best] + _NOTICEABLE * test[0])
    if not (is_worse and _CLEARLY * train[-1] < train[best]):
        return []
    cause = (
        f"Since epoch {best}, the training loss has fallen from {train[best]:.3g} to "
        f"{train[-1]:.3g}, but the test loss has risen from {test[best]:.3g} to {test[-1]:.3g}."
    )
    remedy = "Stop earlier, or try more examples, weight decay, dropout or fewer units."
    return [_finding("overfitting", cause, remedy)]
