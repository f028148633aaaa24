"""What a request asks of the runner, whatever it estimates."""

import math
import secrets
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtri

from app.linalg.budget import Budget
from app.linalg.types import Array
from app.model import Input

# Truncation may take this share of a tolerance; sampling gets the rest.
_SHARE_OF_TOLERANCE = 0.15
# Under `samples` it takes far less, so that means stay unbiased and one seed gives a smooth function of the matrix.
_SHARE_OF_FIXED_ERROR = 0.002


class Goal(Input):
    atol: float | None = Field(None, ge=0)
    """Stop once the interval's half-width is at most max(atol, rtol·|estimate|). With neither given they are 0.01
    and 1e-4 (for curves, 0.1 and 0); with one given, the other is 0."""
    rtol: float | None = Field(None, ge=0)
    """See `atol`."""
    samples: int | None = Field(None, ge=1, le=10**12)
    """Draw exactly this many samples, instead of meeting a tolerance."""
    confidence: float = Field(0.95, gt=0, lt=1)
    """The chance that the interval covers the true value."""
    max_seconds: float | None = Field(None, gt=0)
    """Running time, queueing aside: 300, or the server's limit if that is lower."""
    seed: int = Field(default_factory=lambda: secrets.randbits(53), ge=0, lt=2**64)
    """The same seed gives the same answer. Drawn and reported when absent."""
    trace_points: int = Field(200, ge=0)
    """The most points in `sample_trace`. At or above the sample count, every sample is returned."""

    default_tolerance: ClassVar[tuple[float, float]] = (0.01, 1e-4)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, fields: object) -> object:
        if isinstance(fields, dict) and "seed" in fields and fields["seed"] is None:
            return {name: value for name, value in fields.items() if name != "seed"}
        return fields

    @model_validator(mode="after")
    def _one_way_to_stop(self) -> Self:
        has_tolerance = self.atol is not None or self.rtol is not None
        if has_tolerance and self.samples is not None:
            raise ValueError("give either samples or a tolerance (atol, rtol), not both")
        if has_tolerance and not (self.atol or self.rtol):
            raise ValueError("atol or rtol must be above 0")
        return self

    def tolerance(self, estimate: Array | float) -> Array:
        atol, rtol = self.default_tolerance if self.atol is self.rtol is None else (self.atol, self.rtol)
        return np.asarray(np.maximum(atol or 0.0, (rtol or 0.0) * np.abs(estimate)))

    def safe_tolerance(self, pilot: "Pilot") -> Array:
        return self.tolerance(np.maximum(np.abs(pilot.value) - pilot.spread / 2, 0))

    def allowances(self, pilot: "Pilot", drawn: float, least_samples: int) -> Array:
        """For each quantity, the truncation error allowed to the samples that bring the count to `drawn`.

        Samples drawn long before a tight tolerance is in sight may be shallow: they will weigh little by then.
        And where the fewest samples will more than do, truncation gets some of what they leave.
        """
        if self.samples is not None:
            return _SHARE_OF_FIXED_ERROR * 2 * pilot.spread / math.sqrt(self.samples)
        early = 2 * pilot.spread / math.sqrt(64 * drawn)
        tolerance = self.safe_tolerance(pilot)
        spare = np.minimum(tolerance - 2 * self.z * pilot.spread / math.sqrt(least_samples), tolerance / 2)
        return np.asarray(np.maximum(_SHARE_OF_TOLERANCE * np.maximum(tolerance, early), spare))

    @property
    def z(self) -> float:
        return float(ndtri((1 + self.confidence) / 2))

    def expected_samples(self, pilot: "Pilot", least_samples: int) -> float:
        if self.samples is not None:
            return self.samples
        room = np.maximum((1 - _SHARE_OF_TOLERANCE) * self.safe_tolerance(pilot), 1e-50)
        return math.hypot(least_samples, (self.z * float((pilot.spread / room).max())) ** 2 + least_samples / 4)

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=stream)))


@dataclass(frozen=True)
class Pilot:
    """What a method learnt from samples that it then discarded: a row for each, and a column for each quantity."""

    samples: Array
    matvecs: int

    @cached_property
    def value(self) -> Array:
        return np.atleast_1d(self.samples.mean(axis=0))

    @cached_property
    def spread(self) -> Array:
        """The standard deviation of one sample."""
        return np.atleast_1d(self.samples.std(axis=0, ddof=1))


@dataclass(frozen=True)
class Setting:
    """What a method prepares itself under."""

    goal: Goal
    budget: Budget
    pilot_seconds: float
    """The modelled time that a pilot may take."""
    item: int = 0
    """The place in a batch, whose items draw independently."""
    rival_seconds: float = math.inf
    """The modelled time of an exact answer, where that is an option."""
    ratio_allows: Set[str] | None = None
    """For a term of a ratio, the preconditioners that `auto` may choose."""

    @classmethod
    def of(cls, goal: Goal, budget: Budget) -> "Setting":
        return cls(goal, budget, budget.seconds / 4)

    def pilot_rng(self) -> np.random.Generator:
        return self.goal.rng(self.item, 0)

    def block_rng(self, block: int) -> np.random.Generator:
        return self.goal.rng(self.item, 1, block)

    def bounds_rng(self) -> np.random.Generator:
        return self.goal.rng(self.item, 2)

    def require_blocks(self, n: int) -> None:
        self.budget.require_memory(n * 16 * 8 * 5, "Sampling a matrix of this order")
