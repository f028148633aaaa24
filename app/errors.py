"""The one exception by which any layer tells a client what went wrong."""

from typing import Literal

Code = Literal[
    "invalid_request",
    "not_square",
    "not_finite",
    "unreadable_file",
    "series_diverges",
    "method_not_applicable",
    "time_limit",
    "unauthorized",
    "not_found",
    "method_not_allowed",
    "too_large",
    "overloaded",
    "storage_failed",
    "worker_crashed",
    "internal_error",
]


class ProblemError(Exception):
    """`detail` names the cause, the place and the remedy."""

    def __init__(self, code: Code, detail: str) -> None:
        super().__init__(code, detail)
        self.code: Code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def quoted(value: object, limit: int = 40) -> str:
    """A client's text, cut short and escaped, for use inside a `detail`."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def storage_failure(error: OSError) -> ProblemError:
    return ProblemError("storage_failed", f"The server could not use its data folder: {error.strerror}.")
