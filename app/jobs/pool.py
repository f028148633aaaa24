"""Supervised worker processes, one pipe each, so that a death costs at most the task in hand."""

import asyncio
import logging
import os
import pickle
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from app.errors import ProblemError
from app.jobs.messages import LENGTH, Accepted, Blame, Deadline, Finished, Interim, Ready, Threads, encode
from app.jobs.tasks import Task
from app.linalg.budget import out_of_time
from app.settings import Settings, usable_cores

logger = logging.getLogger("detserve.pool")

# A worker watches its own deadline, except inside a factorisation; past this it is killed.
_GRACE_SECONDS = 2.0
_RESTART_PAUSE_SECONDS = 1.0
# By default glibc returns each block of probes to the system, and the next one pays for its pages again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20)}


@dataclass(eq=False)
class Ticket:
    """A task's passage through the pool."""

    task: Task
    outcome: asyncio.Future[bytes | ProblemError] = field(default_factory=asyncio.Future)
    started_at: datetime | None = None
    interim: bytes | None = None
    overdue: bool = False
    blame: ProblemError | None = None


@dataclass(eq=False)
class _Worker:
    process: asyncio.subprocess.Process
    ready: bool = False
    threads: int = 1
    ticket: Ticket | None = None
    timer: asyncio.TimerHandle | None = None

    def send(self, message: object) -> None:
        assert self.process.stdin
        # A broken pipe shows as the end of the worker's output, and is handled there.
        if not self.process.stdin.is_closing():
            self.process.stdin.write(encode(message))

    async def messages(self) -> AsyncIterator[object]:
        assert self.process.stdout
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                prefix = await self.process.stdout.readexactly(LENGTH.size)
                yield pickle.loads(await self.process.stdout.readexactly(*LENGTH.unpack(prefix)))

    def release(self) -> Ticket | None:
        if self.timer:
            self.timer.cancel()
        ticket, self.ticket = self.ticket, None
        return ticket

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()

    def expire(self) -> None:
        assert self.ticket
        self.ticket.overdue, self.ready = True, False
        self.kill()


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._cores = settings, usable_cores()
        self._workers: list[_Worker] = []
        self._waiting: deque[Ticket] = deque()

    @property
    def ready_workers(self) -> int:
        return sum(worker.ready for worker in self._workers)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Enters once every worker is warm."""
        starts: list[asyncio.Future[None]] = [asyncio.Future() for _ in range(self._settings.workers)]
        slots = [asyncio.create_task(self._supervise(started)) for started in starts]
        try:
            await asyncio.gather(*starts)
            yield
        finally:
            for slot in slots:
                slot.cancel()
            await asyncio.gather(*slots, return_exceptions=True)

    def submit(self, task: Task) -> Ticket:
        idle = any(worker.ready and not worker.ticket for worker in self._workers)
        if not idle and len(self._waiting) >= self._settings.max_queued:
            task.discard_body()
            raise ProblemError("overloaded", "The queue is full (DETSERVE_MAX_QUEUED). Try again shortly.")
        self._waiting.append(ticket := Ticket(task))
        if isinstance(task.body, Path):
            # Unlinking a large file can take long enough to stall other requests.
            ticket.outcome.add_done_callback(lambda done: done.get_loop().run_in_executor(None, task.discard_body))
        self._dispatch()
        return ticket

    def _dispatch(self) -> None:
        starting = [worker for worker in self._workers if worker.ready and not worker.ticket][: len(self._waiting)]
        for worker in starting:
            worker.ticket = self._waiting.popleft()
        busy = [worker for worker in self._workers if worker.ticket]
        for worker in busy:
            if worker.threads != (share := max(1, self._cores // len(busy))):
                worker.threads = share
                worker.send(Threads(share))
            if worker.ticket and worker in starting:
                worker.send(worker.ticket.task)

    async def _supervise(self, started: asyncio.Future[None]) -> None:
        while True:
            try:
                await self._run_worker(started)
            except OSError:
                logger.exception("A worker could not be started")
                if not started.done():
                    started.set_exception(RuntimeError("A worker could not be started; see the log above."))
                    return
                await asyncio.sleep(_RESTART_PAUSE_SECONDS)

    async def _run_worker(self, started: asyncio.Future[None]) -> None:
        # -P and the server's own path keep a stranger's `app` folder in the working directory from being imported.
        environment = _ALLOCATOR | os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "app.jobs.worker"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=environment,
            limit=2**20,
            start_new_session=True,
        )
        self._workers.append(worker := _Worker(process))
        warmed = False
        try:
            worker.send(self._settings)
            async for message in worker.messages():
                warmed = True
                self._receive(worker, message)
                if not started.done():
                    started.set_result(None)
        finally:
            self._workers.remove(worker)
            ticket = worker.release()
            worker.kill()
            status = await process.wait()
        if not warmed:
            raise ChildProcessError(f"It exited with status {status}.")
        logger.warning("Worker %d ended with status %d and is being replaced", process.pid, status)
        self._settle_orphan(ticket)

    def _receive(self, worker: _Worker, message: object) -> None:
        match message, worker.ticket:
            case Ready(), _:
                worker.ready = True
                self._dispatch()
            case Accepted(), Ticket() as ticket:
                ticket.started_at = datetime.now(UTC)
            case Deadline(seconds), _:
                worker.timer = asyncio.get_running_loop().call_later(seconds + _GRACE_SECONDS, worker.expire)
            case Blame(problem), Ticket() as ticket:
                ticket.blame = problem
            case Interim(json), Ticket() as ticket:
                ticket.interim = json
            case Finished(outcome), Ticket() as ticket:
                worker.release()
                ticket.outcome.set_result(outcome)
                self._dispatch()

    def _settle_orphan(self, ticket: Ticket | None) -> None:
        if ticket and not ticket.started_at:
            self._waiting.appendleft(ticket)
        elif ticket:
            crash = ProblemError("worker_crashed", "The worker running this job died, perhaps for lack of memory.")
            ticket.outcome.set_result(out_of_time() if ticket.overdue else ticket.blame or crash)
        self._dispatch()
