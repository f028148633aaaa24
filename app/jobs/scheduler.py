"""Which task runs next, and where.

Owners take turns, and each one's tasks go in order. While every slot is taken, a spare worker gives each newcomer one
brief try, so that a small job never waits for a long one.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from heapq import merge
from itertools import islice

from app.errors import ProblemError
from app.jobs.bundle import MOST_MEMBERS, Bundle
from app.jobs.messages import Deferred
from app.jobs.pool import Pool
from app.jobs.tasks import Estimate
from app.jobs.ticket import Crashed, Ending, Executor, Ticket
from app.settings import Settings

_MOST_CRASHES = 2


class Scheduler:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.pool = Pool(settings, self._reserve)
        self.cluster: Executor | None = None
        self.is_draining = False
        # The owner served longest ago comes first.
        self._waiting: dict[str, dict[Ticket, None]] = {}
        self._last_tried: dict[str, float] = {}
        self._running: dict[Ticket, asyncio.Task[None]] = {}

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting.values()))

    @property
    def running(self) -> list[asyncio.Task[None]]:
        return list(self._running.values())

    def check_room(self, owner: str) -> None:
        waiting = len(self._waiting.get(owner, ())) + sum(
            each.is_brief and each.task.owner == owner for each in self._running
        )
        if waiting >= self._settings.max_queued and (waiting or not self._has_slot(self.cluster or self.pool)):
            raise ProblemError("overloaded", "This key's queue is full (DETSERVE_MAX_QUEUED). Try again shortly.")

    def add(self, ticket: Ticket) -> None:
        if ticket.task.owner not in self._waiting:
            self._waiting = {ticket.task.owner: {}} | self._waiting
        self._waiting[ticket.task.owner][ticket] = None
        self.dispatch()

    def remove(self, ticket: Ticket) -> None:
        self._waiting.get(ticket.task.owner, {}).pop(ticket, None)
        if attempt := self._running.pop(ticket, None):
            attempt.cancel()
        self.dispatch()

    def dispatch(self) -> None:
        while True:
            regular = next(self._regular(), None)
            if (ticket := regular or self._brief()) is None:
                return
            if ticket in self._running:
                ticket.has_slot = True
                continue
            owner = ticket.task.owner
            if regular:
                self._waiting[owner] = self._waiting.pop(owner)
            waiting = self._waiting[owner]
            del waiting[ticket]
            if (
                ticket.is_small
                and not self.cluster
                and (others := [each for each in islice(waiting, MOST_MEMBERS - 1) if each.is_small])
            ):
                for each in others:
                    del waiting[each]
                ticket = Bundle([ticket, *others])
            ticket.is_brief, ticket.has_slot = regular is None, regular is not None
            self._running[ticket] = asyncio.create_task(self._attempt(ticket))

    def _executor(self, ticket: Ticket) -> Executor:
        return self.cluster if self.cluster and isinstance(ticket.task, Estimate) else self.pool

    def _has_slot(self, executor: Executor) -> bool:
        return sum(each.has_slot and self._executor(each) is executor for each in self._running) < executor.slots

    def _regular(self) -> Iterator[Ticket]:
        if free := [executor for executor in (self.pool, self.cluster) if executor and self._has_slot(executor)]:
            busy = Counter(ticket.task.owner for ticket in self._running if ticket.has_slot)
            # One that is having its brief try may be back, and keeps its place in the line.
            trying = [ticket for ticket in self._running if not (ticket.has_slot or ticket.is_small)]
            for owner in sorted(self._waiting, key=busy.__getitem__):
                own = [ticket for ticket in trying if ticket.task.owner == owner]
                for ticket in merge(own, self._waiting[owner], key=lambda each: each.number):
                    if self._executor(ticket) in free and self._may_start(ticket) and self._fits(ticket, ticket.memory):
                        yield ticket

    def _brief(self) -> Ticket | None:
        """The oldest that is plainly small or else the newest, so that a backlog of long jobs delays no one."""
        if any(ticket.is_brief for ticket in self._running):
            return None
        for owner in sorted(self._waiting, key=lambda owner: self._last_tried.get(owner, -1)):
            untried = (ticket for ticket in self._waiting[owner] if ticket.may_be_brief and self._may_start(ticket))
            chosen = None
            for chosen in untried:
                if chosen.is_small:
                    break
            if chosen:
                self._last_tried[owner] = time.monotonic()
                return chosen
        return None

    def _may_start(self, ticket: Ticket) -> bool:
        """An upload cannot be left for the next server, as a job can."""
        return not (self.is_draining and isinstance(ticket.task, Estimate))

    def _fits(self, ticket: Ticket, size: float) -> bool:
        """Tasks that wait for memory get it in order, so that a large one is not passed over for ever."""
        if not size:
            return True
        held = sum(other.memory for other in self._running if other is not ticket)
        queues = () if ticket in self._running and ticket.memory else self._waiting.values()
        if any(other.memory and other.number < ticket.number for tickets in queues for other in tickets):
            return False
        return not held or held + size <= self._settings.memory_bytes

    def _reserve(self, ticket: Ticket, size: float) -> bool:
        granted = size <= ticket.memory or self._fits(ticket, size)
        ticket.memory = max(ticket.memory, size)
        return granted

    async def _attempt(self, ticket: Ticket) -> None:
        executor = self.pool if ticket.is_brief else self._executor(ticket)
        ending: Ending | None = await executor.run(ticket) if await ticket.claim() else None
        if self._running.pop(ticket, None) is None:
            return
        if isinstance(ending, Crashed):
            ticket.crashes += 1
            if ticket.crashes >= _MOST_CRASHES:
                ending = ProblemError(
                    "worker_crashed", "Two workers died running this job, perhaps for lack of memory."
                )
        if isinstance(ending, Crashed | Deferred):
            ticket.may_be_brief, ticket.is_brief = False, False
            tickets = self._waiting[ticket.task.owner] | {ticket: None}
            self._waiting[ticket.task.owner] = dict.fromkeys(sorted(tickets, key=lambda each: each.number))
            ticket.requeued()
        elif ending:
            ticket.finished(ending)
        self.dispatch()
