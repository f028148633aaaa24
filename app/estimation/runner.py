"""The one owner of seeding, stopping, the time budget and the sample trace."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from itertools import count as count_from
from typing import Any, NamedTuple

import numpy as np

from app.estimation.goal import Setting
from app.estimation.recorder import Recorder
from app.estimation.results import Notice, SampleTrace, StopReason
from app.estimation.sampler import LEAST_DRAWS, Sampler
from app.estimation.tally import Block, Summary
from app.linalg import threads
from app.linalg.budget import Drawing, OutOfTimeError

# Weights that still fail their test after this many draws, or this much modelled time, will not pass it.
_PATIENCE_DRAWS, _PATIENCE_SECONDS = 2**21, 5.0
_FIRST_REPORT_SECONDS, _REPORT_SECONDS = 0.05, 0.25
_INTERIM_POINTS = 200
# Where the samples do not vary at all, an error this small relative to the estimate still counts as converged.
_NEGLIGIBLE = 1e-7


class _Planned(NamedTuple):
    number: int
    size: int
    drawn: int
    """The count of samples after this block."""


def _draw(sampler: Sampler, setting: Setting, planned: _Planned) -> Block:
    allowances = setting.goal.allowances(sampler.pilot, planned.drawn, sampler.least_samples)
    return sampler.draw(setting.block_rng(planned.number), planned.size, allowances)


class Run:
    """Block b is seeded by (seed, b) and blocks are tallied in order, so the thread count changes nothing."""

    def __init__(self, sampler: Sampler, setting: Setting) -> None:
        self.sampler, self.setting, self.goal = sampler, setting, setting.goal
        self.tally = sampler.new_tally()
        self.stop_reason: StopReason | None = None
        self._recorder = Recorder(self.goal.trace_points)
        self._expected_samples = sampler.expected_samples(setting)
        self._expected_seconds = sampler.expected_seconds(setting)

    def finish(self, report: Callable[[], None]) -> None:
        """Draw until there is a reason to stop, calling `report` now and then. Raises if time allows no sample."""
        next_report = _FIRST_REPORT_SECONDS
        try:
            for block in self._blocks():
                seen = self.tally.count
                rows = self._recorder.rows_wanted(seen, len(block.values))
                self._recorder.add(seen + 1 + rows, self.tally.add(block, rows))
                if reason := self._reason_to_stop():
                    self.stop_reason = reason
                    return
                if self.setting.budget.elapsed > next_report:
                    report()
                    next_report = self.setting.budget.elapsed + _REPORT_SECONDS
                self.setting.budget.check_time()
        except OutOfTimeError:
            if not self.tally.count:
                raise
            self.stop_reason = "time"

    def _schedule(self) -> Iterator[_Planned]:
        """The blocks aim for the expected end, and slow ones start small."""
        sampler, drawn, expected = self.sampler, 0, self._expected_samples
        least = max(1, LEAST_DRAWS // sampler.draws_per_sample)
        quick = expected * min(2 * _REPORT_SECONDS, self.setting.budget.seconds / 32) / self._expected_seconds
        for number in count_from():
            if number == 1 and self._replans_after(drawn):
                expected = self._samples_needed()
            wanted = min(max(drawn, quick), max(expected - drawn, drawn / 8))
            size = min(least * max(math.ceil(wanted / least - 0.25), 1), sampler.largest_block)
            if self.goal.samples is not None:
                size = min(size, self.goal.samples - drawn)
            if not size:
                return
            drawn += size
            yield _Planned(number, size, drawn)

    def _replans_after(self, first_size: int) -> bool:
        """Blocks that run side by side are planned ahead of the tally, so it is consulted only after the first."""
        return first_size >= self.sampler.least_samples and not self.goal.samples

    def _samples_needed(self) -> float:
        summary = self.summary()
        room = self.goal.tolerance(summary.estimate) - summary.truncation - summary.rounding
        excess = float((summary.sampling / room).max()) if (room > 0).all() else math.inf
        return self.tally.count * (1.05 * min(excess, 1e6)) ** 2

    def _blocks(self) -> Iterator[Block]:
        schedule, budget, sampler = self._schedule(), self.setting.budget, self.sampler
        draw, seconds = partial(_draw, sampler, self.setting), min(self._expected_seconds, budget.seconds)
        budget.overseer.expect(seconds)
        block_seconds = self._expected_seconds / self._expected_samples * sampler.largest_block
        # An item of a batch has only a share of the budget, and stays where it is.
        if budget.whole is None and (
            spreading := budget.overseer.spread(Drawing(draw, block_seconds, seconds, budget))
        ):
            if self._replans_after((first := next(schedule)).drawn):
                yield draw(first)
            else:
                schedule = chain([first], schedule)
            yield from spreading(schedule)
        while True:
            at_once = 1 if sampler.operator.fills_cores or not self.tally.count else threads.available()
            # Once many blocks are in, a few to spare cost little, and threads wait for each other less often.
            at_once *= 1 + min(self.tally.count // (8 * at_once * sampler.largest_block), 3) * (at_once > 1)
            yield from threads.gather(draw, list(islice(schedule, at_once)))

    def _reason_to_stop(self) -> StopReason | None:
        if self.goal.samples is not None:
            return "samples" if self.tally.count == self.goal.samples else None
        if self.tally.count < self.sampler.least_samples:
            return None
        summary = self.summary()
        met = summary.half_width <= self.goal.tolerance(summary.estimate)
        if met.all():
            return "tolerance"
        return "samples" if (met | self._past_helping(summary)).all() else None

    def _past_helping(self, summary: Summary) -> Any:
        """Where more samples cannot meet the tolerance, and no longer narrow the interval much."""
        fixed = summary.truncation + summary.rounding
        if np.isinf(summary.sampling).any():
            draws = self.tally.count * self.sampler.draws_per_sample
            seconds = draws * self.tally.depth * self.sampler.operator.step_seconds
            return np.isinf(fixed) | (draws >= _PATIENCE_DRAWS or seconds >= _PATIENCE_SECONDS)
        out_of_reach = fixed >= self.goal.tolerance(np.abs(summary.estimate) + summary.sampling)
        return out_of_reach & (summary.sampling <= fixed / 2)

    def summary(self) -> Summary:
        return self.tally.summary(self.goal.confidence)

    def trace(self, quantity: int) -> SampleTrace:
        most = self._recorder.most_points
        return self._recorder.trace(quantity, most if self.stop_reason else min(most, _INTERIM_POINTS))

    def common_fields(self, summary: Summary) -> dict[str, Any]:
        """The fields of a `Result` that the runner knows."""
        if self.goal.samples is None:
            converged = self.stop_reason == "tolerance"
        else:
            negligible = _NEGLIGIBLE * (1 + np.abs(summary.estimate))
            mostly_sampling = summary.truncation + summary.rounding <= np.maximum(summary.sampling, negligible)
            converged = self.stop_reason == "samples" and bool((mostly_sampling & (summary.half_width < np.inf)).all())
        warnings = self.sampler.warnings(self.tally)
        if self.stop_reason == "time":
            warnings.append(OUT_OF_TIME)
        elif self.stop_reason and not converged and np.isfinite(summary.half_width).all():
            warnings.append(_TOO_SHALLOW if (summary.truncation > summary.rounding).any() else BELOW_ROUNDING)
        return {
            "converged": converged,
            "stop_reason": self.stop_reason,
            "samples": self.tally.count,
            "matvecs": self.sampler.pilot.matvecs + self.tally.matvecs,
            "seconds": self.setting.budget.elapsed,
            "seed": self.goal.seed,
            "warnings": warnings,
        }


OUT_OF_TIME = Notice(code="time_limit", message="max_seconds ran out first; the interval is as far as it got.")
BELOW_ROUNDING = Notice(code="rounding", message="Rounding error dominates, and keeps the interval from narrowing.")
_TOO_SHALLOW = Notice(
    code="truncation",
    message="Truncation error dominates, and more samples would not reduce it. Leave the depth on auto, or raise it.",
)
