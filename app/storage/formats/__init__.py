"""Tell a file's format from its first bytes and read it. A new format is one file and one entry in `_READERS`."""

import bz2
import gzip
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from app.model import Input
from app.storage.formats import matrix_market, npy, npz
from app.storage.formats.base import Arrays, Limits, unreadable

__all__ = ["Limits", "ReadingOptions", "read_file"]

Format = Literal["mtx", "npy", "npz"]

_READERS: dict[Format, tuple[bytes, Callable[[Path, Limits], Arrays]]] = {
    "npy": (rb"\x93NUMPY", npy.read),
    "npz": (rb"PK(\x03\x04|\x05\x06)", npz.read),
    "mtx": (rb"(?i)(\xef\xbb\xbf)?\s*(%%|%MatrixMarket)", matrix_market.read),
}
_REFUSALS = {
    rb"\Z": "The file is empty. With curl, send it as --data-binary @FILE.",
    rb"\x80[\x02-\x05]": "This is a Python pickle, which is never read. Save the array with numpy.save.",
    rb"(?i)--.*\r\ncontent-disposition": "This is a multipart form. Send the file itself: curl --data-binary @FILE.",
    rb"\xff\xfe|\xfe\xff": "The file is UTF-16 text. Save it as UTF-8.",
}
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9]1AY": bz2.open}
_HEAD_BYTES = 4096
_CHUNK_BYTES = 2**20


class ReadingOptions(Input):
    filename: str | None = Field(None, max_length=255)
    """A name to keep with the upload."""
    format: Format | None = None
    """Found from the content if absent."""


def read_file(path: Path, options: ReadingOptions, limits: Limits) -> tuple[Format, Arrays]:
    with _decompressed(path, limits) as plain:
        file_format = options.format or _recognise(_head(plain))
        return file_format, _READERS[file_format][1](plain, limits)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _recognise(head: bytes) -> Format:
    for file_format, (signature, _) in _READERS.items():
        if re.match(signature, head):
            return file_format
    for signature, cause in _REFUSALS.items():
        if re.match(signature, head):
            raise unreadable(cause)
    raise unreadable("The file's format is not recognised. Send Matrix Market, .npy or .npz, gzipped if you like.")


@contextmanager
def _decompressed(path: Path, limits: Limits) -> Iterator[Path]:
    head = _head(path)
    opener = next((opener for signature, opener in _DECOMPRESSORS.items() if re.match(signature, head)), None)
    if opener is None:
        yield path
        return
    with tempfile.NamedTemporaryFile(dir=limits.scratch) as plain:
        with opener(path) as packed:
            while chunk := _next_chunk(packed):
                limits.require_decompressed(plain.tell() + len(chunk))
                plain.write(chunk)
        plain.flush()
        yield Path(plain.name)


def _next_chunk(packed: Any) -> bytes:
    try:
        return bytes(packed.read(_CHUNK_BYTES))
    except (EOFError, OSError, zlib.error):
        raise unreadable(
            "The compressed file is truncated or damaged. With curl, send it as --data-binary @FILE."
        ) from None
