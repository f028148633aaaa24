"""What to say to the server, with no I/O, so that the sync and async clients share it.

A conversation yields a `Call` and gets its response, or yields seconds to sleep.
"""

import json
import os
import time
import uuid
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import httpx

from detserve_client.easy import arrays
from detserve_client.easy.progress import Bar

Result = TypeVar("Result")

_PASSING_STATUSES = (429, 502, 503, 504)
_LONGEST_PAUSE_SECONDS = 5.0
_PATH_FIELDS = ("matrix", "matrices", "factors", "numerator", "denominator", "points", "weight", "bias", "at", "u", "v")
_INLINE_FIELDS = ("rho", "shift", "powers", "lengthscale", "columns", "values", "imag", "rows", "cols")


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
    params: dict[str, Any] = field(default_factory=dict)
    timeout: float | None = 60


Conversation = Generator[Call | float, httpx.Response, Result]


@dataclass(frozen=True)
class Script:
    patience: float
    """How long to keep retrying one call."""
    progress: bool

    def upload(self, source: Any, options: dict[str, Any], prefix: str = "") -> Conversation[dict[str, Any]]:
        name, content = arrays.as_file(source)
        options = {"filename": prefix + name[-200:]} | options
        record = yield from self._ask(Call("POST", "/v1/matrices", content, params=options, timeout=None))
        return {"kind": "stored", "id": record["id"]}

    def job(self, route: str, fields: dict[str, Any]) -> Conversation[dict[str, Any]]:
        """The result of one job. Files that were uploaded for it are deleted afterwards."""
        uploads: list[str] = []
        try:
            request = yield from self._plain(fields, "", uploads)
            result = yield from self._run(route, request)
        except (Exception, KeyboardInterrupt):
            yield from self._delete(uploads)
            raise
        yield from self._delete(uploads)
        return result

    def _plain(self, value: Any, name: str, uploads: list[str]) -> Conversation[Any]:
        """The request as JSON, with each array and path inline or uploaded."""
        if isinstance(value, dict):
            members = {}
            for key, member in value.items():
                members[key] = yield from self._plain(member, key, uploads)
            return members
        if isinstance(value, list | tuple):
            items = []
            for item in value:
                items.append(item if type(item) is float else (yield from self._plain(item, name, uploads)))
            return items
        if arrays.is_array(value):
            if (inline := arrays.as_json(value, always=name in _INLINE_FIELDS)) is not None:
                return inline
        elif not (isinstance(value, os.PathLike) or (isinstance(value, str) and name in _PATH_FIELDS)):
            return value.to_dict() if hasattr(value, "to_dict") else value
        # The prefix gives the upload an id of its own, so that deleting it cannot delete the user's.
        stored = yield from self.upload(value, {}, f"temporary-{uuid.uuid4().hex}-")
        uploads.append(stored["id"])
        return stored

    def _run(self, route: str, request: dict[str, Any]) -> Conversation[dict[str, Any]]:
        def start(prefer: str) -> Call:
            return Call("POST", f"/v1/{route}", body, {"Idempotency-Key": key, "Prefer": prefer})

        body, key, job, bar = json.dumps(request).encode(), uuid.uuid4().hex, None, Bar(request, self.progress)
        try:
            job = yield from self._ask(start("wait=0.5"))
            while not job["finished_at"]:
                bar.update(job)
                job = yield from self._ask(Call("GET", f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=0.5"}))
        # Ctrl-C may also land here, while the bar is being drawn.
        except (Interrupted, KeyboardInterrupt):
            with suppress(httpx.TransportError, KeyError, ValueError):
                # If the first answer never came, the key finds the job.
                job = job or (yield start("respond-async")).json()
                yield Call("POST", f"/v1/jobs/{job['id']}/cancel", timeout=5)
            raise
        finally:
            bar.close()
        if job["error"]:
            raise DetserveError(job["error"]["code"], job["error"]["detail"], job["error"]["status"])
        if not job["result"]:
            raise DetserveError("cancelled", "The job was cancelled before it had an estimate.")
        return dict(job["result"])

    def _delete(self, uploads: list[str]) -> Conversation[None]:
        for matrix_id in uploads:
            with suppress(httpx.TransportError):
                yield Call("DELETE", f"/v1/matrices/{matrix_id}", timeout=5)

    def _ask(self, call: Call) -> Conversation[Any]:
        """Every call here can be repeated without harm."""
        deadline, pause = time.monotonic() + self.patience, 0.1
        while True:
            try:
                response = yield call
            except httpx.TransportError as failure:
                error, wait = DetserveError("unreachable", f"The server cannot be reached: {failure}"), pause
            else:
                with suppress(ValueError):
                    if response.is_success:
                        return response.json()
                error = _problem(response)
                # With a Location, it is a job that has failed, and would again.
                if response.status_code not in _PASSING_STATUSES or "location" in response.headers:
                    raise error
                asked = response.headers.get("retry-after", "")
                wait = max(float(asked) if asked.isdecimal() else 0, pause)
            if time.monotonic() + wait > deadline:
                raise error
            yield wait
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _problem(response: httpx.Response) -> DetserveError:
    try:
        return DetserveError(response.json()["code"], response.json()["detail"], response.status_code)
    except (ValueError, KeyError, TypeError):
        detail = f"The answer, with status {response.status_code}, is not detserve's."
        return DetserveError("unexpected_answer", detail, response.status_code)
