import math
from itertools import islice
from typing import Literal

import numpy as np

from app.errors import ProblemError
from app.estimation.goal import Pilot, Setting
from app.estimation.methods.base import Depth, SamplingMethod
from app.estimation.results import Coloured, Diagnostics, Evidence
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, Tally
from app.linalg.blocks import column_dots
from app.linalg.contraction import MOST_TERMS, NoContractionError, find_contraction, powers
from app.linalg.lanes import LANES
from app.linalg.matrix import Matrix, affine_traces
from app.linalg.operator import Operator
from app.linalg.probes import Colours, ProbeLaw, draw_probes
from app.linalg.scaling import decouple
from app.linalg.sketches import both_products
from app.linalg.types import EPSILON, SINGLE_EPSILON, Array

_LEAST_POWERS = 8
_SHARE_OF_TAIL = 0.15
# Sixteen probes may show too small a spread.
_FEW_PROBES_MARGIN = 1.2
_PLAIN_DIVERGENCE = 2.0
_MOST_TERMS_REPORTED = 1000


class PowerSeries(SamplingMethod):
    """log det(I + J) = Σ (−1)ᵏ⁺¹ tr(Jᵏ)/k, with Hutchinson's estimate of each trace. `matrix` is the whole I + J.

    It needs the spectral radius of J below 1, whatever the norm, and is fastest when that radius is small.
    """

    name: Literal["power_series"]
    terms: Depth = "auto"
    """Terms of the series; with `roulette`, those that every probe takes."""
    truncation: Literal["adaptive", "roulette"] = "adaptive"
    """`adaptive` stops and bounds the rest; `roulette` (Chen et al. 2019) goes on at random and is unbiased."""
    probes: ProbeLaw = "rademacher"
    """The law of the probe vectors."""
    variance_reduction: bool = True
    """Use exact traces for the first terms and few probes for the last, colour the probes of a sparse matrix, and
    drop entries that a triangular structure makes irrelevant."""

    def sampler(self, matrix: Matrix, setting: Setting) -> Sampler:
        try:
            return SeriesSampler(self, matrix, setting)
        except NoContractionError as error:
            raise _refusal(error) from None


def _refusal(error: NoContractionError) -> ProblemError:
    if error.rate < 0.999:
        return ProblemError(
            "time_limit",
            f"The {error.powers} powers of J = A − I that max_seconds allows do not show that the series converges. "
            "Raise max_seconds, or use exact or slq.",
        )
    size = f"{'about' if error.powers else 'at least'} {error.rate:.3g}" if error.rate < 1e60 else "enormous"
    return ProblemError(
        "series_diverges",
        f"The spectral radius of J = A − I, judged by its powers, is {size}, and the series needs it below 1. "
        'Use exact or slq. If you sent J itself, send {"kind": "affine", "matrix": J, "shift": 1}.',
    )


class SeriesDiagnostics(Diagnostics, Coloured):
    method: Literal["power_series"] = "power_series"
    terms: int
    """The most terms that any probe took."""
    term_sizes: list[float]
    """The estimate of each term (−1)ᵏ⁺¹ tr(Jᵏ)/k, for the first thousand."""
    exact_terms: int
    """How many leading terms are exact."""
    pilot_terms: int
    """How many of the last terms come from the pilot's probes alone. `standard_error` counts their error."""
    convergence_rate: float
    """The factor by which powers of J were seen to shrink; it tends to the spectral radius."""
    spectral_radius_bound: float
    """An upper bound, for J."""
    contraction: Evidence
    """Whether that bound is below 1 by a norm of J, or by probes."""


class SeriesSampler(Sampler):
    """The late terms vary little, so under a tolerance the pilot's few probes may estimate them for all samples."""

    def __init__(self, options: PowerSeries, matrix: Matrix, setting: Setting) -> None:
        self._options, self._budget, self.takes_colours = options, setting.budget, options.variance_reduction
        real, goal = matrix.real_form(), setting.goal
        setting.require_blocks(real.n)
        entries = real.explicit()
        self.operator = real = decouple(entries) if entries and options.variance_reduction else real
        # In a ratio, the colours may be those of another matrix's graph.
        self.sketches = real.can_sketch and not setting.ratio_allows
        self.unit = None if matrix.is_complex else 1
        self._share = matrix.n / real.n
        self._most_terms = min(max(real.steps_within(setting.budget.seconds / 4), _LEAST_POWERS), 10 * MOST_TERMS)
        self._exact = np.array(affine_traces(real, 1, -1) if options.variance_reduction else [])
        self._borrowed, self.exact_traces = np.zeros(0), len(self._exact)
        may_borrow = (options.terms, options.truncation, options.variance_reduction) == ("auto", "adaptive", True)
        may_borrow &= not (goal.samples or setting.ratio_allows)
        wanted = _SHARE_OF_TAIL * float(goal.tolerance(self._terms(self._exact[:, None]).sum())) if may_borrow else 0
        self._survey(setting, wanted)
        if may_borrow:
            self._borrow(float(goal.safe_tolerance(self.pilot)[0]), goal.z)

    def _survey(self, setting: Setting, wanted: float) -> None:
        """Run the pilot until the rest of the series is within `wanted`, if that is not 0."""
        real = self.operator
        most_powers = min(max(real.steps_within(setting.pilot_seconds), _LEAST_POWERS), MOST_TERMS)
        self._sensitivity = 8.0 * real.n
        for single in (True, False) if self.allows_single(wanted) else (False,):
            probes = draw_probes(
                self._options.probes, setting.pilot_rng(), real.n, LANES, np.float32 if single else np.float64
            )
            try:
                found = find_contraction(real, probes, most_powers, wanted / self._share or math.inf, setting.budget)
            except NoContractionError as error:
                # Rounding can make a contraction that is far from normal diverge, but hardly this fast.
                if single and error.powers and error.rate < _PLAIN_DIVERGENCE and error.powers < most_powers:
                    continue
                raise
            # ‖A‖_F·‖A⁻¹‖_F bounds the change in log det for a relative change of 1 in A.
            norms = np.sqrt(found.squares)
            inverse_norm = norms.sum() + norms[-1] * found.radius / (1 - found.radius)
            self._contraction, self._sensitivity = found, 4 * self._share * float((norms[0] + norms[1]) * inverse_norm)
            self._pilot_epsilon = float(np.finfo(probes.dtype).eps)
            if self.allows_single(wanted):
                break
        self.pilot = Pilot(self._terms(found.forms).sum(axis=0), found.forms.size)

    def _borrow(self, tolerance: float, z: float) -> None:
        terms = self._terms(self._contraction.forms)
        if self._share * self._contraction.tails(len(terms))[-1] > 1.5 * _SHARE_OF_TAIL * tolerance:
            return
        errors = _FEW_PROBES_MARGIN * np.cumsum(terms[::-1], axis=0)[::-1].std(axis=1, ddof=1) / math.sqrt(LANES)
        # Some term is always sampled afresh.
        head = max(int(np.count_nonzero(np.maximum.accumulate(errors[::-1]) * z > tolerance / 2)), len(self._exact) + 1)
        if head < len(terms):
            self._borrowed, self.shared_error = terms[head:].mean(axis=1), float(errors[head])

    def _terms(self, forms: Array) -> Array:
        """From zᵀJᵏz, each probe's terms, in rows."""
        traces = forms.copy()
        traces[: len(self._exact)] = self._exact[: len(traces), None]
        k = np.arange(1, len(traces) + 1)
        return np.asarray((self._share * (-1.0) ** (k + 1) / k)[:, None] * traces)

    def steps_for(self, allowance: float) -> int:
        if self._options.terms != "auto":
            return self._options.terms
        if len(self._borrowed):
            return len(self._contraction.forms) - len(self._borrowed)
        if self._options.truncation == "roulette":
            # The random part then adds little to a sample's variance, and little skew.
            allowance = max(allowance, float(self.pilot.spread[0]) / 2)
        allowance = max(allowance, EPSILON * self._sensitivity) / self._share
        return self._contraction.terms_for(allowance, self._most_terms)

    def allows_single(self, allowance: float) -> bool:
        converts = self.operator.explicit() is not None and self.operator.fills_cores
        return converts and SINGLE_EPSILON * self._sensitivity < allowance / 2

    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        allowance = allowances.item()
        operator = self.operator.single if self.allows_single(allowance) else self.operator
        probes = draw_probes(self._options.probes, rng, operator.n, count, operator.dtype, colours)
        head = self.steps_for(allowance)
        lengths = np.full(count, head)
        # Surviving no less often than the powers shrink keeps every reweighted term bounded.
        survival = max(self._contraction.radius, 0.5)
        roulette = self._options.truncation == "roulette"
        if roulette:
            lengths += rng.geometric(1 - survival, count) - 1
        depth = int(lengths.max())
        forms = self._forms(operator, probes, depth, colours)[:, :count]
        k = np.arange(1, depth + 1)[:, None]
        terms = self._terms(forms) * (k <= lengths) / survival ** np.maximum(k - head, 0)
        terms = np.concatenate([terms, np.broadcast_to(self._borrowed[:, None], (len(self._borrowed), count))])
        epsilon = float(np.finfo(operator.dtype).eps)
        return Block(
            values=terms.sum(axis=0)[:, None],
            truncation=0.0 if roulette else self._share * self._contraction.tails(len(terms))[-1],
            rounding=max(epsilon, self._pilot_epsilon if len(self._borrowed) else 0) * self._sensitivity,
            depth=len(terms),
            matvecs=count * depth,
            parts=terms[:_MOST_TERMS_REPORTED].sum(axis=1),
        )

    def _forms(self, operator: Operator, probes: Array, depth: int, colours: Colours | None) -> Array:
        """zᵀJᵏz from k = 1."""
        left, right, forms = probes, probes, []
        if colours and self.sketches and depth > 1 and (matrix := operator.explicit()):
            right, left = both_products(matrix.entries, probes, colours)
            right -= probes
            left -= probes
            forms = [column_dots(probes, right), column_dots(left, right)]
        images = islice(powers(operator, right, -1, self._budget), depth - len(forms))
        return np.array(forms + [column_dots(left, image) for image, _ in images])

    def diagnostics(self, tally: Tally) -> SeriesDiagnostics:
        return SeriesDiagnostics(
            terms=tally.depth,
            term_sizes=(tally.parts / tally.count).tolist(),
            exact_terms=min(len(self._exact), tally.depth),
            pilot_terms=len(self._borrowed),
            convergence_rate=self._contraction.rate,
            spectral_radius_bound=self._contraction.radius,
            contraction="proved" if self._contraction.proved else "estimated",
        )
