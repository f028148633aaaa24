"""The routes that show, follow, cancel and delete jobs."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import from_json

from app.api.job_views import AnyJob, JobSummary, Prefer, job_json, job_response, wait_seconds
from app.api.paging import Page, Paging
from app.api.problems import DOCUMENTED
from app.api.service import owner_of, service_of
from app.errors import ProblemError
from app.jobs.record import Status

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], responses=DOCUMENTED)

_KEEP_ALIVE_SECONDS = 15
_SVG = "image/svg+xml"
_EVENT = {"type": "object", "properties": {"event": {"enum": ["progress", "done"]}, "data": {"type": "string"}}}


class JobQuery(Paging):
    status: Status | None = None
    """Only the jobs that have it."""


class JobPage(Page):
    items: list[JobSummary]
    """Newest first, and without results."""


@router.get("")
async def list_jobs(request: Request, query: Annotated[JobQuery, Query()]) -> JobPage:
    """The caller's jobs."""
    service = service_of(request)
    await service.desk.journal.try_flush()
    jobs, following = await service.database.run(
        service.desk.ledger.listing, owner_of(request), query.status, query.limit, query.cursor
    )
    return JobPage(items=list(map(JobSummary.of, jobs)), next_cursor=following)


@router.get("/{id}", response_model=AnyJob)
async def get_job(id: str, request: Request, prefer: Prefer = None) -> Response:
    """A job as it stands."""
    seconds = wait_seconds(request, prefer, default=0)
    return job_response(request, await service_of(request).desk.wait(id, owner_of(request), seconds), 200)


@router.post("/{id}/cancel", response_model=AnyJob)
async def cancel_job(id: str, request: Request) -> Response:
    """Stop a job, and keep its estimate so far. A job that has ended stays as it is."""
    return job_response(request, await service_of(request).desk.cancel(id, owner_of(request)), 200)


@router.delete("/{id}", status_code=204)
async def delete_job(id: str, request: Request) -> None:
    """Forget a job, stopping it if need be."""
    await service_of(request).desk.delete(id, owner_of(request))


@router.get(
    "/{id}/plot.svg",
    response_class=Response,
    responses={200: {"description": "The picture.", "content": {_SVG: {"schema": {"type": "string"}}}}},
)
async def plot_job(id: str, request: Request) -> Response:
    """The running estimate with its band; for a curve, the curve; for a batch, its items."""
    job = await service_of(request).desk.wait(id, owner_of(request), 0)

    def picture() -> bytes:
        # matplotlib would add half a second to every start.
        from app.plots import draw

        return draw(from_json(job.result) if job.result else None)

    return Response(await asyncio.to_thread(picture), media_type=_SVG, headers={"Cache-Control": "no-store"})


@router.get(
    "/{id}/events",
    response_class=StreamingResponse,
    responses={
        200: {
            "description": "Each event's data is the job.",
            "content": {"text/event-stream": {"schema": _EVENT}},
        }
    },
)
async def follow_job(id: str, request: Request) -> Response:
    """Server-sent events: `progress` whenever the job changes, and `done` when it ends."""
    desk, owner = service_of(request).desk, owner_of(request)
    await desk.wait(id, owner, 0)

    async def events() -> AsyncIterator[bytes]:
        last, quiet_since = b"", time.monotonic()
        # The stream just ends if the job is deleted meanwhile.
        with suppress(ProblemError):
            async for job in desk.follow(id, owner):
                if (data := job_json(job)) != last:
                    yield b"event: %s\ndata: %s\n\n" % (b"done" if job.finished_at else b"progress", data)
                elif time.monotonic() - quiet_since > _KEEP_ALIVE_SECONDS:
                    yield b": waiting\n\n"
                else:
                    continue
                last, quiet_since = data, time.monotonic()

    return StreamingResponse(
        events(), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"}, media_type="text/event-stream"
    )
