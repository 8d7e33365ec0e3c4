"""Bringing inputs to the size that starting weights are made for: mean 0 and spread 1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..support.arrays import Array


@dataclass(frozen=True, eq=False)
class Scaler:
    """(x - mean) / spread. Fit it on the training rows alone, then apply it to all rows.

    >>> scaler = Scaler.fit([[1, 5], [3, 5]])
    >>> scaler.transform([[4, 5]])
    array([[2., 0.]])
    """

    mean: Array
    spread: Array

    @classmethod
    def fit(cls, X: Any, *, shared: bool = False) -> Scaler:
        """Standardise each column. A constant column is only centred.

        With `shared`, all columns are divided by one number, their range. That suits pixels,
        where standardising would blow up the few specks in a corner that is nearly always blank.
        """
        X = np.asarray(X)
        if not X.size or not np.isfinite(X).all():
            raise ValueError("a Scaler needs at least one row, and no nan or inf")
        low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
        if shared:
            mean = X.mean(axis=0, dtype=float)
            return cls(mean, np.full_like(mean, high.max() - low.min() or 1.0))
        # In units of the largest number, the squares neither overflow nor vanish.
        unit = np.where(low == high, 1.0, np.maximum(np.abs(low), np.abs(high)))
        small = np.where(low == high, 0.0, X / unit)
        return cls(
            np.where(low == high, low, small.mean(axis=0) * unit),
            np.where(low == high, 1.0, small.std(axis=0) * unit),
        )

    def transform(self, X: Any) -> Array:
        """Scaled rows. float32 stays float32."""
        X = self._fitting(X)
        scaled = X - self.mean
        scaled /= self.spread
        return np.asarray(scaled, np.float32 if X.dtype == np.float32 else float)

    def inverse(self, X: Any) -> Array:
        """Scaled rows back in their own units."""
        return np.asarray(self._fitting(X) * self.spread + self.mean)

    def _fitting(self, X: Any) -> Array:
        rows = np.asarray(X)
        if self.mean.ndim and rows.shape[-1:] != self.mean.shape[-1:]:
            raise ValueError(
                f"this Scaler was fitted on {self.mean.shape[-1]} columns, not shape {rows.shape}"
            )
        return rows
