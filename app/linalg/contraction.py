"""Whether the powers of J = A − I die out, and a bound on the traces that a truncated series leaves out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.linalg.blocks import coefficients, column_dots, zeros_like
from app.linalg.budget import Budget
from app.linalg.lanczos import deeper
from app.linalg.matrix import affine_traces
from app.linalg.operator import Operator
from app.linalg.spectrum import HIDDEN_EIGENVALUES
from app.linalg.types import EPSILON, Array

MOST_TERMS = 30_000
# Powers that grow this much past J itself would leave no correct digit, even if they shrank again.
_HOPELESS_GROWTH = 1e16


class NoContractionError(Exception):
    def __init__(self, rate: float, powers: int) -> None:
        self.rate, self.powers = rate, powers


def powers(operator: Operator, probes: Array, shift: float, budget: Budget) -> Iterator[tuple[Array, Array]]:
    """For k = 1, 2, …: the block MᵏZ, which the next step may overwrite, and its squared lengths. M = A + shift·I."""
    spare = [zeros_like(probes) for _ in range(2)]
    terms = coefficients(probes, 1, shift, 0)
    current = probes
    while True:
        budget.check_time()
        squares = operator.recur(current, spare[0], terms)[1]
        current = spare[0]
        yield current, squares
        spare.reverse()


def _radius_by_norm(operator: Operator) -> float:
    """min(‖J‖₁, ‖J‖∞), which the spectral radius cannot exceed."""
    if (matrix := operator.explicit()) is None:
        return math.inf
    if matrix.can_sketch and min(np.abs(line).sum() for line in (matrix.entries[0, 1:], matrix.entries[1:, 0])) >= 1:
        return math.inf
    change = np.abs(matrix.diagonal - 1) - np.abs(matrix.diagonal)
    return min(float((norms + change).max()) for norms in matrix.line_norms(1)) + 4 * EPSILON


@dataclass(frozen=True)
class Contraction:
    radius: float
    """An upper bound on the spectral radius of J, below 1."""
    proved: bool
    squares: Array
    """Upper bounds on ‖Jᵐ‖²_F, from m = 0."""
    forms: Array
    """zᵀJᵏz, from k = 1, with a column for each pilot probe."""
    rate: float
    """The factor by which the last powers shrank."""

    def tails(self, most: int) -> Array:
        """For K = 0 … most, a bound on Σ |tr Jᵏ|/k over k > K, by Schur's inequality Σ|λ|²ᵐ ≤ ‖Jᵐ‖²_F."""
        last = max(most, 2 * len(self.squares))
        k = np.arange(last + 1)
        logs = np.full(last + 1, np.inf)
        logs[: 2 * len(self.squares) : 2] = np.log(np.maximum(self.squares, 1e-300))
        # By Cauchy and Schwarz, each odd power lies between its neighbours.
        logs[1:-1:2] = (logs[:-2:2] + logs[2::2]) / 2
        decay = k * math.log(max(self.radius, 1e-150))
        sizes = np.exp(np.minimum.accumulate(logs - decay) + decay)[1:] / k[1:]
        beyond = sizes[-1] * self.radius / (1 - self.radius)
        return np.cumsum(np.append(sizes, beyond)[::-1])[::-1][: most + 1]

    def terms_for(self, allowance: float, most: int) -> int:
        terms = min(2 * len(self.squares), most)
        while (tails := self.tails(terms))[-1] > allowance and terms < most:
            terms = min(2 * terms, most)
        return max(1, min(int(np.count_nonzero(tails > allowance)), most))


def find_contraction(matrix: Operator, probes: Array, most_powers: int, tail: float, budget: Budget) -> Contraction:
    """Take powers, in the probes' precision, until they are small and the rest of the series is within `tail`.

    Any eigenvalue λ keeps the mean of ‖Jᵐz‖² above |λ|²ᵐ, whatever the norm.
    """
    radius = _radius_by_norm(matrix)
    proved = radius < 1
    _refuse_by_traces(matrix)
    means, bounds, forms, next_look = [float(matrix.n)], [float(matrix.n)], [], 1
    operator = matrix.single if probes.dtype == np.float32 else matrix
    for power, (image, squares) in enumerate(powers(operator, probes, -1, budget), 1):
        mean = float(squares.mean())
        means.append(mean)
        bounds.append(mean + 5 * float(squares.std()) / math.sqrt(len(squares)))
        forms.append(column_dots(probes, image))
        radius = min(radius, (mean / HIDDEN_EIGENVALUES) ** (0.5 / power))
        rate = (mean / means[power // 2]) ** (0.5 / (power - power // 2)) if mean else 0.0
        exploded = not mean <= min(_HOPELESS_GROWTH**2 * max(means[:2]), 1e140)
        if exploded or (power >= most_powers and not radius < 1):
            raise NoContractionError(rate, power)
        if power >= most_powers or (power >= next_look and mean <= (1e-2 * means[1] if proved else 1e-4)):
            found = Contraction(radius, proved, np.array(bounds), np.array(forms), rate)
            if power >= most_powers or not mean or found.tails(power)[-1] <= tail:
                break
            next_look = deeper(power)
    return found


def _refuse_by_traces(matrix: Operator) -> None:
    for power, trace in enumerate(affine_traces(matrix, 1, -1), 1):
        if not abs(trace) < matrix.n:
            raise NoContractionError((abs(trace) / matrix.n) ** (1 / power), 0)
