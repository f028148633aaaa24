"""NumPy and SciPy arrays as files, or as JSON where they are small."""

import io
from pathlib import Path
from typing import Any

import numpy as np

_LARGEST_INLINE = 512


def is_array(value: object) -> bool:
    return hasattr(value, "tocsr") or hasattr(value, "__array__")


def as_json(value: Any, *, always: bool) -> Any:
    """None if a file serves better, as it does for anything large, sparse or complex."""
    if hasattr(value, "tocsr"):
        return None
    array = np.asarray(value)
    is_plain = array.size <= _LARGEST_INLINE and array.dtype.kind in "iuf" and np.isfinite(array).all()
    return array.tolist() if always or not array.ndim or is_plain else None


def as_file(value: Any) -> tuple[str, bytes | Path]:
    """Its name and its content."""
    if not is_array(value):
        return Path(value).name, Path(value)
    buffer = io.BytesIO()
    if hasattr(value, "tocsr"):
        from scipy.sparse import save_npz

        save_npz(buffer, value.tocsr(), compressed=False)
        return "matrix.npz", buffer.getvalue()
    np.save(buffer, np.asarray(value), allow_pickle=False)
    return "array.npy", buffer.getvalue()
