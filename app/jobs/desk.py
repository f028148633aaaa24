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
from app.jobs.request_body import fingerprint, named_uploads, screen
from app.jobs.scheduler import Scheduler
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
        is_small = isinstance(body, bytes) and screen(kind, body, self._settings, client_waits=seconds > 0)
        job = await self._new_job(kind, owner, body, key)
        if key is not None and (earlier := await self._database.run(self.ledger.find_by_key, job)):
            return await self._repeat(job, earlier, seconds)
        self._scheduler.check_room(owner)
        may_be_brief = isinstance(body, bytes) or body.stat().st_size <= LARGEST_BRIEF_BYTES
        if (first := await self._store(job, body)).id != job.id:
            return await self._repeat(job, first, seconds)
        if job.id not in self.held:
            self.hold(HeldJob(job, self, may_be_brief=may_be_brief, is_small=is_small))
        # A client that does not wait sees the job as it was accepted, even if it ends while it is being stored.
        accepted, latest = copy.copy(job), await self.wait(job.id, owner, seconds)
        return latest if seconds else accepted

    async def _new_job(self, kind: str, owner: str, body: bytes | Path, key: str | None) -> Job:
        if isinstance(body, bytes):
            job = Job(owner, kind, body, named_uploads(body), runner=self.first_runner)
        else:
            job = Job(owner, kind, None, await asyncio.to_thread(named_uploads, body), runner=self.first_runner)
        if key is not None:
            job.idempotency_key = hashlib.sha256(key.encode()).hexdigest()
            job.fingerprint = kind + await asyncio.to_thread(fingerprint, body)
        return job

    async def _store(self, job: Job, body: bytes | Path) -> Job:
        """Return the job, or one with its idempotency key that came first."""
        if isinstance(body, Path):
            await asyncio.to_thread(self.ledger.blobs.take, job.body_key, body)
        if job.idempotency_key is None:
            self.journal.note(job, new=True)
            return job
        if (first := await self._database.run(self.ledger.insert_once, job)).id != job.id:
            self._discard_body(job)
        return first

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
        deadline = time.monotonic() + seconds
        if (held := self._find(job_id, owner)) and await self._watch(held, deadline):
            if held.job.finished_at or not self.journal.is_stored(held.job):
                await self.journal.try_flush()
            if held.lost:
                raise held.lost
            return held.job
        while True:
            job = await self._database.run(self.ledger.find, job_id, owner)
            if not (self._is_worth_waiting(job) and time.monotonic() < deadline):
                return job
            await asyncio.sleep(_POLL_SECONDS)

    async def _watch(self, held: HeldJob, deadline: float) -> bool:
        """Wait as long as that is of use. False if this server lets go of the job meanwhile."""
        while not held.lost and self._is_worth_waiting(held.job) and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait([held.change], timeout=left)
            if not (self.held.get(held.job.id) is held or held.lost or held.job.finished_at):
                return False
        return True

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
