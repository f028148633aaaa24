"""Carry out a conversation, with or without `await`."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import httpx

from .script import Call, Conversation, Interrupted, Json

_CHUNK = 2**20


def carry(conversation: Conversation[Json], client: httpx.Client) -> Json:
    for step in (turns := _Turns(conversation)):
        try:
            if isinstance(step, Call):
                turns.reply = client.request(**_arguments(step, _chunks))
            else:
                time.sleep(step)
        except (httpx.TransportError, OSError, KeyboardInterrupt) as error:
            turns.reply = error
    return turns.result


async def carry_async(conversation: Conversation[Json], client: httpx.AsyncClient) -> Json:
    for step in (turns := _Turns(conversation)):
        try:
            if isinstance(step, Call):
                turns.reply = await client.request(**_arguments(step, _async_chunks))
            else:
                await asyncio.sleep(step)
        except (httpx.TransportError, OSError, asyncio.CancelledError) as error:
            turns.reply = error
    return turns.result


class _Turns:
    """A conversation's steps. What a step raises is passed back into it."""

    def __init__(self, conversation: Conversation[Json]) -> None:
        self._conversation = conversation
        self._interruption: BaseException | None = None
        self.reply: Any = None
        self.result: Json = {}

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
