"""Arrays written as JSON lists. Checking a row at a time is fast, and gives one error with its place."""

from typing import Annotated, Any

import numpy as np
from pydantic import GetPydanticSchema, WithJsonSchema
from pydantic_core import PydanticCustomError, core_schema

from app.linalg.types import Array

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


def _rows(rows: object) -> Array:
    if not isinstance(rows, list):
        raise _refuse("invalid_request", "expected a list of rows")
    for at, row in enumerate(rows):
        if not isinstance(row, list):
            raise _refuse("invalid_request", f"row {at} is not a list; write a matrix as [[1, 2], [3, 4]]")
        if len(row) != len(rows[0]):
            raise _refuse("invalid_request", f"row {at} has length {len(row)}, but row 0 has length {len(rows[0])}")
    if not rows or not rows[0]:
        raise _refuse("invalid_request", "the matrix is empty; it needs at least one row and one column")
    return np.array([_numbers(row, f"row {at}, column", np.float64) for at, row in enumerate(rows)])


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
