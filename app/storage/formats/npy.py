"""NumPy's .npy."""

import math
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from app.linalg.types import Array
from app.matrices.loaded import Loaded, ReadingOptions
from app.storage.formats.base import Arrays, Limits, checked_dense, unreadable

_HEADER_READERS = {(1, 0): npy_format.read_array_header_1_0, (2, 0): npy_format.read_array_header_2_0}


def read(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    with path.open("rb") as file:
        return {None: Loaded(checked_dense(read_array(file, path.stat().st_size, limits, "The array"), "The array"))}


def read_array(file: IO[bytes], size: int, limits: Limits, subject: str) -> Array:
    """`size` is the length of `file`, against which the header is checked before anything is allocated."""
    try:
        shape, _, dtype = _HEADER_READERS[npy_format.read_magic(file)](file)
    except (ValueError, KeyError, TypeError, SyntaxError, TokenError):
        raise unreadable(f"{subject} has no valid .npy header; the file is truncated or damaged.") from None
    if dtype.hasobject:
        raise unreadable(
            f"{subject} holds pickled Python objects, which are never read. "
            "Save a numeric array with numpy.save, or a sparse matrix with scipy.sparse.save_npz."
        )
    declared, present = math.prod(shape) * dtype.itemsize, size - file.tell()
    if min(shape, default=0) < 0 or max(shape, default=0) > 2**40 or present != declared:
        cause = "truncated" if present < declared else "damaged, or holds more than one array"
        raise unreadable(f"{subject} is {cause}: its header declares {declared} bytes of data and {present} follow.")
    limits.require_dense(math.prod(shape))
    file.seek(0)
    try:
        return np.asarray(npy_format.read_array(file, allow_pickle=False))
    except (ValueError, TypeError):
        raise unreadable(f"{subject} has a header that does not describe its data; the file is damaged.") from None
