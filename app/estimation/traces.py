"""Hutchinson's estimates of tr(Mᵏ)."""

from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from app.errors import ProblemError
from app.estimation.goal import Pilot, Setting
from app.estimation.probing import with_probing
from app.estimation.request import JobRequest, Report
from app.estimation.results import Coloured, Diagnostics, Result, SampleTrace
from app.estimation.runner import Run
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, Tally
from app.linalg.blocks import column_dots
from app.linalg.contraction import powers
from app.linalg.lanes import LANES
from app.linalg.matrix import Matrix
from app.linalg.probes import Colours, ProbeLaw, draw_probes
from app.linalg.types import EPSILON, Array
from app.matrices import MatrixSpec
from app.matrices.base import Sources
from app.model import Output

# Sums of squared samples must stay finite.
_LARGEST_LENGTH = 1e140


class TraceColumns(Output):
    """One entry for each power."""

    trace: list[float]
    """The estimate of tr(Mᵏ)."""
    standard_error: list[float | None]
    """The sampling error of each estimate."""
    low: list[float | None]
    """The lower ends; null if unbounded."""
    high: list[float | None]
    """The upper ends; null if unbounded."""
    sample_trace: list[SampleTrace]
    """How each estimate converged."""


class TraceResult(TraceColumns, Coloured, Result):
    powers: list[int]
    """As in the request."""
    confidence: float
    """The chance that each interval covers the true value."""
    imag: TraceColumns | None
    """For a complex matrix, the imaginary parts; the other columns are then the real parts."""


class TraceRequest(JobRequest):
    matrix: MatrixSpec = Field(examples=[[[2, 1], [1, 3]]])
    """M: a list of rows, or an object with a `kind`."""
    powers: list[Annotated[int, Field(ge=1, le=10_000)]] = Field([1], min_length=1, max_length=256)
    """The exponents k. The tolerance holds for each."""
    probes: ProbeLaw = "rademacher"
    """The law of the probe vectors."""

    def run(self, sources: Sources, report: Report) -> TraceResult:
        setting = Setting.of(self, sources.budget)
        matrix = self.matrix.build(sources, similar=True).for_products().renumbered()
        run = Run(with_probing(TraceSampler(self, matrix, setting), setting), setting)

        def result() -> TraceResult:
            summary = run.summary()

            def columns(first: int) -> dict[str, Any]:
                part = slice(first, first + len(self.powers))
                return {
                    "trace": summary.estimate[part].tolist(),
                    "standard_error": summary.standard_error[part].tolist(),
                    "low": summary.low[part].tolist(),
                    "high": summary.high[part].tolist(),
                    "sample_trace": [run.trace(quantity) for quantity in range(part.start, part.stop)],
                }

            return TraceResult(
                method="hutchinson",
                n=matrix.n,
                colours=run.sampler.draws_per_sample,
                powers=self.powers,
                confidence=self.confidence,
                imag=TraceColumns(**columns(len(self.powers))) if matrix.is_complex else None,
                **columns(0),
                **run.common_fields(summary),
            )

        run.finish(lambda: report(result()))
        return result()


class TraceSampler(Sampler):
    takes_colours = True

    def __init__(self, request: TraceRequest, matrix: Matrix, setting: Setting) -> None:
        self._request, self._budget, self._is_complex = request, setting.budget, matrix.is_complex
        self.operator = matrix.real_form()
        setting.require_blocks(self.operator.n)
        pilot = self.draw(setting.pilot_rng(), LANES, np.zeros(1))
        self.pilot = Pilot(pilot.values, pilot.matvecs)

    def steps_for(self, allowance: float) -> int:
        return max(self._request.powers)

    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        n, wanted, depth = self.operator.n, np.array(self._request.powers), self.steps_for(0)
        probes = draw_probes(self._request.probes, rng, n, count, np.float64, colours)
        # The real form of i·z picks out the imaginary part of zᴴMᵏz.
        partners = [probes, np.concatenate([-probes[n // 2 :], probes[: n // 2]])] if self._is_complex else [probes]
        forms, sizes = np.zeros((len(partners), len(wanted), count)), np.zeros(len(wanted))
        for power, (image, squares) in enumerate(islice(powers(self.operator, probes, 0, self._budget), depth), 1):
            if not squares.max() < _LARGEST_LENGTH**2:
                raise ProblemError("not_finite", f"Power {power} of the matrix overflows; scale it down with affine.")
            if (asked := wanted == power).any():
                forms[:, asked] = np.array([column_dots(partner, image)[None, :count] for partner in partners])
                sizes[asked] = np.sqrt(n * squares.mean())
        return Block(
            values=forms.reshape(-1, count).T / len(partners),
            truncation=0.0,
            rounding=np.tile(4 * EPSILON * wanted * sizes, len(partners)),
            depth=depth,
            matvecs=count * depth,
        )

    def diagnostics(self, tally: Tally) -> Diagnostics:
        return Diagnostics()
