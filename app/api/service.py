"""The parts of a running server, and how they start and stop."""

import asyncio
import shutil
import signal
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from types import FrameType
from typing import Any

from fastapi import Request

from app import logs
from app.api.telemetry import Metrics
from app.errors import ProblemError, StartupError
from app.jobs import upkeep
from app.jobs.desk import Desk
from app.jobs.scheduler import Scheduler
from app.settings import Settings
from app.storage import catalogue
from app.storage.database import Database

# Among replicas, younger scratch files may belong to another that shares the folder.
_STALE_SECONDS = 24 * 3600


class Service:
    desk: Desk

    def __init__(self, settings: Settings) -> None:
        self.settings, self.database, self.scheduler = settings, Database(settings), Scheduler(settings)
        self.metrics = Metrics(self.scheduler)
        self._drained_by = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        logs.configure()
        self.settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings.scratch_dir.mkdir(exist_ok=True)
        async with AsyncExitStack() as stack:

            def keep_up(work: Coroutine[Any, Any, None]) -> None:
                stack.push_async_callback(_cancel, asyncio.create_task(work))

            try:
                stack.enter_context(self.database.open())
                self.desk = Desk(self.settings, self.database, self.scheduler, self.metrics.count_job)
                if self.settings.dask_address:
                    from app.jobs.cluster.executor import Cluster

                    self.scheduler.cluster = cluster = Cluster(self.settings, self.scheduler.dispatch)
                    keep_up(cluster.stay_connected())
            except ModuleNotFoundError as error:
                raise StartupError(
                    f"These settings need {error.name}. Install detserve with its extra, 'scale'."
                ) from None
            self._clear_scratch()
            await stack.enter_async_context(self.scheduler.pool.running())
            stack.push_async_callback(self._leave)
            if self.database.is_shared:
                await self.database.run(self.desk.ledger.report_in)
                keep_up(upkeep.share_queue(self.desk, self.database))
            else:
                await self.database.run(catalogue.adopt_unlisted, self.settings)
                await upkeep.resume(self.desk, self.database)
            keep_up(upkeep.expire(self.desk, self.database, self.settings))
            self._hear_signals()
            yield
            self._begin_draining()
            if self.scheduler.running:
                await asyncio.wait(self.scheduler.running, timeout=max(self._drained_by - time.monotonic(), 0))

    def _hear_signals(self) -> None:
        """uvicorn says nothing until its connections have closed, and those that wait on a job must be told to."""
        if threading.current_thread() is not threading.main_thread():
            return
        loop = asyncio.get_running_loop()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

        def handle(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(self._begin_draining)
            handlers[number](number, frame)  # type: ignore[index, misc, operator]

        for number, handler in handlers.items():
            if callable(handler):
                signal.signal(number, handle)

    def _begin_draining(self) -> None:
        if not self.scheduler.is_draining:
            self.scheduler.is_draining, self._drained_by = True, time.monotonic() + self.settings.drain_seconds
            self.desk.wake_all(closing=False)
            asyncio.get_running_loop().call_later(self.settings.drain_seconds, lambda: self.desk.wake_all(closing=True))

    async def _leave(self) -> None:
        """What has not finished goes back in the queue."""
        self.scheduler.is_draining = True
        for held in list(self.desk.held.values()):
            self.scheduler.remove(held)
        await self.desk.journal.try_flush()
        with suppress(ProblemError):
            await self.database.run(self.desk.ledger.leave)

    def _clear_scratch(self) -> None:
        for path in self.settings.scratch_dir.iterdir():
            with suppress(FileNotFoundError):
                if not self.database.is_shared or time.time() - path.stat().st_mtime > _STALE_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


async def _cancel(task: "asyncio.Task[None]") -> None:
    task.cancel()
    await asyncio.wait([task], timeout=2)


def service_of(request: Request) -> Service:
    service: Service = request.state.service
    return service


def owner_of(request: Request) -> str:
    return str(request.state.owner)
