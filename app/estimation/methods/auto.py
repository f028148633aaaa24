from dataclasses import dataclass, replace
from typing import Literal

from app.errors import ProblemError
from app.estimation.goal import Setting
from app.estimation.methods.base import Method, Plan
from app.estimation.methods.exact import Exact
from app.estimation.methods.power_series import PowerSeries, SeriesSampler
from app.estimation.methods.slq import Slq, SlqSampler
from app.estimation.methods.spectral import find_spectrum
from app.estimation.ratio import sampler_of
from app.estimation.sampler import Sampler
from app.linalg.contraction import NoContractionError
from app.linalg.matrix import Matrix
from app.linalg.operator import Cost
from app.linalg.spectrum import IndefiniteError
from app.matrices.base import Quotient

_QUICK_SECONDS = 0.25
# A pilot may cost this share of the factorisation that it might spare.
_PILOT_SHARE = 0.25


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
        analysis = sum(matrix.analysis_seconds for _, matrix in quotient.terms)
        sampling = None
        if analysis > _QUICK_SECONDS:
            # Predicting a sparse factorisation's cost is itself slow, so quick sampling is taken unexamined.
            sampling = _signed_sampler(quotient, setting, _PILOT_SHARE * analysis)
            if sampling and sampling.seconds < 3 * analysis:
                return _sampled(sampling, f"ordering the factorisation alone would take {analysis:.2g} s")
        cost = sum((matrix.factorization_cost() for _, matrix in quotient.terms), Cost(0, 0))
        if sampling is None and cost.seconds > max(_QUICK_SECONDS, 2 * analysis):
            sampling = _signed_sampler(quotient, setting, _PILOT_SHARE * cost.seconds)
        fits = cost.memory <= setting.budget.memory and cost.seconds <= max(setting.budget.seconds, _QUICK_SECONDS)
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


def _signed_sampler(quotient: Quotient, setting: Setting, pilot_seconds: float) -> _Candidate | None:
    """A sampler that knows the sign, if a pilot of this length finds one."""
    setting = replace(setting, pilot_seconds=min(pilot_seconds, setting.pilot_seconds))
    definite = all(matrix.definite_sign for _, matrix in quotient.terms)
    if not definite and quotient.is_complex:
        return None

    def prepare(matrix: Matrix) -> Sampler:
        if not definite:
            return SeriesSampler(PowerSeries(name="power_series"), matrix, setting)
        spectrum = find_spectrum(matrix, setting, "auto", "rademacher", forms="direct")
        return SlqSampler(Slq(name="slq"), spectrum, setting)

    try:
        sampler = sampler_of(quotient, prepare)
    except (IndefiniteError, NoContractionError, ProblemError):
        # Whatever stops sampling, such as the memory for its blocks, may not stop a closed form.
        return None
    if sampler.unit is None:
        return None
    return _Candidate("slq" if definite else "power_series", sampler, sampler.expected_seconds(setting))
