"""What `slq` and `chebyshev` share: the mean of zᵀ log(H) z, less its control variates."""

import numpy as np

from app.estimation.control import Control, moments_of
from app.estimation.goal import Pilot, Setting
from app.estimation.methods.spectral import SpectralSampler
from app.estimation.tally import Block
from app.linalg.spectrum import Spectrum
from app.linalg.types import Array


class HutchinsonSampler(SpectralSampler):
    def __init__(self, spectrum: Spectrum, setting: Setting, variance_reduction: bool, least_steps: int) -> None:
        super().__init__(spectrum, setting)
        self.least_steps, self.takes_colours = least_steps, variance_reduction
        self.control = (
            Control.fit(spectrum, np.log, spectrum.log_dets, least_steps) if variance_reduction else Control.none()
        )
        self.exact_traces = max(len(self.control.traces) - 1, 0)
        self.pilot = Pilot(self._samples(spectrum.log_dets, moments_of(spectrum.steps)), self.pilot_matvecs)

    def _samples(self, forms: Array, moments: Array) -> Array:
        return np.asarray(self.form.weight * (forms - self.control.noise(moments)) + self.form.log_factor)

    def block(self, forms: Array, moments: Array, count: int, truncation: float, steps: int, epsilon: float) -> Block:
        return Block(
            values=self._samples(forms, moments)[:count, None],
            truncation=self.form.weight * truncation,
            rounding=self.rounding(epsilon) + self.form.weight * self.control.rounding,
            depth=steps,
            matvecs=count * steps * self.form.products_per_step,
        )
