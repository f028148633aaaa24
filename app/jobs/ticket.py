"""A task's passage through the scheduler, and the ways in which one attempt at it can end."""

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

from app.errors import ProblemError
from app.jobs.messages import Deferred, Done
from app.jobs.tasks import Task

LARGEST_BRIEF_BYTES = 2**24
"""A larger body or file could not even be read in a brief try."""

_numbers = itertools.count()


@dataclass(frozen=True)
class Crashed:
    """The worker died, and may have been killed from outside."""


@dataclass(frozen=True)
class Overdue:
    """The worker was killed for overrunning its deadline."""


Ending = Done | ProblemError | Deferred | Crashed | Overdue


class Ticket(ABC):
    def __init__(self, task: Task, *, may_be_brief: bool, is_small: bool = False) -> None:
        self.task, self.number = task, next(_numbers)
        self.may_be_brief, self.is_small = may_be_brief, is_small
        self.is_brief = False
        """This attempt is on the spare worker, and is given up unless it ends at once."""
        self.has_slot = False
        """While it runs: it has a slot, or one is kept for it in case its brief try is not enough."""
        self.memory = 0.0
        """What it holds, or must be given before it starts again."""
        self.crashes = 0

    async def claim(self) -> bool:
        """False if another server has it."""
        return True

    def started(self) -> None:  # noqa: B027
        pass

    def progressed(self, estimate: bytes) -> None:  # noqa: B027
        pass

    def requeued(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def finished(self, outcome: Done | ProblemError | Overdue) -> None: ...


class Executor(Protocol):
    @property
    def slots(self) -> int: ...

    async def run(self, ticket: Ticket) -> Ending:
        """Cancelling this stops the work."""
        ...
