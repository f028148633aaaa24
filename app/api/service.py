"""The parts of a running server, as routes see them."""

import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import Request

from app.jobs.pool import Pool
from app.jobs.records import Jobs
from app.settings import Settings

# Younger scratch files may belong to another server that shares the folder.
_STALE_SECONDS = 24 * 3600


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.pool = Pool(settings)
        self.jobs = Jobs(self.pool, settings.finished_job_bytes)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings.scratch_dir.mkdir(exist_ok=True)
        self._clear_stale_scratch()
        async with self.pool.running():
            yield

    def _clear_stale_scratch(self) -> None:
        for path in self.settings.scratch_dir.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _STALE_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def service_of(request: Request) -> Service:
    service: Service = request.state.service
    return service


def owner_of(request: Request) -> str:
    return str(request.state.owner)
