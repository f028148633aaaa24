"""Arrays written as JSON lists. Checking a row at a time is fast, and gives one error with its place."""

from typing import Annotated, Any

import numpy as np
from pydantic import GetPydanticSchema, WithJsonSchema
from pydantic_core import PydanticCustomError, core_schema

from app.linalg.types import Array

_MOST_AXES = 8
_JSON_NAMES = {bool: "a boolean", str: "a string", list: "a list", dict: "an object", type(None): "null"}


def _refuse(code: Any, cause: str) -> PydanticCustomError:
    return PydanticCustomError(code, "{cause}", {"cause": cause})


def _numbers(items: object, place: str, dtype: type) -> Array:
    """`place` comes before an entry's position in a message."""
    if not isinstance(items, list):
        raise _refuse("invalid_request", "expected a list of numbers")
    allowed, wanted = ({int}, "an integer") if dtype is np.int64 else ({int, float}, "a number")
    if not set(map(type, items)) <= allowed:
        at, item = next((at, item) for at, item in enumerate(items) if type(item) not in allowed)
        code = "not_finite" if item is None or item in ("NaN", "Infinity", "-Infinity") else "invalid_request"
        found = _JSON_NAMES.get(type(item), "written with a decimal point or exponent")
        raise _refuse(code, f"{place} {at} is {found}; it must be {wanted}")
    try:
        numbers: Array = np.array(items, dtype)
    except OverflowError:
        at = max(range(len(items)), key=lambda at: abs(items[at]))
        raise _refuse("not_finite", f"{place} {at} is too large for 64 bits") from None
    if not (finite := np.isfinite(numbers)).all():
        raise _refuse("not_finite", f"{place} {finite.argmin()} is NaN or infinite; it must be a finite number")
    return numbers


def tensor(items: list[Any], path: tuple[int, ...] = ()) -> Array:
    """A nested list of any depth."""
    if not items:
        raise _refuse("invalid_request", f"{_name(path) or 'the array'} is empty; it needs at least one entry")
    if not isinstance(items[0], list):
        return _numbers(items, f"{_name(path)}, column" if path else "entry", np.float64)
    if len(path) >= _MOST_AXES - 1:
        raise _refuse("invalid_request", f"the lists nest more than {_MOST_AXES} deep")
    parts: list[Array] = []
    for at, part in enumerate(items):
        if not isinstance(part, list):
            raise _refuse("invalid_request", f"{_name((*path, at))} is not a list, but the one before it is")
        if len(part) != len(items[0]):
            first = f"{_name((*path, 0))} has length {len(items[0])}"
            raise _refuse("invalid_request", f"{_name((*path, at))} has length {len(part)}, but {first}")
        parts.append(tensor(part, (*path, at)))
        if parts[-1].shape != parts[0].shape:
            raise _refuse("invalid_request", f"{_name((*path, at))} differs in shape from {_name((*path, 0))}")
    return np.array(parts)


def _name(path: tuple[int, ...]) -> str:
    return f"row {path[0]}" if len(path) == 1 else "".join(f"[{at}]" for at in path)


def _rows(rows: object) -> Array:
    if not isinstance(rows, list):
        raise _refuse("invalid_request", "expected a list of rows")
    if rows and not isinstance(rows[0], list):
        raise _refuse("invalid_request", "row 0 is not a list; write a matrix as [[1, 2], [3, 4]]")
    if (array := tensor(rows)).ndim > 2:
        raise _refuse("invalid_request", "row 0, column 0 is a list; it must be a number")
    return array


def _read_by(reader: Any) -> GetPydanticSchema:
    return GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(reader))


def _list_of(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


Numbers = Annotated[
    Array, _read_by(lambda items: _numbers(items, "entry", np.float64)), WithJsonSchema(_list_of({"type": "number"}))
]
Indices = Annotated[
    Array, _read_by(lambda items: _numbers(items, "entry", np.int64)), WithJsonSchema(_list_of({"type": "integer"}))
]
Rows = Annotated[Array, _read_by(_rows), WithJsonSchema(_list_of(_list_of({"type": "number"})))]
