"""Accept jobs, follow them and cancel them, whichever server runs them."""

import asyncio
import copy
import hashlib
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path

from app.errors import ProblemError
from app.jobs.held import HeldJob
from app.jobs.journal import Journal
from app.jobs.ledger import Ledger
from app.jobs.record import Job, no_such_job
from app.jobs.request_body import fingerprint, is_bare_matrix, is_small, named_uploads
from app.jobs.scheduler import Scheduler
from app.jobs.tasks import parse_request
from app.jobs.ticket import LARGEST_BRIEF_BYTES
from app.settings import Settings
from app.storage.database import Database

_POLL_SECONDS = 0.1


class Desk:
    def __init__(
        self, settings: Settings, database: Database, scheduler: Scheduler, on_finish: Callable[[Job, str], None]
    ) -> None:
        self._settings, self._database, self._scheduler, self.on_finish = settings, database, scheduler, on_finish
        self.ledger = Ledger(settings)
        self.journal = Journal(database, self.ledger, self._written)
        self.held: dict[str, HeldJob] = {}
        self.first_runner = None if database.is_shared else self.ledger.server
        """A server that is alone has no need to claim its jobs."""
        self._is_closing = False

    async def accept(self, kind: str, owner: str, body: bytes | Path, key: str | None, seconds: float) -> Job:
        """Make a job, or find the one with this idempotency key, and wait for it. It is stored by then."""
        if isinstance(body, bytes):
            # A small body is checked here too, so that a mistake in it is refused without queueing. A bare matrix
            # never queues for long, so a client that waits hears as soon.
            is_bare = seconds > 0 and kind == "determinant" and is_bare_matrix(body)
            small = is_bare or is_small(parse_request(kind, body, self._settings))
            job = Job(owner, kind, body, named_uploads(body), runner=self.first_runner)
        else:
            small, job = (
                False,
                Job(owner, kind, None, await asyncio.to_thread(named_uploads, body), runner=self.first_runner),
            )
        if key is not None:
            job.idempotency_key = hashlib.sha256(key.encode()).hexdigest()
            job.fingerprint = kind + await asyncio.to_thread(fingerprint, body)
            if earlier := await self._database.run(self.ledger.find_by_key, job):
                return await self._repeat(job, earlier, seconds)
        self._scheduler.check_room(owner)
        may_be_brief = isinstance(body, bytes) or body.stat().st_size <= LARGEST_BRIEF_BYTES
        if isinstance(body, Path):
            await asyncio.to_thread(self.ledger.blobs.take, job.body_key, body)
        if key is None:
            self.journal.note(job, new=True)
        elif (first := await self._database.run(self.ledger.insert_once, job)).id != job.id:
            self._discard_body(job)
            return await self._repeat(job, first, seconds)
        if job.id not in self.held:
            self.hold(HeldJob(job, self, may_be_brief=may_be_brief, is_small=small))
        # A client that does not wait sees the job as it was accepted, even if it ends while it is being stored.
        accepted, latest = copy.copy(job), await self.wait(job.id, owner, seconds)
        return latest if seconds else accepted

    async def _repeat(self, job: Job, earlier: Job, seconds: float) -> Job:
        if earlier.fingerprint != job.fingerprint:
            raise ProblemError(
                "invalid_request", "This Idempotency-Key was first sent with another request. Use a new key."
            )
        return await self.wait(earlier.id, earlier.owner, seconds)

    def hold(self, held: HeldJob) -> None:
        self.held[held.job.id] = held
        self._scheduler.add(held)

    def let_go(self, held: HeldJob) -> None:
        if self.held.get(held.job.id) is held:
            del self.held[held.job.id]
        if held.job.finished_at is None:
            self._scheduler.remove(held)
        held.wake()

    async def claim(self, held: HeldJob) -> bool:
        with suppress(ProblemError):
            await self.journal.flush()
            if await self._database.run(self.ledger.claim, held.job.id):
                held.job.runner = self.ledger.server
                return True
        self.let_go(held)
        return False

    async def wait(self, job_id: str, owner: str, seconds: float) -> Job:
        """The job once it ends, or as it stands after `seconds`."""
        deadline, held = time.monotonic() + seconds, self._find(job_id, owner)
        while held and self._is_worth_waiting(held.job) and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait([held.change], timeout=left)
            if job_id not in self.held and not held.lost and held.job.finished_at is None:
                held = None
            elif held.lost:
                break
        if held:
            if held.job.finished_at or not self.journal.is_stored(held.job):
                await self.journal.try_flush()
            if held.lost:
                raise held.lost
            return held.job
        while (
            self._is_worth_waiting(job := await self._database.run(self.ledger.find, job_id, owner))
            and time.monotonic() < deadline
        ):
            await asyncio.sleep(_POLL_SECONDS)
        return job

    async def follow(self, job_id: str, owner: str) -> AsyncIterator[Job]:
        """The job, several times a second, until it ends or the server stops."""
        while True:
            yield (job := await self.wait(job_id, owner, _POLL_SECONDS))
            if not self._is_worth_waiting(job):
                return

    def _is_worth_waiting(self, job: Job) -> bool:
        stalled = self._is_closing or (
            self._scheduler.is_draining and (job.status == "queued" or job.id not in self.held)
        )
        return job.finished_at is None and not stalled

    def _find(self, job_id: str, owner: str) -> HeldJob | None:
        held = self.held.get(job_id)
        if held and held.job.owner != owner:
            raise no_such_job(job_id)
        return held

    async def cancel(self, job_id: str, owner: str) -> Job:
        """A finished job stays as it is."""
        if (held := self._find(job_id, owner)) and held.job.runner and held.job.finished_at is None:
            self._scheduler.remove(held)
            held.job.cancel()
            held.ended()
        elif held and held.job.finished_at is None:
            self.let_go(held)
        await self.journal.flush()
        job = await self._database.run(self.ledger.cancel, job_id, owner)
        self._discard_body(job)
        return job

    async def delete(self, job_id: str, owner: str) -> None:
        await self._database.run(self.ledger.delete, await self.cancel(job_id, owner))

    def wake_all(self, *, closing: bool) -> None:
        self._is_closing = closing
        for held in self.held.values():
            held.wake()

    def _written(self, job: Job, error: ProblemError | None) -> None:
        if (error or job.finished_at) and (held := self.held.get(job.id)):
            held.lost = error
            self.let_go(held)
            self._discard_body(job)

    def _discard_body(self, job: Job) -> None:
        def discard() -> None:
            with suppress(OSError):
                self.ledger.blobs.delete(job.body_key)

        # Unlinking a large file can take long enough to stall other requests.
        if job.body is None:
            asyncio.get_running_loop().run_in_executor(None, discard)
