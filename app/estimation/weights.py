"""The running product of the stages' mean weights, and the test of whether its error bar can be trusted."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numba import float64, int64

from app.estimation.tally import Tally, critical_value
from app.linalg.compiled import kernel, reads, writes
from app.linalg.types import Array

Tails = Literal["light", "unknown", "heavy"]

_KEPT_LOG_WEIGHTS = 4096
_LARGEST_TAIL_INDEX = 0.5
_LEAST_EFFECTIVE_DRAWS = 100
_NEARLY_EQUAL = 0.25


@dataclass(frozen=True)
class WeightCheck:
    effective_sample_size: float
    tail_index: float
    log_weight_variance: float
    trusted: bool
    widening: float
    """A factor on the standard error, since heavier tails make it fall short more often."""


class WeightTally(Tally):
    """Samples are rows of log-weights, one for each stage. The estimate is offset + factor·Σ log(mean weight)."""

    def __init__(self, stages: int, offset: float, factor: float, tails: Tails, log_cap: float) -> None:
        """`tails` and `log_cap`, the largest possible log-weight, are known before any weight is seen."""
        super().__init__()
        self._stages, self._offset, self._factor, self._tails = stages, offset, factor, tails
        self._log_cap = log_cap
        self._moments = np.zeros((3, stages))
        self._moments[0] = -np.inf
        self._first, self._largest = np.zeros(0), np.zeros(0)
        self._least_kept = -math.inf

    def _accumulate(self, values: Array, rows: Array) -> Array:
        log_means, variances = _add_weights(values, rows, self.count, self._moments)
        logs = values.ravel()
        self._first = np.append(self._first, logs[: _KEPT_LOG_WEIGHTS - len(self._first)])
        self._largest = np.append(self._largest, logs[logs > self._least_kept])
        if len(self._largest) > 2 * _KEPT_LOG_WEIGHTS:
            self._largest = np.partition(self._largest, -_KEPT_LOG_WEIGHTS)[-_KEPT_LOG_WEIGHTS:]
            self._least_kept = self._largest[0]
        points = [
            self._offset + self._factor * values[rows].sum(axis=1),
            self._offset + self._factor * log_means,
            abs(self._factor) * np.sqrt(variances),
        ]
        return np.stack(points, axis=1)[:, :, None]

    def check(self) -> WeightCheck:
        draws = self.count * self._stages
        largest, means, squares = self._moments
        scatter = float(np.mean(squares / means**2)) / self.count
        effective = self.count / (1 + scatter)
        tail = np.sort(self._largest)[-1 - int(min(draws / 5, 3 * math.sqrt(draws), _KEPT_LOG_WEIGHTS - 1)) :]
        # Hill's estimate of Pareto's k: the weights have moments up to order 1/k.
        tail_index = float(np.mean(tail[1:] - tail[0])) if len(tail) > 1 else math.nan
        # From the upper half alone, since tiny weights do no harm.
        median, upper = np.quantile(self._first, [0.5, 0.8413])
        variance = float(upper - median) ** 2
        passes = (
            tail_index * (1 + 2 / math.sqrt(len(tail))) < _LARGEST_TAIL_INDEX
            and effective * self._stages >= _LEAST_EFFECTIVE_DRAWS
            and variance < math.log(self.count) / 2
        )
        if self._tails == "light" and scatter < _NEARLY_EQUAL:
            return WeightCheck(effective, tail_index, variance, trusted=True, widening=1)
        # Whatever the tail looks like, it is harmless once a draw at the cap would hardly move the mean.
        cap = np.exp(self._log_cap - np.mean(largest + np.log(means)))
        capped = draws >= _LEAST_EFFECTIVE_DRAWS and cap <= math.sqrt(scatter * draws)
        trusted = bool(capped or passes) and self._tails != "heavy"
        return WeightCheck(effective, tail_index, variance, trusted, 1 + min(tail_index, _LARGEST_TAIL_INDEX))

    def _reach(self, standard_error: Array, confidence: float) -> tuple[Array, Array]:
        unbounded = np.full(1, np.inf)
        if self.count > 1 and (check := self.check()).trusted:
            t = check.widening * critical_value(confidence, self.count * self._stages, (self.count - 1) * self._stages)
            # The log of an unbiased mean falls short by half its squared standard error.
            return (t * standard_error + standard_error**2 / abs(2 * self._factor),) * 2
        # Markov's inequality: however heavy its tail, an unbiased estimate rarely exceeds the truth by much.
        markov = np.full(1, -abs(self._factor) * math.log1p(-confidence))
        return (markov, unbounded) if self._factor > 0 else (unbounded, markov)


@kernel((reads(float64, 2), reads(int64), int64, writes(float64, 2)))
def _add_weights(log_weights: Array, rows: Array, seen: int, moments: Array) -> tuple[Array, Array]:
    """Welford's update of each stage's mean and squared deviations, in units of its largest weight so far.

    Return, at each of `rows`, the sum over stages of log(mean) and of that log's variance.
    """
    largest, means, squares = moments[0], moments[1], moments[2]
    log_means, variances = np.zeros(len(rows)), np.zeros(len(rows))
    kept = 0
    for row in range(len(log_weights)):
        count = seen + row + 1.0
        share = 1 / count
        for stage in range(len(means)):
            if log_weights[row, stage] > largest[stage]:
                shrink = math.exp(largest[stage] - log_weights[row, stage])
                largest[stage] = log_weights[row, stage]
                means[stage] *= shrink
                squares[stage] *= shrink * shrink
            weight = math.exp(log_weights[row, stage] - largest[stage])
            deviation = weight - means[stage]
            means[stage] += deviation * share
            squares[stage] += deviation * (weight - means[stage])
        if row == rows[kept]:
            for stage in range(len(means)):
                log_means[kept] += largest[stage] + math.log(means[stage])
                variances[kept] += squares[stage] / (count * (count - 1) * means[stage] ** 2)
            kept += 1
    return log_means, variances
