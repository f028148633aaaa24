import math
from dataclasses import dataclass, replace
from typing import Literal

from app.errors import ProblemError
from app.estimation.goal import Setting
from app.estimation.methods.base import Method, Plan
from app.estimation.methods.exact import Exact
from app.estimation.methods.power_series import PowerSeries, SeriesSampler
from app.estimation.methods.slq import Slq
from app.estimation.ratio import sampler_of
from app.estimation.sampler import LEAST_DRAWS, Sampler
from app.linalg.contraction import NoContractionError
from app.linalg.lanes import LANES
from app.linalg.matrix import Matrix
from app.linalg.operator import Cost
from app.linalg.positive_form import condition_bound
from app.linalg.spectrum import IndefiniteError
from app.matrices.base import Quotient

_QUICK_SECONDS = 0.25
# A pilot may cost this share of the factorisation that it might spare.
_PILOT_SHARE = 0.25
# Ordering and factorising take at least this many times as long as ordering.
_LEAST_WITH_ANALYSIS = 2
# Before the ordering is known, the factorisation is taken to cost at most this many times as much.
_FIRST_TRY = 16
_SHALLOWEST = 4


@dataclass(frozen=True)
class _Candidate:
    method: str
    sampler: Sampler
    seconds: float


class Auto(Method):
    """The cheapest plan that meets the accuracy, and exact whenever that takes under about a quarter of a second.

    It gives up the sign only when no plan that finds it fits the limits.
    """

    name: Literal["auto"]

    def plan(self, quotient: Quotient, setting: Setting) -> Plan:
        matrices = [matrix for _, matrix in quotient.terms]
        analysis, sampling, tried_within = sum(matrix.analysis_seconds for matrix in matrices), None, 0.0
        # Predicting a sparse factorisation's cost is itself slow, so if a guess at it is dear, sampling is tried first.
        if analysis > _QUICK_SECONDS / _FIRST_TRY:
            guess = sum(matrix.guessed_seconds() for matrix in matrices)
            if _may_beat(guess, matrices, setting):
                tried_within = min(guess, _FIRST_TRY * analysis)
                sampling = _signed_sampler(quotient, setting, tried_within)
            if sampling and sampling.seconds < max(_LEAST_WITH_ANALYSIS * analysis, tried_within / 4):
                return _sampled(sampling, f"factorising about {guess:.2g} s, by the width of the matrix's graph")
        cost = sum((matrix.factorization_cost() for matrix in matrices), Cost(0, 0))
        fits = cost.memory <= setting.budget.memory and cost.seconds <= max(setting.budget.seconds, _QUICK_SECONDS)
        rival = cost.seconds if fits else math.inf
        if (
            (sampling is None or sampling.seconds > _FIRST_TRY * tried_within)
            and rival > 2 * tried_within
            and _may_beat(rival, matrices, setting)
        ):
            sampling = _signed_sampler(quotient, setting, rival)
        if fits and (sampling is None or cost.seconds <= sampling.seconds):
            beside = f", and sampling {sampling.seconds:.2g} s" if sampling else ""
            reason = f"Factorising should take {cost.seconds:.2g} s{beside}."
            return replace(Exact(name="exact").plan(quotient, setting), reason=reason)
        if sampling:
            return _sampled(sampling, f"factorising {cost.seconds:.2g} s" if fits else "factorising exceeds the limits")
        return replace(
            Slq(name="slq").plan(quotient, setting), reason="Factorising exceeds the limits on time or memory."
        )


def _sampled(candidate: _Candidate, alternative: str) -> Plan:
    return Plan(candidate.method, candidate.sampler, f"Sampling should take {candidate.seconds:.2g} s; {alternative}.")


def _may_beat(seconds: float, matrices: list[Matrix], setting: Setting) -> bool:
    """Whether the shortest plausible sampling job would end well before a factorisation of this length."""
    if seconds <= _QUICK_SECONDS:
        return False
    steps = sum(_least_depth(matrix, setting) * matrix.step_seconds / 2 for matrix in matrices)
    return (1 + _PILOT_SHARE) * (LANES + LEAST_DRAWS) * steps < seconds


def _least_depth(matrix: Matrix, setting: Setting) -> float:
    """Gauss's rule for the log errs by about n/depth² until the depth resolves the least eigenvalue.

    A preconditioner may halve that work.
    """
    if not (matrix.graph() and matrix.definite_sign):
        return _SHALLOWEST
    reach = math.sqrt(matrix.n / max(float(setting.goal.tolerance(matrix.n)), 1e-100))
    return max(min(math.sqrt(condition_bound(matrix)), reach, 200) / 4, _SHALLOWEST)


def _signed_sampler(quotient: Quotient, setting: Setting, rival_seconds: float) -> _Candidate | None:
    """A sampler that knows the sign, if a pilot that is short beside the rival finds one."""
    pilot_seconds = min(_PILOT_SHARE * rival_seconds, setting.pilot_seconds)
    setting = replace(setting, pilot_seconds=pilot_seconds, rival_seconds=rival_seconds)
    definite = all(matrix.definite_sign for _, matrix in quotient.terms)
    if not definite and quotient.is_complex:
        return None

    def prepare(matrix: Matrix, setting: Setting) -> Sampler:
        if definite:
            return Slq(name="slq").search(setting).direct(matrix)
        return SeriesSampler(PowerSeries(name="power_series"), matrix, setting)

    try:
        sampler = sampler_of(quotient, prepare, setting)
    except (IndefiniteError, NoContractionError, ProblemError):
        # Whatever stops sampling, such as the memory for its blocks, may not stop a closed form.
        return None
    if sampler.unit is None:
        return None
    return _Candidate("slq" if definite else "power_series", sampler, sampler.expected_seconds(setting))
