"""The server's end of a Dask cluster."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError, FutureCancelledError

from app.errors import ProblemError
from app.jobs.cluster.host import killed_workers
from app.jobs.cluster.leader import run_job
from app.jobs.messages import Deferred
from app.jobs.ticket import Ending, Ticket
from app.settings import Settings

logger = logging.getLogger("detserve.cluster")

_POLL_SECONDS = 0.5


class Cluster:
    def __init__(self, settings: Settings, changed: Callable[[], None]) -> None:
        self._address, self._changed = settings.dask_address, changed
        self._settings = settings.model_copy(update={"api_keys": (), "database_url": None})
        self._topic = f"detserve-{secrets.token_hex(8)}"
        self._tickets: dict[str, Ticket] = {}
        self._client: Any = None
        self.slots = 0

    async def stay_connected(self) -> None:
        """While there is no scheduler or no worker, jobs wait."""
        while True:
            try:
                async with Client(self._address, asynchronous=True, set_as_default=False, timeout=5) as self._client:  # type: ignore[no-untyped-call]
                    self._client.subscribe_topic(self._topic, self._on_event)
                    session = self._client.scheduler_comm
                    while self._client.scheduler_comm is session:
                        self.slots = sum((await asyncio.wait_for(self._client.nthreads(), 5)).values())
                        self._changed()
                        await asyncio.sleep(_POLL_SECONDS)
                    self.slots = 0
            except Exception as error:
                logger.warning("The Dask scheduler cannot be reached: %s", error)
            self.slots = 0
            await asyncio.sleep(_POLL_SECONDS)

    async def run(self, ticket: Ticket) -> Ending:
        key, future = f"job-{secrets.token_hex(16)}", None
        self._tickets[key] = ticket
        try:
            future = self._client.submit(run_job, ticket.task, self._settings, self._topic, key=key)
            ending: Ending = await future
        except KilledWorker:
            return killed_workers()
        except (ClosedClientError, FutureCancelledError, OSError, RuntimeError):
            await asyncio.sleep(_POLL_SECONDS)
            return Deferred()
        except Exception:
            logger.exception("Dask could not run a job", extra={"fields": {"job": ticket.task.id}})
            return ProblemError("internal_error", "The cluster could not run this job, which has been logged.")
        finally:
            del self._tickets[key]
            with suppress(AttributeError):
                future.release()  # type: ignore[union-attr]
        return ending

    def _on_event(self, event: tuple[float, Any]) -> None:
        key, estimate = event[1]
        if ticket := self._tickets.get(key):
            ticket.progressed(estimate) if estimate else ticket.started()
