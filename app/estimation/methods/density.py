"""Spherically symmetric densities on ℝⁿ. They depend on a vector's length alone, which a quadrature can supply."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import betaln, digamma

from app.linalg.types import Array
from app.model import Input

_DEFAULT_DF = 5.0
_LIGHT_TO_HEAVY = ("gaussian", "laplace", "student_t")
# Keeps a hopeless weight tiny but finite.
_LARGEST_LOG_RADIUS = 100.0


class Density(Input):
    """A spherically symmetric density.

    With r = ‖x‖/scale, `gaussian` ∝ exp(−r²/2), `laplace` ∝ exp(−r·√((n + 1)/2)) and `student_t` ∝
    (1 + r²/df)^(−(n + df)/2). Each coordinate has the variance of the one-dimensional law of that name.
    """

    family: Literal["gaussian", "student_t", "laplace"]
    """From the lightest tail to the heaviest: `gaussian`, `laplace`, `student_t`."""
    scale: float = Field(1, gt=0)
    """Of each coordinate."""
    df: float | None = Field(None, ge=0.1, le=1e9)
    """Degrees of freedom, for `student_t` only; 5 if absent."""

    @model_validator(mode="after")
    def _df_applies(self) -> Self:
        if self.df is not None and self.family != "student_t":
            raise ValueError(f"df belongs to student_t, not to {self.family}")
        return self

    @property
    def freedom(self) -> float:
        return self.df or _DEFAULT_DF

    def _log_unit(self, n: int) -> float:
        """The length in which the radius has a standard law."""
        stretch = {"gaussian": 2.0, "laplace": 2 / (n + 1), "student_t": self.freedom}[self.family]
        return math.log(self.scale) + math.log(stretch) / 2

    def draw_log_radii(self, rng: np.random.Generator, n: int, count: int) -> Array:
        if self.family == "laplace":
            return self._log_unit(n) + np.log(rng.standard_gamma(n, count))
        logs = np.log(rng.standard_gamma(n / 2, count))
        if self.family == "student_t":
            logs -= np.log(rng.standard_gamma(self.freedom / 2, count) + 1e-300)
        return self._log_unit(n) + logs / 2

    def mean_log_radius(self, n: int) -> float:
        if self.family == "laplace":
            return self._log_unit(n) + float(digamma(n))
        divisor = digamma(self.freedom / 2) if self.family == "student_t" else 0.0
        return self._log_unit(n) + float(digamma(n / 2) - divisor) / 2

    def log_at(self, log_radii: Array, n: int) -> Array:
        """The log-density, less the log of the sphere's area, which cancels from every weight."""
        logs = log_radii - self._log_unit(n)
        volume = n * self._log_unit(n)
        if self.family == "student_t":
            total = float(betaln(n / 2, self.freedom / 2)) - math.log(2)
            return np.asarray(-(n + self.freedom) / 2 * np.logaddexp(0, 2 * logs) - total - volume)
        radii = np.exp(np.minimum(logs, _LARGEST_LOG_RADIUS))
        if self.family == "laplace":
            return np.asarray(-radii - math.lgamma(n) - volume)
        return np.asarray(-(radii**2) - (math.lgamma(n / 2) - math.log(2)) - volume)

    def least_log_stretch(self, proposal: "Density", moments: int) -> float:
        """The log of the least stretch σ at which p(σx)/q(x) has that many moments under q; ±∞ for never or always."""
        if self.family != proposal.family:
            return (
                -math.inf if _LIGHT_TO_HEAVY.index(self.family) < _LIGHT_TO_HEAVY.index(proposal.family) else math.inf
            )
        if self.family == "student_t":
            return -math.inf if moments * self.freedom > (moments - 1) * proposal.freedom else math.inf
        exponent = 2 if self.family == "gaussian" else 1
        return math.log(self.scale) - math.log(proposal.scale) + math.log(1 - 1 / moments) / exponent
