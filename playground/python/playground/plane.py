"""The part of input space that the page plots, and what the network does there."""

from __future__ import annotations

from typing import Any

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu.support.arrays import Array

from .run import Run

_FINE, _COARSE = 56, 16  # grid points on a side: for the output, and for each unit's small picture
DRAWING_EDGE = 2.0  # drawn points lie within this distance of both axes


class Plane:
    """Two inputs vary, or the only one. Any others stay at their mean in the training set."""

    def __init__(self, run: Run, axes: list[int] | None, is_drawn: bool) -> None:
        self.run, n_inputs = run, run.X.shape[1]
        can_choose = axes and n_inputs > max(2, *axes)
        self.axes = axes if axes and can_choose else _first_axes(run.X)
        self.is_curve = n_inputs == 1 and not run.data.classes
        self.ranges = [
            (-DRAWING_EDGE, DRAWING_EDGE) if is_drawn else _padded(run.data.X[:, axis])
            for axis in self.axes
        ]
        self._grids = {side: self._grid(side) for side in (_FINE, _COARSE)}

    def describe(self) -> dict[str, Any]:
        """The examples and the axes, in the data's own units."""
        run, data = self.run, self.run.data
        parts = [run.variables[part] for part in run.parts]
        X, y = np.concatenate([x.X for x in parts]), np.concatenate([x.y for x in parts])
        numbered = [f"x{i + 1}" for i in range(X.shape[1])]
        inputs = data.columns or (numbered if len(numbered) > 1 else ["x"])
        across = {"name": inputs[self.axes[0]], "range": self.ranges[0], "at": X[:, self.axes[0]]}
        if self.is_curve:
            up = {"name": data.target or "y", "range": _padded(y), "at": y}
        elif len(self.axes) == 1:  # classes along one input lie on a line
            up = {"name": "", "range": (-1, 1), "at": np.zeros(len(X))}
        else:
            up = {"name": inputs[self.axes[1]], "range": self.ranges[1], "at": X[:, self.axes[1]]}
        return {
            "across": across,
            "up": up,
            "targets": y,
            "targetRange": _padded(y),
            "nTrain": len(run.X),
            "inputs": inputs,
            "target": data.target or "y",
            "classes": data.classes,
            "isCurve": self.is_curve,
        }

    def output(self) -> list[Array]:
        """The predicted number on the fine grid, or each class's share. The largest share wins."""
        run = self.run
        outputs = tg.training.predict(run.model, self._grids[_FINE])
        outputs = outputs.reshape(len(outputs), -1)
        if not run.data.classes:
            scaler = run.variables.get("target_scaler")
            return [scaler.inverse(outputs) if scaler else outputs]
        if run.script.loss == "perceptron":
            # Only the weighted sum tells where between two grid points the line runs.
            sums = self._grids[_FINE] @ run.model.weight.data + run.model.bias.data
            outputs = 20 * sums[:, None] / (np.abs(sums).max() or 1)
        if outputs.shape[1] == 1:
            outputs = np.hstack([np.zeros_like(outputs), outputs])  # a positive score says class 1
        sharpness = 1 if "cross_entropy" in run.script.loss else 3  # other scores stay near 0 to 1
        return list(np.asarray(tg.softmax(sharpness * outputs, axis=1)).T)

    def responses(self, is_fine: bool = False) -> list[list[Array]]:
        """What each input, and then each unit of each layer, gives over the grid."""
        columns = [self._grids[_FINE if is_fine else _COARSE]]
        with tg.no_grad():
            for _, layer in self.run.layers():
                columns.append(np.reshape(layer(columns[-1]).data, (len(columns[0]), -1)))
        return [list(column.T) for column in columns]

    def _grid(self, side: int) -> Array:
        """Points in rows from the bottom up, scaled as the network's inputs are."""
        if self.is_curve:
            side *= 3
        lines = [np.linspace(low, high, side) for low, high in self.ranges]
        coordinates = np.meshgrid(*lines) if len(lines) == 2 else lines
        points = np.tile(self.run.variables["train"].X.mean(axis=0), (coordinates[0].size, 1))
        for axis, coordinate in zip(self.axes, coordinates, strict=True):
            points[:, axis] = coordinate.ravel()
        scaler = self.run.variables.get("scaler")
        # A scaled mean is 0 but for rounding, which a small picture would blow up to full colour.
        return np.asarray(scaler.transform(points).round(12) if scaler else points)


def _first_axes(X: Array) -> list[int]:
    """Along an input of 0 or 1 the examples would hide each other, so those come last."""
    return sorted(sorted(range(X.shape[1]), key=lambda i: len(np.unique(X[:, i])) <= 2)[:2])


def _padded(numbers: Array) -> tuple[float, float]:
    low, high = float(numbers.min()), float(numbers.max())
    margin = 0.15 * (high - low) or max(1.0, abs(low))
    return low - margin, high + margin
