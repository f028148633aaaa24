"""A curve's request and result."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from app.estimation.curves.direct import by_eigenvalues, by_factorizing
from app.estimation.curves.interpolation import by_interpolation
from app.estimation.curves.pencil import Pencil, Points
from app.estimation.curves.planning import ExactWay, choose_way
from app.estimation.curves.sampling import CurveSampler
from app.estimation.goal import Goal, Setting
from app.estimation.methods import MethodSpec
from app.estimation.methods.auto import Auto
from app.estimation.probing import with_probing
from app.estimation.request import JobRequest, Report
from app.estimation.results import Coloured, Columns, Notice, Result
from app.estimation.runner import BELOW_ROUNDING, OUT_OF_TIME, Run
from app.linalg.budget import OutOfTimeError
from app.linalg.matrix import ONE
from app.linalg.types import EPSILON, Array
from app.matrices import MatrixSpec
from app.matrices.arrays import Numbers
from app.matrices.base import Sources

MOST_POINTS = 10_000
# Where a sampled slope passes through zero, its tolerance is taken relative to this share of the steepest.
_FLATTEST_SLOPE = 0.01

_NOT_DEFINITE = Notice(
    code="not_definite",
    message="slq could not show the matrix to be positive definite at some points, which are null. Use exact for them.",
)


class CurveResult(Columns, Coloured, Result):
    """A singular point has sign 0 and nulls. `method` is `exact`, `interpolation` or `slq`."""

    rho: list[float] | None
    """As in the request."""
    shift: list[float] | None
    """As in the request."""
    derivative: list[float | None]
    """Of `log_abs_det`, with respect to ρ or s."""
    derivative_error: list[float | None]
    """The half-width of the derivative's interval."""


class _SampledGoal(Goal):
    """The first half of the quantities are values, and the second half their slopes."""

    default_tolerance: ClassVar[tuple[float, float]] = (0.1, 0.0)
    derivative_rtol: float

    def tolerance(self, estimate: Array | float) -> Array:
        values, slopes = np.abs(np.reshape(estimate, (2, -1)))
        floored = np.maximum(slopes, _FLATTEST_SLOPE * slopes.max())
        return np.concatenate([super().tolerance(values), self.derivative_rtol * floored])


class CurveRequest(JobRequest):
    matrix: MatrixSpec = Field(examples=[[[0, 1], [1, 0]]])
    """M: a list of rows, or an object with a `kind`."""
    rho: Numbers | None = Field(None, examples=[[0.1, 0.5, 0.9]])
    """The values of ρ in I − ρM."""
    shift: Numbers | None = None
    """The values of s in M + sI."""
    method: MethodSpec = Field(default_factory=lambda: Auto(name="auto"))
    """`auto`; `exact`, which never interpolates; or `slq`, for a Hermitian M."""
    derivative_rtol: float = Field(0.01, gt=0)
    """The derivative's relative tolerance."""

    default_tolerance: ClassVar[tuple[float, float]] = _SampledGoal.default_tolerance

    @model_validator(mode="after")
    def _one_parameter(self) -> Self:
        given = [values for values in (self.rho, self.shift) if values is not None]
        if len(given) != 1 or not 0 < len(given[0]) <= MOST_POINTS:
            raise ValueError(f"give either rho or shift, as a list of 1 to {MOST_POINTS} numbers")
        return self

    def run(self, sources: Sources, report: Report) -> CurveResult:
        matrix = self.matrix.build(sources, similar=True).renumbered()
        pencil = (
            Pencil.over_shift(matrix, np.asarray(self.shift)) if self.rho is None else Pencil.over_rho(matrix, self.rho)
        )
        shared = {name: getattr(self, name) for name in _SampledGoal.model_fields}
        setting = Setting.of(_SampledGoal(**shared | {"trace_points": 0}), sources.budget)
        way = choose_way(pencil, self.method, setting)
        return self._solve(pencil, way, setting) if isinstance(way, str) else self._sample(pencil, way, setting, report)

    def _solve(self, pencil: Pencil, way: ExactWay, setting: Setting) -> CurveResult:
        points, budget = Points(len(pencil.shifts)), setting.budget
        method, timed_out = "exact", False
        try:
            if way == "eigenvalues":
                by_eigenvalues(pencil, points, budget)
            elif way == "interpolation":
                by_interpolation(pencil, points, self._tolerances, budget)
                method = "interpolation" if len(points.unanswered) < len(pencil.shifts) else method
            if len(points.unanswered):
                by_factorizing(pencil, points, points.unanswered, budget)
        except OutOfTimeError:
            if len(points.unanswered) == len(pencil.shifts):
                raise
            timed_out = True
        met = not ((points.high - points.low) / 2 > self.tolerance(points.value)).any()
        fields = {
            "converged": met and not timed_out,
            "stop_reason": "time" if timed_out else "exact" if method == "exact" else "tolerance",
            "samples": 0,
            "matvecs": 0,
            "seconds": budget.elapsed,
            "seed": self.seed,
            "warnings": [OUT_OF_TIME] if timed_out else [] if met else [BELOW_ROUNDING],
        }
        return self._result(pencil, points, method, fields)

    def _tolerances(self, values: Array, slopes: Array) -> tuple[Array, Array]:
        return self.tolerance(values), self.derivative_rtol * np.abs(slopes)

    def _sample(self, pencil: Pencil, sampler: CurveSampler, setting: Setting, report: Report) -> CurveResult:
        run, at, matrix = Run(with_probing(sampler, setting), setting), sampler.indices, pencil.matrix

        def result() -> CurveResult:
            summary, points = run.summary(), Points(len(pencil.shifts))
            points.value[at], points.slope[at] = summary.estimate.reshape(2, -1)
            points.low[at], points.high[at] = summary.low[: len(at)], summary.high[: len(at)]
            points.standard_error[at], points.slope_error[at] = (
                summary.standard_error[: len(at)],
                summary.half_width[len(at) :],
            )
            points.sign[at] = np.nan if matrix.is_complex else 1
            real = matrix.for_products().real_form()
            for identity in np.flatnonzero(pencil.scales == 0).tolist():
                slope = -matrix.n / real.n * next(iter(real.power_traces()), np.nan)
                points.put_exact(identity, ONE, slope, 8 * EPSILON * matrix.n * abs(slope), matrix.is_complex)
            fields = run.common_fields(summary)
            fields["colours"] = run.sampler.draws_per_sample
            if len(points.unanswered):
                fields |= {"converged": False, "warnings": [*fields["warnings"], _NOT_DEFINITE]}
            return self._result(pencil, points, "slq", fields)

        run.finish(lambda: report(result()))
        return result()

    def _result(self, pencil: Pencil, points: Points, method: str, fields: dict[str, Any]) -> CurveResult:
        columns = (points.value, points.sign, points.standard_error, points.low, points.high)
        return CurveResult(
            method=method,
            n=pencil.matrix.n,
            rho=None if self.rho is None else self.rho.tolist(),
            shift=None if self.shift is None else self.shift.tolist(),
            derivative=points.slope.tolist(),
            derivative_error=points.slope_error.tolist(),
            **Columns.fields_from(*columns, self.confidence),
            **fields,
        )
