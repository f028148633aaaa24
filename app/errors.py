"""The one exception by which any layer tells a client what went wrong."""

from http import HTTPStatus
from typing import Literal

from app.model import Output

Code = Literal[
    "invalid_request",
    "not_square",
    "not_finite",
    "unreadable_file",
    "series_diverges",
    "method_not_applicable",
    "time_limit",
    "unauthorized",
    "url_not_allowed",
    "fetch_failed",
    "not_found",
    "method_not_allowed",
    "in_use",
    "too_large",
    "quota_exceeded",
    "overloaded",
    "storage_failed",
    "worker_crashed",
    "internal_error",
]
_STATUSES: dict[Code, int] = {
    "unauthorized": 401,
    "url_not_allowed": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "in_use": 409,
    "too_large": 413,
    "quota_exceeded": 413,
    "overloaded": 429,
    "internal_error": 500,
    "worker_crashed": 503,
    "storage_failed": 507,
}


class ProblemError(Exception):
    """`detail` names the cause, the place and the remedy."""

    def __init__(self, code: Code, detail: str) -> None:
        super().__init__(code, detail)
        self.code: Code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class StartupError(Exception):
    """The server cannot start, for a reason that its operator can mend."""


class Problem(Output):
    """An error, in the form of RFC 9457."""

    type: str = "about:blank"
    """Always `about:blank`; see `code`."""
    title: str
    """The HTTP status's phrase."""
    status: int
    """The HTTP status."""
    code: Code
    """Stable, for programs."""
    detail: str
    """The cause, the place and the remedy, for people."""

    @classmethod
    def of(cls, error: ProblemError) -> "Problem":
        status = _STATUSES.get(error.code, 422)
        return cls(title=HTTPStatus(status).phrase, status=status, code=error.code, detail=error.detail)


def quoted(value: object, limit: int = 40) -> str:
    """A client's text, cut short and escaped, for use inside a `detail`."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def storage_failure(error: OSError) -> ProblemError:
    return ProblemError(
        "storage_failed", f"The server could not use its storage: {error.strerror or 'a file is missing'}."
    )
