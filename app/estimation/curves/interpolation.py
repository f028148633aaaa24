"""A whole curve from a few factorisations.

Let the eigenvalues of M lie in the disc with diameter [low, high], and Θ = (M − low·I)/(high − low). Where
a = shift + scale·low and b = shift + scale·high agree in sign, log|det| = n·log|a| + g(u), with u = log(b/a) and
g(u) = log|det(I + (eᵘ − 1)Θ)|. However near ρ comes to 1, g is analytic for |Im u| < π/2, or < π if the eigenvalues
are real, so its Chebyshev coefficients fall at a known rate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from scipy.fft import dct

from app.estimation.curves.direct import COMPLEX_STEP_COST, side_by_side
from app.estimation.curves.pencil import Pencil, Points
from app.linalg.budget import Budget
from app.linalg.determinant import determinant
from app.linalg.explicit import Explicit
from app.linalg.types import EPSILON, Array

FIRST_DEGREE = 12
_LAST_DEGREE = 192
_WIDEST_U = 18.0
_NARROWEST_HALF_RANGE = 0.05
_ENVELOPE_TERMS = 4
_SAFETY = 2.0

# From the values and the slopes, how far each may be wrong.
Tolerances = Callable[[Array, Array], tuple[Array, Array]]


def _disc(matrix: Explicit) -> tuple[float, float]:
    """The ends of a diameter that holds every Gershgorin disc."""
    diagonal = matrix.diagonal
    ends = []
    for norms in matrix.line_norms(1):
        radii = norms - np.abs(diagonal) + np.abs(diagonal.imag)
        ends.append((float((diagonal.real - radii).min()), float((diagonal.real + radii).max())))
    low, high = min(ends, key=lambda pair: pair[1] - pair[0])
    return max(low, matrix.eigenvalue_range[0]), min(high, matrix.eigenvalue_range[1])


@dataclass(frozen=True)
class _Fit:
    """g and dg/dx at the points, with their errors."""

    value: Array
    value_error: Array
    slope: Array
    slope_error: Array

    @classmethod
    def of(cls, at_nodes: Array, noise: float, x: Array, decay: float) -> "_Fit":
        degree = len(at_nodes) - 1
        coefficients = dct(at_nodes, type=1) / degree
        coefficients[[0, -1]] /= 2
        # Carry the last coefficients forward at the slowest rate allowed. Aliasing counts each missing one twice.
        back = np.arange(_ENVELOPE_TERMS)
        envelope = 2 * _SAFETY * float((np.abs(coefficients[degree - back]) * decay**-back).max())
        beyond = np.arange(1, 4 * _LAST_DEGREE)
        missing = envelope * decay**-beyond
        steepness = np.minimum(degree + beyond, 1 / np.sqrt(np.maximum(1 - x[:, None] ** 2, EPSILON))) * (
            degree + beyond
        )
        return cls(
            chebyshev.chebval(x, coefficients),
            np.full(len(x), missing.sum() + 5 * noise),
            chebyshev.chebval(x, chebyshev.chebder(coefficients)),
            steepness @ missing + 5 * degree**2 * noise,
        )


def by_interpolation(pencil: Pencil, points: Points, tolerances: Tolerances, budget: Budget) -> None:
    """Answer the points at which that meets the tolerances for less than it costs to factorise there."""
    matrix = pencil.matrix.formed()
    low, high = _disc(matrix)
    a, b = pencil.shifts + pencil.scales * low, pencil.shifts + pencil.scales * high
    inside = np.flatnonzero((np.abs(np.log(b / a)) < _WIDEST_U) & (low < high))
    if COMPLEX_STEP_COST * len(inside) <= 2 * FIRST_DEGREE:
        return
    a, b = a[inside], b[inside]
    u = np.log(b / a)
    middle, half = (u.max() + u.min()) / 2, max(np.ptp(u) / 2, _NARROWEST_HALF_RANGE)
    strip = (math.pi if matrix.is_hermitian else math.pi / 2) / half
    a_rate, b_rate = ((pencil.shift_rate + pencil.scale_rate * end) / at for end, at in ((low, a), (high, b)))

    def g(x: float) -> tuple[float, float]:
        scale = math.expm1(middle + half * x) / (high - low)
        found = determinant(matrix.affine(scale, 1 - scale * low), budget)
        return found.log_abs, found.rounding

    degree = FIRST_DEGREE
    known = np.array(side_by_side(g, np.cos(np.pi * np.arange(degree + 1) / degree).tolist(), matrix, budget))
    while True:
        fit = _Fit.of(known[:, 0], known[:, 1].max(), (u - middle) / half, strip + math.hypot(1, strip))
        values = matrix.n * np.log(np.abs(a)) + fit.value
        errors = fit.value_error + 8 * EPSILON * np.abs(values - fit.value)
        stretch = (b_rate - a_rate) / half
        slopes, slope_errors = matrix.n * a_rate + fit.slope * stretch, fit.slope_error * np.abs(stretch)
        value_tolerance, slope_tolerance = tolerances(values, slopes)
        good = (errors <= value_tolerance) & (slope_errors <= slope_tolerance)
        signs = np.full(len(a), np.nan) if matrix.is_complex else np.sign(a) ** (matrix.n % 2)
        points.put(inside[good], values[good], errors[good], signs[good])
        points.slope[inside[good]], points.slope_error[inside[good]] = slopes[good], slope_errors[good]
        if COMPLEX_STEP_COST * np.count_nonzero(~good) <= degree or degree >= _LAST_DEGREE:
            return
        between = side_by_side(g, np.cos(np.pi * (np.arange(degree) + 0.5) / degree).tolist(), matrix, budget)
        known, degree = np.insert(known, np.arange(1, degree + 1), between, axis=0), 2 * degree
