import math
from bisect import bisect_left
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.polynomial.chebyshev import chebpow

from app.errors import ProblemError
from app.estimation.goal import Setting
from app.estimation.methods.base import Depth, SamplingMethod
from app.estimation.methods.hutchinson import HutchinsonSampler
from app.estimation.methods.preconditioning import Search
from app.estimation.methods.spectral import SpectralDiagnostics
from app.estimation.results import Coloured
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, Tally
from app.linalg.blocks import coefficients, column_dots, zeros_like
from app.linalg.matrix import Matrix
from app.linalg.operator import Operator
from app.linalg.probes import Colours, ProbeLaw, draw_probes
from app.linalg.spectrum import Spectrum
from app.linalg.types import EPSILON, Array


class Chebyshev(SamplingMethod):
    """Stochastic Chebyshev expansion of the logarithm (Han, Malioutov and Shin 2015), after preconditioning.

    Its degree grows with the root of the condition number, so `slq` is faster unless that is small. A matrix that
    is not definite goes through AᴴA.
    """

    name: Literal["chebyshev"]
    degree: Depth = "auto"
    """The degree of the polynomial. Each product gains two."""
    probes: ProbeLaw = "rademacher"
    """The law of the probe vectors."""
    variance_reduction: bool = True
    """Use exact traces of low powers as control variates, and colour the probes of a sparse matrix."""

    def sampler(self, matrix: Matrix, setting: Setting) -> Sampler:
        def make(spectrum: Spectrum) -> "ChebyshevSampler":
            if not spectrum.floor:
                raise ProblemError(
                    "method_not_applicable",
                    "chebyshev needs a spectrum bounded away from zero, and this matrix is singular or too "
                    "ill-conditioned to show one. Use exact or slq.",
                )
            return ChebyshevSampler(self, spectrum, setting)

        return Search(make, setting, "auto", self.probes, needs="floor").either(matrix)


class ChebyshevDiagnostics(SpectralDiagnostics, Coloured):
    method: Literal["chebyshev"] = "chebyshev"
    degree: int
    """The highest degree that any probe took."""
    control_variates: int
    """How many exact traces served as control variates."""


class ChebyshevSampler(HutchinsonSampler):
    """On [a, b], log x = 2 log((√a + √b)/2) − 2 Σ (−r)ᵏ Tₖ/k, where r = (√b − √a)/(√b + √a)."""

    def __init__(self, options: Chebyshev, spectrum: Spectrum, setting: Setting) -> None:
        super().__init__(spectrum, setting, options.variance_reduction, least_steps=2)
        self._options = options
        floor, ceiling = spectrum.floor, 1.01 * spectrum.ceiling
        self._middle, self._radius = (ceiling + floor) / 2, (ceiling - floor) / 2
        roots = math.sqrt(ceiling) + math.sqrt(floor)
        self._constant, self._ratio = 2 * math.log(roots / 2), (ceiling - floor) / roots**2
        # Row j writes Hʲ in Chebyshev polynomials.
        self._to_powers = np.array([np.pad(chebpow([self._middle, self._radius], j), (0, 4 - j)) for j in range(5)])

    def _error(self, degree: int) -> float:
        """A bound on the polynomial's error anywhere in the interval."""
        return 2 * self._ratio ** (degree + 1) / ((degree + 1) * (1 - self._ratio))

    def _degree(self, allowance: float) -> int:
        if self._options.degree != "auto":
            return self._options.degree
        allowed = max(allowance / self.form.weight, self.spectrum.rounding(EPSILON)) / self.operator.n
        steps = bisect_left(range(self.most_steps), True, 1, key=lambda steps: self._error(2 * steps) <= allowed)
        return 2 * steps

    def steps_for(self, allowance: float) -> int:
        return max((self._degree(allowance) + 1) // 2, self.least_steps)

    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        allowance = allowances.item()
        degree, steps = self._degree(allowance), self.steps_for(allowance)
        operator = self.spectrum.operator_within(allowance / self.form.weight)
        probes = draw_probes(self._options.probes, rng, operator.n, count, operator.dtype, colours)
        moments = self._moments(operator, probes, steps)
        mass = moments[0]
        if not (np.abs(moments) <= 1.01 * mass).all():
            raise ProblemError(
                "method_not_applicable",
                "A probe met an eigenvalue outside the pilot's bounds. Use slq, or another seed.",
            )
        k = np.arange(1, degree + 1)
        forms = self._constant * mass - (2 * (-self._ratio) ** k / k) @ moments[1 : degree + 1]
        powers = self._to_powers @ moments[:5]
        truncation = self._error(degree) * float(mass[:count].mean())
        block = self.block(forms, powers, count, truncation, steps, float(np.finfo(operator.dtype).eps))
        return replace(block, depth=degree)

    def _moments(self, operator: Operator, probes: Array, steps: int) -> Array:
        """zᵀTₖz up to k = 2·steps, by T₂ₖ = 2Tₖ² − T₀ and T₂ₖ₋₁ = 2TₖTₖ₋₁ − T₁."""
        moments = np.empty((2 * steps + 1, probes.shape[1]))
        moments[0] = column_dots(probes, probes)
        current, previous = probes, zeros_like(probes)
        opening = coefficients(probes, 1 / self._radius, -self._middle / self._radius, 0)
        onward = coefficients(probes, 2 / self._radius, -2 * self._middle / self._radius, -1)
        for step in range(steps):
            self.budget.check_time()
            moments[2 * step + 1 : 2 * step + 3] = operator.recur(current, previous, onward if step else opening)
            current, previous = previous, current
        moments[3::2] = 2 * moments[3::2] - moments[1]
        moments[2::2] = 2 * moments[2::2] - moments[0]
        return moments

    def diagnostics(self, tally: Tally) -> ChebyshevDiagnostics:
        fields = {"degree": tally.depth, "control_variates": len(self.control.traces)}
        return ChebyshevDiagnostics.model_validate(self.spectral_fields() | fields)
