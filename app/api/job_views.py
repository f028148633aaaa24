"""Jobs as clients see them."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Header, Request, Response
from pydantic import Field

from app.api.service import service_of
from app.errors import Problem
from app.estimation.batch_table import BatchResult
from app.estimation.curves import CurveResult
from app.estimation.determinants import DeterminantResult
from app.estimation.traces import TraceResult
from app.jobs.record import Job, Status
from app.model import Output

PREFER = "`wait=N` waits up to N seconds for the job; `respond-async` does not wait."
Prefer = Annotated[str | None, Header(description=PREFER)]


class JobSummary(Output):
    id: str
    """Names the job under /v1/jobs."""
    kind: str
    """The route that made it."""
    status: Status
    """The last three of its values are final."""
    created_at: datetime
    """When it was accepted."""
    started_at: datetime | None
    """When its latest attempt began."""
    finished_at: datetime | None
    """Null until it ends."""
    error: Problem | None
    """Why it failed."""

    @staticmethod
    def of(job: Job) -> "JobSummary":
        times: Any = {name: getattr(job, name) for name in ("created_at", "started_at", "finished_at")}
        return JobSummary(
            id=job.id, kind=job.kind, status=job.status, error=job.error and Problem.of(job.error), **times
        )


class DeterminantJob(JobSummary):
    kind: Literal["determinant"]
    result: DeterminantResult | None
    """While the job runs, its latest estimate."""


class TraceJob(JobSummary):
    kind: Literal["trace"]
    result: TraceResult | None
    """While the job runs, its latest estimate."""


class CurveJob(JobSummary):
    kind: Literal["curve"]
    result: CurveResult | None
    """While the job runs, its latest estimate."""


class BatchJob(JobSummary):
    kind: Literal["batch"]
    result: BatchResult | None
    """While the job runs, the items answered so far."""


AnyJob = Annotated[DeterminantJob | TraceJob | CurveJob | BatchJob, Field(discriminator="kind")]


def wait_seconds(request: Request, prefer: str | None, default: float) -> float:
    if wait := re.search(r'\bwait\s*=\s*"?([0-9]+(\.[0-9]+)?)', prefer or "", re.IGNORECASE):
        return min(float(wait[1]), 2 * service_of(request).settings.max_seconds + default)
    return 0 if "respond-async" in (prefer or "").lower() else default


def job_json(job: Job) -> bytes:
    # The worker has already encoded the result, which may be large.
    return b"".join([JobSummary.of(job).to_json()[:-1], b',"result":', job.result or b"null", b"}"])


def job_response(request: Request, job: Job, status: int, headers: dict[str, str] | None = None) -> Response:
    request.state.job = job.id
    return Response(job_json(job), status, headers, "application/json")
