"""The statements that keep jobs in the database. A server changes only the unfinished jobs that it has claimed."""

import secrets
import time
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import ProblemError
from app.jobs.record import Job, Status, no_such_job, result_key
from app.settings import Settings
from app.storage.blobs import blobs_of
from app.storage.pages import page
from app.storage.store import ID
from app.storage.tables import jobs, replicas

_LARGEST_ROW_RESULT = 2**20
_ROW_BYTES = 500
_SILENT_SECONDS = 10
_SWEEP_ROWS = 2000
_FIELDS = [field.name for field in fields(Job) if field.name != "error"]
_UNFINISHED = jobs.c.finished_at.is_(None)
_QUEUED_AGAIN = {"runner": None, "status": "queued", "started_at": None, "result": None}
_NOW = func.extract("epoch", func.now())
_INSERT = insert(jobs)
_UPDATE = update(jobs).where(jobs.c.id == bindparam("job"), jobs.c.runner == bindparam("server"), _UNFINISHED)


class Ledger:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.blobs = settings, blobs_of(settings)
        self.server = secrets.token_hex(8)

    def save(self, connection: Connection, new: list[Job], changed: list[Job]) -> None:
        if new:
            connection.execute(_INSERT, [self._row(job) | {"id": job.id} for job in new])
        if changed:
            connection.execute(_UPDATE, [self._row(job) | {"job": job.id, "server": self.server} for job in changed])

    def insert_once(self, connection: Connection, job: Job) -> Job:
        """The job that has this one's idempotency key, which is this one unless another came first."""
        statement = (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(jobs)
        connection.execute(statement.on_conflict_do_nothing(), self._row(job) | {"id": job.id})
        return self.find_by_key(connection, job) or job

    def find_by_key(self, connection: Connection, job: Job) -> Job | None:
        query = select(jobs).where(jobs.c.owner == job.owner, jobs.c.idempotency_key == job.idempotency_key)
        return self._job(row) if (row := connection.execute(query).first()) else None

    def find(self, connection: Connection, job_id: str, owner: str) -> Job:
        query = select(jobs).where(jobs.c.id == job_id, jobs.c.owner == owner)
        if ID.fullmatch(job_id) and (row := connection.execute(query).first()):
            return self._job(row)
        raise no_such_job(job_id)

    def listing(
        self, connection: Connection, owner: str, status: Status | None, limit: int, cursor: str | None
    ) -> tuple[list[Job], str | None]:
        """Without results."""
        columns = (column for column in jobs.c if column.name not in ("result", "result_is_file", "body"))
        query = select(*columns).where(jobs.c.owner == owner, *([jobs.c.status == status] if status else []))
        rows, following = page(connection, query, jobs, limit, cursor)
        return list(map(self._job, rows)), following

    def cancel(self, connection: Connection, job_id: str, owner: str) -> Job:
        """Whichever server has the job."""
        if (job := self.find(connection, job_id, owner)).finished_at is None:
            job.cancel()
            connection.execute(update(jobs).where(jobs.c.id == job_id, _UNFINISHED), self._row(job))
        return self.find(connection, job_id, owner)

    def delete(self, connection: Connection, job: Job) -> None:
        connection.execute(delete(jobs).where(jobs.c.id == job.id))
        self.blobs.delete(result_key(job.id))
        self.blobs.delete(job.body_key)

    def claim(self, connection: Connection, job_id: str) -> bool:
        unclaimed = update(jobs).where(jobs.c.id == job_id, jobs.c.runner.is_(None), _UNFINISHED)
        return connection.execute(unclaimed.values(runner=self.server)).rowcount == 1

    def take_over(self, connection: Connection) -> list[Job]:
        """For a server that has the database to itself: all unfinished jobs. It also drops files that no job owns."""
        connection.execute(update(jobs).where(_UNFINISHED).values(_QUEUED_AGAIN | {"runner": self.server}))
        found = self.unfinished(connection)
        wanted = {job.body_key for job in found}
        for path in self._settings.data_dir.glob("jobs/*.body"):
            if f"jobs/{path.name}" not in wanted:
                path.unlink()
        return found

    def unfinished(self, connection: Connection, ids: list[str] | None = None) -> list[Job]:
        query = select(jobs).where(_UNFINISHED, *([] if ids is None else [jobs.c.id.in_(ids)]))
        return list(map(self._job, connection.execute(query.order_by(jobs.c.created_at))))

    def report_in(self, connection: Connection) -> None:
        beat = postgresql.insert(replicas).values(id=self.server, seen_at=_NOW)
        connection.execute(beat.on_conflict_do_update(index_elements=["id"], set_={"seen_at": _NOW}))

    def survey(self, connection: Connection) -> dict[str, str | None]:
        """For a replica: free the jobs of those that have fallen silent, and see who has which job."""
        connection.execute(delete(replicas).where(replicas.c.seen_at < _NOW - _SILENT_SECONDS))
        orphaned = jobs.c.runner.is_not(None) & jobs.c.runner.not_in(select(replicas.c.id))
        connection.execute(update(jobs).where(_UNFINISHED, orphaned).values(_QUEUED_AGAIN))
        return {row.id: row.runner for row in connection.execute(select(jobs.c.id, jobs.c.runner).where(_UNFINISHED))}

    def leave(self, connection: Connection) -> None:
        connection.execute(update(jobs).where(_UNFINISHED, jobs.c.runner == self.server).values(_QUEUED_AGAIN))

    def crowded(self, connection: Connection) -> list[tuple[str, float]]:
        """For each owner, the creation time before which finished jobs no longer fit in its share."""
        held = func.sum(jobs.c.size).over(partition_by=jobs.c.owner, order_by=jobs.c.created_at.desc()) - jobs.c.size
        ranked = select(jobs.c.owner, jobs.c.created_at, held.label("newer")).where(~_UNFINISHED)
        crowded = (
            select(jobs.c.owner)
            .group_by(jobs.c.owner)
            .having(func.sum(jobs.c.size) > self._settings.finished_job_bytes)
        )
        rows = ranked.where(jobs.c.owner.in_(crowded)).subquery()
        query = select(rows.c.owner, func.max(rows.c.created_at)).where(
            rows.c.newer >= self._settings.finished_job_bytes
        )
        return [(owner, before) for owner, before in connection.execute(query.group_by(rows.c.owner))]

    def sweep(self, connection: Connection, crowded: list[tuple[str, float]]) -> bool:
        """Delete some of the jobs that are past their time or their owner's share. True if more may remain."""
        due = jobs.c.finished_at < time.time() - self._settings.job_retention_seconds
        for owner, before in crowded:
            due |= (jobs.c.owner == owner) & (jobs.c.created_at <= before) & ~_UNFINISHED
        chosen = select(jobs.c.id).where(due).limit(_SWEEP_ROWS)
        gone = connection.execute(
            delete(jobs).where(jobs.c.id.in_(chosen)).returning(jobs.c.id, jobs.c.result_is_file)
        ).all()
        for job_id, is_file in gone:
            if is_file:
                self.blobs.delete(result_key(job_id))
        return len(gone) == _SWEEP_ROWS

    def _row(self, job: Job) -> dict[str, Any]:
        """Also writes a large result to its file. A large estimate so far is not kept."""
        row = {name: getattr(job, name) for name in _FIELDS if name != "id"}
        is_large = len(job.result or b"") > _LARGEST_ROW_RESULT
        if job.result and is_large and job.finished_at:
            self.blobs.write(result_key(job.id), job.result)
        return row | {
            "body": None if job.finished_at else job.body,
            "result": None if is_large else job.result,
            "result_is_file": is_large and job.finished_at is not None,
            "size": _ROW_BYTES + len(job.result or b""),
            "error_code": job.error and job.error.code,
            "error_detail": job.error and job.error.detail,
        }

    def _job(self, row: Row[Any]) -> Job:
        values: Any = {name: row._mapping.get(name) for name in _FIELDS}
        job = Job(**values, error=row.error_code and ProblemError(row.error_code, row.error_detail))
        if row._mapping.get("result_is_file"):
            job.result = self.blobs.read(result_key(job.id))
        return job
