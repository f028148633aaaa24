"""Estimate on a server, leaving no upload and no running job behind."""

import json
import secrets
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx

from app.errors import ProblemError


def estimate_on_server(
    url: str,
    key: str | None,
    file: Path,
    reading: dict[str, Any],
    body: Callable[[str], bytes],
    show: Callable[[Any], None],
) -> None:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        with (
            httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(None, connect=10)) as client,
            ExitStack() as stack,
        ):

            def tidy(method: str, path: str) -> None:
                with suppress(httpx.HTTPError):
                    client.request(method, path, timeout=10)

            # The name gives the upload an id of its own, so that deleting it cannot delete the user's.
            options = reading | {"filename": f"temporary-{secrets.token_hex(8)}-{file.name[-200:]}"}
            with file.open("rb") as content:
                matrix_id = _checked(client.post("/v1/matrices", content=content, params=options))["id"]
            stack.callback(tidy, "DELETE", f"/v1/matrices/{matrix_id}")
            job = _checked(
                client.post("/v1/determinants", content=body(matrix_id), headers={"Prefer": "respond-async"})
            )
            stack.callback(tidy, "POST", f"/v1/jobs/{job['id']}/cancel")
            while True:
                job = _checked(client.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=0.25"}))
                if job["error"]:
                    raise ProblemError(job["error"]["code"], job["error"]["detail"])
                if job["result"]:
                    show(job["result"])
                if job["finished_at"]:
                    return
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ProblemError("fetch_failed", f"The server cannot be reached: {error}") from None


def _checked(response: httpx.Response) -> Any:
    try:
        document = response.json()
        if response.is_success:
            return document | {"id": document["id"]}
        raise ProblemError(document["code"], document["detail"])
    except (json.JSONDecodeError, KeyError, TypeError):
        raise ProblemError(
            "fetch_failed", f"The answer, with status {response.status_code}, is not detserve's."
        ) from None
