"""What the server learns of a request without running it."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from app.estimation.determinants import DeterminantRequest
from app.jobs.tasks import parse_request
from app.settings import Settings

_QUOTED_ID = re.compile(rb'"([0-9a-f]{32})"')
_OPENING = re.compile(rb'\s*\{\s*"matrix"\s*:\s*\[')
_CHUNK, _OVERLAP = 2**16, 34


def screen(kind: str, body: bytes, settings: Settings, *, client_waits: bool) -> bool:
    """Refuse a short body with a mistake in it, so that it does not queue. True if it is sure to be quick."""
    # Bare rows are not worth parsing twice: they never queue for long, so a client that waits hears as soon.
    if client_waits and kind == "determinant" and body.count(b'"') == 2 and _OPENING.match(body):
        return True
    request = parse_request(kind, body, settings)
    if not isinstance(request, DeterminantRequest):
        return False
    return request.matrix.kind == "dense" and request.method.name in ("auto", "exact")


def named_uploads(body: bytes | Path) -> str:
    """Every string that could be an upload's id."""
    ids, tail = set(), b""
    for chunk in _chunks(body):
        if b'"' in chunk:
            ids.update(_QUOTED_ID.findall(tail + chunk))
        tail = chunk[-_OVERLAP:]
    return b" ".join(ids).decode()


def fingerprint(body: bytes | Path) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(body):
        digest.update(chunk)
    return digest.hexdigest()


def _chunks(body: bytes | Path) -> Iterator[bytes]:
    if isinstance(body, bytes):
        yield body
    else:
        with body.open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK), b"")
