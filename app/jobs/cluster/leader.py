"""The task that runs a whole job on a Dask worker."""

from pathlib import Path

from distributed import get_worker

from app.errors import ProblemError
from app.jobs.cluster.crew import Crew
from app.jobs.cluster.host import OnCluster, task_key
from app.jobs.messages import Deferred, Done, Interim
from app.jobs.tasks import Task
from app.jobs.warm_up import warm_up
from app.linalg.budget import Drawing, Spreading
from app.settings import Settings

_LEAST_SPREAD_SECONDS = 1.0
# The scheduler keeps the latest events in memory.
_LARGEST_EVENT = 2**18


def run_job(task: Task, settings: Settings, topic: str) -> Done | Deferred | ProblemError:
    worker, key, leader = get_worker(), task_key(), _Leader()

    def send(message: object) -> None:
        if isinstance(message, Interim) and len(message.json) <= _LARGEST_EVENT:
            worker.log_event(topic, [key, message.json])

    worker.log_event(topic, [key, b""])
    warm_up()
    # With object storage the worker keeps a cache of its own; without, it shares the server's folder.
    if settings.storage_url:
        settings = settings.model_copy(update={"data_dir": Path(worker.local_directory, "detserve")})
    settings.scratch_dir.mkdir(parents=True, exist_ok=True)
    try:
        return task.outcome(settings, send, leader)
    finally:
        if leader.crew:
            leader.crew.dismiss()


class _Leader(OnCluster):
    crew: Crew | None = None

    def spread(self, drawing: Drawing) -> Spreading | None:
        if drawing.seconds < _LEAST_SPREAD_SECONDS:
            return None
        self.crew = Crew(drawing)
        return self.crew.blocks
