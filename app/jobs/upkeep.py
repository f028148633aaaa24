"""What a server does between requests: pick up jobs from the database, and drop those that have expired."""

import asyncio
from contextlib import suppress

from app.errors import ProblemError
from app.jobs.desk import Desk
from app.jobs.held import HeldJob
from app.settings import Settings
from app.storage.database import Database

_SURVEY_SECONDS = 0.2
_LONGEST_BETWEEN_SWEEPS = 60.0


async def resume(desk: Desk, database: Database) -> None:
    for job in await database.run(desk.ledger.take_over):
        desk.hold(HeldJob(job, desk, may_be_brief=job.body is not None))


async def share_queue(desk: Desk, database: Database) -> None:
    """Hold every job that no replica has claimed, and none that another has claimed or ended."""
    while True:
        with suppress(ProblemError):
            settled = {held: held.job.runner for held in desk.held.values() if desk.journal.is_stored(held.job)}
            await database.run(desk.ledger.report_in)
            runners = await database.run(desk.ledger.survey)
            for held, runner in settled.items():
                moved = runners.get(held.job.id, "") not in (runner, held.job.runner, desk.ledger.server)
                if moved and held.job.finished_at is None:
                    desk.let_go(held)
            # One of this server's own is unheld if the reply to a claim was lost.
            free = [
                each
                for each, runner in runners.items()
                if runner in (None, desk.ledger.server) and each not in desk.held
            ]
            for job in await database.run(desk.ledger.unfinished, free) if free else ():
                if job.id not in desk.held and job.runner in (None, desk.ledger.server):
                    desk.hold(HeldJob(job, desk, may_be_brief=False))
        await asyncio.sleep(_SURVEY_SECONDS)


async def expire(desk: Desk, database: Database, settings: Settings) -> None:
    while True:
        with suppress(ProblemError):
            crowded = await database.run(desk.ledger.crowded)
            while await database.run(desk.ledger.sweep, crowded):
                pass
        await asyncio.sleep(min(settings.job_retention_seconds / 4, _LONGEST_BETWEEN_SWEEPS))
