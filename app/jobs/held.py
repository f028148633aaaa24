"""An unfinished job that this server knows: its ticket, which keeps the record up to date and wakes its watchers."""

import asyncio
import time
from typing import TYPE_CHECKING

from app.errors import ProblemError
from app.jobs.messages import Done
from app.jobs.record import Job, timed_out
from app.jobs.tasks import Estimate
from app.jobs.ticket import Overdue, Ticket
from app.linalg.budget import out_of_time

if TYPE_CHECKING:
    from app.jobs.desk import Desk


class HeldJob(Ticket):
    def __init__(self, job: Job, desk: "Desk", *, may_be_brief: bool, is_small: bool = False) -> None:
        task = Estimate(job.id, job.owner, job.kind, job.body_key if job.body is None else job.body)
        super().__init__(task, may_be_brief=may_be_brief, is_small=is_small)
        self.job, self._desk, self.crashes = job, desk, job.crashes
        self.lost: ProblemError | None = None
        """Why the job could not be stored, and so was never accepted."""
        self.change: asyncio.Future[None] = asyncio.Future()
        self._attempted_at = time.time()

    def wake(self) -> None:
        self.change.set_result(None)
        self.change = asyncio.Future()

    async def claim(self) -> bool:
        self._attempted_at = time.time()
        return self.job.runner is not None or await self._desk.claim(self)

    def started(self) -> None:
        self.job.status, self.job.started_at = "running", time.time()
        self._changed()

    def progressed(self, estimate: bytes) -> None:
        if self.job.status == "running":
            self.job.result = estimate
            self._changed()

    def requeued(self) -> None:
        job = self.job
        job.status, job.started_at, job.result, job.crashes = "queued", None, None, self.crashes
        job.runner = self._desk.first_runner
        self._changed()

    def finished(self, outcome: Done | ProblemError | Overdue) -> None:
        job, method = self.job, outcome.method if isinstance(outcome, Done) else ""
        # In a bundle it runs on, even if it has been cancelled or dropped.
        if job.finished_at or self.lost:
            return
        if isinstance(outcome, Overdue):
            job.finish(timed_out(job.result) if job.result else out_of_time())
        else:
            job.finish(outcome.json if isinstance(outcome, Done) else outcome)
        job.started_at = job.started_at or self._attempted_at
        self.ended(method)

    def ended(self, method: str = "") -> None:
        self._desk.on_finish(self.job, method)
        self._changed()

    def _changed(self) -> None:
        self._desk.journal.note(self.job)
        self.wake()
