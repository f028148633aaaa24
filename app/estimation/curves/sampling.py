"""A whole curve of a Hermitian matrix from one Lanczos run for each probe.

Among the points whose scale has one sign, the matrix is a positive multiple of H + σI with σ ≥ 0, where H is the one
nearest to singular. Shifting H shifts its tridiagonals, so the further points cost no products.
"""

import copy
import math
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from app.errors import ProblemError
from app.estimation.control import Control, moments_of
from app.estimation.curves.pencil import Pencil
from app.estimation.goal import Pilot, Setting
from app.estimation.methods.spectral import run_pilot
from app.estimation.results import Diagnostics
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, Tally
from app.linalg.lanczos import Lanczos, Tridiagonals, deeper
from app.linalg.lanes import LANES
from app.linalg.positive_form import direct_form
from app.linalg.probes import Colours, ProbeLaw, draw_probes
from app.linalg.spectrum import MOST_STEPS, IndefiniteError, Spectrum
from app.linalg.types import EPSILON, Array

_QUADRATURE_SECONDS = 3e-7


class _Point:
    """The matrix factor·(H + shift·I), which changes along the curve at the rate `constant`·itself + `inverse`·I."""

    def __init__(
        self, base: Spectrum, shift: float, factor: float, constant: float, inverse: float, reduce: bool
    ) -> None:
        self._shift, self._spectrum = shift, base.shifted(shift)
        self._offsets = base.n * np.array([math.log(factor), constant])
        self._weights = np.array([1, inverse / factor])
        self._rules = (self._spectrum.rule(0), self._spectrum.rule(-1))
        self._controls = [Control.none()] * 2
        if reduce:
            logs, inverses = self._forms(base.steps)[0]
            self._controls = [
                Control.fit(base, lambda x: np.log(x + shift), logs),
                Control.fit(base, lambda x: 1 / (x + shift), inverses),
            ]
        rounding = self._spectrum.rounding(EPSILON) * np.array([1, 1 / self._spectrum.floor])
        rounding += [control.rounding for control in self._controls]
        self.rounding = rounding * np.abs(self._weights) + 8 * EPSILON * np.abs(self._offsets)

    def _forms(self, steps: Tridiagonals) -> tuple[Array, Array]:
        """zᵀf(H + shift·I)z for f = log and for f = 1/x, and the half-widths of their brackets."""
        centre = self._spectrum.centre
        logs, inverses = (self._spectrum.bracket(steps.shifted(self._shift), rule) for rule in self._rules)
        forms = steps.mass * np.array([logs.middle + math.log(centre), (1 - inverses.middle) / centre])
        return forms, np.array([logs.half_width, inverses.half_width / centre])

    def samples(self, steps: Tridiagonals) -> tuple[Array, Array]:
        """Rows for the value and the slope, and their truncation errors."""
        forms, errors = self._forms(steps)
        forms -= [control.noise(moments_of(steps)) for control in self._controls]
        return self._offsets[:, None] + self._weights[:, None] * forms, np.abs(self._weights) * errors


@dataclass(frozen=True)
class _Side:
    spectrum: Spectrum
    indices: list[int]
    points: list[_Point]
    """The nearest to singular comes first."""


class CurveSampler(Sampler):
    """Its quantities are the values at `indices`, the points shown to be positive definite, then their slopes."""

    def __init__(self, pencil: Pencil, law: ProbeLaw, variance_reduction: bool, setting: Setting) -> None:
        self._law, self._budget, self.takes_colours = law, setting.budget, variance_reduction
        self._share = 1 / 2 if pencil.matrix.is_complex else 1
        signs = (np.flatnonzero(pencil.scales > 0), np.flatnonzero(pencil.scales < 0))
        self._sides = [side for at in signs if (side := _find_side(pencil, at, law, variance_reduction, setting))]
        self.indices = np.array([at for side in self._sides for at in side.indices], int)
        if not self._sides:
            raise IndefiniteError
        self.operator = self._sides[0].spectrum.form.operator
        self.exact_traces = len(self.operator.power_traces())
        self._most_steps = min(self.operator.steps_within(setting.budget.seconds / 8), MOST_STEPS)
        samples = [point.samples(side.spectrum.steps)[0] for side in self._sides for point in side.points]
        self.pilot = Pilot(self._columns(samples).T, LANES * sum(side.spectrum.steps.depth for side in self._sides))

    def _columns(self, of_points: list[Array]) -> Array:
        return np.concatenate(self._share * np.stack(of_points, axis=1))

    def steps_for(self, allowance: float) -> float:
        steps = sum(side.spectrum.depth_for(allowance) for side in self._sides)
        return steps * (1 + len(self.indices) * _QUADRATURE_SECONDS / self.operator.step_seconds)

    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        allowed = iter(allowances.reshape(2, -1).T / self._share)
        found: list[tuple[Array, Array]] = []
        depths = []
        for side in self._sides:
            operator = side.spectrum.form.operator
            lanczos = Lanczos(
                operator,
                draw_probes(self._law, copy.deepcopy(rng), operator.n, count, np.float64, colours),
                self._budget,
            )
            depth = 2
            for point in side.points:
                limits = np.maximum(next(allowed), point.rounding)
                while ((drawn := point.samples(lanczos.extend(depth)))[1] > limits).any() and depth < self._most_steps:
                    depth = deeper(depth)
                if np.isinf(drawn[1]).any():
                    raise ProblemError(
                        "method_not_applicable", "A probe met an eigenvalue that the pilot missed. Use exact."
                    )
                found.append(drawn)
            depths.append(depth)
        return Block(
            values=self._columns([samples for samples, _ in found]).T[:count],
            truncation=self._columns([errors for _, errors in found]),
            rounding=self._columns([point.rounding for side in self._sides for point in side.points]),
            depth=max(depths),
            matvecs=count * sum(depths),
        )

    def diagnostics(self, tally: Tally) -> Diagnostics:
        return Diagnostics()


def _find_side(pencil: Pencil, indices: Array, law: ProbeLaw, reduce: bool, setting: Setting) -> _Side | None:
    """Bisect for the first point, from the singular end, at which a pilot shows the matrix to be positive definite."""
    real = pencil.matrix.for_products().real_form()
    setting.require_blocks(real.n)
    offsets = pencil.shifts[indices] / np.abs(pencil.scales[indices])
    indices, offsets = indices[np.argsort(offsets)], np.sort(offsets)

    @cache
    def survey(at: int) -> Spectrum | None:
        matrix = real.affine(float(np.sign(pencil.scales[indices[at]])), offsets[at])
        with suppress(IndefiniteError):
            form = direct_form(matrix, "none") if matrix.definite_sign > 0 else None
            if form and (spectrum := run_pilot(form, setting, law)).floor:
                return spectrum
        return None

    if not len(indices):
        return None
    first = 0 if survey(0) else bisect_left(range(len(indices)), True, key=lambda at: survey(at) is not None)
    if first == len(indices) or (spectrum := survey(first)) is None:
        return None
    # The positive form divided the matrix by this.
    unit = math.exp(spectrum.form.log_factor / real.n)
    points = []
    for at, offset in zip(indices[first:], offsets[first:], strict=True):
        setting.budget.check_time()
        constant = pencil.scale_rate / pencil.scales[at]
        inverse = pencil.shift_rate - constant * pencil.shifts[at]
        points.append(
            _Point(spectrum, (offset - offsets[first]) / unit, unit * abs(pencil.scales[at]), constant, inverse, reduce)
        )
    return _Side(spectrum, indices[first:].tolist(), points)
