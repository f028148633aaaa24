"""The sync and the async client."""

import os
from functools import cache, partial
from typing import Any, Self

import httpx

from detserve_client.client import AuthenticatedClient, Client
from detserve_client.easy import arrays
from detserve_client.easy.progress import progress_bar
from detserve_client.models import BatchResult, CurveResult, DeterminantResult, TraceResult
from detserve_client.wire.carriers import carry, carry_async
from detserve_client.wire.script import Conversation, Json, Script

# Loading the certificates takes several times as long as a small request.
_trust = cache(httpx.create_ssl_context)


class _Base:
    def __init__(
        self, url: str | None = None, key: str | None = None, *, progress: bool = True, patience: float | None = None
    ) -> None:
        """`url` and `key` default to DETSERVE_URL, or loopback, and DETSERVE_API_KEY.

        A busy or unreachable server is retried for `patience` seconds: by default 60, or 2 if it has never answered.
        """
        url = url or os.environ.get("DETSERVE_URL", "http://127.0.0.1:8000")
        key = key or os.environ.get("DETSERVE_API_KEY")
        self.client = AuthenticatedClient(url, key, verify_ssl=_trust()) if key else Client(url, verify_ssl=_trust())
        """For the generated functions in `detserve_client.api`."""
        self._script, self._progress = Script(patience), progress

    def _job(self, route: str, fields: Json) -> Conversation[Json]:
        with progress_bar(fields, self._progress) as watch:
            return (yield from self._script.job(route, partial(arrays.as_request, fields), watch))


class Detserve(_Base):
    """A matrix is an array, a sparse matrix, a path, or the API's JSON with any of those inside it.

    Other keywords are the request's fields. Ctrl-C cancels the job.
    """

    def determinant(self, matrix: Any, **fields: Any) -> DeterminantResult:
        return DeterminantResult.from_dict(self._run("determinants", matrix=matrix, **fields))

    def batch(self, matrices: Any, **fields: Any) -> BatchResult:
        return BatchResult.from_dict(self._run("batches", matrices=matrices, **fields))

    def curve(self, matrix: Any, **fields: Any) -> CurveResult:
        return CurveResult.from_dict(self._run("curves", matrix=matrix, **fields))

    def traces(self, matrix: Any, **fields: Any) -> TraceResult:
        return TraceResult.from_dict(self._run("traces", matrix=matrix, **fields))

    def upload(self, source: Any, **options: Any) -> Json:
        """Keep an array or a file on the server, with these reading options, and return the matrix that names it."""
        return carry(self._script.upload(*arrays.as_file(source), options), self.client.get_httpx_client())

    def _run(self, route: str, /, **fields: Any) -> Json:
        return carry(self._job(route, fields), self.client.get_httpx_client())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.get_httpx_client().close()


class AsyncDetserve(_Base):
    """Like `Detserve`. Cancelling the task cancels the job."""

    async def determinant(self, matrix: Any, **fields: Any) -> DeterminantResult:
        return DeterminantResult.from_dict(await self._run("determinants", matrix=matrix, **fields))

    async def batch(self, matrices: Any, **fields: Any) -> BatchResult:
        return BatchResult.from_dict(await self._run("batches", matrices=matrices, **fields))

    async def curve(self, matrix: Any, **fields: Any) -> CurveResult:
        return CurveResult.from_dict(await self._run("curves", matrix=matrix, **fields))

    async def traces(self, matrix: Any, **fields: Any) -> TraceResult:
        return TraceResult.from_dict(await self._run("traces", matrix=matrix, **fields))

    async def upload(self, source: Any, **options: Any) -> Json:
        conversation = self._script.upload(*arrays.as_file(source), options)
        return await carry_async(conversation, self.client.get_async_httpx_client())

    async def _run(self, route: str, /, **fields: Any) -> Json:
        return await carry_async(self._job(route, fields), self.client.get_async_httpx_client())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.get_async_httpx_client().aclose()
