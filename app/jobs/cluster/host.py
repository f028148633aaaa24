"""What every task on a Dask worker needs of it."""

from distributed import get_worker
from distributed.worker import thread_state  # type: ignore[attr-defined]

from app.errors import ProblemError
from app.linalg.budget import Abandoned, Overseer


class OnCluster(Overseer):
    def check(self) -> None:
        """Dask marks a running task when its client has let go of it, or has died."""
        if get_worker().state.tasks[task_key()].state == "cancelled":
            raise Abandoned


def task_key() -> str:
    return str(thread_state.key)


def killed_workers() -> ProblemError:
    return ProblemError("worker_crashed", "Several workers died running this job, perhaps for lack of memory.")
