"""The routes that make jobs and show them."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Request, Response
from pydantic import Field

from app.api.bodies import receive_json
from app.api.problems import DOCUMENTED, problem_response
from app.api.schema import json_body
from app.api.service import owner_of, service_of
from app.errors import Problem
from app.estimation.batch_table import BatchResult
from app.estimation.batches import BatchRequest
from app.estimation.curves import CurveRequest, CurveResult
from app.estimation.determinants import DeterminantRequest, DeterminantResult
from app.estimation.request import JobRequest
from app.estimation.traces import TraceRequest, TraceResult
from app.jobs.records import Job, Status
from app.jobs.tasks import Estimate
from app.model import Output

router = APIRouter(prefix="/v1", tags=["jobs"], responses=DOCUMENTED)

_DEFAULT_WAIT_SECONDS = 25.0

Prefer = Annotated[
    str | None, Header(description="`wait=N` waits up to N seconds for the job; `respond-async` does not wait.")
]


class JobFields(Output):
    id: str
    kind: str
    status: Status
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    error: Problem | None


class DeterminantJob(JobFields):
    kind: Literal["determinant"]
    result: DeterminantResult | None
    """While the job runs, its latest estimate."""


class TraceJob(JobFields):
    kind: Literal["trace"]
    result: TraceResult | None
    """While the job runs, its latest estimate."""


class CurveJob(JobFields):
    kind: Literal["curve"]
    result: CurveResult | None
    """While the job runs, its latest estimate."""


class BatchJob(JobFields):
    kind: Literal["batch"]
    result: BatchResult | None


AnyJob = Annotated[DeterminantJob | TraceJob | CurveJob | BatchJob, Field(discriminator="kind")]


def _makes_job(request_type: type[JobRequest], job_type: type[JobFields]) -> dict[str, Any]:
    unfinished = {"model": job_type, "description": "The job so far. Follow `Location` for the rest."}
    return {"response_model": job_type, "responses": {202: unfinished}, "openapi_extra": json_body(request_type)}


@router.post("/determinants", **_makes_job(DeterminantRequest, DeterminantJob))
async def estimate_determinant(request: Request, prefer: Prefer = None) -> Response:
    """Estimate log|det A|, and wait up to 25 seconds for the answer."""
    return await _start("determinant", DeterminantRequest, request, prefer)


@router.post("/traces", **_makes_job(TraceRequest, TraceJob))
async def estimate_traces(request: Request, prefer: Prefer = None) -> Response:
    """Estimate tr(Mᵏ) by Hutchinson's method, and wait up to 25 seconds for the answer."""
    return await _start("trace", TraceRequest, request, prefer)


@router.post("/curves", **_makes_job(CurveRequest, CurveJob))
async def estimate_curve(request: Request, prefer: Prefer = None) -> Response:
    """Find log|det(I − ρM)| for many ρ, or log|det(M + sI)| for many s, with derivatives."""
    return await _start("curve", CurveRequest, request, prefer)


@router.post("/batches", **_makes_job(BatchRequest, BatchJob))
async def estimate_batch(request: Request, prefer: Prefer = None) -> Response:
    """Find many determinants. A bad item does not fail the rest."""
    return await _start("batch", BatchRequest, request, prefer)


@router.get("/jobs/{id}", response_model=AnyJob)
async def get_job(id: str, request: Request, prefer: Prefer = None) -> Response:
    """A job as it stands."""
    job = service_of(request).jobs.get(id, owner_of(request))
    await job.wait(_wait_seconds(request, prefer, default=0))
    return _job_response(job, 200)


async def _start(kind: str, request_type: type[JobRequest], request: Request, prefer: str | None) -> Response:
    service = service_of(request)
    task = Estimate(await receive_json(request), owner_of(request), request_type)
    if isinstance(task.body, bytes):
        # A small body is checked here too, so that a mistake in it is refused without queueing.
        task.request(service.settings)
    job = service.jobs.start(kind, task)
    wait = _wait_seconds(request, prefer, _DEFAULT_WAIT_SECONDS)
    await job.wait(wait)
    location = {"Location": f"{request.scope.get('root_path', '')}/v1/jobs/{job.id}"}
    if job.error:
        return problem_response(job.error, location)
    return _job_response(job, 200 if job.finished_at else 202, location)


def _wait_seconds(request: Request, prefer: str | None, default: float) -> float:
    if wait := re.search(r'\bwait\s*=\s*"?([0-9]+(\.[0-9]+)?)', prefer or "", re.IGNORECASE):
        return min(float(wait[1]), 2 * service_of(request).settings.max_seconds + default)
    return 0 if "respond-async" in (prefer or "").lower() else default


def _job_response(job: Job, status: int, headers: dict[str, str] | None = None) -> Response:
    fields = JobFields(
        id=job.id,
        kind=job.kind,
        status=job.status,
        created_at=job.created_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
        error=Problem.of(job.error) if job.error else None,
    )
    # The worker has already encoded the result, which may be large.
    body = b"".join([fields.to_json()[:-1], b',"result":', job.result or b"null", b"}"])
    return Response(body, status, headers, "application/json")
