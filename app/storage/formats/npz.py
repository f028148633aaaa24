"""NumPy's .npz of named arrays, and SciPy's of one sparse matrix, whose indices SciPy itself does not check."""

import lzma
import zipfile
import zlib
from pathlib import Path

import numpy as np

from app.errors import quoted
from app.linalg.types import Array, Entries
from app.matrices.loaded import Loaded, ReadingOptions
from app.storage.formats.base import (
    MOST_ARRAYS,
    Arrays,
    Limits,
    checked_dense,
    checked_sparse,
    expand_pointers,
    unreadable,
)
from app.storage.formats.npy import read_array

_SUBJECT = "The sparse matrix"


def read(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    members = _members(path, limits)
    if {"format", "shape", "data"} <= members.keys() and members["format"].dtype.kind in "SU":
        try:
            return {None: Loaded(_sparse(members, limits))}
        except KeyError as error:
            raise unreadable(f"{_SUBJECT} is damaged: its part {error} is missing.") from None
    # Labels and notes are often saved beside a matrix.
    numeric = {name: array for name, array in members.items() if array.dtype.kind in "biufc" and array.size}
    if not numeric:
        raise unreadable("The .npz file holds no array of numbers.")
    return {name: Loaded(checked_dense(array, f"The array {quoted(name)}")) for name, array in numeric.items()}


def _members(path: Path, limits: Limits) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            infos = [info for info in archive.infolist() if info.filename.endswith(".npy")]
            if any(name.endswith("data.pkl") for name in archive.namelist()):
                raise unreadable("This is a PyTorch pickle, which is never read. Use safetensors.torch.save_file.")
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                raise unreadable("This is an Excel or OpenDocument file, which is not read. Export it as CSV.")
            if not 0 < len(infos) <= MOST_ARRAYS:
                raise unreadable(f"A zip archive must be an .npz of 1 to {MOST_ARRAYS} arrays. Unzip any other first.")
            limits.require_decompressed(sum(info.file_size for info in infos))
            members: dict[str, Array] = {}
            held = 0
            for info in infos:
                name = info.filename.removesuffix(".npy")
                with archive.open(info) as file:
                    members[name] = read_array(file, info.file_size, limits, f"The array {quoted(name)}")
                limits.require_dense(held := held + members[name].size)
            return members
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError):
        raise unreadable("The .npz file is truncated, damaged or encrypted; save and send it again.") from None


def _sparse(parts: dict[str, Array], limits: Limits) -> Entries:
    # The name is stored as bytes or as UTF-32; either way it is ASCII.
    layout = parts["format"].tobytes().replace(b"\0", b"").decode("latin-1")
    data = parts["data"]
    if parts["shape"].shape != (2,) or parts["shape"].dtype.kind not in "iu" or parts["shape"].min() < 1:
        raise unreadable(f"{_SUBJECT} must have two dimensions, neither of them 0.")
    shape = (int(parts["shape"][0]), int(parts["shape"][1]))
    limits.require_sparse(shape, data.size)
    match layout:
        case "csr":
            rows, columns = expand_pointers(parts["indptr"], shape[0], data.size, _SUBJECT), parts["indices"]
        case "csc":
            rows, columns = parts["indices"], expand_pointers(parts["indptr"], shape[1], data.size, _SUBJECT)
        case "coo" if "coords" in parts and parts["coords"].shape == (2, data.size):
            rows, columns = parts["coords"]
        case "coo":
            rows, columns = parts["row"], parts["col"]
        case "bsr" if data.ndim == 3 and min(data.shape[1:]) > 0 and _indexes(parts["indices"], data):
            blocks, height, width = data.shape
            block_rows = expand_pointers(parts["indptr"], shape[0] // height, blocks, _SUBJECT)
            block, down, across = np.indices(data.shape).reshape(3, -1)
            block_columns = parts["indices"].astype(np.int64).clip(-1, shape[1])
            rows, columns, data = block_rows[block] * height + down, block_columns[block] * width + across, data.ravel()
        case "dia" if data.ndim == 2 and _indexes(parts["offsets"], data):
            diagonal, columns = np.indices(data.shape).reshape(2, -1)
            rows = columns - parts["offsets"].astype(np.int64)[diagonal]
            inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
            rows, columns, data = rows[inside], columns[inside], data.ravel()[inside]
        case _:
            raise unreadable(f"{_SUBJECT} is damaged: its parts do not fit the format {quoted(layout)}.")
    return checked_sparse(shape, rows, columns, data, _SUBJECT)


def _indexes(indices: Array, data: Array) -> bool:
    return indices.dtype.kind in "iu" and indices.shape == data.shape[:1]
