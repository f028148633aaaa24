"""Upper bounds on log|det A| that take no estimator."""

import math

import numpy as np

from app.estimation.goal import Setting
from app.linalg.blocks import column_dots
from app.linalg.explicit import Explicit
from app.linalg.probes import draw_probes
from app.linalg.scaling import uniformly
from app.linalg.types import Array
from app.model import Output

_MOST_BLOCKS = 16


class Bounds(Output):
    """Null stands for −∞."""

    hadamard_upper: float | None
    """The sum of the logs of the rows' or the columns' lengths, whichever is less."""
    jensen_upper: float | None
    """An estimate of n·E log‖As‖ over the unit sphere."""
    jensen_standard_error: float | None
    """The sampling error of `jensen_upper`."""


def find_bounds(matrix: Explicit, setting: Setting) -> Bounds:
    real = matrix.real_form()
    share = matrix.n / real.n
    setting.require_blocks(real.n)
    scaled = uniformly(real)
    rng = setting.bounds_rng()
    blocks = min(max(real.steps_within(0.05), 2), _MOST_BLOCKS)
    images = (scaled.matrix.multiply(draw_probes("sphere", rng, real.n, 1, np.float64)) for _ in range(blocks))
    squares = np.concatenate([column_dots(image, image) for image in images]) / real.n
    logs = share * (real.n / 2 * np.log(squares) + scaled.log_factor)
    return Bounds(
        hadamard_upper=share * min(_log_lengths(real, axis).sum() for axis in (0, 1)),
        jensen_upper=logs.mean(),
        jensen_standard_error=logs.std(ddof=1) / math.sqrt(len(logs)),
    )


def _log_lengths(matrix: Explicit, axis: int) -> Array:
    """Each line is measured in units of its largest entry, so that squares stay in range."""
    scales: list[Array | None] = [None, None]
    scales[axis] = inverse = 1 / np.maximum(matrix.line_norms(math.inf)[axis], 1e-300)
    return np.asarray(np.log(matrix.line_norms(2, *scales)[axis]) - np.log(inverse))
