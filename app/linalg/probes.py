"""Random vectors of mean zero and covariance I."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numba import float32, int16, int32, uint16
from numpy.typing import DTypeLike

from app.linalg.blocks import column_dots, new_block, padded
from app.linalg.compiled import FLOATS, kernel, reads, unsigned, writes
from app.linalg.lanes import LANES
from app.linalg.types import Array

ProbeLaw = Literal["rademacher", "gaussian", "sphere"]

_CHUNK = 2**18
_COSINE, _SINE = (
    np.array([(-1) ** k / math.factorial(2 * k + odd) for k in range(6, -1, -1)], np.float32) for odd in (0, 1)
)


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
    """Five times as fast as NumPy's normals, by vectorised functions of single-precision uniforms."""
    for first in range(0, len(entries), _CHUNK):
        chunk = entries[first : first + _CHUNK]
        for_radii, for_angles = rng.bit_generator.random_raw(len(chunk) // 2).view(np.int32).reshape(2, -1)
        logs = _uniforms(for_radii)
        _spin(np.log(logs, out=logs), for_angles, chunk)


@kernel((reads(int32),))
def _uniforms(bits: Array) -> Array:
    """Strictly between 0 and 1."""
    uniforms = np.empty(len(bits), np.float32)
    for at in range(len(bits)):
        uniforms[at] = abs(np.float32(bits[at]) + np.float32(0.5)) * np.float32((1 - 2**-23) / 2**31)
    return uniforms


@kernel(*[(reads(float32), reads(int32), writes(real)) for real in FLOATS], reorder_sums=True)
def _spin(logs: Array, bits: Array, normals: Array) -> None:
    """Half the angle lies within ±π/2, where these Taylor series are exact to single precision."""
    cosines, sines = normals[: len(logs)], normals[len(logs) :]
    for at in range(len(logs)):
        half = np.float32(bits[at]) * np.float32(math.pi / 2**32)
        sine = cosine = np.float32(0)
        for power in range(len(_SINE)):
            sine, cosine = sine * (half * half) + _SINE[power], cosine * (half * half) + _COSINE[power]
        radius, sine = np.sqrt(np.float32(-2) * logs[at]), sine * half
        cosines[at], sines[at] = radius * (cosine * cosine - sine * sine), np.float32(2) * radius * sine * cosine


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
