"""The parts of the OpenAPI schema that FastAPI cannot see, because routes read their bodies raw."""

from collections.abc import Iterator
from typing import Any, get_args

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from app.errors import Code
from app.estimation.methods import METHOD_NAMES
from app.estimation.methods.preconditioning import PreconditionerChoice
from app.estimation.results import Evidence, StopReason
from app.jobs.record import Status
from app.linalg.covariance import Family
from app.linalg.positive_form import Preconditioner
from app.linalg.probes import ProbeLaw
from app.matrices.loaded import Format

_REFERENCE = "#/components/schemas/{model}"
# Each with one place where it is used.
_UNIONS = {
    "Matrix": ("Affine", "matrix"),
    "MatrixOrNumber": ("Ratio", "numerator"),
    "Method": ("DeterminantRequest", "method"),
    "NumberArray": ("Kernel", "points"),
}
_CHOICES = {
    "DecimalMark": (".", ","),
    "Evidence": get_args(Evidence),
    "FileFormat": get_args(Format),
    "JobStatus": get_args(Status),
    "KernelFamily": get_args(Family),
    "MethodName": METHOD_NAMES,
    "Preconditioner": get_args(Preconditioner),
    "PreconditionerChoice": get_args(PreconditionerChoice),
    "ProbeLaw": get_args(ProbeLaw),
    "ProblemCode": get_args(Code),
    "SampledOperator": ("matrix", "gram"),
    "StopReason": get_args(StopReason),
}
_body_models: list[type[BaseModel]] = []


def _body(media_type: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: content}}}


FILE_BODY = _body("application/octet-stream", {"schema": {"type": "string", "format": "binary"}})


def json_body(model: type[BaseModel], examples: dict[str, Any]) -> dict[str, Any]:
    _body_models.append(model)
    listed = {name: {"value": example} for name, example in examples.items()}
    return _body("application/json", {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}, "examples": listed})


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    for child in list(node.values()) if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _objects(child)


def _give_name(schema: dict[str, Any], name: str, definition: dict[str, Any]) -> None:
    """pydantic repeats unions and choices wherever they are used.

    Generators then invent a name for each copy, and tools that walk a recursive union take every path.
    """
    for node in _objects(schema):
        if definition.items() <= node.items():
            for key in (*definition, "title"):
                node.pop(key, None)
            node["$ref"] = _REFERENCE.format(model=name)
    schema["components"]["schemas"][name] = definition


def describe(app: FastAPI) -> None:
    from_routes = app.openapi

    def complete() -> dict[str, Any]:
        if app.openapi_schema is None:
            schema = from_routes()
            components = schema["components"]
            bodies = models_json_schema([(model, "validation") for model in _body_models], ref_template=_REFERENCE)[1]
            models = components["schemas"] = bodies["$defs"] | components["schemas"]
            for name, (model, field) in _UNIONS.items():
                _give_name(schema, name, {"anyOf": models[model]["properties"][field]["anyOf"]})
            for name, choices in _CHOICES.items():
                _give_name(schema, name, {"type": "string", "enum": list(choices)})
            components["schemas"] = dict(sorted(models.items()))
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            schema["security"] = [{"key": []}, {}]
        return from_routes()

    app.openapi = complete  # type: ignore[method-assign]
