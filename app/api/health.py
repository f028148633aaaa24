"""Probes for whatever supervises the server."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from app.api.problems import DOCUMENTED
from app.api.service import service_of
from app.model import Output

router = APIRouter(tags=["probes"])


class Health(Output):
    status: str
    """`ok`, or for readiness `ready`, `starting` or `stopping`."""


class Readiness(Health):
    workers: int
    """How many are warm."""


@router.get("/healthz")
async def health() -> Health:
    """The server is answering."""
    return Health(status="ok")


@router.get(
    "/readyz", responses={503: {"model": Readiness, "description": "No worker is warm, or the server is stopping."}}
)
async def readiness(request: Request, response: Response) -> Readiness:
    """At least one worker is warm."""
    scheduler = service_of(request).scheduler
    workers = scheduler.cluster.slots if scheduler.cluster else min(scheduler.pool.ready, scheduler.pool.slots)
    status = "stopping" if scheduler.is_draining else "ready" if workers else "starting"
    response.status_code = 200 if status == "ready" else 503
    return Readiness(status=status, workers=workers)


@router.get("/metrics", response_class=PlainTextResponse, responses=DOCUMENTED)
async def get_metrics(request: Request) -> Response:
    """For Prometheus: requests, the queue, workers and methods."""
    return Response(generate_latest(service_of(request).metrics.registry), media_type=CONTENT_TYPE_LATEST)
