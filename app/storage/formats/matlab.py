"""MATLAB files up to version 7. SciPy reads them, but checks neither their size nor their sparse indices."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from app.errors import quoted
from app.linalg.types import Entries
from app.matrices.loaded import Loaded, ReadingOptions
from app.storage.formats.base import Arrays, Limits, checked_dense, checked_sparse, expand_pointers, unreadable

SUITESPARSE_NAME = "Problem.A"

_HEADER_BYTES = 128
_COMPRESSED_ELEMENT = 15
_CHUNK_BYTES = 2**13
_DAMAGED = "The MATLAB file is truncated or damaged. Save it again with save(FILE, '-v7')."


def read(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    _check_size(path, limits)
    # One damaged byte can crash SciPy's reader, and the worker with it.
    with limits.crash_means(unreadable(_DAMAGED)), warnings.catch_warnings(action="ignore"):
        try:
            wanted = [name for name, shape, kind in scipy.io.whosmat(path) if _may_hold_arrays(shape, kind)]
            variables = scipy.io.loadmat(path, variable_names=wanted, spmatrix=False)
        except Exception:
            raise unreadable(_DAMAGED) from None
    found = dict(array for name in wanted if not name.startswith("__") for array in _arrays(name, variables.get(name)))
    if SUITESPARSE_NAME in found:
        found = {SUITESPARSE_NAME: found[SUITESPARSE_NAME]}
    if not found:
        raise unreadable("The MATLAB file holds no numeric array, alone or as a field of a struct.")
    return {name: Loaded(_checked(value, f"The variable {quoted(name)}", limits)) for name, value in found.items()}


def _check_size(path: Path, limits: Limits) -> None:
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(_HEADER_BYTES)[-2:])
        total = 0
        while order and len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(order + "II", tag)
            end, inflater = file.tell() + size, zlib.decompressobj()
            while kind == _COMPRESSED_ELEMENT and (chunk := file.read(min(_CHUNK_BYTES, end - file.tell()))):
                try:
                    total += len(inflater.decompress(chunk))
                except zlib.error:
                    raise unreadable(_DAMAGED) from None
                limits.require_decompressed(total)
            file.seek(end)
    limits.budget.require_memory(2 * total, "The MATLAB file's content")


def _may_hold_arrays(shape: tuple[int, ...], kind: str) -> bool:
    return shape == (1, 1) if kind == "struct" else kind not in ("cell", "char", "object", "function", "opaque")


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if sp.issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
        if min(value.shape, default=1):
            yield name, value
    elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _arrays(f"{name}.{field}", value[field].item())


def _checked(value: Any, subject: str, limits: Limits) -> Entries:
    if not sp.issparse(value):
        limits.require_dense(value.size)
        return checked_dense(value, subject)
    limits.require_sparse(value.shape, len(value.data))
    if value.format == "coo":
        return checked_sparse(value.shape, value.row, value.col, value.data, subject)
    columns = expand_pointers(value.indptr, value.shape[1], len(value.data), subject)
    return checked_sparse(value.shape, value.indices, columns, value.data, subject)
