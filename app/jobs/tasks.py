"""The work that the server hands to a worker. Bodies travel unparsed, so that parsing never holds up the server."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from app.errors import ProblemError
from app.estimation.request import JobRequest
from app.jobs.messages import Blame, Deadline, Interim
from app.linalg.budget import Budget
from app.matrices.base import Sources
from app.matrices.loaded import ReadingOptions
from app.settings import Settings
from app.storage.formats.base import Limits
from app.storage.loader import JobLoader
from app.storage.store import MatrixStore

DEFAULT_SECONDS = 300.0

Body = bytes | Path
Send = Callable[[object], None]


@dataclass(frozen=True)
class Task(ABC):
    body: Body
    """A large one waits in a scratch file."""
    owner: str

    def discard_body(self) -> None:
        if isinstance(self.body, Path):
            self.body.unlink(missing_ok=True)

    @abstractmethod
    def run(self, settings: Settings, send: Send) -> bytes:
        """Return the result as JSON."""


@dataclass(frozen=True)
class Estimate(Task):
    request_type: type[JobRequest]

    def request(self, settings: Settings) -> JobRequest:
        request = self.request_type.parse(self.body if isinstance(self.body, bytes) else self.body.read_bytes())
        for name, limit in (("max_seconds", settings.max_seconds), ("trace_points", settings.max_trace_points)):
            if name in request.model_fields_set and (getattr(request, name) or 0) > limit:
                raise ProblemError("invalid_request", f"{name}: this server allows at most {limit:.15g}.")
        return request

    def run(self, settings: Settings, send: Send) -> bytes:
        request = self.request(settings)
        limits = _start(request.max_seconds or min(DEFAULT_SECONDS, settings.max_seconds), settings, send)
        sources = Sources(limits.budget, JobLoader(settings, self.owner, limits))
        return request.run(sources, lambda result: send(Interim(result.to_json()))).to_json()


@dataclass(frozen=True)
class Upload(Task):
    body: Path
    options: ReadingOptions

    def run(self, settings: Settings, send: Send) -> bytes:
        limits = _start(settings.max_seconds, settings, send)
        return MatrixStore(settings, self.owner).add(self.body, self.options, limits).to_json()


def _start(seconds: float, settings: Settings, send: Send) -> Limits:
    @contextmanager
    def crash_means(problem: ProblemError) -> Iterator[None]:
        send(Blame(problem))
        try:
            yield
        finally:
            send(Blame(None))

    send(Deadline(seconds))
    budget = Budget(seconds, settings.job_memory_bytes)
    return Limits(budget, settings.max_decompressed_bytes, settings.scratch_dir, crash_means)
