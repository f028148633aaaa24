import math
from typing import Literal

import numpy as np

from app.estimation.goal import Setting
from app.estimation.methods.density import Density
from app.estimation.methods.identity import Identity, IdentitySampler
from app.linalg.spectrum import Spectrum
from app.linalg.types import EPSILON, Array


class Importance(Identity):
    """1/|det A| = E[p(Ax)/q(x)] for x drawn from q (Sohl-Dickstein 2020). Unbiased for the reciprocal.

    The variance is finite only if q's tail is at least as heavy as p's. Unless `stages` is 1 and both densities are
    given, the matrix is first multiplied by a constant that carries q's typical radius to p's.
    """

    name: Literal["importance"]
    p: Density | None = None
    """The target density. If absent, one that keeps the variance finite."""
    q: Density | None = None
    """The density that is sampled. If absent, one that keeps the variance finite."""

    def _make(self, setting: Setting, spectrum: Spectrum) -> IdentitySampler:
        return ImportanceSampler(self, spectrum, setting)


class ImportanceSampler(IdentitySampler):
    def __init__(self, options: Importance, spectrum: Spectrum, setting: Setting) -> None:
        super().__init__(options.name, options, spectrum, setting)
        n = spectrum.n
        # Equal t densities give bounded weights for every matrix. Beside a light p, df near n matches its radii.
        heavy = Density(family="student_t", df=n + 4.0 if options.p else 1.0)
        self._q = options.q or (options.p if options.p and options.p.family == "student_t" else heavy)
        self._p = options.p or self._q
        if options.is_published and options.p and options.q:
            # Undo the scaling that the positive form and the quadrature applied.
            self._log_stretch = math.log(spectrum.centre) / 2 + self.form.log_factor / (2 * self.form.weight * n)
        else:
            self._log_stretch = self._p.mean_log_radius(n) - self._q.mean_log_radius(n)
            needed = self._p.least_log_stretch(self._q, moments=3) - self.log_least_length
            if needed < math.inf:
                self._log_stretch = max(self._log_stretch, needed)
        if self._log_stretch + self.log_least_length <= self._p.least_log_stretch(self._q, moments=2):
            self.tails = "heavy"
        elif self.tails == "light" and (self._p.family, self._p.df) != (self._q.family, self._q.df):
            self.tails = "unknown"
        radii = self._q.mean_log_radius(n) + np.sinh(np.linspace(-4, 4, 2001)) * 2
        self.log_cap = float(self._weigh(radii, self.log_least_length).max())

    def log_weights(self, rng: np.random.Generator, log_lengths: Array) -> Array:
        return self._weigh(self._q.draw_log_radii(rng, self.spectrum.n, len(log_lengths)), log_lengths)

    def _weigh(self, radii: Array, log_lengths: Array | float) -> Array:
        n = self.spectrum.n
        images = radii + log_lengths + self._log_stretch
        return np.asarray(self._p.log_at(images, n) - self._q.log_at(radii, n) + n * self._log_stretch)

    def rounding(self, epsilon: float) -> float:
        n = self.spectrum.n
        log_densities = n * (1 + math.log(n) + abs(math.log(self._p.scale)) + abs(math.log(self._q.scale)))
        return super().rounding(epsilon) + 8 * EPSILON * self.draws_per_sample * log_densities
