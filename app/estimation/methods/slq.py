import math
from functools import partial
from typing import Literal

import numpy as np

from app.estimation.control import moments_of
from app.estimation.goal import Setting
from app.estimation.methods.base import Depth, SamplingMethod
from app.estimation.methods.hutchinson import HutchinsonSampler
from app.estimation.methods.preconditioning import PreconditionerChoice, Search
from app.estimation.methods.spectral import SpectralDiagnostics
from app.estimation.results import Coloured
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, Tally
from app.linalg.matrix import Matrix
from app.linalg.probes import Colours, ProbeLaw
from app.linalg.spectrum import Spectrum
from app.linalg.types import Array


class Slq(SamplingMethod):
    """Stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017): the first choice for a large definite matrix.

    Any other matrix goes through AᴴA, which loses the sign. Each sample lies between a Gauss and a Gauss–Radau rule.
    """

    name: Literal["slq"]
    steps: Depth = "auto"
    """Lanczos steps for each probe."""
    preconditioner: PreconditionerChoice = "auto"
    """`auto` tries those that may pay, and keeps the best."""
    probes: ProbeLaw = "rademacher"
    """The law of the probe vectors."""
    variance_reduction: bool = True
    """Use exact traces of low powers as control variates, and colour the probes of a sparse matrix."""

    def search(self, setting: Setting) -> "Search[SlqSampler]":
        make = partial(SlqSampler, self, setting=setting)
        return Search(make, setting, self.preconditioner, self.probes, self.steps)

    def sampler(self, matrix: Matrix, setting: Setting) -> Sampler:
        return self.search(setting).either(matrix)


class SlqDiagnostics(SpectralDiagnostics, Coloured):
    method: Literal["slq"] = "slq"
    steps: int
    """The most Lanczos steps that any probe took."""
    control_variates: int
    """How many exact traces served as control variates."""


class SlqSampler(HutchinsonSampler):
    def __init__(self, options: Slq, spectrum: Spectrum, setting: Setting) -> None:
        super().__init__(spectrum, setting, options.variance_reduction, 1 if options.steps == 1 else 2)
        self._options, self._rule = options, spectrum.rule(0)

    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        allowance = allowances.item()
        found, epsilon = self.quadrature(
            rng, self._options.probes, count, self._rule, allowance, self._options.steps, colours
        )
        steps = found.steps
        forms = steps.mass * (found.middle + math.log(self._rule.centre))
        truncation = float(np.mean((steps.mass * np.abs(found.upper - found.lower))[:count])) / 2
        return self.block(forms, moments_of(steps), count, truncation, steps.depth, epsilon)

    def diagnostics(self, tally: Tally) -> SlqDiagnostics:
        fields = {"steps": tally.depth, "control_variates": len(self.control.traces)}
        return SlqDiagnostics.model_validate(self.spectral_fields() | fields)
