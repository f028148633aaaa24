"""A batch's result, filled in an item or a stack at a time."""

import numpy as np

from app.errors import Problem, ProblemError
from app.estimation.determinants import DeterminantResult
from app.estimation.goal import Goal
from app.estimation.results import Columns, Notice, Result, StopReason
from app.estimation.runner import OUT_OF_TIME
from app.linalg.budget import Budget
from app.linalg.stacks import stacked_determinants
from app.linalg.types import Array

MOST_ITEMS = 10**7
_WEAKEST_FIRST: tuple[StopReason, ...] = ("time", "samples", "tolerance", "exact")


class BatchResult(Columns, Result):
    """`n` is the largest order, `method` is `mixed` if several ran, and `converged` speaks of the items answered."""

    phase: list[float | None] | None
    """Null unless some matrix is complex."""
    errors: list[Problem | None]
    """For each item, its problem or null."""


class BatchTable:
    """The result's columns, with NaN for null."""

    def __init__(self, count: int, budget: Budget) -> None:
        if count > MOST_ITEMS:
            raise ProblemError("too_large", f"A batch may hold at most {MOST_ITEMS} matrices.")
        budget.require_memory(500 * count, "The batch's result")
        self.values, self.signs, self.phases, self.spreads, self.lows, self.highs = np.full((6, count), np.nan)
        self.errors: list[Problem | None] = [None] * count
        self.methods: set[str] = set()
        self.reasons: set[StopReason | None] = set()
        self.warnings: dict[str, Notice] = {}
        self.converged, self.timed_out = True, False
        self.n = self.samples = self.matvecs = 0

    def fail(self, indices: list[int], error: ProblemError) -> None:
        problem = Problem.of(error)
        for index in indices:
            self.errors[index] = problem

    def fill(self, index: int, result: DeterminantResult) -> None:
        self.errors[index] = None
        self.values[index], self.signs[index], self.phases[index] = result.log_abs_det, result.sign, result.phase
        self.spreads[index], self.lows[index], self.highs[index] = (
            result.standard_error,
            result.interval.low,
            result.interval.high,
        )
        self.methods.add(result.method)
        self.reasons.add(result.stop_reason)
        self.warnings |= {notice.code: notice for notice in result.warnings}
        self.converged &= result.converged
        self.n, self.samples, self.matvecs = (
            max(self.n, result.n),
            self.samples + result.samples,
            self.matvecs + result.matvecs,
        )

    def fill_stack(self, indices: Array, stack: Array, goal: Goal) -> Array:
        found = stacked_determinants(stack)
        settled = (found.unit == 0) & np.isinf(found.log_abs) | (found.rounding <= goal.tolerance(found.log_abs))
        settled &= ~np.isnan(found.log_abs)
        rows, values, units, rounding = (
            column[settled] for column in (indices, found.log_abs, found.unit, found.rounding)
        )
        self.values[rows], self.spreads[rows], self.lows[rows], self.highs[rows] = (
            values,
            0,
            values - rounding,
            values + rounding,
        )
        if stack.dtype.kind == "c":
            self.signs[rows], self.phases[rows] = np.where(units, np.nan, 0), np.where(units, np.angle(units), np.nan)
        else:
            self.signs[rows] = units
        self.methods.add("exact")
        self.n = max(self.n, stack.shape[1])
        return np.asarray(indices[~settled])

    def result(self, goal: Goal, method: str, budget: Budget, *, finished: bool) -> BatchResult:
        reasons = self.reasons | ({"time"} if self.timed_out else set())
        reason = next((reason for reason in _WEAKEST_FIRST if reason in reasons), _WEAKEST_FIRST[-1])
        return BatchResult.model_construct(
            converged=finished and self.converged and not self.timed_out,
            stop_reason=reason if finished else None,
            method="mixed" if len(self.methods) > 1 else next(iter(self.methods), method),
            n=self.n,
            samples=self.samples,
            matvecs=self.matvecs,
            seconds=budget.elapsed,
            seed=goal.seed,
            warnings=list((self.warnings | ({OUT_OF_TIME.code: OUT_OF_TIME} if self.timed_out else {})).values()),
            phase=None if np.isnan(self.phases).all() else self.phases.tolist(),
            errors=self.errors,
            **Columns.fields_from(self.values, self.signs, self.spreads, self.lows, self.highs, goal.confidence),
        )
