"""The work that the server hands to a worker. Bodies travel unparsed, so that parsing never holds up the server."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.errors import ProblemError, storage_failure
from app.estimation.batches import BatchRequest
from app.estimation.curves import CurveRequest
from app.estimation.determinants import DeterminantRequest
from app.estimation.request import JobRequest
from app.estimation.traces import TraceRequest
from app.jobs.messages import Blame, Deadline, Deferred, Done, Interim
from app.linalg.budget import Abandoned, Budget, OutOfTimeError, Overseer, out_of_time
from app.matrices.base import Sources
from app.matrices.loaded import ReadingOptions
from app.settings import Settings
from app.storage.blobs import blobs_of
from app.storage.formats.base import Limits
from app.storage.loader import JobLoader
from app.storage.store import MatrixStore

logger = logging.getLogger("detserve.worker")

DEFAULT_SECONDS = 300.0
_REQUESTS: dict[str, type[JobRequest]] = {
    "determinant": DeterminantRequest,
    "trace": TraceRequest,
    "curve": CurveRequest,
    "batch": BatchRequest,
}

Send = Callable[[object], None]


@dataclass(frozen=True)
class Task(ABC):
    id: str
    owner: str

    @abstractmethod
    def run(self, settings: Settings, send: Send, overseer: Overseer) -> Done: ...

    def outcome(self, settings: Settings, send: Send, overseer: Overseer) -> Done | Deferred | ProblemError:
        try:
            # Overflow and the like are looked for in results, where they can be explained.
            with np.errstate(all="ignore"):
                return self.run(settings, send, overseer)
        except Abandoned:
            return Deferred()
        except ProblemError as problem:
            return ProblemError(problem.code, problem.detail)
        except OutOfTimeError:
            return out_of_time()
        except MemoryError:
            return ProblemError("too_large", "The job ran out of memory. Use a sampling method, or a smaller matrix.")
        except OSError as error:
            logger.exception("Storage failed", extra={"fields": {"job": self.id}})
            return storage_failure(error)
        except Exception:
            logger.exception("A task failed", extra={"fields": {"job": self.id}})
            return ProblemError("internal_error", "The job met a fault in the server, which has been logged.")


def parse_request(kind: str, body: bytes, settings: Settings) -> JobRequest:
    request = _REQUESTS[kind].parse(body)
    for name, limit in (("max_seconds", settings.max_seconds), ("trace_points", settings.max_trace_points)):
        if name in request.model_fields_set and (getattr(request, name) or 0) > limit:
            raise ProblemError("invalid_request", f"{name}: this server allows at most {limit:.15g}.")
    return request


@dataclass(frozen=True)
class Estimate(Task):
    kind: str
    body: bytes | str
    """Or the key of its file."""

    def run(self, settings: Settings, send: Send, overseer: Overseer) -> Done:
        body = self.body if isinstance(self.body, bytes) else blobs_of(settings).read(self.body)
        overseer.reserve(4 * len(body))
        request = parse_request(self.kind, body, settings)
        del body
        if "seed" not in request.model_fields_set:
            # The id ends at random, and this way every attempt and every machine draws alike.
            request = request.model_copy(update={"seed": int(self.id, 16) % 2**53})
        limits = _start(request.max_seconds or min(DEFAULT_SECONDS, settings.max_seconds), settings, send, overseer)
        sources = Sources(limits.budget, JobLoader(settings, self.owner, limits))
        result = request.run(sources, lambda result: send(Interim(result.to_json())))
        return Done(result.to_json(), result.method)


@dataclass(frozen=True)
class Upload(Task):
    path: Path
    options: ReadingOptions
    room: int
    """What is left of the owner's quota."""

    def run(self, settings: Settings, send: Send, overseer: Overseer) -> Done:
        limits = _start(settings.max_seconds, settings, send, overseer)
        return Done(MatrixStore(settings, self.owner).add(self.path, self.options, limits, self.room).encode())


def _start(seconds: float, settings: Settings, send: Send, overseer: Overseer) -> Limits:
    @contextmanager
    def crash_means(problem: ProblemError) -> Iterator[None]:
        send(Blame(problem))
        try:
            yield
        finally:
            send(Blame(None))

    send(Deadline(seconds))
    budget = Budget(seconds, settings.job_memory_bytes, overseer)
    return Limits(budget, settings.max_decompressed_bytes, settings.scratch_dir, crash_means)
