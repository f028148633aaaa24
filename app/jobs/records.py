"""Jobs as clients see them. They are kept in memory, and the oldest finished ones make room for new."""

import asyncio
import json
import secrets
from collections import OrderedDict
from datetime import UTC, datetime
from typing import Literal

from app.errors import ProblemError, quoted
from app.estimation.runner import OUT_OF_TIME
from app.jobs.pool import Pool, Ticket
from app.jobs.tasks import Estimate

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_RECORD_BYTES = 1000


class Job:
    def __init__(self, kind: str, owner: str, ticket: Ticket) -> None:
        self.id, self.kind, self.owner = secrets.token_hex(16), kind, owner
        self.created_at = datetime.now(UTC)
        self.finished_at: datetime | None = None
        self.error: ProblemError | None = None
        self._ticket = ticket
        self._result: bytes | None = None

    @property
    def started_at(self) -> datetime | None:
        return self._ticket.started_at

    @property
    def status(self) -> Status:
        if self.finished_at:
            return "failed" if self.error else "succeeded"
        return "running" if self.started_at else "queued"

    @property
    def result(self) -> bytes | None:
        """As JSON; while the job runs, its latest estimate."""
        return self._result if self.finished_at else self._ticket.interim

    async def wait(self, seconds: float) -> None:
        if seconds and not self.finished_at:
            await asyncio.wait([self._ticket.outcome], timeout=seconds)

    def finish(self) -> None:
        outcome, interim = self._ticket.outcome.result(), self._ticket.interim
        if isinstance(outcome, bytes):
            self._result = outcome
        elif self._ticket.overdue and interim:
            result = json.loads(interim)
            result["warnings"].append(OUT_OF_TIME.model_dump())
            self._result = json.dumps(result | {"stop_reason": "time"}).encode()
        else:
            self.error = outcome
        self.finished_at = datetime.now(UTC)


class Jobs:
    def __init__(self, pool: Pool, capacity: int) -> None:
        """`capacity` is the bytes that finished jobs may hold."""
        self._pool, self._capacity = pool, capacity
        self._jobs: dict[str, Job] = {}
        self._finished_sizes: OrderedDict[str, int] = OrderedDict()
        self._held = 0

    def start(self, kind: str, task: Estimate) -> Job:
        ticket = self._pool.submit(task)
        job = Job(kind, task.owner, ticket)
        self._jobs[job.id] = job
        ticket.outcome.add_done_callback(lambda _: self._retire(job, task))
        return job

    def get(self, job_id: str, owner: str) -> Job:
        job = self._jobs.get(job_id)
        if job is None or job.owner != owner:
            raise ProblemError("not_found", f"No job has the id {quoted(job_id)}. Jobs do not outlast a restart.")
        return job

    def _retire(self, job: Job, task: Estimate) -> None:
        job.finish()
        body_bytes = len(task.body) if isinstance(task.body, bytes) else 0
        size = _RECORD_BYTES + body_bytes + len(job.result or b"")
        while self._finished_sizes and self._held + size > self._capacity:
            oldest, freed = self._finished_sizes.popitem(last=False)
            del self._jobs[oldest]
            self._held -= freed
        self._finished_sizes[job.id] = size
        self._held += size
