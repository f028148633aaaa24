"""Random vectors of mean zero and covariance I."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numba import int16, uint16
from numpy.typing import DTypeLike

from app.linalg.blocks import column_dots, new_block, padded
from app.linalg.compiled import FLOATS, kernel, reads, unsigned, writes
from app.linalg.lanes import LANES
from app.linalg.types import Array

ProbeLaw = Literal["rademacher", "gaussian", "sphere"]

_CHUNK = 2**17


@dataclass(frozen=True)
class Colours:
    """Column j keeps the unknowns of colour `first` + j, counted round. Over a round, the covariance is I."""

    of_unknowns: Array
    count: int
    first: int

    def apply(self, block: Array) -> None:
        wanted = (self.first + np.arange(block.shape[1])) % self.count
        masks = (np.arange(self.count)[:, None] == wanted).astype(block.dtype) * math.sqrt(self.count)
        _mask(block, masks, self.of_unknowns)


def draw_probes(
    law: ProbeLaw, rng: np.random.Generator, n: int, count: int, dtype: DTypeLike, colours: Colours | None = None
) -> Array:
    """A block of at least `count` probes. Those on the sphere have radius √n."""
    block = new_block(n, padded(count), dtype)
    if law == "rademacher":
        _spread_signs(rng.bit_generator.random_raw(-(-block.size // 64)).view(np.uint16), block.reshape(-1))
    else:
        _box_muller(rng, block.reshape(-1))
    if law == "sphere":
        block *= np.sqrt(n / column_dots(block, block)).astype(dtype)
    if colours:
        colours.apply(block)
    return block


def _box_muller(rng: np.random.Generator, entries: Array) -> None:
    """Three times as fast as NumPy's normals, by vectorised functions of single-precision uniforms."""
    for first in range(0, len(entries), _CHUNK):
        cosines, sines = entries[first : first + _CHUNK].reshape(2, -1)
        radii, angles = rng.bit_generator.random_raw(len(sines)).view(np.uint32).reshape(2, -1).astype(np.float32)
        # The offset and the factor keep the uniform strictly between 0 and 1.
        radii += 0.5
        radii *= (1 - 2**-23) / 2**32
        angles *= 2 * math.pi / 2**32
        np.sqrt(-2 * np.log(radii, out=radii), out=radii)
        np.multiply(np.cos(angles), radii, out=cosines)
        np.multiply(np.sin(angles, out=angles), radii, out=sines)


@kernel(*[(reads(uint16), writes(real)) for real in FLOATS])
def _spread_signs(bits: Array, entries: Array) -> None:
    for group in range(len(entries) // LANES):
        word = bits[group]
        for lane in range(LANES):
            entries[unsigned(group * LANES + lane)] = 1 if word & (1 << lane) else -1


@kernel(*[(writes(real, 2), reads(real, 2), reads(int16)) for real in FLOATS])
def _mask(block: Array, masks: Array, colours: Array) -> None:
    for row in range(len(block)):
        for column in range(block.shape[1]):
            block[row, column] *= masks[np.uint16(colours[row]), column]
