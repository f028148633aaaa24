"""Who may call: the holder of a key or, on a server without keys, a program on the same machine."""

import hashlib
import hmac
import ipaddress
import re

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.problems import problem_response
from app.errors import ProblemError

_LOCAL_OWNER = "local"
_NEEDS_NO_KEY = re.compile(r"/(|page\.js|page\.css|healthz|readyz|docs|openapi\.json|static-offline-docs/.*)")
_FORWARDING = re.compile(r"forwarded|via|x-forwarded-.*|x-real-ip|(x|true|cf)-(client|connecting)-ip")
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::[0-9]+)?")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class AccessRule:
    """Refuses a request before its body is read, or records its owner."""

    def __init__(self, app: ASGIApp, keys: tuple[SecretStr, ...]) -> None:
        self._app = app
        self._digests = [hashlib.sha256(key.get_secret_value().encode()).digest() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                scope.setdefault("state", {})["owner"] = (
                    self._key_holder(scope) if self._digests else _local_caller(scope)
                )
            except ProblemError as problem:
                return await problem_response(problem)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _key_holder(self, scope: Scope) -> str | None:
        if _NEEDS_NO_KEY.fullmatch(scope["path"].removeprefix(scope.get("root_path", ""))):
            return None
        scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
        digest = hashlib.sha256(key.strip().encode("latin-1")).digest()
        matches = sum(hmac.compare_digest(digest, known) for known in self._digests)
        if scheme.lower() != "bearer" or not matches:
            raise ProblemError("unauthorized", "Send a valid key in the header 'Authorization: Bearer KEY'.")
        return digest.hex()[:32]


def _local_caller(scope: Scope) -> str:
    """A proxy, a rebound DNS name or a foreign web page could all bring strangers in through loopback."""
    headers = Headers(scope=scope)
    host = _HOST.fullmatch(headers.get("host", ""))
    if any(_FORWARDING.fullmatch(name) for name in headers):
        cause = "came through a proxy"
    elif not scope["client"] or not is_loopback(scope["client"][0]):
        cause = "came from another machine"
    elif not host or not is_loopback(host[1] or host[2]):
        cause = "names another host"
    elif "origin" in headers and headers["origin"].lower() != f"{scope['scheme']}://{host[0]}".lower():
        cause = "came from another site's page"
    else:
        return _LOCAL_OWNER
    raise ProblemError(
        "unauthorized",
        f"This server has no keys, so it serves only direct loopback requests, and this one {cause}. "
        "Set DETSERVE_API_KEYS to serve others.",
    )
