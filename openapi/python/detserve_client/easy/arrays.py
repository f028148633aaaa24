"""NumPy and SciPy arrays as files, or as JSON where they are small."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from detserve_client.wire.script import Conversation, Upload

_LARGEST_INLINE = 512
_PATH_FIELDS = ("matrix", "matrices", "factors", "numerator", "denominator", "points", "weight", "bias", "at", "u", "v")
_INLINE_FIELDS = ("rho", "shift", "powers", "lengthscale", "columns", "values", "imag", "rows", "cols")


def as_request(value: Any, upload: Upload, name: str = "") -> Conversation[Any]:
    """The value of the field `name` as JSON, with each array and path inline or uploaded."""
    if isinstance(value, dict):
        members = {}
        for key, member in value.items():
            members[key] = yield from as_request(member, upload, key)
        return members
    if isinstance(value, list | tuple):
        items = []
        for item in value:
            items.append(item if type(item) is float else (yield from as_request(item, upload, name)))
        return items
    if _is_array(value):
        if (inline := _as_json(value, always=name in _INLINE_FIELDS)) is not None:
            return inline
    elif not (isinstance(value, os.PathLike) or (isinstance(value, str) and name in _PATH_FIELDS)):
        return value.to_dict() if hasattr(value, "to_dict") else value
    return (yield from upload(*as_file(value), {}))


def _is_array(value: object) -> bool:
    return hasattr(value, "tocsr") or hasattr(value, "__array__")


def _as_json(value: Any, *, always: bool) -> Any:
    """None if a file serves better, as it does for anything large, sparse or complex."""
    if hasattr(value, "tocsr"):
        return None
    array = np.asarray(value)
    is_plain = array.size <= _LARGEST_INLINE and array.dtype.kind in "iuf" and np.isfinite(array).all()
    return array.tolist() if always or not array.ndim or is_plain else None


def as_file(value: Any) -> tuple[str, bytes | Path]:
    """Its name and its content."""
    if not _is_array(value):
        return Path(value).name, Path(value)
    buffer = io.BytesIO()
    if hasattr(value, "tocsr"):
        from scipy.sparse import save_npz

        save_npz(buffer, value.tocsr(), compressed=False)
        return "matrix.npz", buffer.getvalue()
    np.save(buffer, np.asarray(value), allow_pickle=False)
    return "array.npy", buffer.getvalue()
