"""Random vectors of mean zero and covariance I."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from app.linalg.blocks import column_dots, new_block, padded
from app.linalg.types import Array

ProbeLaw = Literal["rademacher", "gaussian", "sphere"]


def draw_probes(law: ProbeLaw, rng: np.random.Generator, n: int, count: int, dtype: DTypeLike) -> Array:
    """A block of at least `count` probes. Those on the sphere have radius √n."""
    block = new_block(n, padded(count), dtype)
    if law == "rademacher":
        signs = np.unpackbits(np.frombuffer(rng.bytes(block.size // 8), np.uint8)).view(np.int8)
        signs += signs - 1
        block[:] = signs.reshape(block.shape)
        return block
    rng.standard_normal(out=block, dtype=block.dtype)
    if law == "sphere":
        block *= np.sqrt(n / column_dots(block, block)).astype(dtype)
    return block
