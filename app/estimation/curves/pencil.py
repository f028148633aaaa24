"""The family of matrices along a curve, and what is known at each of its points."""

from dataclasses import dataclass

import numpy as np

from app.linalg.matrix import Determinant, Matrix
from app.linalg.types import Array


@dataclass(frozen=True)
class Pencil:
    """shift·I + scale·M at each point. Along the curve, `shift` and `scale` change at constant rates."""

    matrix: Matrix
    shifts: Array
    scales: Array
    shift_rate: float
    scale_rate: float

    @classmethod
    def over_rho(cls, matrix: Matrix, rho: Array) -> "Pencil":
        return cls(matrix, np.ones_like(rho), -rho, 0, -1)

    @classmethod
    def over_shift(cls, matrix: Matrix, shifts: Array) -> "Pencil":
        return cls(matrix, shifts, np.ones_like(shifts), 1, 0)


class Points:
    """Columns, with NaN where nothing is known yet."""

    def __init__(self, count: int) -> None:
        columns = np.full((7, count), np.nan)
        self.value, self.sign, self.standard_error, self.low, self.high, self.slope, self.slope_error = columns

    @property
    def unanswered(self) -> Array:
        return np.flatnonzero(np.isnan(self.value))

    def put(self, at: Array | int, value: Array | float, error: Array | float, sign: Array | float) -> None:
        """A value that involves no sampling."""
        self.value[at], self.low[at], self.high[at] = value, value - error, value + error
        self.sign[at], self.standard_error[at] = sign, 0

    def put_exact(self, at: int, found: Determinant, slope: float, slope_error: float, is_complex: bool) -> None:
        self.put(at, found.log_abs, found.rounding, np.nan if is_complex and found.unit else round(found.unit.real))
        if found.unit:
            self.slope[at], self.slope_error[at] = slope, slope_error
