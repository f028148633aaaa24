"""Receive a body within its limit, without holding a large one in memory or stalling other requests."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import Request

from app.api.service import service_of
from app.errors import ProblemError

# The server itself checks bodies up to this size, which is too small to hold it up.
_SMALL_BYTES = 2**14
_WRITE_BYTES = 2**20


async def receive_json(request: Request) -> bytes | Path:
    chunks = _within_limit(request, "max_json_bytes", "Upload the matrix to /v1/matrices instead.")
    head = bytearray()
    async for chunk in chunks:
        head += chunk
        if len(head) > _SMALL_BYTES:
            return await _spool(request, bytes(head), chunks)
    return bytes(head)


async def receive_file(request: Request) -> Path:
    return await _spool(request, b"", _within_limit(request, "max_upload_bytes", "Try compressing it."))


async def discard(body: bytes | Path) -> None:
    if isinstance(body, Path):
        await asyncio.to_thread(body.unlink, missing_ok=True)


async def _within_limit(request: Request, setting: str, remedy: str) -> AsyncIterator[bytes]:
    limit = getattr(service_of(request).settings, setting)
    too_large = ProblemError("too_large", f"The body exceeds {limit} bytes (DETSERVE_{setting.upper()}). {remedy}")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0
    async for chunk in request.stream():
        if (received := received + len(chunk)) > limit:
            raise too_large
        yield chunk


async def _spool(request: Request, head: bytes, chunks: AsyncIterator[bytes]) -> Path:
    """A thread writes one batch of chunks while the next arrives."""
    path, loop = service_of(request).settings.scratch_dir / secrets.token_hex(16), asyncio.get_running_loop()
    try:
        with path.open("xb") as file:
            writing, pending, size = loop.run_in_executor(None, file.write, head), [], 0
            try:
                async for chunk in chunks:
                    pending.append(chunk)
                    if (size := size + len(chunk)) >= _WRITE_BYTES:
                        await writing
                        writing, pending, size = loop.run_in_executor(None, file.write, b"".join(pending)), [], 0
            finally:
                await writing
            await asyncio.to_thread(file.writelines, pending)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path
