"""The limits in force."""

from fastapi import APIRouter, Request

from app.api.problems import DOCUMENTED
from app.api.service import owner_of, service_of
from app.estimation.batch_table import MOST_ITEMS
from app.estimation.curves.request import MOST_POINTS
from app.estimation.methods.base import LARGEST_DEPTH
from app.matrices.base import DEEPEST_NESTING, LARGEST_ORDER
from app.model import Output
from app.storage import catalogue

router = APIRouter(prefix="/v1", tags=["probes"], responses=DOCUMENTED)


class Limits(Output):
    max_json_bytes: int
    """Of a request's body."""
    max_upload_bytes: int
    """Of an uploaded or fetched file."""
    max_decompressed_bytes: int
    """What a compressed file may expand to."""
    max_seconds: float
    """The largest `max_seconds`."""
    max_fetch_seconds: float
    """The time for one `url`."""
    max_trace_points: int
    """The largest `trace_points`."""
    max_queued: int
    """One key's waiting jobs and uploads."""
    workers: int
    """Jobs that run at once on this server's own workers."""
    job_memory_bytes: int
    """For one job."""
    memory_bytes: int
    """For all running jobs together."""
    storage_quota_bytes: int
    """For one key's uploads."""
    storage_used_bytes: int
    """By this key's uploads."""
    job_retention_seconds: float
    """How long a finished job is kept."""
    finished_job_bytes: int
    """One key's finished jobs, beyond which the oldest go early."""
    max_order: int = LARGEST_ORDER
    """Rows of a sparse matrix."""
    max_batch_items: int = MOST_ITEMS
    """Matrices in a batch."""
    max_curve_points: int = MOST_POINTS
    """Values of ρ or s."""
    max_depth: int = LARGEST_DEPTH
    """Steps, terms, degree or stages."""
    max_nesting: int = DEEPEST_NESTING
    """Of matrices within matrices."""


@router.get("/limits")
async def get_limits(request: Request) -> Limits:
    """Input past a limit is refused at once."""
    service = service_of(request)
    used = service.settings.storage_quota_bytes - await service.database.run(
        catalogue.room, service.settings, owner_of(request)
    )
    return Limits(**service.settings.model_dump(include=set(Limits.model_fields)), storage_used_bytes=used)
