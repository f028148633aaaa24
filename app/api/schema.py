"""The parts of the OpenAPI schema that FastAPI cannot see, because routes read their bodies raw."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

_REFERENCE = "#/components/schemas/{model}"
# Each with one place where it is used.
_UNIONS = {"Matrix": ("Affine", "matrix"), "MatrixOrNumber": ("Ratio", "numerator")}
_body_models: list[type[BaseModel]] = []


def _body(media_type: str, schema: dict[str, str]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


FILE_BODY = _body("application/octet-stream", {"type": "string", "format": "binary"})


def json_body(model: type[BaseModel]) -> dict[str, Any]:
    _body_models.append(model)
    return _body("application/json", {"$ref": _REFERENCE.format(model=model.__name__)})


def _name_unions(models: dict[str, Any]) -> None:
    """pydantic repeats a union wherever it is used, and tools that walk a recursive one then take every path."""
    for name, (model, field) in _UNIONS.items():
        models[name] = union = {"anyOf": models[model]["properties"][field]["anyOf"]}
        for other in [each for each in models.values() if each is not union]:
            _refer(other, union["anyOf"], _REFERENCE.format(model=name))


def _refer(node: Any, members: list[Any], reference: str) -> None:
    if isinstance(node, dict) and node.get("anyOf") == members:
        del node["anyOf"]
        node.pop("title", None)
        node["$ref"] = reference
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _refer(child, members, reference)


def describe(app: FastAPI) -> None:
    from_routes = app.openapi

    def complete() -> dict[str, Any]:
        if app.openapi_schema is None:
            schema = from_routes()
            components = schema["components"]
            bodies = models_json_schema([(model, "validation") for model in _body_models], ref_template=_REFERENCE)[1]
            _name_unions(bodies["$defs"])
            components["schemas"] = dict(sorted((bodies["$defs"] | components["schemas"]).items()))
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            schema["security"] = [{"key": []}, {}]
        return from_routes()

    app.openapi = complete  # type: ignore[method-assign]
