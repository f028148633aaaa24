"""The Lanczos recurrence, run on each column of a block at once."""

from dataclasses import dataclass

import numpy as np

from app.linalg.blocks import coefficients, column_dots, combine, zeros_like
from app.linalg.budget import Budget
from app.linalg.operator import Operator
from app.linalg.types import Array


@dataclass(frozen=True)
class Tridiagonals:
    """One for each probe z, in columns. Row j of `beta` couples steps j and j + 1."""

    alpha: Array
    beta: Array
    mass: Array
    """‖z‖²."""

    @property
    def depth(self) -> int:
        return len(self.alpha)

    def shifted(self, shift: float) -> "Tridiagonals":
        return Tridiagonals(self.alpha + shift, self.beta, self.mass)

    def leading(self, depth: int) -> "Tridiagonals":
        return Tridiagonals(self.alpha[:depth], self.beta[:depth], self.mass)


class Lanczos:
    """Keeps two blocks and does not reorthogonalise.

    Lost orthogonality delays convergence but leaves the quadrature bounds valid: the computed recurrence is the
    exact one of a matrix whose eigenvalues lie within rounding of the true ones (Greenbaum 1989).
    """

    def __init__(self, operator: Operator, probes: Array, budget: Budget) -> None:
        """Overwrites `probes`."""
        self._operator, self._budget = operator, budget
        self._current, self._previous = probes, zeros_like(probes)
        self._mass = column_dots(probes, probes)
        # The blocks are never normalised; their lengths enter through the coefficients, which saves a pass.
        self._length = np.sqrt(self._mass)
        self._inverse, self._previous_inverse = 1 / self._length, np.zeros_like(self._mass)
        self._alpha: list[Array] = []
        self._beta: list[Array] = []

    def extend(self, depth: int) -> Tridiagonals:
        while len(self._alpha) < depth:
            self._budget.check_time()
            self._step()
        return Tridiagonals(np.array(self._alpha), np.array(self._beta), self._mass)

    def _step(self) -> None:
        x, y, inverse = self._current, self._previous, self._inverse
        terms = coefficients(x, inverse, 0, -self._length * self._previous_inverse)
        alpha = self._operator.recur(x, y, terms)[0] * inverse
        beta = np.sqrt(combine(x, x, y, coefficients(x, 0, -alpha * inverse, 1))[1])
        # Breakdown means that the quadrature is exact. The column goes on as an uncoupled copy of its first step.
        live = beta > np.finfo(x.dtype).eps * np.abs(alpha)
        beta *= live
        self._alpha.append(np.where(inverse > 0, alpha, self._alpha[0]) if self._alpha else alpha)
        self._beta.append(beta)
        self._current, self._previous, self._length = y, x, beta
        self._inverse, self._previous_inverse = live / (beta + ~live), inverse


def deeper(depth: int) -> int:
    """The next depth at which to look at the quadrature."""
    return depth + 1 + depth // 8
