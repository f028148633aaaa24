"""The time and memory that one job may use."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from app.errors import ProblemError
from app.linalg.operator import Cost


class OutOfTimeError(Exception):
    """The deadline passed in the middle of a computation."""


def out_of_time() -> ProblemError:
    return ProblemError("time_limit", "max_seconds ran out before there was an estimate. Raise it, or change method.")


class Abandoned(BaseException):
    """The job's overseer has stopped it. Nothing within the job may catch this."""


@dataclass(frozen=True)
class Drawing:
    """A prepared job's sampling, as other machines see it."""

    draw: Callable[[Any], Any]
    """Turns an item of the job's schedule into a block. It may be pickled, and called on another machine."""
    block_seconds: float
    seconds: float
    budget: "Budget"


Spreading = Callable[[Iterator[Any]], Iterator[Any]]


class Overseer:
    """Whoever runs a job may stop it, ration its memory or lend it other machines. This one lets it be."""

    def check(self) -> None:
        pass

    def expect(self, seconds: float) -> None:
        """The job is about to start on work of this modelled length."""

    def reserve(self, size: float) -> None:
        """The job is about to hold this many bytes."""

    def spread(self, drawing: Drawing) -> Spreading | None:
        """A way to draw a schedule's blocks elsewhere, in order, if that pays."""
        return None


@dataclass(frozen=True)
class Budget:
    seconds: float
    memory: int
    overseer: Overseer = field(default_factory=Overseer)
    started: float = field(default_factory=time.monotonic)
    whole: "Budget | None" = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def share(self, seconds: float) -> "Budget":
        """For one part of the job, starting now."""
        return Budget(seconds, self.memory, self.overseer, whole=self)

    def check_time(self) -> None:
        self.overseer.check()
        if self.whole:
            self.whole.check_time()
        if self.elapsed > self.seconds:
            raise OutOfTimeError

    def require_factorization(self, cost: Cost) -> None:
        self.require_memory(cost.memory, "The factorisation", "Use a sampling method.")
        self.overseer.expect(cost.seconds)

    def require_memory(self, size: float, purpose: str, remedy: str = "") -> None:
        """Refuse before allocating `size` bytes that do not fit."""
        if size > self.memory:
            raise ProblemError(
                "too_large",
                f"{purpose} needs {size / 2**30:.3g} GiB or more, and a job may use {self.memory / 2**30:.3g} GiB "
                f"(DETSERVE_JOB_MEMORY_BYTES). {remedy}".rstrip(),
            )
        self.overseer.reserve(size)
