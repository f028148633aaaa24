"""Download a file, from under the operator's prefixes only."""

import re
import time
from typing import IO

import httpx

from app.errors import ProblemError, quoted
from app.settings import Settings

_MOST_REDIRECTS = 5
# Servers differ on these, and some would resolve them to a path outside the prefix.
_AMBIGUOUS_PATH = re.compile(r"(^|/)\.\.?(/|;|$)|\\|%(2e|2f|5c|25)|[\x00-\x1f]", re.IGNORECASE)


def is_allowed(url: httpx.URL, prefixes: tuple[str, ...]) -> bool:
    if url.userinfo or _AMBIGUOUS_PATH.search(url.path):
        return False
    return any(
        (url.scheme, url.host, url.port) == (prefix.scheme, prefix.host, prefix.port)
        and (url.path + "/").startswith(prefix.path.rstrip("/") + "/")
        for prefix in map(httpx.URL, prefixes)
    )


def download(address: str, file: IO[bytes], settings: Settings) -> None:
    try:
        _follow(httpx.URL(address), file, settings)
    except (httpx.InvalidURL, UnicodeError):
        raise ProblemError(
            "invalid_request", f"url: {quoted(address, 80)} is, or leads to, no valid address."
        ) from None
    except httpx.TimeoutException:
        raise ProblemError(
            "fetch_failed", f"Fetching took over {settings.max_fetch_seconds:g} s (DETSERVE_MAX_FETCH_SECONDS)."
        ) from None
    except httpx.HTTPError as error:
        raise ProblemError("fetch_failed", f"Fetching {quoted(address, 80)} failed: {type(error).__name__}.") from None


def _follow(url: httpx.URL, file: IO[bytes], settings: Settings) -> None:
    deadline = time.monotonic() + settings.max_fetch_seconds
    # The environment's proxies and .netrc credentials are the operator's, not a client's.
    with httpx.Client(trust_env=False, headers={"Accept-Encoding": "identity"}) as client:
        for redirects in range(_MOST_REDIRECTS + 1):
            if not is_allowed(url, settings.url_prefixes):
                subject = "The address redirects to one that" if redirects else f"The address {quoted(url, 80)}"
                raise ProblemError("url_not_allowed", f"{subject} is not under any of DETSERVE_URL_PREFIXES.")
            with client.stream("GET", url, timeout=max(deadline - time.monotonic(), 1e-3)) as response:
                if response.next_request is None:
                    return _save(response, file, settings.max_upload_bytes, deadline)
                url = response.next_request.url
    raise ProblemError("fetch_failed", f"The address redirects more than {_MOST_REDIRECTS} times.")


def _save(response: httpx.Response, file: IO[bytes], limit: int, deadline: float) -> None:
    if response.status_code != 200:
        raise ProblemError("fetch_failed", f"Fetching {quoted(response.url, 80)} gave status {response.status_code}.")
    too_large = ProblemError("too_large", f"The file exceeds {limit} bytes (DETSERVE_MAX_UPLOAD_BYTES).")
    if int(response.headers.get("content-length", 0)) > limit:
        raise too_large
    # Raw, so that any compression is undone by the reader, under its limit.
    for chunk in response.iter_raw():
        if file.tell() + len(chunk) > limit:
            raise too_large
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("The deadline passed.")
        file.write(chunk)
