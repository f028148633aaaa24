"""An array from a file, how the file is to be read, and who reads it."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from pydantic import Field

from app.errors import ProblemError, quoted
from app.linalg.types import Entries
from app.model import Input, Output

Format = Literal["mtx", "tar", "npy", "npz", "mat", "safetensors", "table", "csv", "tsv", "edges", "gal", "gwt"]

NOT_FINITE = "the value is missing or infinite"
_MOST_NAMES_SHOWN = 10


class ReadingOptions(Input):
    filename: str | None = Field(None, max_length=255)
    """Kept with an upload. Its ending can settle the format of a text file."""
    format: Format | None = None
    """Found from the content if absent, except for `edges`."""
    header: bool | None = None
    """Whether a table's or edge list's first row names its columns. Found from the content if absent."""
    index_column: bool | None = None
    """Whether a table's or edge list's first column labels its rows. Found from the content if absent."""
    decimal: Literal[".", ","] | None = None
    """A table's or edge list's decimal mark. Found from the content if absent."""

    def reading_options(self) -> "ReadingOptions":
        return ReadingOptions(**{name: getattr(self, name) for name in ReadingOptions.model_fields})


class TableInfo(Output):
    columns: list[str] | None
    """The names in the header."""
    faults: list[str | None]
    """For each column, its first cell that is not a finite number. Such a column can only be left unused."""
    first_column: Literal["data", "labels", "count"]
    """`labels` if it holds no number at all, and `count` if it may be just the rows' numbers."""


@dataclass(frozen=True)
class Loaded:
    entries: Entries
    table: TableInfo | None = None

    def whole(self) -> Entries:
        if self.table:
            return self.select(list(range(self.entries.shape[1])))
        # Stacks may hold NaN, so that one bad item does not spoil a batch.
        if self.entries.ndim > 2 and not (finite := np.isfinite(self.entries)).all():
            place = list(map(int, np.unravel_index(finite.argmin(), finite.shape)))
            raise ProblemError("not_finite", f"The array holds NaN or infinity at index {place}.")
        return self.entries

    def as_matrix(self) -> Entries:
        """Row labels are dropped where that leaves a square."""
        if self.table and self.table.first_column == "labels" and self.entries.shape[1] == len(self.entries) + 1:
            return self.select(list(range(1, self.entries.shape[1])))
        return self.whole()

    def select(self, columns: list[int | str]) -> Entries:
        positions = [self._position(column) for column in columns]
        if self.table and (fault := next(filter(None, (self.table.faults[at] for at in positions)), None)):
            raise ProblemError(
                "not_finite" if fault.endswith(NOT_FINITE) else "unreadable_file",
                f"{fault}. Mend it, or leave the column out with a kernel's columns or with index_column=true.",
            )
        return self.entries if positions == list(range(self.entries.shape[1])) else self.entries[:, positions].copy()

    def _position(self, column: int | str) -> int:
        names, count = (self.table.columns if self.table else None) or [], self.entries.shape[1]
        if isinstance(column, int):
            if not 0 <= column < count:
                raise ProblemError(
                    "invalid_request", f"columns: {column} is out of range; they run from 0 to {count - 1}."
                )
            return column
        if names.count(column) != 1:
            known = f"the columns are {listing(names)}" if names else "the array has no header, so use positions"
            raise ProblemError(
                "invalid_request", f"columns: {names.count(column)} columns are named {quoted(column)}; {known}."
            )
        return names.index(column)


def listing(names: "list[str] | list[str | None]") -> str:
    shown = ", ".join(quoted(name, 24) for name in names[:_MOST_NAMES_SHOWN])
    return shown + (", …" if len(names) > _MOST_NAMES_SHOWN else "")


class Loader(Protocol):
    """`name` picks an array in a file that holds several."""

    def stored(self, matrix_id: str, name: str | None) -> Loaded: ...

    def file(self, content: bytes, options: ReadingOptions, name: str | None) -> Loaded: ...

    def url(self, url: str, options: ReadingOptions, name: str | None) -> Loaded: ...
