"""The routes for stored arrays."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict

from app.api.bodies import discard, receive_file
from app.api.paging import Page, Paging
from app.api.problems import DOCUMENTED
from app.api.schema import FILE_BODY
from app.api.service import owner_of, service_of
from app.jobs.uploads import store_upload
from app.matrices.loaded import ReadingOptions
from app.storage import catalogue
from app.storage.records import StoredMatrix

router = APIRouter(prefix="/v1/matrices", tags=["matrices"], responses=DOCUMENTED)


class UploadOptions(ReadingOptions):
    # Everything in a query is text.
    model_config = ConfigDict(strict=False)


class StoredMatrices(Page):
    items: list[StoredMatrix]
    """Newest first."""


@router.post("", status_code=201, response_model=StoredMatrix, openapi_extra=FILE_BODY)
async def upload_matrix(request: Request, options: Annotated[UploadOptions, Query()]) -> Response:
    """Store a file, sent as the raw body, for use as a `stored` matrix or array.

    It may be Matrix Market (also as SuiteSparse's .tar.gz), .npy, .npz, MATLAB up to v7, safetensors, a text table, an
    edge list, GAL or GWT, and may be gzipped.
    """
    service, owner = service_of(request), owner_of(request)
    service.scheduler.check_room(owner)
    path = await receive_file(request)
    try:
        record = await store_upload(
            path, options.reading_options(), owner, service.settings, service.database, service.scheduler
        )
    finally:
        await discard(path)
    return Response(record, 201, media_type="application/json")


@router.get("")
async def list_matrices(request: Request, query: Annotated[Paging, Query()]) -> StoredMatrices:
    """The caller's stored files."""
    items, following = await service_of(request).database.run(
        catalogue.listing, owner_of(request), query.limit, query.cursor
    )
    return StoredMatrices(items=items, next_cursor=following)


@router.get("/{id}", response_model=StoredMatrix)
async def get_matrix(id: str, request: Request) -> Response:
    """What a stored file holds."""
    record = await service_of(request).database.run(catalogue.find, owner_of(request), id)
    return Response(record, media_type="application/json")


@router.delete("/{id}", status_code=204)
async def delete_matrix(id: str, request: Request) -> None:
    """Delete a stored file, unless an unfinished job needs it."""
    service = service_of(request)
    await service.desk.journal.try_flush()
    await service.database.run(catalogue.remove, service.settings, owner_of(request), id)
