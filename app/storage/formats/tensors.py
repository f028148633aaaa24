"""safetensors, in which PyTorch models are shared."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from app.errors import quoted
from app.linalg.types import Array
from app.matrices.loaded import Loaded, ReadingOptions
from app.storage.formats.base import MOST_ARRAYS, Arrays, Limits, checked_dense, unreadable

_TYPES = {"BOOL": "u1", "C64": "<c8"} | {
    f"{letter}{bits}": f"<{letter.lower()}{bits // 8}"
    for letter, sizes in (("F", (16, 32, 64)), ("I", (8, 16, 32, 64)), ("U", (8, 16, 32, 64)))
    for bits in sizes
}


def read(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    limits.budget.require_memory(6 * path.stat().st_size, "The tensors, in double precision")
    try:
        tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError:
        raise unreadable("The safetensors file is truncated or damaged: its header does not match its data.") from None
    tensors = sorted(tensor for tensor in tensors if tensor[1]["data"])
    if not 0 < len(tensors) <= MOST_ARRAYS:
        raise unreadable(f"A safetensors file must hold from 1 to {MOST_ARRAYS} tensors that are not empty.")
    return {name: Loaded(_values(tensor, f"The tensor {quoted(name)}")) for name, tensor in tensors}


def _values(tensor: dict[str, Any], subject: str) -> Array:
    if tensor["dtype"] == "BF16":
        # NumPy has no bfloat16, but it is the upper half of a float32.
        values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif tensor["dtype"] in _TYPES:
        values = np.frombuffer(tensor["data"], _TYPES[tensor["dtype"]])
    else:
        raise unreadable(f"{subject} has the type {quoted(tensor['dtype'])}, which is not read. Save it as float32.")
    if len(tensor["shape"]) > 32:
        raise unreadable(f"{subject} has too many axes.")
    return checked_dense(values.reshape(tensor["shape"]), subject)
