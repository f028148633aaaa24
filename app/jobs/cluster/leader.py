"""The task that runs a whole job on a Dask worker, and shares out its blocks if it is long."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from distributed import KilledWorker, get_client, get_worker, secede

from app.errors import ProblemError
from app.jobs.cluster import helper
from app.jobs.cluster.host import OnCluster, killed_workers, settle_in, task_key
from app.jobs.messages import Deferred, Done, Interim
from app.jobs.tasks import Task
from app.linalg.budget import Abandoned, Drawing, Spreading
from app.settings import Settings

_LEAST_SPREAD_SECONDS = 1.0
_TASK_SECONDS = 0.15
_POLL_SECONDS, _RECRUITING_SECONDS = 0.1, 1.0
# For each thread: tasks under way, and those plus the finished ones that wait for an earlier one.
_UNDER_WAY, _AHEAD = 2, 16
# The scheduler keeps the latest events in memory.
_LARGEST_EVENT = 2**18


def run_job(task: Task, settings: Settings, topic: str) -> Done | Deferred | ProblemError:
    worker, key, leader = get_worker(), task_key(), _Leader(task, settings)

    def send(message: object) -> None:
        if isinstance(message, Interim) and len(message.json) <= _LARGEST_EVENT:
            worker.log_event(topic, [key, message.json])

    worker.log_event(topic, [key, b""])
    try:
        return task.outcome(settle_in(settings), send, leader)
    finally:
        if leader.crew:
            leader.crew.dismiss()


class _Leader(OnCluster):
    def __init__(self, task: Task, settings: Settings) -> None:
        self._task, self._settings = task, settings
        self.crew: _Crew | None = None

    def spread(self, drawing: Drawing) -> Spreading | None:
        if drawing.seconds < _LEAST_SPREAD_SECONDS:
            return None
        self.crew = _Crew(self._task, self._settings, drawing)
        return self.crew.blocks


class _Crew:
    """The workers that draw one job's blocks.

    A worker joins only once it has prepared, so one that is cold, busy or short of memory holds up no block. It must
    also arrive at the leader's very sampler, as another kind of processor may not: their blocks would not add up.
    """

    def __init__(self, task: Task, settings: Settings, drawing: Drawing) -> None:
        self._task, self._settings, self._drawing = task, settings, drawing
        self._client: Any = get_client()
        self._home = get_worker().address
        self._threads: dict[str, int] = {}
        self._preparing: dict[str, Any] = {}
        self._members, self._invited = {self._home}, {self._home}
        self._drawn: deque[Any] = deque()
        self._news, self._next_look = threading.Event(), 0.0
        self._recruit()

    def blocks(self, schedule: Iterator[Any]) -> Iterator[Any]:
        helper.keep(self._task.id, self._drawing)
        secede()  # type: ignore[no-untyped-call]
        while True:
            self._news.clear()
            self._drawing.budget.check_time()
            self._recruit()
            self._hand_out(schedule)
            if self._drawn[0].done():
                yield from _blocks_of(self._drawn.popleft())
            else:
                self._news.wait(_POLL_SECONDS)

    def dismiss(self) -> None:
        """Dask stops the tasks whose futures are gone."""
        for future in (*self._drawn, *self._preparing.values()):
            future.release()
        helper.forget(self._task.id)

    def _recruit(self) -> None:
        if time.monotonic() > self._next_look:
            self._threads, self._next_look = self._client.nthreads(), time.monotonic() + _RECRUITING_SECONDS
            for address in self._threads.keys() - self._invited:
                self._invited.add(address)
                self._preparing[address] = self._submit(helper.prepare, [address])
        for address in [address for address, future in self._preparing.items() if future.done()]:
            future = self._preparing.pop(address)
            if future.status == "finished" and future.result() == self._drawing.fingerprint:
                self._members.add(address)

    def _hand_out(self, schedule: Iterator[Any]) -> None:
        threads = max(sum(self._threads.get(address, 0) for address in self._members), 1)
        under_way = sum(not future.done() for future in self._drawn)
        each = max(1, int(_TASK_SECONDS / self._drawing.block_seconds))
        for _ in range(min(_UNDER_WAY * threads - under_way, _AHEAD * threads - len(self._drawn))):
            if planned := list(islice(schedule, each)):
                self._drawn.append(self._submit(helper.draw_blocks, list(self._members), planned))

    def _submit(self, function: Any, workers: list[str], *arguments: Any) -> Any:
        future = self._client.submit(function, self._task, self._settings, *arguments, workers=workers, pure=False)
        news = self._news
        future.add_done_callback(lambda _: news.set())
        return future


def _blocks_of(future: Any) -> list[Any]:
    try:
        blocks: list[Any] | None = future.result()
    except KilledWorker:
        raise killed_workers() from None
    if blocks is None:
        raise Abandoned
    return blocks
