"""One determinant: its request, its result, and the path between them."""

import cmath
import math
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from app.estimation.bounds import Bounds, find_bounds
from app.estimation.goal import Setting
from app.estimation.methods import MethodDiagnostics, MethodSpec
from app.estimation.methods.auto import Auto
from app.estimation.methods.base import Method, Plan
from app.estimation.methods.exact import ExactDiagnostics
from app.estimation.request import JobRequest, Report
from app.estimation.results import Interval, Result, SampleTrace
from app.estimation.runner import BELOW_ROUNDING, Run
from app.linalg.matrix import SINGULAR, Determinant
from app.linalg.positive_form import SingularError
from app.matrices import QuotientSpec
from app.matrices.base import Quotient, Sources

_LOG_FLOAT_RANGE = (math.log(np.finfo(float).tiny), math.log(np.finfo(float).max))


class DeterminantResult(Result):
    log_abs_det: float | None
    """The estimate of log|det A|; null for a singular matrix."""
    sign: int | None
    """−1, 0 or 1; null if the method cannot know it, or for a nonsingular complex matrix."""
    phase: float | None
    """For a complex matrix, in radians; null if the method cannot know it."""
    determinant: float | None
    """The absolute value if `sign` is null; null outside the range of floats."""
    determinant_standard_error: float | None
    """The sampling error of `determinant`."""
    standard_error: float | None
    """The sampling error of `log_abs_det`; 0 for exact methods, null where undefined."""
    truncation_error: float | None
    """A bound on the error from finite depth; null if there is none."""
    rounding_error: float | None
    """An estimate of the error from floating-point arithmetic."""
    interval: Interval
    """For `log_abs_det`."""
    bounds: Bounds | None
    """Null unless asked for."""
    diagnostics: MethodDiagnostics | None
    """Null if a sampling method found the matrix singular."""
    sample_trace: SampleTrace | None
    """Null for exact methods."""


class DeterminantRequest(JobRequest):
    matrix: QuotientSpec = Field(examples=[[[2, 1], [1, 3]]])
    """A list of rows, or an object with a `kind`."""
    method: MethodSpec = Field(default_factory=lambda: Auto(name="auto"))
    """A name, or an object with a `name` and options. The default is `auto`."""
    bounds: bool = False
    """Add Hadamard's and Jensen's upper bounds to the result."""

    @model_validator(mode="after")
    def _bounds_apply(self) -> Self:
        if self.bounds and self.matrix.kind == "ratio":
            raise ValueError("a ratio has no upper bounds; leave out bounds")
        return self

    def run(self, sources: Sources, report: Report) -> DeterminantResult:
        setting = Setting.of(self, sources.budget)
        # The bounds, unlike the determinant, differ between similar matrices.
        quotient = self.matrix.quotient(sources, similar=not self.bounds)
        bounds = find_bounds(quotient.terms[0][1].formed(), setting) if self.bounds else None
        return estimate(quotient, self.method, setting, report, bounds)


def estimate(
    quotient: Quotient, method: Method, setting: Setting, report: Report, bounds: Bounds | None = None
) -> DeterminantResult:
    # In a ratio, renumbering would give the terms different probes.
    if len(quotient.terms) == 1:
        quotient = Quotient([(1, quotient.terms[0][1].renumbered())])
    try:
        plan = method.plan(quotient, setting)
    except SingularError:
        plan = Plan(method.name, SINGULAR)

    def result(fields: dict[str, Any], unit: complex | None) -> DeterminantResult:
        if fields["diagnostics"]:
            fields["diagnostics"].plan = plan.reason
        plain = _plain_scale(fields["log_abs_det"], fields["standard_error"], unit, quotient.is_complex)
        return DeterminantResult(method=plan.method, n=quotient.n, bounds=bounds, **fields, **plain)

    if isinstance(plan.work, Determinant):
        return result(_exact_fields(plan.work, plan.method, setting), plan.work.unit)
    run = Run(plan.work, setting)
    run.finish(lambda: report(result(_sampled_fields(run), run.sampler.unit)))
    return result(_sampled_fields(run), run.sampler.unit)


def _exact_fields(found: Determinant, method: str, setting: Setting) -> dict[str, Any]:
    goal, value = setting.goal, found.log_abs
    converged = not found.unit or goal.samples is not None or bool(found.rounding <= goal.tolerance(value))
    return {
        "log_abs_det": value,
        "standard_error": 0.0,
        "truncation_error": 0.0,
        "rounding_error": found.rounding,
        "interval": Interval(low=value - found.rounding, high=value + found.rounding, confidence=goal.confidence),
        "converged": converged,
        "stop_reason": "exact" if found.unit else "singular",
        "samples": 0,
        "matvecs": 0,
        "seconds": setting.budget.elapsed,
        "seed": goal.seed,
        "warnings": [] if converged else [BELOW_ROUNDING],
        "diagnostics": ExactDiagnostics(reciprocal_condition=found.rcond) if method == "exact" else None,
        "sample_trace": None,
    }


def _sampled_fields(run: Run) -> dict[str, Any]:
    summary = run.summary()
    return run.common_fields(summary) | {
        "log_abs_det": summary.estimate[0],
        "standard_error": summary.standard_error[0],
        "truncation_error": summary.truncation[0],
        "rounding_error": summary.rounding[0],
        "interval": Interval(low=summary.low[0], high=summary.high[0], confidence=run.goal.confidence),
        "diagnostics": run.sampler.diagnostics(run.tally),
        "sample_trace": run.trace(0),
    }


def _plain_scale(log_abs: float, standard_error: float, unit: complex | None, is_complex: bool) -> dict[str, Any]:
    if unit == 0:
        return {"sign": 0, "phase": None, "determinant": 0.0, "determinant_standard_error": 0.0}
    sign = None if unit is None or is_complex else round(unit.real)
    size = math.exp(log_abs) if _LOG_FLOAT_RANGE[0] < log_abs < _LOG_FLOAT_RANGE[1] else math.nan
    return {
        "sign": sign,
        "phase": cmath.phase(unit) if is_complex and unit is not None else None,
        "determinant": (sign or 1) * size,
        "determinant_standard_error": size * standard_error,
    }
