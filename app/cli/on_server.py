"""Estimate on a server, leaving no upload and no running job behind."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

import httpx

from app.cli.wire.carriers import carry
from app.cli.wire.script import Conversation, DetserveError, Json, Script, Upload
from app.errors import Code, ProblemError


def estimate_on_server(
    url: str, key: str | None, file: Path, reading: Json, request: Callable[[str], Json], show: Callable[[Json], None]
) -> None:
    def describe(upload: Upload) -> Conversation[Json]:
        return request((yield from upload(file.name, file, reading))["id"])

    def watch(job: Json) -> None:
        if job["result"]:
            show(job["result"])

    try:
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"} if key else {}) as client:
            show(carry(Script().job("determinants", describe, watch), client))
    except httpx.InvalidURL as error:
        raise ProblemError("invalid_request", f"--url: {error}.") from None
    except DetserveError as error:
        raise ProblemError(cast(Code, error.code), error.detail) from None
