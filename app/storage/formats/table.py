"""Tables of numbers. A column with text or gaps is kept, so that it can be left unused, and fails only when used."""

import math
import re
from array import array
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.errors import ProblemError, quoted
from app.linalg.types import Array
from app.matrices.loaded import NOT_FINITE, Loaded, ReadingOptions, TableInfo
from app.storage.formats.base import Arrays, Limits, unreadable
from app.storage.formats.text import Delimited, Row, is_number, is_text, to_number

_OPENING_ROWS = 60
_UNNAMED = re.compile(r"|Unnamed: 0|#")
_INDEX_NAMES = re.compile(r"(?i)|id|idx|index|row|rowid|no\.?|nr\.?|obs|n°")
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|summe|mean|average)\b.{0,20}")


@dataclass(frozen=True)
class _Layout:
    width: int
    first_line: int
    names: list[str] | None


def read(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    text = Delimited.read(path, options, limits, bytes_per_character=10)
    layout = _find_layout(list(text.rows(0, _OPENING_ROWS)), options)
    values, faults, filled = _read_cells(text, layout)
    names = layout.names or [""] * layout.width
    # Delimiters at the ends of every line make columns that hold nothing at all.
    used = [column for column in range(layout.width) if filled[column] or names[column]]
    columns = list(range(used[0], used[-1] + 1))
    unnamed = layout.names is not None and bool(_UNNAMED.fullmatch(names[columns[0]])) and len(columns) > 1
    if unnamed if options.index_column is None else options.index_column:
        del columns[0]
    if not columns or np.isnan(values[:, columns]).all():
        raise unreadable("The file is no table of numbers. For an edge list of names, read it with format=edges.")
    first, kind = values[:, columns[0]], "data"
    if np.isnan(first).all():
        kind = "labels"
    elif options.index_column is None and not unnamed and len(columns) > 1 and _counts_rows(first):
        kind = "count" if _INDEX_NAMES.fullmatch(names[columns[0]]) else "data"
    info = TableInfo.model_validate(
        {
            "columns": [names[column] for column in columns] if layout.names else None,
            "faults": [faults[column] for column in columns],
            "first_column": kind,
        }
    )
    return {None: Loaded(np.ascontiguousarray(values[:, columns]), info)}


def _counts_rows(column: Array) -> bool:
    return len(column) > 2 and column[0] in (0, 1) and bool((np.diff(column) == 1).all())


def _find_layout(opening: list[Row], options: ReadingOptions) -> _Layout:
    """Step over title lines to the header, if there is one, and the first row of data."""
    header = options.header
    with_numbers = [cells for _, cells in opening if any(map(is_number, cells))]
    if not with_numbers:
        raise unreadable(
            "The file's format is not recognised, and it is no table of numbers. For an edge list of names, read it "
            "with format=edges."
        )
    width = Counter(map(len, reversed(with_numbers))).most_common(1)[0][0]
    full = [cells for cells in with_numbers if len(cells) == width]
    body = full[len(full) // 2 :]
    numeric = [at for at in range(width) if sum(is_number(row[at]) - is_text(row[at]) for row in body) > 0]

    def kinds(cells: list[str]) -> tuple[bool, bool]:
        """Whether a full row has numbers, and whether it has text, where the numbers belong."""
        at_numbers = [cells[at] for at in numeric] if len(cells) == width else []
        return any(map(is_number, at_numbers)), any(map(is_text, at_numbers))

    start = next((at for at, (_, cells) in enumerate(opening) if kinds(cells) == (True, False)), None)
    if start is None:
        start = next((at for at, (_, cells) in enumerate(opening) if kinds(cells)[0]), len(opening) - 1)
    above = [_as_names(cells, width) for _, cells in opening[:start]]
    if start and len(opening[start - 1][1]) == width - 1 and above[-1] and not kinds(above[-1])[0]:
        above[-1] = above[-1] if _has_row_names(opening[start - 1], opening[start:], options.index_column) else None
    headers = [at for at, names in enumerate(above) if names and kinds(names) == (False, True)]
    # Whatever follows the header is data, and so is any full row just above the data, however faulty.
    first = headers[-1] + 1 if headers else start
    while not headers and first and above[first - 1]:
        first -= 1
    for number, cells in opening[: first - bool(headers)]:
        if sum(map(is_number, cells)) > sum(map(is_text, cells)):
            raise unreadable(f"Line {number} has {len(cells)} cells, some of them numbers, above rows of {width}.")
    if headers:
        return _Layout(
            width, *((opening[first - 1][0], None) if header is False else (opening[first][0], above[first - 1]))
        )
    names = _as_names(opening[first][1], width)
    if header is None and names and kinds(names) == (True, True):
        raise _ambiguous(opening[first], "it mixes text and numbers")
    if header is None and names:
        if len(opening[first][1]) < width:
            raise _ambiguous(opening[first], "it is one cell short")
        header = _is_numeric_header(opening[first], body, numeric)
    if header and first + 1 == len(opening):
        raise unreadable("The table has a header and no rows.")
    return _Layout(width, opening[first + bool(header)][0], names if header else None)


def _as_names(cells: list[str], width: int) -> list[str] | None:
    """None for a title. R leaves the header one short when the rows have names."""
    if width > 2 and sum(map(bool, cells)) == 1 and not any(map(is_number, cells)):
        return None
    if len(cells) == width - 1:
        return ["", *cells]
    return cells if len(cells) == width else None


def _has_row_names(short: Row, rows: list[Row], index_column: bool | None) -> bool:
    """Whether a line that is one cell short is R's header, and not a title that happens to have so many words."""
    labels = [cells[0] for _, cells in rows]
    if index_column is not None:
        return index_column
    if all(map(is_text, labels)) or labels == [str(number) for number in range(1, len(labels) + 1)]:
        return True
    if all(map(str.isdecimal, labels)) and len(set(labels)) == len(labels):
        raise unreadable(
            f"Line {short[0]} is one cell short, so it may be a title, or a header above rows that have names. "
            "Read the file with index_column=false or index_column=true."
        )
    return False


def _is_numeric_header(row: Row, body: list[list[str]], numeric: list[int]) -> bool:
    _, cells = row
    labels = [cells[at] for at in numeric if cells[at]]
    from_zero = labels == [str(at) for at in range(len(labels))]
    counts = all(map(str.isdecimal, labels)) and len(labels) > 1 and set(np.diff([float(x) for x in labels])) == {1}
    if not cells[0] and body[-1][0] and (counts or from_zero or 0 not in numeric):
        return True
    decimals = any(not cell.lstrip("-").isdecimal() for row in body for cell in (row[at] for at in numeric))
    if (from_zero and (len(labels) > 1 or decimals)) or (counts and decimals and len(labels) > 2):
        raise _ambiguous(row, "its numbers count up like the names of columns")
    return False


def _ambiguous(row: Row, reason: str) -> ProblemError:
    edges = ", or an edge list with format=edges" if len(row[1]) <= 3 else ""
    return unreadable(
        f"Line {row[0]} is {quoted(', '.join(row[1]))}, which may be a header or data: {reason}. "
        f"Read the file with header=true or header=false{edges}."
    )


def _read_cells(text: Delimited, layout: _Layout) -> tuple[Array, list[str | None], list[bool]]:
    """The numbers, with NaN for other cells; each column's first fault; and whether each column holds anything."""
    values, width = array("d"), layout.width
    faults: list[str | None] = [None] * width
    filled = [False] * width
    for number, cells in text.rows():
        if number < layout.first_line:
            continue
        if len(cells) != width:
            raise unreadable(f"Line {number} has {len(cells)} cells, but the table has {width} columns.")
        if text.decimal == "." and (plain := _plain_numbers(cells)):
            values.extend(plain)
            continue
        for column, cell in enumerate(cells):
            values.append(value := to_number(cell, text.decimal))
            filled[column] |= bool(cell)
            if not faults[column] and not math.isfinite(value):
                name = quoted(layout.names[column]) if layout.names and layout.names[column] else column + 1
                cause = f"{quoted(cell)} is not a number" if is_text(cell) else NOT_FINITE
                faults[column] = f"Line {number}, column {name}: {cause}"
    if len(values) > width and _SUMMARY.fullmatch(cells[0]):
        raise unreadable(f"Line {number} starts with {quoted(cells[0])}, so it seems to sum up the table. Remove it.")
    numbers = np.frombuffer(values).reshape(-1, width)
    return numbers, faults, list(np.array(filled) | ~np.isnan(numbers).all(axis=0))


def _plain_numbers(cells: list[str]) -> list[float] | None:
    """The quick way, for a row in which every cell is an ordinary finite number."""
    with suppress(ValueError):
        numbers = list(map(float, cells))
        if math.isfinite(sum(numbers)) and "_" not in "".join(cells):
            return numbers
    return None
