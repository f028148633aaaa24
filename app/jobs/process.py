"""The server's end of one worker process, with a pipe of its own, so that its death costs at most the task in hand."""

import asyncio
import os
import pickle
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import psutil

from app.errors import ProblemError
from app.jobs.messages import (
    LENGTH,
    Blame,
    Deadline,
    Deferred,
    Done,
    Granted,
    Interim,
    Reserve,
    Start,
    Stop,
    Threads,
    encode,
)
from app.jobs.ticket import Crashed, Ending, Overdue, Ticket

# A worker watches its deadline and for `Stop`, except inside a long call to a library; past these it is killed.
_OVERDUE_SECONDS, _STOPPING_SECONDS = 2.0, 0.6


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process, self._threads = process, 1
        self.is_busy = self.is_dead = self.needs_cores = False
        self._ticket: Ticket | None = None
        self._ending: asyncio.Future[Ending] = asyncio.Future()
        self._death: Ending = Crashed()
        self._timer: asyncio.TimerHandle | None = None

    @classmethod
    async def spawn(cls) -> "Worker":
        # -P and the server's own path keep a stranger's `app` folder in the working directory from being imported.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "app.jobs.worker"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=environment,
            limit=2**20,
            start_new_session=True,
        )
        return cls(process)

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

    def set_threads(self, count: int) -> None:
        if count != self._threads:
            self._threads = count
            self.send(Threads(count))

    async def run(self, ticket: Ticket) -> Ending:
        self._ticket, self._ending, self._death = ticket, asyncio.Future(), Crashed()
        self.send(Start(ticket.task, ticket.is_brief, ticket.is_small))
        try:
            return await self._ending
        except asyncio.CancelledError:
            if self._ticket is ticket and self._ending.cancelled():
                self._ticket = None
                self.send(Stop())
                self._kill_after(_STOPPING_SECONDS, Deferred())
            raise

    def receive(self, message: object, reserve: Callable[[Ticket, float], bool]) -> None:
        match message, self._ticket:
            case Done() | Deferred() | ProblemError() as ending, _:
                self._end(ending)
            case Deadline(seconds), Ticket():
                self._kill_after(seconds + _OVERDUE_SECONDS, Overdue())
            case Reserve(size), Ticket() as ticket:
                self.send(Granted() if reserve(ticket, size) else Stop())
            case Blame(problem), _:
                self._death = problem or Crashed()
            case Interim(json), Ticket() as ticket:
                ticket.progressed(json)

    def private_bytes(self) -> int:
        """Mapped files aside, which the system can drop."""
        with suppress(psutil.Error):
            memory = psutil.Process(self.process.pid).memory_info()
            return int(memory.rss - getattr(memory, "shared", 0))
        return 0

    def kill(self, meaning: Ending | None = None) -> None:
        self.is_dead = True
        self._end(meaning or self._death)
        with suppress(ProcessLookupError):
            self.process.kill()

    def _kill_after(self, seconds: float, meaning: Ending) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.kill, meaning)

    def _end(self, ending: Ending) -> None:
        if self._timer:
            self._timer.cancel()
        self._ticket, self.is_busy, self.needs_cores = None, False, False
        if not self._ending.done():
            self._ending.set_result(ending)
