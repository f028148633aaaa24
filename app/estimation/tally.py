"""Running statistics of samples, and the interval that they support."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from app.linalg.types import EPSILON, Array

# The squared skewness of χ²₁, the most lopsided that a quadratic form in Gaussian probes can be.
_WORST_SKEW = 8.0
_FEW_SAMPLES = 16


@dataclass(frozen=True)
class Block:
    values: Array
    """A row for each sample."""
    truncation: Array | float
    """The samples' mean truncation error. If it is infinite, they are upper bounds."""
    rounding: Array | float
    depth: int
    matvecs: int
    parts: Array = field(default_factory=lambda: np.zeros(0))
    """Sums over the samples of whatever the method's diagnostics report."""


@dataclass(frozen=True)
class Summary:
    """One entry for each quantity estimated. An infinite end is open."""

    estimate: Array
    standard_error: Array
    sampling: Array
    """Sampling's part of the half-width."""
    truncation: Array
    rounding: Array
    low: Array
    high: Array

    @property
    def half_width(self) -> Array:
        return np.asarray((self.high - self.low) / 2)


def add_parts(first: Array, second: Array) -> Array:
    shorter, longer = sorted((first, second), key=len)
    return np.concatenate([shorter + longer[: len(shorter)], longer[len(shorter) :]])


def critical_value(confidence: float, draws: float, freedom: float) -> float:
    """Student's t, widened by the Edgeworth term for the worst skewness (Hall 1988).

    The samples' own skewness would not do: it looks smallest in just the runs that missed the long tail.
    """
    if freedom < 1:
        return np.inf
    t = -float(stdtrit(freedom, (1 - confidence) / 2))
    z = -float(stdtrit(np.inf, (1 - confidence) / 2))
    return t * (1 + _WORST_SKEW * max(z**4 + 2 * z**2 - 3, 0) / 18 / (draws + _FEW_SAMPLES / 2))


class Tally(ABC):
    def __init__(self) -> None:
        self.count = self.matvecs = self.depth = 0
        self.parts = np.zeros(0)
        self._truncation: Array | float = 0.0
        self._rounding: Array | float = 0.0
        self._latest = np.zeros((3, 0))

    def add(self, block: Block, rows: Array) -> Array:
        """Return the sample, running estimate and standard error at each of `rows`, which end with the last."""
        points = self._accumulate(block.values, rows)
        self._latest = points[-1]
        count = len(block.values)
        self.count += count
        self.matvecs += block.matvecs
        self.depth = max(self.depth, block.depth)
        self._truncation += count * block.truncation
        self._rounding += count * block.rounding
        self.parts = add_parts(self.parts, block.parts)
        return points

    @abstractmethod
    def _accumulate(self, values: Array, rows: Array) -> Array: ...

    @abstractmethod
    def _reach(self, standard_error: Array, confidence: float) -> tuple[Array, Array]:
        """How far below and above the estimate sampling error reaches."""

    def summary(self, confidence: float) -> Summary:
        _, estimate, standard_error = self._latest
        below, above = self._reach(standard_error, confidence)
        truncation = np.broadcast_to(self._truncation / self.count, estimate.shape)
        rounding = self._rounding / self.count + 8 * EPSILON * np.abs(estimate)
        return Summary(
            estimate,
            standard_error,
            np.maximum(below, above),
            truncation,
            rounding,
            low=estimate - below - truncation - rounding,
            high=estimate + above + np.where(np.isinf(truncation), 0, truncation) + rounding,
        )


class MeanTally(Tally):
    """Plain means, one for each column of the samples."""

    def __init__(self, pilot_spread: Array, shared_error: float = 0.0) -> None:
        super().__init__()
        self._pilot_spread, self._shared_error = pilot_spread, shared_error
        self._origin = self._sum = self._squares = np.zeros_like(pilot_spread)

    def _accumulate(self, values: Array, rows: Array) -> Array:
        if not self.count:
            # Sums are taken about the first sample, so that a small variance survives a large mean.
            self._origin = values[0]
        offsets = values - self._origin
        sums = self._sum + np.cumsum(offsets, axis=0)[rows]
        squares = self._squares + np.cumsum(offsets**2, axis=0)[rows]
        self._sum, self._squares = sums[-1], squares[-1]
        counts = (self.count + 1.0 + rows)[:, None]
        variances = np.maximum(squares - sums * (sums / counts), 0) / np.where(counts > 1, counts - 1, np.nan)
        return self._points(values[rows], self._origin + sums / counts, variances / counts)

    def _points(self, samples: Array, means: Array, variances: Array) -> Array:
        return np.stack([samples, means, np.sqrt(variances + self._shared_error**2)], axis=1)

    def _reach(self, standard_error: Array, confidence: float) -> tuple[Array, Array]:
        if self.count == 1:
            return (np.full_like(standard_error, np.inf),) * 2
        # A few sign probes can agree by chance, and more can miss a long tail, so a wider pilot has its say.
        weight = 1 if self.count < _FEW_SAMPLES else _FEW_SAMPLES / (self.count + _FEW_SAMPLES)
        pooled = np.hypot(np.sqrt(1 - weight) * standard_error, np.sqrt(weight / self.count) * self._pilot_spread)
        standard_error = np.maximum(standard_error, pooled)
        return (critical_value(confidence, self.count, self.count - 1) * standard_error,) * 2


class ColourTally(MeanTally):
    """Each quantity is the mean over colours, which differ in variance; so its freedom is Welch and Satterthwaite's."""

    def __init__(self, colours: int, quantities: int, shared_error: float) -> None:
        super().__init__(np.zeros(colours * quantities), shared_error)
        self._colours, self._effective_colours = colours, np.ones(quantities)

    def _points(self, samples: Array, means: Array, variances: Array) -> Array:
        samples, means, variances = (part.reshape(len(part), self._colours, -1) for part in (samples, means, variances))
        shares = (variances[-1] + 1e-300) / (variances[-1].max(axis=0) + 1e-300)
        self._effective_colours = shares.sum(axis=0) ** 2 / np.square(shares).sum(axis=0)
        return super()._points(samples.mean(axis=1), means.mean(axis=1), variances.mean(axis=1) / self._colours)

    def _reach(self, standard_error: Array, confidence: float) -> tuple[Array, Array]:
        if self.count == 1:
            return super()._reach(standard_error, confidence)
        values = [
            critical_value(confidence, self.count * each, (self.count - 1) * each) for each in self._effective_colours
        ]
        return (np.array(values) * standard_error,) * 2
