"""The local workers, kept alive and within their memory. There is one more than the slots, for brief tries."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from app.errors import ProblemError, StartupError
from app.jobs.messages import Deferred, Ready
from app.jobs.process import Worker
from app.jobs.ticket import Ending, Ticket
from app.machine import usable_cores
from app.settings import Settings

logger = logging.getLogger("detserve.pool")

_BRIEF_SECONDS = 1.0
_RESTART_PAUSE_SECONDS = 1.0
_WATCH_SECONDS = 0.05
# The interpreter, the libraries and the allocator's slack.
_OWN_BYTES = 400 * 2**20


class Pool:
    def __init__(self, settings: Settings, reserve: Callable[[Ticket, float], bool]) -> None:
        self._settings, self._reserve, self._cores = settings, reserve, usable_cores()
        self.slots, self.restarts = settings.workers, 0
        self._workers: list[Worker] = []
        self._idle: asyncio.LifoQueue[Worker] = asyncio.LifoQueue()

    @property
    def ready(self) -> int:
        return sum(not worker.is_dead for worker in self._workers)

    @property
    def busy(self) -> int:
        return sum(worker.is_busy for worker in self._workers)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Enters once every worker is warm."""
        logger.info("Starting the workers. The first time, they compile for about half a minute.")
        starts: list[asyncio.Future[None]] = [asyncio.Future() for _ in range(self.slots + 1)]
        tasks = [asyncio.create_task(self._supervise(started)) for started in starts]
        tasks.append(asyncio.create_task(self._watch_memory()))
        try:
            await asyncio.gather(*starts)
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def run(self, ticket: Ticket) -> Ending:
        while (worker := await self._idle.get()).is_dead:
            pass
        worker.is_busy, worker.needs_cores = True, not ticket.is_small
        self._share_cores()
        if not ticket.is_brief:
            ticket.started()
        try:
            async with asyncio.timeout(_BRIEF_SECONDS if ticket.is_brief and not ticket.is_small else None):
                return await worker.run(ticket)
        except TimeoutError:
            return Deferred()

    def _share_cores(self) -> None:
        busy = [worker for worker in self._workers if worker.needs_cores]
        for worker in busy:
            worker.set_threads(max(1, self._cores // len(busy)))

    async def _supervise(self, started: asyncio.Future[None]) -> None:
        while True:
            try:
                await self._keep(await Worker.spawn(), started)
            except OSError:
                logger.exception("A worker could not be started")
                if not started.done():
                    started.set_exception(StartupError("A worker could not be started; see the log above."))
                    return
                await asyncio.sleep(_RESTART_PAUSE_SECONDS)

    async def _keep(self, worker: Worker, started: asyncio.Future[None]) -> None:
        warmed = False
        try:
            worker.send(self._settings)
            async for message in worker.messages():
                was_busy = worker.is_busy
                worker.receive(message, self._reserve)
                if isinstance(message, Ready):
                    warmed = True
                    self._workers.append(worker)
                    if not started.done():
                        started.set_result(None)
                if isinstance(message, Ready) or (was_busy and not worker.is_busy):
                    self._idle.put_nowait(worker)
                    self._share_cores()
        finally:
            if warmed:
                self._workers.remove(worker)
            worker.kill()
            self._share_cores()
            status = await worker.process.wait()
        if not warmed and not (started.done() or status == -9):
            raise ChildProcessError(f"It exited with status {status}.")
        self.restarts += 1
        logger.warning("A worker ended and is being replaced", extra={"fields": {"status": status}})
        await asyncio.sleep(0 if warmed else _RESTART_PAUSE_SECONDS)

    async def _watch_memory(self) -> None:
        """Estimates refuse most jobs that are too large before they allocate. This catches the rest."""
        limit = self._settings.job_memory_bytes
        detail = f"The job outgrew the {limit / 2**30:.3g} GiB that it may use (DETSERVE_JOB_MEMORY_BYTES)."
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            for worker in self._workers:
                if worker.is_busy and worker.private_bytes() > limit + _OWN_BYTES:
                    worker.kill(ProblemError("too_large", f"{detail} Use a sampling method, or a smaller matrix."))
