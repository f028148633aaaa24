"""The parts that every result shares."""

from typing import Any, Literal

import numpy as np

from app.linalg.types import Array
from app.model import Output

StopReason = Literal["exact", "tolerance", "samples", "time", "cancelled", "singular"]
Evidence = Literal["proved", "estimated", "unknown"]


class Notice(Output):
    code: str
    """Stable, for programs."""
    message: str
    """For people."""


class Diagnostics(Output):
    plan: str | None = None
    """Why `auto` chose this method."""


class Coloured(Output):
    colours: int = 1
    """Probes in one sample. Above 1, each covers unknowns that lie far apart in the matrix's graph."""


class Interval(Output):
    """Covers sampling, truncation and rounding error. A null end is unbounded."""

    low: float | None
    """The lower end; null if unbounded."""
    high: float | None
    """The upper end; null if unbounded."""
    confidence: float
    """The chance of covering the true value."""


class SampleTrace(Output):
    """Arrays of one length. The last point is the result."""

    count: list[int]
    """Samples drawn so far."""
    sample: list[float]
    """That one sample's own estimate."""
    estimate: list[float]
    """The running estimate."""
    standard_error: list[float | None]
    """The running standard error."""


class Result(Output):
    converged: bool
    """The tolerance was met; under `samples`, the interval is finite and sampling error dominates it."""
    stop_reason: StopReason | None
    """Null while the job runs."""
    method: str
    """The method that ran."""
    n: int
    """The order of the matrix."""
    samples: int
    """Samples in the estimate."""
    matvecs: int
    """Products of the matrix with a vector, the pilot's included."""
    seconds: float
    """Running time, queueing aside."""
    seed: int
    """Send it back to repeat the answer."""
    warnings: list[Notice]
    """What the numbers alone do not say."""


class Columns(Output):
    """Lists of one length, with the meanings that a single determinant's fields have."""

    log_abs_det: list[float | None]
    """The estimates; null where singular or unanswered."""
    sign: list[int | None]
    """−1, 0 or 1; null where unknown."""
    standard_error: list[float | None]
    """The sampling error of each estimate."""
    low: list[float | None]
    """The lower end; null if unbounded."""
    high: list[float | None]
    """The upper end; null if unbounded."""
    confidence: float
    """The chance of covering the true value."""

    @staticmethod
    def fields_from(
        values: Array, signs: Array, errors: Array, lows: Array, highs: Array, confidence: float
    ) -> dict[str, Any]:
        """NaN stands for null."""
        unknown = np.isnan(signs)
        sign = np.where(unknown, 0, signs).astype(int).astype(object)
        sign[unknown] = None
        columns = {"log_abs_det": values, "sign": sign, "standard_error": errors, "low": lows, "high": highs}
        return {name: column.tolist() for name, column in columns.items()} | {"confidence": confidence}
