"""The tasks by which a worker draws the blocks of a job that another task leads."""

import threading
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from app.jobs.cluster.host import OnCluster, settle_in
from app.jobs.tasks import Task
from app.linalg.budget import Abandoned, Drawing
from app.settings import Settings

# A helper is not told when a job ends, so it keeps the sampler only this long after using it.
_KEPT_SECONDS = 15.0

_lock = threading.RLock()
_kept: dict[str, tuple[Drawing, threading.Timer]] = {}


class _Prepared(BaseException):
    """Carries a job's `Drawing` out of the job."""


class _Preparing(OnCluster):
    def spread(self, drawing: Drawing) -> NoReturn:
        raise _Prepared(drawing)


def prepare(task: Task, settings: Settings) -> bytes | None:
    """Return the fingerprint of the sampler that this worker arrives at."""
    with np.errstate(all="ignore"), suppress(Abandoned):
        return _drawing(task, settings).fingerprint
    return None


def draw_blocks(task: Task, settings: Settings, planned: list[Any]) -> list[Any] | None:
    """None if the leader no longer wants them."""
    with np.errstate(all="ignore"), suppress(Abandoned):
        blocks = list(map((drawing := _drawing(task, settings)).draw, planned))
        keep(task.id, drawing)
        return blocks
    return None


def _drawing(task: Task, settings: Settings) -> Drawing:
    if found := _kept.get(task.id):
        return found[0]
    try:
        task.run(settle_in(settings), lambda _: None, _Preparing())
    except _Prepared as prepared:
        drawing: Drawing = prepared.args[0]
        keep(task.id, drawing)
        return drawing
    raise Abandoned


def keep(job_id: str, drawing: Drawing) -> None:
    with _lock:
        forget(job_id)
        timer = threading.Timer(_KEPT_SECONDS, forget, [job_id])
        timer.daemon, _kept[job_id] = True, (drawing, timer)
        timer.start()


def forget(job_id: str) -> None:
    with _lock:
        if found := _kept.pop(job_id, None):
            found[1].cancel()
