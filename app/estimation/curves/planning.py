"""The choice among the ways to find a curve."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from app.errors import ProblemError
from app.estimation.curves.direct import COMPLEX_STEP_COST
from app.estimation.curves.interpolation import FIRST_DEGREE
from app.estimation.curves.pencil import Pencil
from app.estimation.curves.sampling import CurveSampler
from app.estimation.goal import Setting
from app.estimation.methods.base import Method
from app.estimation.methods.slq import Slq
from app.linalg.operator import Cost
from app.linalg.spectrum import IndefiniteError

ExactWay = Literal["eigenvalues", "interpolation", "factorizations"]

# Below this, no pilot is run to see whether sampling would be quicker.
_QUICK_SECONDS = 10.0
_PILOT_SHARE = 1 / 16


def choose_way(pencil: Pencil, method: Method, setting: Setting) -> ExactWay | CurveSampler:
    if isinstance(method, Slq) and method.steps == "auto" and method.preconditioner in ("auto", "none"):
        if sampler := _sampler(pencil, method, setting):
            return sampler
        raise ProblemError(
            "method_not_applicable",
            "On a curve, slq needs a Hermitian M and some point at which the matrix is positive definite. Use auto.",
        )
    if method.name not in ("auto", "exact"):
        raise ProblemError(
            "method_not_applicable", "A curve takes auto, exact, or slq without fixed steps or a preconditioner."
        )
    way, seconds = _quickest_exact_way(pencil, method.name == "auto", setting)
    if method.name == "exact" or seconds < _QUICK_SECONDS:
        return way
    brief = replace(setting, pilot_seconds=min(setting.pilot_seconds, _PILOT_SHARE * seconds))
    if sampler := _sampler(pencil, Slq(name="slq"), brief):
        complete = len(sampler.indices) == np.count_nonzero(pencil.scales)
        quicker = seconds > setting.budget.seconds or sampler.expected_seconds(setting) < seconds
        if seconds == np.inf or (complete and quicker):
            return sampler
    return way


def _quickest_exact_way(pencil: Pencil, may_interpolate: bool, setting: Setting) -> tuple[ExactWay, float]:
    """Its time is infinite if it does not fit in memory."""
    one, count = pencil.matrix.formed_cost(), COMPLEX_STEP_COST * len(pencil.shifts)
    costs: dict[ExactWay, Cost] = (
        {"interpolation": Cost(min(count, 3 * FIRST_DEGREE) * one.seconds, one.memory)}
        if may_interpolate
        else {"factorizations": Cost(count * one.seconds, one.memory)}
    )
    costs["eigenvalues"] = pencil.matrix.eigenvalue_cost()
    times = {way: cost.seconds if cost.memory <= setting.budget.memory else np.inf for way, cost in costs.items()}
    return min(times.items(), key=lambda pair: pair[1])


def _sampler(pencil: Pencil, options: Slq, setting: Setting) -> CurveSampler | None:
    with suppress(IndefiniteError):
        if pencil.matrix.is_hermitian:
            return CurveSampler(pencil, options.probes, options.variance_reduction, setting)
    return None
