"""A pilot run of Lanczos: where the spectrum of H ends, how it spreads, and how deep a quadrature must go."""

import copy
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.linalg.budget import Budget
from app.linalg.lanczos import Lanczos, Tridiagonals, deeper
from app.linalg.lanes import LANES
from app.linalg.operator import Operator
from app.linalg.positive_form import PositiveForm, SingularError
from app.linalg.probes import ProbeLaw, draw_probes
from app.linalg.quadrature import RULE_ERROR, PowerRule, eigenvalues_above, eigenvalues_below, positive_depth
from app.linalg.types import EPSILON, SINGLE_EPSILON, Array

# An eigenvalue weighs 1 on average over the probes. For 16 of them to show less than this of it takes odds of
# about 1 in 65,000 with signs and a worst-case eigenvector, and far longer odds otherwise.
HIDDEN_EIGENVALUES = 0.05
MOST_STEPS = 100_000
_FLOOR_MARGIN = 0.9
_RITZ_DEPTH = 24
_SMALLEST_SINGLE_PRECISION_ORDER = 128


class IndefiniteError(Exception):
    """The pilot found a negative eigenvalue."""


@dataclass(frozen=True)
class Bracket:
    """Bounds on zᵀf(H)z/‖z‖² for each probe z. `lower` is −∞ where the spectrum has no known floor."""

    lower: Array
    upper: Array
    steps: Tridiagonals

    @property
    def middle(self) -> Array:
        return np.where(np.isfinite(self.lower), (self.lower + self.upper) / 2, self.upper)

    @property
    def half_width(self) -> float:
        """On the scale of tr f(H), averaged over the probes."""
        return float(np.mean(self.steps.mass * np.abs(self.upper - self.lower))) / 2


def resolution(form: PositiveForm, epsilon: float = EPSILON) -> float:
    """Rounding cannot tell a smaller eigenvalue from zero."""
    return 16 * epsilon * form.noise.size + form.noise.fixed


def _suits_single_precision(form: PositiveForm, floor: float) -> bool:
    return form.operator.n >= _SMALLEST_SINGLE_PRECISION_ORDER and floor > 2 * resolution(form, SINGLE_EPSILON)


class Spectrum:
    """What the pilot has shown after `steps`."""

    def __init__(self, form: PositiveForm, steps: Tridiagonals) -> None:
        self.form, self.steps, self.n = form, steps, form.operator.n
        self.proved = form.floor > 16 * resolution(form)
        self.floor: float = _FLOOR_MARGIN * max(form.floor if self.proved else 0.0, _certified_floor(form, steps))
        """0 if a zero or negative eigenvalue has not been ruled out."""
        self.centre: float = max(float(steps.alpha[0].mean()), resolution(form))
        found = self.bracket(steps, self.rule(0))
        self.log_dets = steps.mass * (found.middle + math.log(self.centre))
        """Each probe's estimate of log det H."""
        self.centre *= math.exp(float(found.middle.mean()))
        self.half_width = found.half_width
        self._errors: dict[int, float] = {}

    @cached_property
    def ceiling(self) -> float:
        top = float(self.steps.alpha.max())
        for excess in np.geomspace(1e-2, 1e6, 80):
            if (point := top * (1 + excess)) >= self.form.ceiling:
                break
            if eigenvalues_above(self.steps, point) < HIDDEN_EIGENVALUES:
                return float(point)
        return self.form.ceiling

    def shifted(self, shift: float) -> "Spectrum":
        """What the same pilot shows of H + shift·I, whose Lanczos vectors are those of H."""
        moved = replace(self.form, floor=self.floor + shift, ceiling=self.form.ceiling + shift)
        return Spectrum(moved, self.steps.shifted(shift))

    @cached_property
    def ritz_pairs(self) -> tuple[Array, Array]:
        """The nodes of all the probes' early Gauss rules, and the square roots of their weights."""
        steps = self.steps.leading(_RITZ_DEPTH)
        matrices = np.zeros((len(steps.mass), steps.depth, steps.depth))
        at = np.arange(steps.depth)
        matrices[:, at, at] = steps.alpha.T
        matrices[:, at[1:], at[:-1]] = steps.beta[:-1].T
        values, vectors = np.linalg.eigh(matrices)
        return np.maximum(values.ravel(), self.floor), np.abs(vectors[:, 0].ravel())

    def rule(self, power: float) -> PowerRule:
        return PowerRule.build(power, self.centre, self.floor or resolution(self.form), self.form.ceiling)

    def bracket(self, steps: Tridiagonals, rule: PowerRule) -> Bracket:
        if self.floor:
            lower = rule.lower(steps, self.floor)
            if not np.isnan(lower).any():
                return Bracket(lower, rule.upper(steps), steps)
        # Raising the spectrum clear of rounding, and stopping short of a negative Ritz value, keeps an upper bound.
        raised = steps.shifted(2 * resolution(self.form))
        upper = rule.upper(raised.leading(max(1, positive_depth(raised, resolution(self.form)))))
        return Bracket(np.full_like(upper, -np.inf), upper, steps)

    @cached_property
    def log_scatter(self) -> float:
        """Σ (log λ − mean)², from the curvature of the power mean at 0."""
        power = 0.01
        above, below = (float(self.bracket(self.steps, self.rule(p)).middle.mean()) for p in (power, -power))
        return max(self.n * ((above - below) / power - ((above + below) / 2) ** 2), 0.0)

    @cached_property
    def _inverse_trace(self) -> float:
        return self.n / self.centre * (1 - float(self.bracket(self.steps, self.rule(-1)).upper.mean()))

    def rounding(self, epsilon: float) -> float:
        """An estimate of the rounding error of log det H at this machine precision."""
        in_products = (4 * epsilon * self.form.noise.drift + self.form.noise.fixed) * self._inverse_trace
        return in_products + self.n * (RULE_ERROR + 4 * EPSILON * abs(math.log(self.centre)))

    def allows_single(self, allowance: float) -> bool:
        return _suits_single_precision(self.form, self.floor) and self.rounding(SINGLE_EPSILON) < allowance / 2

    def operator_within(self, allowance: float) -> Operator:
        """H in single precision, if its rounding is a small part of `allowance`."""
        return self.form.operator.single if self.allows_single(allowance) else self.form.operator

    def _error_at(self, depth: int) -> float:
        """The pilot's half-width had it stopped there or, with no floor, how much its upper bound fell afterwards."""
        if depth not in self._errors:
            found = self.bracket(self.steps.leading(depth), self.rule(0))
            self._errors[depth] = found.half_width if self.floor else self.n * float(found.upper.mean())
        return self._errors[depth]

    def depth_for(self, allowance: float) -> int:
        """The depth expected to bring a bracket's half-width under `allowance`."""
        allowance, depth = max(allowance, self.rounding(EPSILON)), self.steps.depth
        if not (self.floor and self.half_width > allowance):
            return bisect_left(range(depth), True, 1, key=lambda shallower: self._error_at(shallower) <= allowance)
        # The half-width falls about geometrically, from the order of n.
        pace = depth / max(math.log(self.n / self.half_width), 1)
        return depth + math.ceil(pace * math.log(self.half_width / allowance))


def _certified_floor(form: PositiveForm, steps: Tridiagonals) -> float:
    low, high = resolution(form), float(steps.alpha.min())
    if not eigenvalues_below(steps, low) < HIDDEN_EIGENVALUES:
        return 0.0
    while high > 1.05 * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if eigenvalues_below(steps, middle) < HIDDEN_EIGENVALUES else (low, middle)
    return low


def survey(
    form: PositiveForm,
    law: ProbeLaw,
    rng: np.random.Generator,
    most_steps: int,
    budget: Budget,
    tolerance: Callable[[float], float],
    *,
    sharp_floor: bool,
) -> Spectrum:
    """Deepen until the spectrum has a floor, and truncation is small beside the probes' scatter or the tolerance.

    With `sharp_floor`, a proved floor does not end the search, for it may lie far below the smallest eigenvalue.
    """

    def deepen(operator: Operator) -> Iterator[Tridiagonals]:
        lanczos = Lanczos(operator, draw_probes(law, copy.deepcopy(rng), operator.n, LANES, operator.dtype), budget)
        depth = min(2, most_steps)
        while True:
            yield lanczos.extend(depth)
            depth = min(deeper(depth), most_steps)

    def finding(steps: Tridiagonals, epsilon: float, least: float) -> Spectrum | None:
        last = steps.depth >= most_steps
        settled = eigenvalues_below(steps, least) < HIDDEN_EIGENVALUES / 10
        if not (last or settled or (form.floor > 0 and not sharp_floor)):
            return None
        spectrum = Spectrum(form, steps)
        estimate = form.weight * float(spectrum.log_dets.mean()) + form.log_factor
        enough = max(float(spectrum.log_dets.std()) / 8, tolerance(estimate) / 2, spectrum.n * 100 * epsilon)
        return spectrum if last or spectrum.half_width <= enough else None

    # Single precision is tried on the chance that the spectrum stays clear of its rounding.
    hoped = max(form.floor, 0.1 * min(form.ceiling, 1) if form.operator.fills_cores else 0)
    if _suits_single_precision(form, hoped) and form.operator.single.dtype == np.float32:
        least = 3 * resolution(form, SINGLE_EPSILON)
        for steps in deepen(form.operator.single):
            if eigenvalues_below(steps, least) == math.inf and not _suits_single_precision(form, form.floor):
                break
            if spectrum := finding(steps, SINGLE_EPSILON, least):
                if spectrum.floor and not _suits_single_precision(form, spectrum.floor):
                    break
                return spectrum
    for steps in deepen(form.operator):
        if eigenvalues_below(steps, resolution(form)) == math.inf:
            _check_semidefinite(form, steps)
            break
        if spectrum := finding(steps, EPSILON, resolution(form)):
            return spectrum
    return Spectrum(form, steps)


def _check_semidefinite(form: PositiveForm, steps: Tridiagonals) -> None:
    """Given a Ritz value at or below zero. AᵀA cannot be indefinite, and its zeros may come of squaring."""
    if form.root is not None:
        return
    if eigenvalues_below(steps, -resolution(form)) == math.inf:
        raise IndefiniteError
    if form.preconditioner == "jacobi":
        raise SingularError
