"""Rows and numbers from delimited text, as spreadsheets, pandas, R and people write it."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from app.errors import quoted
from app.matrices.loaded import ReadingOptions
from app.storage.formats.base import Limits, unreadable

Line = tuple[int, str]
Row = tuple[int, list[str]]

_NOT_FINITE = frozenset({"", "inf", "infinity", "na", "n/a", "#n/a", "nan", "null", "none", "?", "."})
_WHITESPACE = " "
_DELIMITERS = ("\t", ";", "|", ",", _WHITESPACE)
_SAMPLE_LINES, _SAMPLE_CELLS = 30, 2000
# A spreadsheet's error values and a column named "#" start like comments.
_COMMENT = re.compile(r"[#%](?![,;\t|]|N/A|DIV/0|VALUE!|REF!|NUM!|NAME\?|NULL!)")
_SCRAP = re.compile(r"[;\t|]|[0-9] +[-+.0-9]|[0-9],|,[-+.0-9]")
_QUOTED_OR_BARE = re.compile(r'"([^"]*)"|(\S+)')


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+|[0-9]+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eEdD][-+−]?[0-9]+)?")


_SPACES = " \u00a0\u202f'"
_PATTERNS = {".": _number_pattern(".", "," + _SPACES), ",": _number_pattern(",", "." + _SPACES)}
_PLAIN = {
    ".": str.maketrans("−dD", "-ee", "," + _SPACES),
    ",": str.maketrans("−dD,", "-ee.", "." + _SPACES),
}


def to_number(cell: str, decimal: str) -> float:
    """NaN for a cell that holds none."""
    return float(cell.translate(_PLAIN[decimal])) if _PATTERNS[decimal].fullmatch(cell) else math.nan


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def is_text(cell: str) -> bool:
    return not is_number(cell) and cell.lower().lstrip("+-") not in _NOT_FINITE


def read_lines(path: Path, limits: Limits, bytes_per_character: int) -> list[Line]:
    """The lines that are not blank, with their numbers."""
    limits.budget.require_memory(bytes_per_character * path.stat().st_size, "Reading this text", "Send .npy or .npz.")
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        return [(number, line.rstrip("\n")) for number, line in enumerate(text, 1) if line.strip(" \t\n,;\x1a")]


@dataclass(frozen=True)
class Delimited:
    lines: list[Line]
    delimiter: str
    decimal: str

    @classmethod
    def read(cls, path: Path, options: ReadingOptions, limits: Limits, bytes_per_character: int) -> "Delimited":
        lines = read_lines(path, limits, bytes_per_character)
        if lines and re.fullmatch(r'"?sep=."?', lines[0][1].strip()):
            del lines[0]
        data = [line for line in lines if line[1][0].isalnum() or not _COMMENT.match(line[1].lstrip())]
        if not data:
            raise unreadable("The file holds no data, only blank lines and comments.")
        delimiter = _find_delimiter(data, options.decimal)
        if len(data) < len(lines):
            data = _with_false_comments(lines, data, delimiter)
        return cls(data, delimiter, options.decimal or _find_decimal(data, delimiter))

    def rows(self, start: int = 0, stop: int | None = None) -> Iterator[Row]:
        return _split(self.lines[start:stop], self.delimiter)


def _split(lines: list[Line], delimiter: str) -> Iterator[Row]:
    if delimiter == _WHITESPACE:
        for number, line in lines:
            yield number, [a or b for a, b in _QUOTED_OR_BARE.findall(line)] if '"' in line else line.split()
        return
    reader = csv.reader((line + "\n" for _, line in lines), delimiter=delimiter, skipinitialspace=True)
    taken = 0
    try:
        for cells in reader:
            yield lines[taken][0], [cell.strip() for cell in cells]
            taken = reader.line_num
    except csv.Error:
        raise unreadable(f"Line {lines[taken][0]} has a cell that is too long, or a quote that never closes.") from None


def _find_delimiter(lines: list[Line], decimal: str | None) -> str:
    """The first that cuts the last lines into equally many cells, and leaves the fewest of them half cut."""
    sample = [(number, line[: 40 * _SAMPLE_CELLS]) for number, line in lines[-_SAMPLE_LINES:]]

    def merit(delimiter: str) -> tuple[bool, bool, float]:
        rows = [cells for line in sample for _, cells in _split([line], delimiter)]
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0]
        cells = [cell for row in rows if len(row) == width for cell in row]
        scraps = sum(bool(_SCRAP.search(cell)) and not is_number(cell) for cell in cells)
        splits = width > 1 and not (delimiter == decimal and '"' not in sample[-1][1])
        return splits, 2 * count >= len(rows), -scraps / count

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    if not merits[best][0]:
        return "\t"
    one_name = best == "," and decimal is None and "," not in lines[0][1]
    if one_name and all(re.fullmatch(r"-?\d+,\d+", line) for _, line in lines[1:50]):
        raise unreadable(
            f"Line {lines[1][0]} is {quoted(lines[1][1])}, which may be one number or two. "
            "Read the file with decimal=, for one column or decimal=. for two."
        )
    return best


def _with_false_comments(lines: list[Line], data: list[Line], delimiter: str) -> list[Line]:
    """Keep a line such as '#12,3,4' in a table whose first column holds labels."""
    last, plain = next(_split(data[-1:], delimiter))[1], set(data)

    def is_data(line: Line) -> bool:
        cells = next(_split([line], delimiter))[1]
        shaped_alike = len(cells) == len(last) and list(map(is_text, cells)) == list(map(is_text, last))
        return shaped_alike and len(cells[0]) > 1 and any(map(is_number, cells))

    return [line for line in lines if line in plain or is_data(line)]


def _find_decimal(lines: list[Line], delimiter: str) -> str:
    def numbers_with(mark: str) -> list[tuple[int, str]]:
        needed = '"' if mark == delimiter else mark
        rows = _split([line for line in lines if mark in line[1] and needed in line[1]], delimiter)
        found = ((number, cell) for number, cells in rows for cell in cells if mark in cell)
        return [place for place in islice(found, 10 * _SAMPLE_CELLS) if is_number(place[1])]

    commas = numbers_with(",")
    if not commas and delimiter != ";":
        return "."
    marked = commas + numbers_with(".")
    votes = {mark: sum(bool(pattern.fullmatch(cell)) for _, cell in marked) for mark, pattern in _PATTERNS.items()}
    if votes["."] != votes[","] or not marked:
        return max(votes, key=votes.__getitem__)
    if delimiter == ";" and len(commas) == len(marked):
        return ","
    number, cell = marked[0]
    raise unreadable(
        f"Line {number}: in {quoted(cell)} the mark may be a decimal one or may group thousands. "
        "Read the file with decimal=. or decimal=, to say which is the decimal mark."
    )
