"""Arrays written as JSON lists. They are checked in bulk, and give one error with its place."""

import functools
import operator
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import GetPydanticSchema, WithJsonSchema
from pydantic_core import PydanticCustomError, core_schema

from app.linalg.types import Array

_MOST_AXES = 8
_CHUNK = 8192
_JSON_NAMES = {bool: "a boolean", str: "a string", list: "a list", dict: "an object", type(None): "null"}


def _refuse(code: Any, cause: str) -> PydanticCustomError:
    return PydanticCustomError(code, "{cause}", {"cause": cause})


def _numbers(items: object, dtype: type, place: Callable[[int], str] = "entry {}".format) -> Array:
    """`place` names an entry in a message."""
    if not isinstance(items, list):
        raise _refuse("invalid_request", "expected a list of numbers")
    allowed, wanted, code = ({int}, "an integer", "q") if dtype is np.int64 else ({int, float}, "a number", "d")
    numbers: Array = np.empty(len(items), dtype)
    for first in range(0, len(items), _CHUNK):
        chunk, packed = items[first : first + _CHUNK], numbers[first : first + _CHUNK]
        with suppress(struct.error, OverflowError):
            struct.pack_into(f"{len(chunk)}{code}", packed.data, 0, *chunk)
            # Of all that is not a number, only a boolean packs, and as 0 or 1.
            if not ((packed == 0) | (packed == 1)).any() or set(map(type, chunk)) <= allowed:
                continue
        for at, item in enumerate(chunk, first):
            if type(item) not in allowed:
                kind = "not_finite" if item is None or item in ("NaN", "Infinity", "-Infinity") else "invalid_request"
                found = _JSON_NAMES.get(type(item), "written with a decimal point or exponent")
                raise _refuse(kind, f"{place(at)} is {found}; it must be {wanted}")
        at = max(range(len(chunk)), key=lambda at: abs(items[first + at]))
        raise _refuse("not_finite", f"{place(first + at)} is too large for 64 bits")
    if not (finite := np.isfinite(numbers)).all():
        raise _refuse("not_finite", f"{place(int(finite.argmin()))} is NaN or infinite; it must be a finite number")
    return numbers


def tensor(items: list[Any]) -> Array:
    """A nested list of any depth, flattened a level at a time."""
    shape = [len(items)]

    def path(at: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(at, shape)))

    while items and isinstance(items[0], list):
        if len(shape) >= _MOST_AXES:
            raise _refuse("invalid_request", f"the lists nest more than {_MOST_AXES} deep")
        if set(map(type, items)) != {list} or len(set(map(len, items))) > 1:
            at, part = next(
                (at, part) for at, part in enumerate(items) if type(part) is not list or len(part) != len(items[0])
            )
            if not isinstance(part, list):
                raise _refuse("invalid_request", f"{_name(path(at))} is not a list, but the one before it is")
            first = f"{_name(path(0))} has length {len(items[0])}"
            raise _refuse("invalid_request", f"{_name(path(at))} has length {len(part)}, but {first}")
        shape.append(len(items[0]))
        items = functools.reduce(operator.iadd, items, [])
    if not items:
        raise _refuse(
            "invalid_request", f"{_name((0,) * (len(shape) - 1)) or 'the array'} is empty; it needs at least one entry"
        )

    def place(at: int) -> str:
        *row, column = path(at)
        return f"{_name(tuple(row))}, column {column}" if row else f"entry {column}"

    return _numbers(items, np.float64, place).reshape(shape)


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
    Array, _read_by(lambda items: _numbers(items, np.float64)), WithJsonSchema(_list_of({"type": "number"}))
]
Indices = Annotated[
    Array, _read_by(lambda items: _numbers(items, np.int64)), WithJsonSchema(_list_of({"type": "integer"}))
]
Rows = Annotated[Array, _read_by(_rows), WithJsonSchema(_list_of(_list_of({"type": "number"})))]
