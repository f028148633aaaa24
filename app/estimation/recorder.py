"""The sample trace: every sample while they fit, then points spaced evenly in log(count)."""

import numpy as np

from app.estimation.results import SampleTrace
from app.linalg.types import Array


class Recorder:
    def __init__(self, most_points: int) -> None:
        self.most_points = most_points
        self._counts: list[Array] = []
        self._points: list[Array] = []
        self._last = (np.zeros(0, np.int64), np.zeros(0))

    def rows_wanted(self, seen: int, count: int) -> Array:
        """Which of the next `count` samples to record. The last is always among them."""
        if seen + count <= self.most_points:
            return np.arange(count)
        # One mark for each step of a geometric sequence; its steps are shorter than 1 up to `most_points`.
        density = self.most_points + 1
        first, last = (int(density * np.log(end)) for end in (seen + 1, seen + count))
        marks = np.ceil(np.exp(np.arange(first, last + 1) / density)).astype(np.int64) - seen - 1
        return np.append(np.unique(marks[(marks >= 0) & (marks < count - 1)]), count - 1)

    def add(self, counts: Array, points: Array) -> None:
        """A block's last point stays only if it is due, so that memory grows with the log of the count."""
        density = self.most_points + 1
        last = counts[-1]
        due = last <= density or int(density * np.log(last)) > int(density * np.log(last - 1))
        kept = len(counts) - (not due)
        if kept:
            self._counts.append(counts[:kept])
            self._points.append(points[:kept])
        self._last = (counts[kept:], points[kept:])

    def trace(self, quantity: int, most_points: int) -> SampleTrace:
        counts = np.concatenate([*self._counts, self._last[0]])
        points = np.concatenate([*self._points, self._last[1]])[:, :, quantity]
        if len(counts) > most_points:
            wanted = np.geomspace(counts[-1], 1, most_points)[::-1].round()
            # Where the sequence would repeat a count, it takes the next one instead.
            steps = np.arange(most_points)
            chosen = np.maximum.accumulate(np.searchsorted(counts, wanted) - steps) + steps
            chosen = np.minimum(chosen, len(counts) - most_points + steps)
            counts, points = counts[chosen], points[chosen]
        sample, estimate, standard_error = points.T.tolist()
        return SampleTrace.model_construct(
            count=counts.tolist(), sample=sample, estimate=estimate, standard_error=standard_error
        )
