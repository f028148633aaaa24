"""The time and memory that one job may use."""

import time
from dataclasses import dataclass, field

from app.errors import ProblemError


class OutOfTimeError(Exception):
    """The deadline passed in the middle of a computation."""


def out_of_time() -> ProblemError:
    return ProblemError("time_limit", "max_seconds ran out before there was an estimate. Raise it, or change method.")


@dataclass(frozen=True)
class Budget:
    seconds: float
    memory: int
    started: float = field(default_factory=time.monotonic)
    whole: "Budget | None" = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def share(self, seconds: float) -> "Budget":
        """For one part of the job, starting now."""
        return Budget(seconds, self.memory, whole=self)

    def check_time(self) -> None:
        if self.whole:
            self.whole.check_time()
        if self.elapsed > self.seconds:
            raise OutOfTimeError

    def require_factorization(self, size: float) -> None:
        self.require_memory(size, "The factorisation", "Use a sampling method.")

    def require_memory(self, size: float, purpose: str, remedy: str = "") -> None:
        """Refuse before allocating `size` bytes that do not fit."""
        if size > self.memory:
            raise ProblemError(
                "too_large",
                f"{purpose} needs {size / 2**30:.3g} GiB or more, and a job may use {self.memory / 2**30:.3g} GiB "
                f"(DETSERVE_JOB_MEMORY_BYTES). {remedy}".rstrip(),
            )
