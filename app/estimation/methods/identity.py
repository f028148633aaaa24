"""Determinants as expectations (Sohl-Dickstein 2020), in stages.

With B = Hᵖᐟ² and s on the unit sphere, E‖Bs‖⁻ⁿ = 1/det B, and ‖Bs‖² = sᵀHᵖs is a Lanczos quadrature. A small |p|
makes the weights nearly equal. The product of K independent means, with K·|p| fixed, is then an unbiased estimate
of 1/|det A| for p > 0 and of |det A| for p < 0.
"""

import math
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from app.estimation.goal import Pilot, Setting
from app.estimation.methods.base import LARGEST_DEPTH, Depth, SamplingMethod
from app.estimation.methods.preconditioning import PreconditionerChoice, Search
from app.estimation.methods.spectral import SpectralDiagnostics, SpectralSampler
from app.estimation.results import Notice
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, Tally
from app.estimation.weights import Tails, WeightTally
from app.linalg.blocks import column_dots, padded
from app.linalg.dense import DenseMatrix
from app.linalg.lanes import LANES
from app.linalg.matrix import Matrix
from app.linalg.operator import Operator
from app.linalg.probes import Colours, draw_probes
from app.linalg.spectrum import Spectrum, resolution
from app.linalg.types import EPSILON, Array

_STAGE_VARIANCE = 0.1
# No eigenvalue of B² lies further than this below the geometric mean, in logs, so weights have four moments.
_STAGE_REACH = 0.25
_LARGEST_INVERTED = 2048


class Identity(SamplingMethod):
    stages: Depth = "auto"
    """How many factors to estimate separately. 1 is the published formula, whose weights are heavy-tailed."""
    preconditioner: PreconditionerChoice = "auto"
    """`auto` tries those that may pay, and keeps the best; with one stage, it means none."""

    direction: ClassVar[int] = 1
    """The sign of p."""
    shares_probes: ClassVar[bool] = False

    @property
    def is_published(self) -> bool:
        return self.stages == 1 and self.preconditioner in ("auto", "none")

    def sampler(self, matrix: Matrix, setting: Setting) -> Sampler:
        preconditioner = "none" if self.is_published else self.preconditioner
        search = Search(partial(self._make, setting), setting, preconditioner, "sphere", needs="scatter")
        return search.gram(matrix) if self.stages == 1 else search.either(matrix)

    def _make(self, setting: Setting, spectrum: Spectrum) -> "IdentitySampler":
        return IdentitySampler(self.name, self, spectrum, setting)


class IdentityDiagnostics(SpectralDiagnostics):
    method: Literal["sphere", "inverse_sphere", "importance"]
    """The identity that ran."""
    stages: int
    """Draws in one sample."""
    steps: int
    """The most Lanczos steps that any draw took."""
    effective_sample_size: float
    """Of one stage's weights, on average."""
    tail_index: float | None
    """Hill's estimate of Pareto's k. From 0.5 up, the variance is infinite."""
    log_weight_variance: float | None
    """Of one stage, judged from the upper half of its weights."""
    weights_trusted: bool
    """If not, the interval is the one-sided one of Markov's inequality."""


class IdentitySampler(SpectralSampler):
    def __init__(self, name: str, options: Identity, spectrum: Spectrum, setting: Setting) -> None:
        super().__init__(spectrum, setting)
        self._name = name
        weight = self.form.weight
        edge = spectrum.ceiling if options.direction < 0 else spectrum.floor or resolution(self.form)
        reach = abs(math.log(edge / spectrum.centre))
        enough = 2 * weight * max(math.sqrt(spectrum.log_scatter / (2 * _STAGE_VARIANCE)), reach / _STAGE_REACH)
        self.draws_per_sample = stages = _round_up(enough) if options.stages == "auto" else options.stages
        self.power = options.direction * (1.0 if stages == 1 else 2 * weight / stages)
        self.tails: Tails = "heavy" if not spectrum.floor else "light" if stages >= enough else "unknown"
        self.log_least_length = -abs(self.power) * reach / 2
        self.log_cap = -spectrum.n * self.log_least_length
        self._rule = spectrum.rule(self.power)
        self._factor = -2 * weight / (stages * self.power)
        self._offset = self.form.log_factor + weight * spectrum.n * math.log(spectrum.centre)
        spread = weight * math.sqrt(2 * spectrum.log_scatter / stages)
        # The pilot drew no weights, so two points stand in for samples with the predicted mean and spread.
        self.pilot = Pilot(self._offset + np.array([-spread, spread]) / math.sqrt(2), self.pilot_matvecs)
        self._root = self._explicit_root() if stages == 1 and self.form.preconditioner != "nystrom" else None

    def _explicit_root(self) -> Operator | None:
        """With one stage B is A or its inverse, and a single product gives ‖Bs‖."""
        root = self.form.root
        if root is None or self.power > 0:
            return root
        if isinstance(root, DenseMatrix) and root.n <= _LARGEST_INVERTED and self.spectrum.floor:
            return DenseMatrix(np.linalg.inv(root.entries))
        return None

    def log_weights(self, rng: np.random.Generator, log_lengths: Array) -> Array:
        """From log‖Bs‖, weights whose mean is 1/det B."""
        return -self.spectrum.n * log_lengths

    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        allowance = allowances.item()
        draws, width = count * self.draws_per_sample, self.operator.block_width
        pieces = [self._lengths(rng, min(width, draws - done), allowance) for done in range(0, draws, width)]
        lengths, errors, depths, epsilons = zip(*pieces, strict=True)
        logs = self.log_weights(rng, np.concatenate(lengths))
        truncation = float(np.mean(np.concatenate(errors)))
        if 0 < truncation < math.inf:
            # Heavier draws move the mean more.
            truncation = max(truncation, float(np.average(np.concatenate(errors), weights=np.exp(logs - logs.max()))))
        products = 1 if self._root else self.form.products_per_step
        return Block(
            values=logs.reshape(count, -1),
            truncation=abs(self._factor) * self.draws_per_sample * self.spectrum.n * truncation,
            rounding=self.rounding(max(epsilons)),
            depth=max(depths),
            matvecs=products * sum(len(piece) * depth for piece, depth in zip(lengths, depths, strict=True)),
        )

    def _lengths(self, rng: np.random.Generator, count: int, allowance: float) -> tuple[Array, Array, int, float]:
        """log‖Bs‖ for `count` draws, the truncation error of each, and the depth and precision used."""
        if self._root is not None:
            self.budget.check_time()
            probes = draw_probes("gaussian", rng, self.operator.n, count, np.float64)
            images = self._root.multiply(probes)
            lengths = (
                np.log(column_dots(images, images) / (column_dots(probes, probes) * self.spectrum.centre**self.power))
                / 2
            )
            return lengths[:count], np.zeros(count), 1, EPSILON
        found, epsilon = self.quadrature(rng, "gaussian", count, self._rule, allowance)
        at_upper, at_lower = (np.log1p(self.power * bound[:count]) / 2 for bound in (found.upper, found.lower))
        if not np.isfinite(at_lower).all():
            return at_upper, np.full(count, np.inf), found.steps.depth, epsilon
        return (at_upper + at_lower) / 2, np.abs(at_upper - at_lower) / 2, found.steps.depth, epsilon

    def new_tally(self) -> WeightTally:
        return WeightTally(self.draws_per_sample, self._offset, self._factor, self.tails, self.log_cap)

    def diagnostics(self, tally: Tally) -> IdentityDiagnostics:
        assert isinstance(tally, WeightTally)
        check = tally.check()
        fields = {
            "method": self._name,
            "stages": self.draws_per_sample,
            "steps": tally.depth,
            "effective_sample_size": check.effective_sample_size,
            "tail_index": check.tail_index,
            "log_weight_variance": check.log_weight_variance,
            "weights_trusted": check.trusted,
        }
        return IdentityDiagnostics.model_validate(self.spectral_fields() | fields)

    def warnings(self, tally: Tally) -> list[Notice]:
        assert isinstance(tally, WeightTally)
        return super().warnings(tally) + ([] if tally.check().trusted else [_HEAVY_TAILS])


def _round_up(stages: float) -> int:
    """To a count that fills whole blocks."""
    whole = max(2, math.ceil(stages))
    return min(1 << (whole - 1).bit_length() if whole < LANES else padded(whole), LARGEST_DEPTH)


_HEAVY_TAILS = Notice(
    code="heavy_tails",
    message="The weights are too heavy-tailed, or too few, for their standard error to be believed, so the interval is "
    "one-sided. Leave stages on auto, draw more samples, and give q a tail at least as heavy as p's.",
)
