"""The routes for stored arrays."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict

from app.api.bodies import receive_file
from app.api.problems import DOCUMENTED
from app.api.schema import FILE_BODY
from app.api.service import owner_of, service_of
from app.errors import ProblemError
from app.jobs.tasks import Upload
from app.matrices.loaded import ReadingOptions
from app.model import Output
from app.storage.store import MatrixStore, StoredMatrix

router = APIRouter(prefix="/v1/matrices", tags=["matrices"], responses=DOCUMENTED)


class UploadOptions(ReadingOptions):
    # Everything in a query is text.
    model_config = ConfigDict(strict=False)


class StoredMatrices(Output):
    items: list[StoredMatrix]
    """Newest first."""


@router.post("", status_code=201, response_model=StoredMatrix, openapi_extra=FILE_BODY)
async def upload_matrix(request: Request, options: Annotated[UploadOptions, Query()]) -> Response:
    """Store a file, sent as the raw body, for use as a `stored` matrix or array.

    It may be Matrix Market (also as SuiteSparse's .tar.gz), .npy, .npz, MATLAB up to v7, safetensors, a text table, an
    edge list, GAL or GWT, and may be gzipped.
    """
    task = Upload(await receive_file(request), owner_of(request), options.reading_options())
    ticket = service_of(request).pool.submit(task)
    outcome = await asyncio.shield(ticket.outcome)
    if isinstance(outcome, ProblemError):
        raise outcome
    return Response(outcome, 201, media_type="application/json")


@router.get("")
def list_matrices(request: Request) -> StoredMatrices:
    """The caller's stored files."""
    return StoredMatrices(items=_store(request).records())


@router.get("/{id}")
def get_matrix(id: str, request: Request) -> StoredMatrix:
    """What a stored file holds."""
    return _store(request).record(id)


@router.delete("/{id}", status_code=204)
def delete_matrix(id: str, request: Request) -> None:
    """Delete a stored file."""
    _store(request).delete(id)


def _store(request: Request) -> MatrixStore:
    return MatrixStore(service_of(request).settings, owner_of(request))
