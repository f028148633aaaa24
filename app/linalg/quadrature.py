"""What Lanczos tridiagonals prove about zᵀf(H)z and about where the spectrum of H ends."""

import math
from dataclasses import dataclass

import numpy as np
from numba import float64

from app.linalg.compiled import kernel, reads
from app.linalg.lanczos import Tridiagonals
from app.linalg.types import Array

RULE_ERROR = 2e-13
_NODE_SPACING = 0.6
_TAIL_LENGTH = 33.0


@dataclass(frozen=True)
class PowerRule:
    """f(x) = ((x/centre)ᵖ − 1)/p for −1 ≤ p ≤ 1, which is log(x/centre) at p = 0, as Σ weight·(x − centre)/(x + node).

    The sum is the trapezoid rule, in log t, for f(x) = sinc(p) ∫ tᵖ (1/(1 + t) − 1/(x + t)) dt. Each term is a
    continued fraction in the tridiagonal, so no eigenproblem is solved, and as every weight is positive, Gauss's
    rule errs upward and the Gauss–Radau rule downward.
    """

    centre: float
    nodes: Array
    weights: Array

    @classmethod
    def build(cls, power: float, centre: float, floor: float, ceiling: float) -> "PowerRule":
        if abs(power) == 1:
            far = 1e100 if power > 0 else 0.0
            return cls(centre, np.array([far * centre]), np.array([far or 1.0]))
        first = min(math.log(floor / centre), 0) - _TAIL_LENGTH / (1 + power)
        last = max(math.log(ceiling / centre), 0) + _TAIL_LENGTH / (1 - power)
        t = np.exp(np.arange(first, last, _NODE_SPACING))
        return cls(centre, t * centre, _NODE_SPACING * np.sinc(power) * t ** (1 + power) / (1 + t))

    def upper(self, steps: Tridiagonals) -> Array:
        """Gauss's rule for zᵀf(H)z/‖z‖². The tridiagonals must be positive definite."""
        last = steps.depth - 1
        return _resolvent_sum(steps.alpha[:last], steps.beta, steps.alpha[last], self.nodes, self.weights, self.centre)

    def lower(self, steps: Tridiagonals, floor: float) -> Array:
        """The Gauss–Radau rule with a node at `floor`; NaN for a probe that found an eigenvalue below it."""
        corner = floor + _look_from(steps.alpha, steps.beta, floor)[0]
        return _resolvent_sum(steps.alpha, steps.beta, corner, self.nodes, self.weights, self.centre)


def eigenvalues_below(steps: Tridiagonals, point: float) -> float:
    """The most eigenvalues at or below `point` that the probes can be hiding, each of which would weigh 1 on average.

    This is the Chebyshev–Markov–Stieltjes bound. It is infinite once a Ritz value lies there.
    """
    count = float(np.mean(steps.mass / _look_from(steps.alpha, steps.beta, point)[1]))
    return math.inf if math.isnan(count) else count


def eigenvalues_above(steps: Tridiagonals, point: float) -> float:
    return eigenvalues_below(Tridiagonals(-steps.alpha, steps.beta, steps.mass), -point)


def positive_depth(steps: Tridiagonals, point: float) -> int:
    """The greatest depth at which every Ritz value exceeds `point`."""
    low, high = 0, steps.depth
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if eigenvalues_below(steps.leading(middle), point) < math.inf else (low, middle - 1)
    return low


@kernel((reads(float64, 2), reads(float64, 2), float64))
def _look_from(alpha: Array, beta: Array, point: float) -> tuple[Array, Array]:
    """Eliminate T − point·I. Return the last β²/pivot, and the sum of the squared Lanczos polynomials at `point`."""
    depth, width = alpha.shape
    carried, square, total = np.zeros(width), np.ones(width), np.ones(width)
    for step in range(depth):
        for probe in range(width):
            pivot = alpha[step, probe] - point - carried[probe]
            pivot = pivot if pivot > 0 else np.nan
            carried[probe] = beta[step, probe] ** 2 / pivot
            square[probe] *= pivot / carried[probe]
            total[probe] += square[probe]
    return carried, total


@kernel((reads(float64, 2), reads(float64, 2), reads(float64), reads(float64), reads(float64), float64))
def _resolvent_sum(alpha: Array, beta: Array, corner: Array, nodes: Array, weights: Array, centre: float) -> Array:
    """The rule for the tridiagonals whose diagonals are `alpha` followed by `corner`."""
    depth, width = alpha.shape
    sums, tail = np.empty(width), np.empty(len(nodes))
    for probe in range(width):
        for node in range(len(nodes)):
            tail[node] = corner[probe]
        for step in range(depth - 1, -1, -1):
            diagonal, coupling = alpha[step, probe], beta[step, probe] ** 2
            for node in range(len(nodes)):
                tail[node] = diagonal - coupling / (nodes[node] + tail[node])
        for node in range(len(nodes)):
            tail[node] = weights[node] * (tail[node] - centre) / (nodes[node] + tail[node])
        total = 0.0
        for node in range(len(nodes)):
            total += tail[node]
        sums[probe] = total
    return sums
