"""Flatten the largest eigenvalues, found by a randomised Nyström approximation (Frangella, Tropp and Udell 2023).

It needs only products, so it serves AᴴA and unformed matrices too.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from app.linalg import threads
from app.linalg.blocks import padded
from app.linalg.budget import Budget
from app.linalg.dense import FLOP_SECONDS
from app.linalg.operator import Cost, Operator
from app.linalg.positive_form import PositiveForm, measure_noise
from app.linalg.preconditioners.congruence import Congruent
from app.linalg.probes import draw_probes
from app.linalg.types import Array

RANK = 48
# Directions that the approximation gives less than this share of the largest are made of rounding.
_FAINTEST = 1e-13


@dataclass(eq=False)
class _Flattening:
    """I + U·diag(changes)·Uᵀ, for orthonormal U."""

    basis: Array
    changes: Array

    def multiply(self, x: Array) -> Array:
        return np.asarray(x + self.basis @ (self.changes[:, None] * (self.basis.T @ x)))

    multiply_transposed = multiply

    def in_single_precision(self) -> "_Flattening":
        return _Flattening(self.basis.astype(np.float32), self.changes.astype(np.float32))

    @property
    def product_seconds(self) -> float:
        return 12 * FLOP_SECONDS * self.basis.size


def cost(operator: Operator) -> Cost:
    return Cost(4 * RANK * operator.step_seconds + 100 * operator.n * RANK**2 * FLOP_SECONDS, 48 * operator.n * RANK)


def deflate(form: PositiveForm, budget: Budget) -> PositiveForm | None:
    """None if the matrix is seen not to be definite."""
    operator = form.operator
    rank = max(min(RANK, operator.n // 4), 1)

    def multiply(vectors: Array) -> Array:
        budget.check_time()
        return operator.multiply(np.ascontiguousarray(np.pad(vectors, ((0, 0), (0, padded(rank) - rank)))))[:, :rank]

    with threads.blas_threads(cost(operator).seconds / 10):
        start = draw_probes("gaussian", np.random.default_rng(0), operator.n, rank, np.float64)[:, :rank]
        sketch = np.linalg.qr(multiply(start))[0]
        image = multiply(sketch)
        values, vectors = np.linalg.eigh(sketch.T @ image)
        if not values[0] > -_FAINTEST * values[-1] < 0:
            return None
        clear = values > _FAINTEST * values[-1]
        basis, roots, _ = np.linalg.svd(image @ (vectors[:, clear] / np.sqrt(values[clear])), full_matrices=False)
    shrinkage = roots[-1] / roots
    flattened = replace(
        form,
        operator=Congruent(_Flattening(basis, shrinkage - 1), operator, unit_diagonal=False),
        log_factor=form.log_factor - 2 * form.weight * math.fsum(np.log(shrinkage)),
        floor=form.floor * float(shrinkage[0]) ** 2,
        preconditioner="nystrom",
    )
    return measure_noise(flattened)
