"""The Dask worker that a task finds itself on."""

import threading
from pathlib import Path

from distributed import get_worker
from distributed.worker import thread_state  # type: ignore[attr-defined]

from app.errors import ProblemError
from app.jobs.warm_up import warm_up
from app.linalg.budget import Abandoned, Overseer
from app.settings import Settings

_warming = threading.Lock()


class OnCluster(Overseer):
    def check(self) -> None:
        """Dask marks a running task when its client has let go of it, or has died."""
        if get_worker().state.tasks[task_key()].state == "cancelled":
            raise Abandoned


def killed_workers() -> ProblemError:
    return ProblemError("worker_crashed", "Several workers died running this job, perhaps for lack of memory.")


def task_key() -> str:
    return str(thread_state.key)


def settle_in(settings: Settings) -> Settings:
    """Warm up. With object storage the worker keeps a cache of its own; without, it shares the server's folder."""
    with _warming:
        warm_up()
    if settings.storage_url:
        settings = settings.model_copy(update={"data_dir": Path(get_worker().local_directory, "detserve")})
    settings.scratch_dir.mkdir(parents=True, exist_ok=True)
    return settings
