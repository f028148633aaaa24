"""The list of uploads, and each owner's quota."""

from contextlib import suppress

from sqlalchemy import Connection, delete, func, insert, select

from app.errors import ProblemError
from app.settings import Settings
from app.storage.pages import page
from app.storage.records import StoredMatrix
from app.storage.store import ID, MatrixStore, no_such_matrix, over_quota
from app.storage.tables import jobs, matrices


def room(connection: Connection, settings: Settings, owner: str) -> int:
    used = connection.scalar(select(func.sum(matrices.c.size)).where(matrices.c.owner == owner))
    return settings.storage_quota_bytes - int(used or 0)


def register(connection: Connection, settings: Settings, owner: str, matrix_id: str) -> bytes:
    """List an upload whose files a worker has written, and return its record."""
    _take_turn(connection, owner)
    store = MatrixStore(settings, owner)
    record = store.record(matrix_id)
    with suppress(ProblemError):
        return find(connection, owner, matrix_id)
    # Uploads that ran at once may each have seen the same room.
    if record.bytes > (free := room(connection, settings, owner)):
        store.delete(matrix_id)
        raise over_quota(record.bytes, free)
    _insert(connection, owner, record)
    return record.to_json()


def adopt_unlisted(connection: Connection, settings: Settings) -> None:
    """List the folders that a server was stopped before listing."""
    listed = {tuple(row) for row in connection.execute(select(matrices.c.owner, matrices.c.id))}
    for folder in settings.data_dir.glob("matrices/*/*"):
        if (folder.parent.name, folder.name) not in listed:
            with suppress(ProblemError):
                _insert(connection, folder.parent.name, MatrixStore(settings, folder.parent.name).record(folder.name))


def find(connection: Connection, owner: str, matrix_id: str) -> bytes:
    query = select(matrices.c.record).where(matrices.c.owner == owner, matrices.c.id == matrix_id)
    if ID.fullmatch(matrix_id) and (record := connection.scalar(query)):
        return bytes(record)
    raise no_such_matrix(matrix_id)


def listing(
    connection: Connection, owner: str, limit: int, cursor: str | None
) -> tuple[list[StoredMatrix], str | None]:
    rows, following = page(connection, select(matrices).where(matrices.c.owner == owner), matrices, limit, cursor)
    return [StoredMatrix.model_validate_json(row.record) for row in rows], following


def remove(connection: Connection, settings: Settings, owner: str, matrix_id: str) -> None:
    _take_turn(connection, owner)
    find(connection, owner, matrix_id)
    users = select(jobs.c.id).where(
        jobs.c.finished_at.is_(None), jobs.c.owner == owner, jobs.c.uses.contains(matrix_id)
    )
    if job_id := connection.scalar(users):
        raise ProblemError("in_use", f"The unfinished job {job_id} needs this matrix. Wait for it, or cancel it.")
    # The files go first, so that deleting works on a full disk.
    MatrixStore(settings, owner).delete(matrix_id)
    connection.execute(delete(matrices).where(matrices.c.owner == owner, matrices.c.id == matrix_id))


def _insert(connection: Connection, owner: str, record: StoredMatrix) -> None:
    row = {"id": record.id, "created_at": record.created_at.timestamp(), "size": record.bytes}
    connection.execute(insert(matrices).values(owner=owner, record=record.to_json(), **row))


def _take_turn(connection: Connection, owner: str) -> None:
    """Among replicas. One server's statements run in turn anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(owner))))
