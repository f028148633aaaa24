"""Write changes to jobs in batches. No job is acknowledged before its batch commits; a quick one takes one write."""

import asyncio
import copy
from collections.abc import Callable
from contextlib import suppress

from app.errors import ProblemError
from app.jobs.ledger import Ledger
from app.jobs.record import Job
from app.storage.database import Database

_UNHURRIED_SECONDS = 0.05
_RETRY_SECONDS = 1.0
_CROWD, _GATHERING_SECONDS = 4, 0.004


class Journal:
    def __init__(self, database: Database, ledger: Ledger, written: Callable[[Job, ProblemError | None], None]) -> None:
        """`written` hears of each job that is up to date, and of each new one that could not be stored."""
        self._database, self._ledger, self._written = database, ledger, written
        self._dirty: dict[Job, None] = {}
        self._new: set[Job] = set()
        self._writing: asyncio.Task[ProblemError | None] | None = None
        self._was_crowded = self._is_gathering = False
        self._timer: asyncio.TimerHandle | None = None

    def note(self, job: Job, *, new: bool = False, delay: float = _UNHURRIED_SECONDS) -> None:
        self._dirty[job] = None
        if new:
            self._new.add(job)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(delay, self._on_timer)

    def is_stored(self, job: Job) -> bool:
        return job not in self._new

    async def flush(self) -> None:
        """Write all that has been noted so far."""
        if self._writing and not self._is_gathering:
            await asyncio.shield(self._writing)
        if self._dirty and not self._writing:
            self._writing = asyncio.create_task(self._write())
        if self._writing and (error := await asyncio.shield(self._writing)):
            raise error

    async def try_flush(self) -> None:
        with suppress(ProblemError):
            await self.flush()

    def _on_timer(self) -> None:
        self._timer = None
        if self._writing and self._dirty:
            self.note(next(iter(self._dirty)))
        elif self._dirty:
            self._writing = asyncio.create_task(self._write())

    async def _write(self) -> ProblemError | None:
        # Under load, a moment's wait lets one commit serve many jobs.
        if len(self._dirty) > _CROWD or self._was_crowded:
            self._is_gathering = True
            await asyncio.sleep(_GATHERING_SECONDS)
            self._is_gathering = False
        self._was_crowded = len(self._dirty) > _CROWD
        batch, self._dirty, error = self._dirty, {}, None
        new, changed = ([copy.copy(job) for job in batch if (job in self._new) == is_new] for is_new in (True, False))
        try:
            await self._database.run(self._ledger.save, new, changed)
        except ProblemError as problem:
            error = problem
        self._writing = None
        for job in batch:
            if error and job not in self._new:
                self.note(job, delay=_RETRY_SECONDS)
                continue
            self._new.discard(job)
            if error:
                self._dirty.pop(job, None)
            if job not in self._dirty:
                self._written(job, error)
        return error
