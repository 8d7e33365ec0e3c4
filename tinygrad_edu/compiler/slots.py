"""Where a compiled step finds the numbers that change between steps, and puts the new ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..engine.arrays import Data
from ..engine.value import Value
from ..nn import Optimizer


class Slot(Protocol):
    def get(self) -> Data: ...
    def put(self, new: Data) -> None: ...


@dataclass
class LeafSlot:
    leaf: Value

    def get(self) -> Data:
        return self.leaf.raw

    def put(self, new: Data) -> None:
        self.leaf.raw = new


class TrainedArraySlot(LeafSlot):
    """Changed in place. That is the array of `.data`, which no recorded graph shares."""

    def get(self) -> Data:
        array = self.leaf.raw
        return array if array.flags.writeable else self.leaf.data


@dataclass
class StateSlot:
    """One of the things that the optimiser remembers about a parameter. They all start at 0."""

    optimizer: Optimizer
    leaf: Value
    key: str
    is_array: bool

    def get(self) -> Data:
        state = self.optimizer.state[self.leaf]
        found = state.get(self.key, 0.0)
        if self.is_array and not (
            type(found) is np.ndarray
            and found.dtype == self.leaf.raw.dtype
            and found.flags.writeable
        ):
            found = state[self.key] = np.full(self.leaf.shape, found, self.leaf.dtype)
        return found if self.is_array else float(found)

    def put(self, new: Data) -> None:
        self.optimizer.state[self.leaf][self.key] = new


@dataclass
class PackedSlot:
    """Many scalars as one vector."""

    slots: list[Slot]

    def get(self) -> Data:
        return np.array([slot.get() for slot in self.slots], float)

    def put(self, new: Data) -> None:
        for slot, number in zip(self.slots, new.tolist(), strict=True):
            slot.put(number)


@dataclass
class RateSlot:
    """The learning rate. NumPy multiplies by a 0-d array sooner than by a float, so where it only
    meets arrays of one dtype, it is handed over in `array`."""

    optimizer: Optimizer
    array: Data = None

    def get(self) -> Data:
        if self.array is None:
            return float(self.optimizer.lr)
        self.array[()] = self.optimizer.lr
        return self.array

    def put(self, new: Data) -> None:
        self.optimizer.lr = new
