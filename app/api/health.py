"""Probes for whatever supervises the server."""

from fastapi import APIRouter, Request, Response

from app.api.service import service_of
from app.model import Output

router = APIRouter(tags=["probes"])


class Health(Output):
    status: str


class Readiness(Health):
    workers: int
    """How many are warm."""


@router.get("/healthz")
async def health() -> Health:
    """The server is answering."""
    return Health(status="ok")


@router.get("/readyz", responses={503: {"model": Readiness, "description": "No worker is warm."}})
async def readiness(request: Request, response: Response) -> Readiness:
    """At least one worker is warm."""
    workers = service_of(request).pool.ready_workers
    response.status_code = 200 if workers else 503
    return Readiness(status="ready" if workers else "starting", workers=workers)
