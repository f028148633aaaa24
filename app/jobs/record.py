"""A job, as the database keeps it."""

import json
import secrets
import time
from dataclasses import dataclass, field
from typing import Literal

from app.errors import ProblemError, quoted
from app.estimation.runner import OUT_OF_TIME

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


@dataclass(eq=False)
class Job:
    owner: str
    kind: str
    body: bytes | None
    """None if it is large, and so kept under `body_key`."""
    uses: str
    """The ids of the uploads that it names."""
    id: str = field(default_factory=lambda: f"{time.time_ns() // 10**6:012x}{secrets.token_hex(10)}")
    """It starts with the time, so that new rows lie together in the index."""
    status: Status = "queued"
    created_at: float = field(default_factory=time.time)
    started_at: float | None = None
    finished_at: float | None = None
    runner: str | None = None
    """The server that has claimed it."""
    crashes: int = 0
    idempotency_key: str | None = None
    fingerprint: str | None = None
    result: bytes | None = None
    """As JSON; until the job ends, its latest estimate."""
    error: ProblemError | None = None

    @property
    def body_key(self) -> str:
        return f"jobs/{self.id}.body"

    def finish(self, outcome: bytes | ProblemError) -> None:
        self.finished_at = time.time()
        if isinstance(outcome, bytes):
            self.status, self.result = "succeeded", outcome
        else:
            self.status, self.result, self.error = "failed", None, outcome

    def cancel(self) -> None:
        self.status, self.finished_at = "cancelled", time.time()
        self.result = self.result and self.result.replace(b'"stop_reason":null', b'"stop_reason":"cancelled"', 1)


def result_key(job_id: str) -> str:
    return f"jobs/{job_id}.result"


def timed_out(interim: bytes) -> bytes:
    result = json.loads(interim)
    result["warnings"].append(OUT_OF_TIME.model_dump())
    return json.dumps(result | {"stop_reason": "time"}).encode()


def no_such_job(job_id: str) -> ProblemError:
    return ProblemError("not_found", f"No job has the id {quoted(job_id)}. It may have been deleted, or have expired.")
