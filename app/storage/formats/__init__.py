"""Read a file. A new format is one file, one entry in `_READERS`, and a way to be recognised."""

import bz2
import gzip
import re
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from app.matrices.loaded import Format, ReadingOptions
from app.storage.formats import edges, matlab, matrix_market, neighbours, npy, npz, table, tar, tensors
from app.storage.formats.base import Arrays, Limits, unreadable
from app.storage.formats.recognition import recognise

_READERS: dict[Format, Callable[[Path, ReadingOptions, Limits], Arrays]] = {
    "mtx": matrix_market.read,
    "tar": tar.read,
    "npy": npy.read,
    "npz": npz.read,
    "mat": matlab.read,
    "safetensors": tensors.read,
    "table": table.read,
    "csv": table.read,
    "tsv": table.read,
    "edges": edges.read,
    "gal": neighbours.read_gal,
    "gwt": neighbours.read_gwt,
}
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {rb"\x1f\x8b\x08": gzip.open, rb"BZh[1-9]1AY": bz2.open}
_HEAD_BYTES = 4096
_CHUNK_BYTES = 2**20


def read_file(path: Path, options: ReadingOptions, limits: Limits, wrappers: int = 2) -> tuple[Format, Arrays]:
    """Two `wrappers`, because a web server may compress a file that is compressed already."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    opener = next((opener for signature, opener in _DECOMPRESSORS.items() if re.match(signature, head)), None)
    if opener is None or not wrappers:
        file_format = options.format or recognise(head, options.filename)
        return file_format, _READERS[file_format](path, options, limits)
    with tempfile.NamedTemporaryFile(dir=limits.scratch) as plain:
        with opener(path) as packed:
            while chunk := _next_chunk(packed):
                limits.require_decompressed(plain.tell() + len(chunk))
                plain.write(chunk)
        plain.flush()
        return read_file(Path(plain.name), options, limits, wrappers - 1)


def _next_chunk(packed: Any) -> bytes:
    try:
        return bytes(packed.read(_CHUNK_BYTES))
    except (EOFError, OSError, zlib.error):
        raise unreadable(
            "The compressed file is truncated or damaged. With curl, send it as --data-binary @FILE."
        ) from None
