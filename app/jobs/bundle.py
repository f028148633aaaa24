"""Small jobs that are waiting anyway travel together, since waking a worker costs more than one of them does."""

from dataclasses import dataclass

from app.errors import ProblemError
from app.jobs.messages import Deferred, Done
from app.jobs.tasks import Send, Task
from app.jobs.ticket import Overdue, Ticket
from app.linalg.budget import Overseer
from app.settings import Settings

MOST_MEMBERS = 16


@dataclass(frozen=True)
class _AllDone(Done):
    outcomes: tuple[Done | Deferred | ProblemError, ...] = ()


@dataclass(frozen=True)
class _InTurn(Task):
    tasks: list[Task]

    def run(self, settings: Settings, send: Send, overseer: Overseer) -> Done:
        outcomes = tuple(task.outcome(settings, send, overseer) for task in self.tasks)
        overseer.check()
        return _AllDone(b"", outcomes=outcomes)


class Bundle(Ticket):
    def __init__(self, members: list[Ticket]) -> None:
        first = members[0].task
        super().__init__(
            _InTurn(first.id, first.owner, [each.task for each in members]), may_be_brief=True, is_small=True
        )
        self._members, self._claimed, self.number = members, [False] * len(members), members[0].number

    async def claim(self) -> bool:
        self._claimed = [await member.claim() for member in self._members]
        return any(self._claimed)

    def finished(self, outcome: Done | ProblemError | Overdue) -> None:
        outcomes = outcome.outcomes if isinstance(outcome, _AllDone) else [outcome] * len(self._members)
        for member, claimed, own in zip(self._members, self._claimed, outcomes, strict=True):
            if claimed and not isinstance(own, Deferred):
                member.finished(own)
