"""How a run went: as numbers for metrics.json, and as lines for the terminal and the report."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..analysis.checking import GradCheck
from ..analysis.flow import GradientFlow, gradient_flow
from ..data import Dataset
from ..data.cells import listed, quoted
from ..data.dataset import Array
from ..support.norms import length
from ..support.text import number
from .recipe import Run


@dataclass
class Outcome:
    run: Run
    test: Dataset
    held_out: bool  # False where the rows are too few to spare any
    check: GradCheck
    flow_before: GradientFlow

    @cached_property
    def predicted(self) -> Array:
        return self.run.predictor.predict(self.test.X)

    @cached_property
    def flow_after(self) -> GradientFlow:
        return flow_of(self.run)

    @cached_property
    def scores(self) -> dict[str, Any]:
        y, training = self.test.y, self.run.training
        if training.classes:
            return {
                "test_accuracy": float(np.mean(self.predicted == y)),
                "baseline_accuracy": float(np.mean(y == np.bincount(training.y).argmax())),
            }
        error, spread = length(self.predicted - y), length(y - y.mean())
        return {
            "test_accuracy": None,
            "test_rmse": error / math.sqrt(len(y)),
            "test_mae": float(np.abs(self.predicted - y).mean()),
            "test_r2": 1 - (error / spread) * (error / spread) if spread else None,
            "baseline_rmse": length(y - training.y.mean()) / math.sqrt(len(y)),
        }

    def confusion(self) -> Array:
        n = len(self.test.classes)
        return np.bincount(self.test.y * n + self.predicted, minlength=n * n).reshape(n, n)

    def metrics(self) -> dict[str, Any]:
        """The same seed gives the same record, so it holds no time and no path."""
        run, history = self.run, self.run.history
        kept = history.kept_epoch - 1
        scores = {k: x if x is None or math.isfinite(x) else None for k, x in self.scores.items()}
        return {
            "data": run.training.name,
            "task": run.training.task,
            **scores,
            "train_loss": history.loss[kept],
            "validation_loss": history.validation_loss[kept] if run.validation else None,
            "gradient_check": self.check.verdict,
            "findings": [finding.kind for finding in self.flow_after.findings],
            "train_rows": len(run.training),
            "validation_rows": len(run.validation or ()),
            "test_rows": len(self.test),
            "test_is_held_out": self.held_out,
            "classes": run.training.classes,
            "layers": run.predictor.model.sizes,
            "parameters": run.predictor.model.n_parameters(),
            "settings": asdict(run.recipe),
            "epochs": history.epochs,
            "kept_epoch": history.kept_epoch,
            "stopped": history.stopped,
            "history": {
                "loss": history.loss,
                "validation_loss": history.validation_loss,
                "validation_accuracy": history.validation_accuracy,
            },
        }

    def before_training(self) -> list[tuple[str, str]]:
        run, data, model = self.run, self.run.training, self.run.predictor.model
        rows = f"{len(data):,} rows to train on, "
        rows += f"{len(run.validation):,} to validate, " if run.validation else ""
        rows += f"{len(self.test):,} to test" if self.held_out else "too few to hold any out"
        task = data.task + (f" of {quoted(data.target)}" if data.target else "")
        task += f" into {len(data.classes)} classes: {listed(data.classes, 10)}" * bool(
            data.classes
        )
        remarks = [*data.remarks]
        remarks += [f"{self.test.name}: {x}" for x in self.test.remarks if x not in data.remarks]
        if data.image_shape:
            shape = "×".join(map(str, data.image_shape))
            remarks.append(f"the rows are {shape} pictures, so all pixels share one scale")
        sizes = "-".join(map(str, model.sizes))
        kind = run.recipe.activation if run.recipe.hidden else "linear"
        return [
            ("data", f"{data.name}: {rows}"),
            ("task", task),
            *(("note", remark) for remark in remarks),
            ("network", f"{sizes}, {kind}, {model.n_parameters():,} parameters"),
            ("gradient check", f"{self.check.verdict}: {self.check.reason}"),
        ]

    def after_training(self) -> list[tuple[str, str]]:
        history, scores = self.run.history, self.scores
        kept = f"kept epoch {history.kept_epoch} of {history.epochs}"
        rows = f"{len(self.test):,} {'held-out' if self.held_out else 'training'} rows"
        if self.test.classes:
            result = (
                "test accuracy",
                (
                    f"{scores['test_accuracy']:.1%} on {rows} "
                    f"(the commonest class alone: {scores['baseline_accuracy']:.1%})"
                ),
            )
        else:
            r2 = "" if scores["test_r2"] is None else f", R² {number(scores['test_r2'], 3)}"
            result = (
                "test error",
                (
                    f"RMSE {number(scores['test_rmse'])}{r2} on {rows} "
                    f"(the mean alone: RMSE {number(scores['baseline_rmse'])})"
                ),
            )
        return [
            ("training", f"{kept}: {history.figures(history.kept_epoch)}"),
            *(("diagnosis", str(finding)) for finding in self.flow_after.findings),
            result,
        ]


def flow_of(run: Run) -> GradientFlow:
    X, y = run.sample(256)
    return gradient_flow(run.loss(run.predictor.model(X), y), run.predictor.model)
