"""The routes that make jobs."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.api.bodies import discard, receive_json
from app.api.examples import EXAMPLES
from app.api.job_views import (
    PREFER,
    BatchJob,
    CurveJob,
    DeterminantJob,
    JobSummary,
    TraceJob,
    job_response,
    wait_seconds,
)
from app.api.problems import DOCUMENTED, problem_response
from app.api.schema import json_body
from app.api.service import owner_of, service_of
from app.errors import ProblemError
from app.estimation.batches import BatchRequest
from app.estimation.curves import CurveRequest
from app.estimation.determinants import DeterminantRequest
from app.estimation.request import JobRequest
from app.estimation.traces import TraceRequest

router = APIRouter(prefix="/v1", tags=["jobs"], responses=DOCUMENTED)

_DEFAULT_WAIT_SECONDS = 25.0
_LONGEST_KEY = 255
# Declared by hand, since FastAPI's reading of parameters would take a tenth of a small job's time.
_HEADERS = {
    "parameters": [
        {"name": "Prefer", "in": "header", "description": PREFER, "schema": {"type": "string"}},
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "Repeating a request with the same key returns the same job.",
            "schema": {"type": "string", "minLength": 1, "maxLength": _LONGEST_KEY},
        },
    ]
}


def _makes_job(kind: str, request_type: type[JobRequest], job_type: type[JobSummary]) -> dict[str, Any]:
    unfinished = {"model": job_type, "description": "The job so far. Follow `Location` for the rest."}
    return {
        "response_model": job_type,
        "responses": {202: unfinished},
        "openapi_extra": json_body(request_type, EXAMPLES[kind]) | _HEADERS,
    }


@router.post("/determinants", **_makes_job("determinant", DeterminantRequest, DeterminantJob))
async def estimate_determinant(request: Request) -> Response:
    """Estimate log|det A|, and wait up to 25 seconds for the answer."""
    return await _start("determinant", request)


@router.post("/traces", **_makes_job("trace", TraceRequest, TraceJob))
async def estimate_traces(request: Request) -> Response:
    """Estimate tr(Mᵏ) by Hutchinson's method, and wait up to 25 seconds for the answer."""
    return await _start("trace", request)


@router.post("/curves", **_makes_job("curve", CurveRequest, CurveJob))
async def estimate_curve(request: Request) -> Response:
    """Find log|det(I − ρM)| for many ρ, or log|det(M + sI)| for many s, with derivatives."""
    return await _start("curve", request)


@router.post("/batches", **_makes_job("batch", BatchRequest, BatchJob))
async def estimate_batch(request: Request) -> Response:
    """Find many determinants. A bad item does not fail the rest."""
    return await _start("batch", request)


async def _start(kind: str, request: Request) -> Response:
    service, owner, key = service_of(request), owner_of(request), request.headers.get("idempotency-key")
    if key is None:
        service.scheduler.check_room(owner)
    elif not 0 < len(key) <= _LONGEST_KEY:
        raise ProblemError("invalid_request", f"Idempotency-Key must have from 1 to {_LONGEST_KEY} characters.")
    seconds = wait_seconds(request, request.headers.get("prefer"), _DEFAULT_WAIT_SECONDS)
    body = await receive_json(request)
    try:
        job = await service.desk.accept(kind, owner, body, key, seconds)
    finally:
        await discard(body)
    request.state.job = job.id
    location = {"Location": f"{request.scope.get('root_path', '')}/v1/jobs/{job.id}"}
    if job.error and seconds:
        return problem_response(job.error, location)
    return job_response(request, job, 200 if job.finished_at and seconds else 202, location)
