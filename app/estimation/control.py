"""Control variates: subtract from f(H) a polynomial in H whose trace is known exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.linalg.lanczos import Tridiagonals
from app.linalg.spectrum import Spectrum
from app.linalg.types import EPSILON, Array


def moments_of(steps: Tridiagonals) -> Array:
    """zᵀHʲz for j = 0 … 4, or up to 2 after a single step."""
    alpha, beta = steps.alpha, steps.beta
    moments = [np.ones_like(steps.mass), alpha[0], alpha[0] ** 2 + beta[0] ** 2]
    if steps.depth > 1:
        # T²e₁ is (moments[2], middle, β₁β₂).
        middle = beta[0] * (alpha[0] + alpha[1])
        moments += [alpha[0] * moments[2] + beta[0] * middle, moments[2] ** 2 + middle**2 + (beta[0] * beta[1]) ** 2]
    return np.stack([steps.mass * moment for moment in moments])


@dataclass(frozen=True)
class Control:
    coefficients: Array
    traces: Array

    @classmethod
    def none(cls) -> "Control":
        return cls(np.zeros(0), np.zeros(0))

    @classmethod
    def fit(cls, spectrum: Spectrum, function: Callable[[Array], Array], forms: Array, depth: int = 2) -> "Control":
        """The least-squares fit to f over the pilot's Ritz values, if it lowers the variance of its zᵀf(H)z.

        Samples will need `depth` steps, which is 1 or 2.
        """
        if not spectrum.floor:
            return cls.none()
        traces = np.array([spectrum.n, *spectrum.form.operator.power_traces()[: 2 * min(depth, spectrum.steps.depth)]])
        nodes, roots = spectrum.ritz_pairs
        design = np.vander(nodes, len(traces), increasing=True) * roots[:, None]
        lengths = np.linalg.norm(design, axis=0)
        # The cut-off keeps the coefficients, and so their rounding, modest when the spectrum is one tight cluster.
        fitted = cls(np.linalg.lstsq(design / lengths, function(nodes) * roots, rcond=1e-4)[0] / lengths, traces)
        remainder = forms - fitted.noise(moments_of(spectrum.steps))
        return fitted if remainder.std() < forms.std() else cls.none()

    def noise(self, moments: Array) -> Array:
        """The part of each probe's error that its moments explain. Its mean is zero."""
        return np.asarray(self.coefficients @ (moments[: len(self.traces)] - self.traces[:, None]))

    @property
    def rounding(self) -> float:
        """From the polynomial's own cancellation. Rounding in H moves it and f(H) alike, and is counted with f."""
        return 16 * EPSILON * float(np.abs(self.coefficients) @ self.traces)
