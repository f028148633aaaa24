"""What runs on a Dask worker.

One task runs a whole job. If the job is long, that task gives up its slot and only tallies, while further tasks draw
its blocks. Each worker prepares its own sampler from the request, which the seed makes identical to the others.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from distributed import get_client, get_worker, secede
from distributed.worker import thread_state  # type: ignore[attr-defined]

from app.errors import ProblemError
from app.jobs.messages import Deferred, Done, Interim
from app.jobs.tasks import Task
from app.jobs.warm_up import warm_up
from app.linalg.budget import Abandoned, Budget, Overseer, Spreading
from app.settings import Settings

_LEAST_SPREAD_SECONDS = 1.0
_TASK_SECONDS = 0.15
_POLL_SECONDS = 0.1
_KEPT_SECONDS = 15.0
# The scheduler keeps the latest events in memory.
_LARGEST_EVENT = 2**18

_lock = threading.RLock()
_prepared: dict[str, tuple[Callable[[Any], Any], threading.Timer]] = {}


class _OnCluster(Overseer):
    def check(self) -> None:
        """Dask marks a running task when its client has let go of it, or has died."""
        if get_worker().state.tasks[thread_state.key].state == "cancelled":
            raise Abandoned


class _Prepared(BaseException):
    """Carries the function that draws a job's blocks out of the job."""


class _Preparing(_OnCluster):
    def spread(
        self, draw: Callable[[Any], Any], block_seconds: float, seconds: float, budget: Budget
    ) -> Spreading | None:
        raise _Prepared(draw)


class _Leading(_OnCluster):
    def __init__(self, task: Task, settings: Settings) -> None:
        self._task, self._settings = task, settings
        self.futures: deque[Any] = deque()

    def spread(
        self, draw: Callable[[Any], Any], block_seconds: float, seconds: float, budget: Budget
    ) -> Spreading | None:
        if seconds < _LEAST_SPREAD_SECONDS:
            return None
        client: Any = get_client()
        if (slots := sum(client.nthreads().values())) < 2:
            return None

        def blocks(schedule: Iterator[Any]) -> Iterator[Any]:
            _keep(self._task.id, draw)
            secede()  # type: ignore[no-untyped-call]
            each = max(1, int(_TASK_SECONDS / block_seconds))
            while True:
                while len(self.futures) < 3 * slots and (planned := list(islice(schedule, each))):
                    self.futures.append(client.submit(draw_blocks, self._task, self._settings, planned, pure=False))
                while not self.futures[0].done():
                    budget.check_time()
                    with suppress(TimeoutError):
                        self.futures[0].exception(_POLL_SECONDS)
                yield from self.futures.popleft().result()

        return blocks


def run_job(task: Task, settings: Settings, topic: str) -> Done | Deferred | ProblemError:
    worker, key, overseer = get_worker(), thread_state.key, _Leading(task, settings)

    def send(message: object) -> None:
        if isinstance(message, Interim) and len(message.json) <= _LARGEST_EVENT:
            worker.log_event(topic, [key, message.json])

    worker.log_event(topic, [key, b""])
    try:
        return task.outcome(_here(settings), send, overseer)
    finally:
        overseer.futures.clear()
        _forget(task.id)


def draw_blocks(task: Task, settings: Settings, planned: list[Any]) -> list[Any]:
    with np.errstate(all="ignore"), suppress(Abandoned):
        if (found := _prepared.get(task.id)) is None:
            try:
                task.run(_here(settings), lambda _: None, _Preparing())
            except _Prepared as prepared:
                draw = prepared.args[0]
        else:
            draw = found[0]
        _keep(task.id, draw)
        return list(map(draw, planned))
    return []


def _keep(job_id: str, draw: Callable[[Any], Any]) -> None:
    with _lock:
        _forget(job_id)
        timer = threading.Timer(_KEPT_SECONDS, _forget, [job_id])
        timer.daemon, _prepared[job_id] = True, (draw, timer)
        timer.start()


def _forget(job_id: str) -> None:
    with _lock:
        if found := _prepared.pop(job_id, None):
            found[1].cancel()


def _here(settings: Settings) -> Settings:
    """Warm up. With object storage the worker keeps a cache of its own; without, it shares the server's folder."""
    with _lock:
        warm_up()
    if settings.storage_url:
        settings = settings.model_copy(update={"data_dir": Path(get_worker().local_directory, "detserve")})
    settings.scratch_dir.mkdir(parents=True, exist_ok=True)
    return settings
