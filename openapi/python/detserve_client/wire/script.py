"""What to say to the server, with no I/O, so that the sync and async clients share it.

A conversation yields a `Call` and gets its response, or yields seconds to sleep.
"""

import json
import time
import uuid
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import httpx

Result = TypeVar("Result")
Json = dict[str, Any]

_PASSING_STATUSES = (429, 502, 503, 504)
_LONGEST_PAUSE_SECONDS = 5.0
# A server that has never answered is more likely misnamed, or not started, than restarting.
_PATIENCE_SECONDS, _FIRST_CONTACT_SECONDS = 60.0, 2.0


class DetserveError(Exception):
    """`code` is the server's, or else `unreachable`, `cancelled` or `unexpected_answer`."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code, self.detail, self.status = code, detail, status

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class Interrupted(Exception):
    """Thrown into a conversation on Ctrl-C, so that it may tidy up."""


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    content: bytes | Path = b""
    headers: dict[str, str] = field(default_factory=dict)
    params: Json = field(default_factory=dict)
    timeout: float | None = 60


Conversation = Generator[Call | float, httpx.Response, Result]
Upload = Callable[[str, bytes | Path, Json], Conversation[Json]]
"""From a file's name, content and reading options to the `stored` matrix that names it."""


class Script:
    def __init__(self, patience: float | None = None) -> None:
        """`patience` is how long to keep retrying one call."""
        self._patience, self._has_answered = patience, False

    def upload(self, name: str, content: bytes | Path, options: Json) -> Conversation[Json]:
        options = {"filename": name[-255:]} | options
        record = yield from self._ask(Call("POST", "/v1/matrices", content, params=options, timeout=None))
        return {"kind": "stored", "id": record["id"]}

    def job(
        self, route: str, describe: Callable[[Upload], Conversation[Json]], watch: Callable[[Json], None]
    ) -> Conversation[Json]:
        """The result of the request that `describe` makes, whose uploads are deleted afterwards.

        `watch` sees the job for as long as it has not ended.
        """
        uploads: list[str] = []

        def lend(name: str, content: bytes | Path, options: Json) -> Conversation[Json]:
            # The prefix gives the upload an id of its own, so that deleting it cannot delete the user's.
            stored = yield from self.upload(f"temporary-{uuid.uuid4().hex}-{name[-200:]}", content, options)
            uploads.append(stored["id"])
            return stored

        try:
            result = yield from self._run(route, (yield from describe(lend)), watch)
        except (Exception, KeyboardInterrupt):
            yield from _delete(uploads)
            raise
        yield from _delete(uploads)
        return result

    def _run(self, route: str, request: Json, watch: Callable[[Json], None]) -> Conversation[Json]:
        def start(prefer: str) -> Call:
            return Call("POST", f"/v1/{route}", body, {"Idempotency-Key": key, "Prefer": prefer})

        body, key, job = json.dumps(request).encode(), uuid.uuid4().hex, None
        try:
            job = yield from self._ask(start("wait=0.5"))
            while not job["finished_at"]:
                watch(job)
                job = yield from self._ask(Call("GET", f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=0.25"}))
        # Ctrl-C may also land here, in `watch`.
        except (Interrupted, KeyboardInterrupt):
            with suppress(httpx.TransportError, KeyError, ValueError):
                # If the first answer never came, the key finds the job.
                job = job or (yield start("respond-async")).json()
                yield Call("POST", f"/v1/jobs/{job['id']}/cancel", timeout=5)
            raise
        if job["error"]:
            raise DetserveError(job["error"]["code"], job["error"]["detail"], job["error"]["status"])
        if not job["result"]:
            raise DetserveError("cancelled", "The job was cancelled before it had an estimate.")
        return dict(job["result"])

    def _ask(self, call: Call) -> Conversation[Json]:
        """Every call here can be repeated without harm, and is answered with something that has an id."""
        started, pause = time.monotonic(), 0.1
        while True:
            try:
                response = yield call
            except httpx.UnsupportedProtocol:
                raise DetserveError(
                    "unreachable", "The server's address must begin with http:// or https://."
                ) from None
            except httpx.TransportError as failure:
                error, wait = _unreachable(failure), pause
            else:
                self._has_answered = True
                with suppress(ValueError, TypeError):
                    if response.is_success and "id" in (document := response.json()):
                        return dict(document)
                error = _problem(response)
                # With a Location, it is a job that has failed, and would again.
                if response.status_code not in _PASSING_STATUSES or "location" in response.headers:
                    raise error
                asked = response.headers.get("retry-after", "")
                wait = max(float(asked) if asked.isdecimal() else 0, pause)
            if time.monotonic() + wait > started + self._seconds_to_retry():
                raise error
            yield wait
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _seconds_to_retry(self) -> float:
        if self._patience is not None:
            return self._patience
        return _PATIENCE_SECONDS if self._has_answered else _FIRST_CONTACT_SECONDS


def _delete(uploads: list[str]) -> Conversation[None]:
    for matrix_id in uploads:
        with suppress(httpx.TransportError):
            yield Call("DELETE", f"/v1/matrices/{matrix_id}", timeout=5)


def _unreachable(failure: httpx.TransportError) -> DetserveError:
    place = failure.request.url.netloc.decode()
    return DetserveError("unreachable", f"The server at {place} cannot be reached: {str(failure) or repr(failure)}")


def _problem(response: httpx.Response) -> DetserveError:
    try:
        return DetserveError(response.json()["code"], response.json()["detail"], response.status_code)
    except (ValueError, KeyError, TypeError):
        detail = f"The answer, with status {response.status_code}, is not detserve's."
        return DetserveError("unexpected_answer", detail, response.status_code)
