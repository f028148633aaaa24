"""SQLite in the data folder, or PostgreSQL. All statements run in turn on one thread, off the event loop."""

import asyncio
import fcntl
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import DBAPIError

from app.errors import ProblemError, StartupError, storage_failure
from app.settings import Settings

Result = TypeVar("Result")

logger = logging.getLogger("detserve.database")

_MIGRATION_LOCK = 0x646574
_TIMEOUT_SECONDS = 10


class Database:
    _engine: Engine

    def __init__(self, settings: Settings) -> None:
        self._settings, self._thread = settings, ThreadPoolExecutor(1)
        self.is_shared = settings.database_url is not None

    @contextmanager
    def open(self) -> Iterator[None]:
        """Connect, and bring the tables up to date."""
        with ExitStack() as stack:
            self._engine = self._postgresql() if self.is_shared else self._sqlite(stack)
            stack.callback(self._engine.dispose)
            try:
                with self._engine.begin() as connection:
                    self._migrate(connection)
            except DBAPIError as error:
                raise StartupError(f"The database cannot be used: {error.orig}") from None
            except CommandError:
                raise StartupError("A later version of detserve wrote this database; use that version.") from None
            yield

    def _postgresql(self) -> Engine:
        assert self._settings.database_url
        url = make_url(self._settings.database_url.get_secret_value()).set(drivername="postgresql+psycopg")
        timeouts = {"connect_timeout": _TIMEOUT_SECONDS, "tcp_user_timeout": 1000 * _TIMEOUT_SECONDS}
        return create_engine(url, connect_args=timeouts, pool_pre_ping=True, hide_parameters=True)

    def _sqlite(self, stack: ExitStack) -> Engine:
        folder = self._settings.data_dir
        try:
            fcntl.flock(stack.enter_context((folder / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartupError(
                f"Another server is using {folder}. "
                "Give this one its own DETSERVE_DATA_DIR, or both a DETSERVE_DATABASE_URL."
            ) from None
        engine = create_engine(URL.create("sqlite", database=str(folder / "detserve.sqlite")), hide_parameters=True)

        @event.listens_for(engine, "connect")
        def tune(connection: Any, _: Any) -> None:
            # A commit then outlasts a killed process, without waiting for the disk.
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

        return engine

    def _migrate(self, connection: Connection) -> None:
        # Replicas take turns, and Python's SQLite driver begins no transaction for DDL by itself.
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})" if self.is_shared else "BEGIN")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        command.upgrade(config, "head")

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """`work(connection, *arguments)`, as one transaction."""

        def transaction() -> Result:
            try:
                with self._engine.begin() as connection:
                    return work(connection, *arguments)
            except DBAPIError as error:
                logger.error("The database failed: %s", error.orig)
                cause = "cannot be reached or written to" if self.is_shared else f"failed: {error.orig}"
                raise ProblemError("storage_failed", f"The server's database {cause}. Try again later.") from None
            except OSError as error:
                raise storage_failure(error) from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)
