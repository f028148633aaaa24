"""Uploads on disk: matrices/<owner>/<id>/ holds record.json and each array's parts as .npy files.

Released folders must stay readable, so a change to this layout needs a new `FORMAT_VERSION` and a migration.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import numpy as np
import scipy.sparse as sp

from app.errors import ProblemError, quoted
from app.matrices.loaded import Loaded, ReadingOptions, TableInfo, listing
from app.model import Output
from app.settings import Settings
from app.storage.formats import read_file
from app.storage.formats.base import Arrays, Limits

FORMAT_VERSION = 1
_SPARSE_PARTS = ("data", "indices", "indptr")


class StoredArray(Output):
    name: str | None
    """What a `stored` matrix passes as `name`; null in a format that holds one unnamed array."""
    shape: list[int]
    nnz: int
    """Entries that are not zero."""
    sparse: bool
    complex: bool
    table: TableInfo | None = None
    """For a text table, its columns."""


class StoredMatrix(Output):
    id: str
    """The same owner, bytes and reading options give the same id."""
    shape: list[int] | None
    """Null if the file holds several arrays."""
    nnz: int | None
    """Entries that are not zero; null if the file holds several arrays."""
    filename: str | None
    format: str
    created_at: datetime
    arrays: list[StoredArray]


class MatrixStore:
    """One owner's uploads."""

    def __init__(self, settings: Settings, owner: str) -> None:
        self._owner, self._scratch = owner, settings.scratch_dir
        self._root = settings.data_dir / "matrices" / owner

    def add(self, path: Path, options: ReadingOptions, limits: Limits) -> StoredMatrix:
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        identity = json.dumps([self._owner, content, options.model_dump(exclude_none=True)], sort_keys=True)
        matrix_id = hashlib.sha256(identity.encode()).hexdigest()[:32]
        if not (self._root / matrix_id).exists():
            self._write(matrix_id, options.filename, *read_file(path, options, limits))
        return self.record(matrix_id)

    def _write(self, matrix_id: str, filename: str | None, file_format: str, arrays: Arrays) -> None:
        described = [_describe(name, loaded) for name, loaded in arrays.items()]
        only = described[0] if len(described) == 1 else None
        record = StoredMatrix(
            id=matrix_id,
            shape=only.shape if only else None,
            nnz=only.nnz if only else None,
            filename=filename,
            format=file_format,
            created_at=datetime.now(UTC),
            arrays=described,
        )
        self._root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            draft = Path(scratch, matrix_id)
            draft.mkdir()
            for index, entries in enumerate(loaded.entries for loaded in arrays.values()):
                parts = (
                    {part: getattr(entries, part) for part in _SPARSE_PARTS}
                    if sp.issparse(entries)
                    else {"data": entries}
                )
                for part, array in parts.items():
                    with _durable(draft / f"{index}.{part}.npy") as file:
                        np.save(file, array, allow_pickle=False)
            with _durable(draft / "record.json") as file:
                file.write(json.dumps({"format_version": FORMAT_VERSION, **record.model_dump(mode="json")}).encode())
            _sync(draft)
            try:
                draft.rename(self._root / matrix_id)
            except OSError:
                # Another worker may have stored the same upload meanwhile.
                if not (self._root / matrix_id).exists():
                    raise
        _sync(self._root)

    def record(self, matrix_id: str) -> StoredMatrix:
        with self._folder(matrix_id) as folder:
            return StoredMatrix.model_validate_json((folder / "record.json").read_bytes())

    def records(self) -> list[StoredMatrix]:
        found = []
        for folder in self._root.glob("*"):
            # It may be deleted while the list is made.
            with suppress(ProblemError):
                found.append(self.record(folder.name))
        return sorted(found, key=lambda record: record.created_at, reverse=True)

    def delete(self, matrix_id: str) -> None:
        with self._folder(matrix_id) as folder, tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            shutil.move(folder, scratch)

    def load(self, matrix_id: str, name: str | None) -> Loaded:
        """Memory-mapped, so that workers share one copy."""
        arrays = self.record(matrix_id).arrays
        index = choose([array.name for array in arrays], name)
        with self._folder(matrix_id) as folder:
            parts = [
                np.asarray(np.load(folder / f"{index}.{part}.npy", mmap_mode="r"))
                for part in (_SPARSE_PARTS if arrays[index].sparse else ("data",))
            ]
        if not arrays[index].sparse:
            return Loaded(parts[0], arrays[index].table)
        rows, columns = arrays[index].shape
        return Loaded(sp.csr_array(tuple(parts), (rows, columns)))

    @contextmanager
    def _folder(self, matrix_id: str) -> Iterator[Path]:
        missing = ProblemError(
            "not_found", f"No stored matrix has the id {quoted(matrix_id)}; upload it to /v1/matrices."
        )
        if not re.fullmatch(r"[0-9a-f]{32}", matrix_id):
            raise missing
        try:
            yield self._root / matrix_id
        except FileNotFoundError:
            raise missing from None


def choose(names: list[str | None], name: str | None) -> int:
    """Which of a file's arrays is meant."""
    if name is None and len(names) == 1:
        return 0
    if name is not None and name in names:
        return names.index(name)
    if names == [None]:
        raise ProblemError("invalid_request", "The file holds one unnamed array; leave out name.")
    cause = "holds several arrays" if name is None else f"has no array named {quoted(name)}"
    raise ProblemError("invalid_request", f"The file {cause}; set name to one of {listing(names)}.")


def _describe(name: str | None, loaded: Loaded) -> StoredArray:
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


@contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
