"""What is known about an upload without opening its arrays."""

import math
from datetime import datetime

import numpy as np
import scipy.sparse as sp
from pydantic import computed_field

from app.matrices.loaded import Loaded, TableInfo
from app.model import Output

_LEAST_BYTES = 2**14


class StoredArray(Output):
    name: str | None
    """What a `stored` matrix passes as `name`; null in a format that holds one unnamed array."""
    shape: list[int]
    """The length of each axis."""
    nnz: int
    """Entries that are not zero."""
    sparse: bool
    """Whether only its non-zeros are stored."""
    complex: bool
    """Whether its entries are complex."""
    table: TableInfo | None = None
    """For a text table, its columns."""

    @property
    def bytes(self) -> int:
        entry = 16 if self.complex else 8
        return (entry + 4) * self.nnz + 4 * self.shape[0] if self.sparse else entry * math.prod(self.shape)


class StoredMatrix(Output):
    id: str
    """The same owner, bytes and reading options give the same id."""
    shape: list[int] | None
    """Null if the file holds several arrays."""
    nnz: int | None
    """Entries that are not zero; null if the file holds several arrays."""
    filename: str | None
    """As given with the upload."""
    format: str
    """What the file was read as."""
    created_at: datetime
    """When it was first uploaded."""
    arrays: list[StoredArray]
    """Each array in the file."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bytes(self) -> int:
        """What it counts against the quota."""
        return _LEAST_BYTES + sum(array.bytes for array in self.arrays)


def describe(name: str | None, loaded: Loaded) -> StoredArray:
    entries = loaded.entries
    sparse = sp.issparse(entries)
    return StoredArray(
        name=name,
        shape=list(entries.shape),
        nnz=np.count_nonzero(entries.data if sparse else entries),
        sparse=sparse,
        complex=entries.dtype.kind == "c",
        table=loaded.table,
    )
