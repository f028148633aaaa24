"""Matrix Market. SciPy's reader is avoided: it crashes on some truncated files and silently misreads others."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import scipy.sparse as sp

from app.errors import Code, ProblemError, quoted
from app.linalg.types import Array, Entries
from app.matrices.loaded import Loaded, ReadingOptions
from app.storage.formats.base import Arrays, Limits, checked_sparse, unreadable

_BANNER_WORDS = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": ("real", "double", "integer", "unsigned-integer", "complex", "pattern"),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_MOST_TITLE_LINES = 20
_CHUNK_CHARACTERS = 2**22
_FORTRAN_EXPONENTS = str.maketrans("dD", "ee")


@dataclass(frozen=True)
class _Header:
    is_coordinate: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    line: int

    @property
    def record(self) -> np.dtype[Any]:
        indices = [("row", "i8"), ("column", "i8")] if self.is_coordinate else []
        real = {"integer": "i8", "unsigned-integer": "u8"}.get(self.field, "f8")
        values = {"pattern": [], "complex": [("value", "f8"), ("imaginary part", "f8")]}.get(
            self.field, [("value", real)]
        )
        return np.dtype(indices + values)

    def mirror(self, values: Any) -> Any:
        return (
            -values if self.symmetry == "skew-symmetric" else values.conj() if self.symmetry == "hermitian" else values
        )


def read(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        header = _read_header(text)
        # No entry takes under two characters, so a short file is truncated rather than too large.
        present = min(header.entries, path.stat().st_size // 2)
        if header.is_coordinate:
            limits.require_sparse(header.shape, present)
        else:
            limits.require_dense(4 * present)
        records = np.concatenate([np.zeros(0, header.record), *_read_records(text, header)])
    if len(records) < header.entries:
        raise unreadable(
            f"The file is truncated: line {header.line} declares {header.entries} entries, and {len(records)} follow."
        )
    values = np.ones(len(records)) if header.field == "pattern" else records["value"].astype(np.float64)
    if header.field == "complex":
        values = values + 1j * records["imaginary part"]
    if header.is_coordinate:
        return {None: Loaded(_from_coordinates(header, records["row"] - 1, records["column"] - 1, values))}
    return {None: Loaded(_from_columns(header, values))}


def _read_header(text: TextIO) -> _Header:
    lines = ((number, line.strip()) for number, line in enumerate(iter(text.readline, ""), 1) if line.strip())
    opening = (line for line in islice(lines, _MOST_TITLE_LINES) if "%matrix" in line[1].lower())
    number, banner = next(opening, (1, ""))
    words = banner.lower().split()
    if len(words) != 5 or words[0].lstrip("%") != "matrixmarket":
        raise unreadable(
            f"Line {number} is not a Matrix Market banner, such as '%%MatrixMarket matrix coordinate real general'."
        )
    for (role, known), word in zip(_BANNER_WORDS.items(), words[1:], strict=True):
        if word not in known:
            raise unreadable(f"Line {number}: the banner's {role} is {quoted(word)}, not one of {', '.join(known)}.")
    _, kind, layout, field, symmetry = words
    if kind == "vector":
        raise unreadable(f"Line {number}: the file holds a vector, not a matrix.")
    if (layout, field) == ("array", "pattern"):
        raise unreadable(f"Line {number}: an array needs values, so its field cannot be pattern.")

    number, size_line = next(((number, line) for number, line in lines if line[0] != "%"), (0, ""))
    if not number:
        raise unreadable("The file is truncated: no line of sizes follows the banner.")
    wanted = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    sizes = size_line.partition("%")[0].split()
    if len(sizes) != len(wanted) or not all(re.fullmatch(r"\+?[0-9]{1,18}", size) for size in sizes):
        raise unreadable(f"Line {number} must give the numbers of {', '.join(wanted)}, but is {quoted(size_line)}.")
    rows, columns, *entries = map(int, sizes)
    if not rows or not columns:
        raise unreadable(f"Line {number}: the matrix is empty.")
    if symmetry != "general" and rows != columns:
        raise unreadable(f"Line {number}: a {symmetry} matrix must be square, not {rows} × {columns}.")
    triangle = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    count = entries[0] if entries else rows * columns if symmetry == "general" else triangle
    return _Header(layout == "coordinate", field, symmetry, (rows, columns), count, number)


def _read_records(text: TextIO, header: _Header) -> Iterator[Array]:
    first_line, seen = header.line + 1, 0
    while chunk := text.read(_CHUNK_CHARACTERS) + text.readline():
        lines = chunk.removesuffix("\n").split("\n")
        fortran = "d" in chunk or "D" in chunk
        readable = [line.translate(_FORTRAN_EXPONENTS) for line in lines] if fortran else lines
        try:
            records = _parse(readable, header)
        except ValueError:
            raise _bad_line(lines, readable, first_line, header) from None
        if fault := _bad_record(records, header, header.entries - seen):
            at, code, cause = fault
            numbers = [number for number, line in enumerate(lines, first_line) if line.partition("%")[0].strip()]
            raise ProblemError(code, f"Line {numbers[at]}: {cause}.")
        yield records
        first_line, seen = first_line + len(lines), seen + len(records)


def _parse(lines: list[str], header: _Header) -> Array:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return np.loadtxt(lines, header.record, comments="%", ndmin=1)


def _bad_line(lines: list[str], readable: list[str], first_line: int, header: _Header) -> ProblemError:
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(readable[low:middle], header)
            low = middle
        except ValueError:
            high = middle
    line, names = lines[low].partition("%")[0], header.record.names or ()
    if len(line.split()) != len(names):
        cause = f"expected {len(names)} numbers ({', '.join(names)}), separated by spaces"
    elif "," in line:
        cause = "numbers must be written with a decimal point and no commas"
    else:
        whole = "indices and values must be integers" if "integer" in header.field else "indices must be integers"
        cause = f"something is not a number ({whole} that fit 64 bits)"
    return unreadable(f"Line {first_line + low} is {quoted(line.strip())}: {cause}.")


def _bad_record(records: Array, header: _Header, remaining: int) -> tuple[int, Code, str] | None:
    if len(records) > remaining:
        return (
            remaining,
            "unreadable_file",
            f"there are more entries than the {header.entries} that line {header.line} declares",
        )
    sizes = dict(zip(("row", "column"), header.shape, strict=True))
    for name in records.dtype.names or ():
        column = records[name]
        if name in sizes and (outside := (column < 1) | (column > sizes[name])).any():
            at = int(outside.argmax())
            return (
                at,
                "unreadable_file",
                f"the {name} index {column[at]} is out of range; it must be from 1 to {sizes[name]}",
            )
        if not (finite := np.isfinite(column)).all():
            return int(finite.argmin()), "not_finite", f"the {name} is NaN, infinite or too large for a 64-bit float"
    return None


def _from_coordinates(header: _Header, rows: Array, columns: Array, values: Array) -> Entries:
    listed = checked_sparse(header.shape, rows, columns, values, "The matrix")
    if header.symmetry == "general":
        return listed
    below, from_above = sp.tril(listed, -1, "csr"), sp.csr_array(header.mirror(sp.triu(listed, 1).T))
    # The format asks for one triangle, but some writers list both. A mirrored pair counts once.
    repeated = from_above.multiply(below != 0)
    if (conflict := sp.coo_array(repeated != below.multiply(from_above != 0))).nnz:
        row, column = conflict.row[0] + 1, conflict.col[0] + 1
        raise unreadable(
            f"The banner says {header.symmetry}, but entries ({row}, {column}) and ({column}, {row}) disagree. "
            "List one triangle, or declare the matrix general."
        )
    triangle = below + (from_above - repeated)
    return sp.csr_array(triangle + header.mirror(triangle.T) + sp.diags_array(listed.diagonal()))


def _from_columns(header: _Header, values: Array) -> Array:
    if header.symmetry == "general":
        return np.ascontiguousarray(values.reshape(header.shape, order="F"))
    columns, rows = np.triu_indices(header.shape[0], int(header.symmetry == "skew-symmetric"))
    matrix = np.zeros(header.shape, values.dtype)
    matrix[columns, rows] = header.mirror(values)
    matrix[rows, columns] = values
    return matrix
