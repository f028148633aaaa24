"""What readers share: their limits, and the checks that every array passes before a kernel sees it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from app.errors import ProblemError
from app.linalg.budget import Budget
from app.linalg.types import Array, Entries
from app.matrices.base import LARGEST_ORDER
from app.matrices.loaded import Loaded

Arrays = dict[str | None, Loaded]

MOST_ARRAYS = 10_000
_MOST_SPARSE_ENTRIES = 2**31 - 1
_BYTES_PER_TRIPLET = 64


@dataclass(frozen=True)
class Limits:
    budget: Budget
    decompressed_bytes: int
    scratch: Path
    crash_means: Callable[[ProblemError], AbstractContextManager[None]]
    """Within it, the death of this process is reported as that problem."""

    def require_decompressed(self, size: int) -> None:
        if size > self.decompressed_bytes:
            raise ProblemError(
                "too_large",
                f"The file decompresses to over {self.decompressed_bytes} bytes (DETSERVE_MAX_DECOMPRESSED_BYTES).",
            )

    def require_dense(self, entries: float) -> None:
        self.budget.require_memory(16 * entries, "The array that the file declares")

    def require_sparse(self, shape: tuple[int, int], entries: int) -> None:
        if max(shape) > LARGEST_ORDER or entries > _MOST_SPARSE_ENTRIES:
            raise ProblemError(
                "too_large",
                f"The file declares a matrix past the limits of {LARGEST_ORDER} rows or columns "
                f"and {_MOST_SPARSE_ENTRIES} entries.",
            )
        self.budget.require_memory(_BYTES_PER_TRIPLET * entries + 16 * max(shape), "The matrix that the file declares")


def unreadable(cause: str) -> ProblemError:
    return ProblemError("unreadable_file", cause)


def as_floats(values: Array, subject: str) -> Array:
    if values.dtype.kind not in "biufc":
        raise unreadable(f"{subject} does not hold numbers: its NumPy kind is '{values.dtype.kind}'.")
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, order="C", copy=False)


def checked_dense(values: Array, subject: str) -> Array:
    if not values.size:
        raise unreadable(f"{subject} is empty.")
    values = as_floats(values, subject)
    # A stack is checked when it is used, item by item.
    if values.ndim < 3 and not (finite := np.isfinite(values)).all():
        raise _not_finite(subject, np.unravel_index(finite.argmin(), values.shape))
    return values


def checked_sparse(shape: tuple[int, int], rows: Array, columns: Array, values: Array, subject: str) -> Entries:
    """Triplets as canonical CSR. Duplicates add."""
    if min(shape) < 1:
        raise unreadable(f"{subject} is empty.")
    if not (values.ndim == 1 and rows.shape == columns.shape == values.shape):
        raise unreadable(f"{subject} is damaged: its indices and values differ in number.")
    for indices, size, line in ((rows, shape[0], "row"), (columns, shape[1], "column")):
        if indices.dtype.kind not in "iu":
            raise unreadable(f"{subject} is damaged: its {line} indices are not integers.")
        if (outside := np.flatnonzero((indices < 0) | (indices >= size))).size:
            at = outside[0]
            raise unreadable(
                f"{subject} is damaged: entry {at} has {line} index {indices[at]}, out of range for {size}."
            )
    matrix = sp.csr_array((as_floats(values, subject), (rows.astype(np.int32), columns.astype(np.int32))), shape)
    if not (finite := np.isfinite(matrix.data)).all():
        at = finite.argmin()
        raise _not_finite(subject, (np.searchsorted(matrix.indptr, at, "right") - 1, matrix.indices[at]))
    matrix.eliminate_zeros()
    return matrix


def expand_pointers(pointers: Array, lines: int, entries: int, subject: str) -> Array:
    """The line of each entry, from the pointers of a compressed format."""
    if pointers.dtype.kind in "iu" and pointers.shape == (lines + 1,):
        counts: Array = np.diff(pointers.astype(np.int64))
        if (
            pointers[0] == 0
            and pointers.max() == pointers[-1] == entries
            and pointers.min() >= 0
            and (counts >= 0).all()
        ):
            return np.repeat(np.arange(lines), counts)
    raise unreadable(f"{subject} is damaged: its index pointers do not rise from 0 to the number of entries.")


def _not_finite(subject: str, index: tuple[Any, ...]) -> ProblemError:
    place = f"row {index[0]}, column {index[1]}" if len(index) == 2 else f"index {list(map(int, index))}"
    return ProblemError("not_finite", f"{subject} holds NaN or infinity at {place} (counting from 0).")
