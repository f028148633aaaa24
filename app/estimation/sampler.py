"""The runner's view of a method: prepared once, it turns random streams into blocks of samples."""

import math
from abc import ABC, abstractmethod

import numpy as np

from app.estimation.goal import Pilot, Setting
from app.estimation.results import Diagnostics, Notice
from app.estimation.tally import Block, MeanTally, Tally
from app.linalg.operator import Operator
from app.linalg.positive_form import Preconditioner
from app.linalg.probes import Colours
from app.linalg.types import Array

# Fewer draws may show a luckily small variance, and stopping on it would under-cover.
LEAST_DRAWS = 32


class Sampler(ABC):
    """Holds no stopping logic, and `draw` changes no state, so blocks may run in any order or at once."""

    operator: Operator
    pilot: Pilot
    unit: complex | None = None
    """det/|det|, if the method knows it."""
    draws_per_sample = 1
    takes_colours = False
    """Whether `draw` may be given colours, as when each sample is a constant plus zᵀBz for one probe z."""
    sketches = False
    """Whether colours save it products with a dense matrix."""
    exact_traces = 0
    """How many powers' traces it takes out of its samples."""
    preconditioner: Preconditioner = "none"
    shared_error = 0.0
    """The standard error of a part that the pilot estimated once for all samples."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        """`count` samples, deep enough that their truncation error is within `allowances` on average."""

    @abstractmethod
    def steps_for(self, allowance: float) -> float:
        """The expected steps of `operator` in one draw."""

    @abstractmethod
    def diagnostics(self, tally: Tally) -> Diagnostics: ...

    def warnings(self, tally: Tally) -> list[Notice]:
        return []

    def new_tally(self) -> Tally:
        return MeanTally(self.pilot.spread, self.shared_error)

    @property
    def least_samples(self) -> int:
        return max(2, math.ceil(LEAST_DRAWS / self.draws_per_sample))

    @property
    def largest_block(self) -> int:
        return max(1, self.operator.block_width // self.draws_per_sample)

    def allows_single(self, allowance: float) -> bool:
        """Whether single precision, which halves the time of a product, is accurate enough."""
        return False

    def expected_samples(self, setting: Setting) -> float:
        return setting.goal.expected_samples(self.pilot, self.least_samples)

    def expected_seconds(self, setting: Setting) -> float:
        samples = self.expected_samples(setting)
        allowance = setting.goal.allowances(self.pilot, samples, self.least_samples)[0]
        seconds = samples * self.draws_per_sample * self.steps_for(allowance) * self.operator.step_seconds
        return seconds / 2 if self.allows_single(allowance) else seconds
