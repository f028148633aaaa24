"""The two clients, which carry out conversations with and without `await`."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx

from detserve_client.client import AuthenticatedClient, Client
from detserve_client.easy.conversation import Call, Conversation, Interrupted, Script
from detserve_client.models import BatchResult, CurveResult, DeterminantResult, TraceResult

Result = TypeVar("Result")

_CHUNK = 2**20


class _Base:
    def __init__(
        self, url: str | None = None, key: str | None = None, *, progress: bool = True, patience: float = 60
    ) -> None:
        """`url` and `key` default to DETSERVE_URL, or loopback, and DETSERVE_API_KEY.

        A busy or unreachable server is retried for `patience` seconds.
        """
        url, key = (
            url or os.environ.get("DETSERVE_URL", "http://127.0.0.1:8000"),
            key or os.environ.get("DETSERVE_API_KEY"),
        )
        self.client = AuthenticatedClient(url, key) if key else Client(url)
        """For the generated functions in `detserve_client.api`."""
        self._script = Script(patience, progress)


class _Turns:
    """A conversation's steps. What a step raises is passed back into it."""

    def __init__(self, conversation: Conversation[Any]) -> None:
        self._conversation = conversation
        self._interruption: BaseException | None = None
        self.reply: Any = None
        self.result: Any = None

    def __iter__(self) -> Iterator[Call | float]:
        try:
            while True:
                reply, self.reply = self.reply, None
                if isinstance(reply, KeyboardInterrupt | asyncio.CancelledError):
                    if self._interruption:
                        raise reply
                    self._interruption, reply = reply, Interrupted()
                yield (
                    self._conversation.throw(reply) if isinstance(reply, Exception) else self._conversation.send(reply)
                )
        except StopIteration as end:
            self.result = end.value
        except Interrupted:
            pass
        if self._interruption:
            raise self._interruption


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_CHUNK), b"")


async def _async_chunks(path: Path) -> AsyncIterator[bytes]:
    for chunk in _chunks(path):
        yield chunk


def _arguments(call: Call, stream: Any) -> dict[str, Any]:
    size = call.content.stat().st_size if isinstance(call.content, Path) else len(call.content)
    return {
        "method": call.method,
        "url": call.path,
        "content": stream(call.content) if isinstance(call.content, Path) else call.content,
        "headers": call.headers | {"Content-Length": str(size)},
        "params": call.params,
        "timeout": httpx.Timeout(call.timeout, connect=10),
    }


class Detserve(_Base):
    """A matrix is an array, a sparse matrix, a path, or the API's JSON with any of those inside it.

    Other keywords are the request's fields. Ctrl-C cancels the job.
    """

    def determinant(self, matrix: Any, **fields: Any) -> DeterminantResult:
        return DeterminantResult.from_dict(self._hold(self._script.job("determinants", {"matrix": matrix, **fields})))

    def batch(self, matrices: Any, **fields: Any) -> BatchResult:
        return BatchResult.from_dict(self._hold(self._script.job("batches", {"matrices": matrices, **fields})))

    def curve(self, matrix: Any, **fields: Any) -> CurveResult:
        return CurveResult.from_dict(self._hold(self._script.job("curves", {"matrix": matrix, **fields})))

    def traces(self, matrix: Any, **fields: Any) -> TraceResult:
        return TraceResult.from_dict(self._hold(self._script.job("traces", {"matrix": matrix, **fields})))

    def upload(self, source: Any, **options: Any) -> dict[str, Any]:
        """Keep an array or a file on the server, with these reading options, and return the matrix that names it."""
        return self._hold(self._script.upload(source, options))

    def _hold(self, conversation: Conversation[Result]) -> Result:
        for step in (turns := _Turns(conversation)):
            try:
                if isinstance(step, Call):
                    turns.reply = self.client.get_httpx_client().request(**_arguments(step, _chunks))
                else:
                    time.sleep(step)
            except (httpx.TransportError, OSError, KeyboardInterrupt) as error:
                turns.reply = error
        return turns.result  # type: ignore[no-any-return]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.get_httpx_client().close()


class AsyncDetserve(_Base):
    """Like `Detserve`. Cancelling the task cancels the job."""

    async def determinant(self, matrix: Any, **fields: Any) -> DeterminantResult:
        return DeterminantResult.from_dict(
            await self._hold(self._script.job("determinants", {"matrix": matrix, **fields}))
        )

    async def batch(self, matrices: Any, **fields: Any) -> BatchResult:
        return BatchResult.from_dict(await self._hold(self._script.job("batches", {"matrices": matrices, **fields})))

    async def curve(self, matrix: Any, **fields: Any) -> CurveResult:
        return CurveResult.from_dict(await self._hold(self._script.job("curves", {"matrix": matrix, **fields})))

    async def traces(self, matrix: Any, **fields: Any) -> TraceResult:
        return TraceResult.from_dict(await self._hold(self._script.job("traces", {"matrix": matrix, **fields})))

    async def upload(self, source: Any, **options: Any) -> dict[str, Any]:
        return await self._hold(self._script.upload(source, options))

    async def _hold(self, conversation: Conversation[Result]) -> Result:
        for step in (turns := _Turns(conversation)):
            try:
                if isinstance(step, Call):
                    turns.reply = await self.client.get_async_httpx_client().request(**_arguments(step, _async_chunks))
                else:
                    await asyncio.sleep(step)
            except (httpx.TransportError, OSError, asyncio.CancelledError) as error:
                turns.reply = error
        return turns.result  # type: ignore[no-any-return]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.get_async_httpx_client().aclose()
