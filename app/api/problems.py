"""Errors as RFC 9457 problems."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import Code, ProblemError, storage_failure
from app.estimation.request import refusal
from app.model import Output

MEDIA_TYPE = "application/problem+json"

_STATUSES: dict[Code, int] = {
    "unauthorized": 401,
    "not_found": 404,
    "method_not_allowed": 405,
    "too_large": 413,
    "overloaded": 429,
    "internal_error": 500,
    "worker_crashed": 503,
    "storage_failed": 507,
}
_HEADERS: dict[Code, dict[str, str]] = {
    "unauthorized": {"WWW-Authenticate": "Bearer"},
    "overloaded": {"Retry-After": "1"},
}


class Problem(Output):
    type: str = "about:blank"
    title: str
    status: int
    code: Code
    """Stable, for programs."""
    detail: str
    """The cause, the place and the remedy, for people."""

    @classmethod
    def of(cls, error: ProblemError) -> "Problem":
        status = _STATUSES.get(error.code, 422)
        return cls(title=HTTPStatus(status).phrase, status=status, code=error.code, detail=error.detail)


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    for status, meaning in (("4XX", "The request was refused."), ("5XX", "The server failed."))
}


def problem_response(error: ProblemError, headers: dict[str, str] | None = None) -> Response:
    problem = Problem.of(error)
    return Response(problem.to_json(), problem.status, _HEADERS.get(error.code, {}) | (headers or {}), MEDIA_TYPE)


def install_handlers(app: FastAPI) -> None:
    for kind in (ProblemError, RequestValidationError, HTTPException, ClientDisconnect, OSError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case ProblemError():
            return problem_response(error)
        case RequestValidationError():
            return problem_response(refusal(list(error.errors()), {"query": dict(request.query_params)}))
        case HTTPException(status_code=405):
            problem = ProblemError("method_not_allowed", "This path does not take that HTTP method; see /docs.")
            return problem_response(problem, dict(error.headers or {}))
        case HTTPException():
            return problem_response(ProblemError("not_found", "No such path; /docs lists the routes."))
        case ClientDisconnect():
            return problem_response(ProblemError("invalid_request", "The connection closed before the body ended."))
        case OSError():
            return problem_response(storage_failure(error))
        case _:
            return problem_response(ProblemError("internal_error", "The server met a fault, which has been logged."))
