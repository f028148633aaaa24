"""The linear maps that are the derivatives of network layers.

A map acts on arrays shaped like its layer's input, with one more, last axis for the probes.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from app.linalg.types import Array

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Map(ABC):
    weight: Array

    @abstractmethod
    def apply(self, x: Array) -> Array: ...

    @abstractmethod
    def transposed(self) -> "Map": ...

    @abstractmethod
    def flops(self, output: Shape) -> float: ...

    @property
    @abstractmethod
    def norm_bound(self) -> float: ...

    @property
    def reach(self) -> tuple[float, float]:
        """How many pixels away, down and across, an input can move an output."""
        return 0, 0


class Pointwise(Map):
    def apply(self, x: Array) -> Array:
        return np.asarray(x * self.weight[..., None])

    def transposed(self) -> Map:
        return self

    def flops(self, output: Shape) -> float:
        # Memory bounds it, at about this many flops' time for each entry.
        return 40 * math.prod(output)

    @property
    def norm_bound(self) -> float:
        return float(np.abs(self.weight).max())


class LastAxis(Map):
    def apply(self, x: Array) -> Array:
        return np.asarray(self.weight @ x)

    def transposed(self) -> Map:
        return LastAxis(self.weight.T)

    def flops(self, output: Shape) -> float:
        return float(2 * math.prod(output) * self.weight.shape[1])

    @property
    def norm_bound(self) -> float:
        return float(np.linalg.norm(self.weight))

    @property
    def reach(self) -> tuple[float, float]:
        return 0, math.inf


@dataclass(frozen=True)
class Convolution(Map):
    before: tuple[int, int]
    """The zero padding above and to the left."""

    def apply(self, x: Array) -> Array:
        """One matrix product, with the shifts made on whichever side has fewer channels."""
        outputs, inputs, tall, wide = self.weight.shape
        _, height, width, probes = x.shape
        if (tall, wide) == (1, 1):
            return np.asarray(self.weight[:, :, 0, 0] @ x.reshape(inputs, -1)).reshape(outputs, height, width, probes)
        windows = [
            (down, across, *_overlap(down - self.before[0], height), *_overlap(across - self.before[1], width))
            for down, across in np.ndindex(tall, wide)
        ]
        if inputs <= outputs:
            patches = np.zeros((inputs, tall, wide, height, width, probes), x.dtype)
            for down, across, to_rows, from_rows, to_columns, from_columns in windows:
                patches[:, down, across, to_rows, to_columns] = x[:, from_rows, from_columns]
            y = self.weight.reshape(outputs, -1) @ patches.reshape(inputs * tall * wide, -1)
            return np.asarray(y).reshape(outputs, height, width, probes)
        parts = self.weight.transpose(0, 2, 3, 1).reshape(-1, inputs) @ x.reshape(inputs, -1)
        parts = parts.reshape(outputs, tall, wide, height, width, probes)
        total = np.zeros((outputs, height, width, probes), x.dtype)
        for down, across, to_rows, from_rows, to_columns, from_columns in windows:
            total[:, to_rows, to_columns] += parts[:, down, across, from_rows, from_columns]
        return total

    def transposed(self) -> Map:
        tall, wide = self.weight.shape[2:]
        flipped = np.ascontiguousarray(self.weight[:, :, ::-1, ::-1].swapaxes(0, 1))
        return Convolution(flipped, (tall - 1 - self.before[0], wide - 1 - self.before[1]))

    def flops(self, output: Shape) -> float:
        return float(2 * math.prod(output) * self.weight[0].size)

    @property
    def norm_bound(self) -> float:
        return float(np.linalg.norm(self.weight, axis=(0, 1)).sum())

    @property
    def reach(self) -> tuple[float, float]:
        return self.weight.shape[2] // 2, self.weight.shape[3] // 2


def _overlap(offset: int, size: int) -> tuple[slice, slice]:
    """The outputs i, and the inputs i + offset, that both lie in the image."""
    length = max(size - abs(offset), 0)
    return slice(max(-offset, 0), max(-offset, 0) + length), slice(max(offset, 0), max(offset, 0) + length)
