"""Have a worker read an uploaded file, then list it."""

import asyncio
from pathlib import Path

from app.errors import ProblemError
from app.jobs.messages import Done
from app.jobs.scheduler import Scheduler
from app.jobs.tasks import Upload
from app.jobs.ticket import LARGEST_BRIEF_BYTES, Overdue, Ticket
from app.linalg.budget import out_of_time
from app.matrices.loaded import ReadingOptions
from app.settings import Settings
from app.storage import catalogue
from app.storage.database import Database


class _Reading(Ticket):
    def __init__(self, task: Upload) -> None:
        super().__init__(task, may_be_brief=task.path.stat().st_size <= LARGEST_BRIEF_BYTES)
        self.outcome: asyncio.Future[Done | ProblemError] = asyncio.Future()

    def finished(self, outcome: Done | ProblemError | Overdue) -> None:
        self.outcome.set_result(out_of_time() if isinstance(outcome, Overdue) else outcome)


async def store_upload(
    path: Path, options: ReadingOptions, owner: str, settings: Settings, database: Database, scheduler: Scheduler
) -> bytes:
    """Return its record, as JSON."""
    room = await database.run(catalogue.room, settings, owner)
    scheduler.check_room(owner)
    scheduler.add(ticket := _Reading(Upload(path.name, owner, path, options, room)))
    outcome = await asyncio.shield(ticket.outcome)
    if isinstance(outcome, ProblemError):
        raise outcome
    return await database.run(catalogue.register, settings, owner, outcome.json.decode())
