"""What every kind of job provides, and how a JSON body becomes one."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

from pydantic import ValidationError
from pydantic_core import ErrorDetails, from_json

from app.errors import ProblemError, quoted
from app.estimation.goal import Goal
from app.estimation.results import Result
from app.matrices.base import Sources

Report = Callable[[Result], None]

_MOST_ERRORS = 3
_MOST_DEPTH = 8


class JobRequest(Goal):
    @abstractmethod
    def run(self, sources: Sources, report: Report) -> Result:
        """Compute the result, passing interim ones to `report`."""

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            # NaN and Infinity are let through here, to be refused with their row and column.
            document = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=True, cache_strings=False)
        except ValueError as error:
            raise ProblemError("invalid_request", f"The body is not valid JSON: {error}.") from None
        if not isinstance(document, dict):
            raise ProblemError("invalid_request", 'The body must be a JSON object, such as {"matrix": [[1]]}.')
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise refusal(error.errors(include_url=False), document) from None


def refusal(errors: list[ErrorDetails], document: object, whole: str = "request") -> ProblemError:
    """Validation errors as one short problem that echoes nothing but names."""
    sentences = [f"{_place(error, document) or whole}: {_cause(error)}." for error in errors[:_MOST_ERRORS]]
    not_finite = errors[0]["type"] in ("not_finite", "finite_number")
    return ProblemError("not_finite" if not_finite else "invalid_request", " ".join(sentences))


def _place(error: ErrorDetails, node: Any) -> str:
    """The path in the document. pydantic's also holds the tags of unions and the fields of shorthands."""
    names: list[str] = []
    tagged = False
    for depth, step in enumerate(error["loc"], 1):
        is_last = depth == len(error["loc"])
        if isinstance(node, list) and isinstance(step, int):
            names.append(f"[{step}]")
            node, tagged = node[step], False
        elif isinstance(node, dict) and not tagged and step in (node.get(key) for key in ("kind", "name", "type")):
            tagged = True
        elif isinstance(node, dict) and (is_last or step in node):
            tagged = False
            names.append(f".{step}" if str(step).isidentifier() and len(str(step)) <= 40 else f".{quoted(step)}")
            node = node.get(step)
    return "".join(names[-_MOST_DEPTH:]).lstrip(".")


def _cause(error: ErrorDetails) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return "unknown field; see /docs for the known ones"
        case "union_tag_invalid":
            key = context["discriminator"].strip("'")
            return f"unknown {key} {quoted(context['tag'])}; choose from {context['expected_tags']}"
        case "union_tag_not_found":
            return f"the field {context['discriminator']} is required"
        case "value_error":
            return str(context["error"])
        case _:
            return error["msg"][0].lower() + error["msg"][1:]
