"""Errors as RFC 9457 problems."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import Code, Problem, ProblemError, storage_failure
from app.estimation.request import refusal

MEDIA_TYPE = "application/problem+json"

_HEADERS: dict[Code, dict[str, str]] = {
    "unauthorized": {"WWW-Authenticate": "Bearer"},
    "overloaded": {"Retry-After": "1"},
}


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
