"""Uploads on disk: matrices/<owner>/<id>/ holds record.json and each array's parts as .npy files.

Released folders must stay readable, so a change to this layout needs a new `FORMAT_VERSION` and a migration.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import numpy as np
import scipy.sparse as sp

from app.errors import ProblemError, quoted
from app.matrices.loaded import Loaded, ReadingOptions, listing
from app.settings import Settings
from app.storage.blobs import blobs_of, bucket_of
from app.storage.formats import read_file
from app.storage.formats.base import Arrays, Limits
from app.storage.records import StoredMatrix, describe

FORMAT_VERSION = 1
ID = re.compile(r"[0-9a-f]{32}")
_JUST_USED_SECONDS = 2
_SPARSE_PARTS = ("data", "indices", "indptr")


class MatrixStore:
    """One owner's uploads. With object storage, the folder is a cache of the same files."""

    def __init__(self, settings: Settings, owner: str) -> None:
        self._settings, self._owner, self._scratch = settings, owner, settings.scratch_dir
        self._bucket, self._blobs = bucket_of(settings), blobs_of(settings)
        self._root = settings.data_dir / ("cache" if self._bucket else "matrices") / owner

    def add(self, path: Path, options: ReadingOptions, limits: Limits, room: int) -> str:
        """Return the id."""
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        identity = json.dumps([self._owner, content, options.model_dump(exclude_none=True)], sort_keys=True)
        matrix_id = hashlib.sha256(identity.encode()).hexdigest()[:32]
        with suppress(ProblemError):
            return self.record(matrix_id).id
        self._write(matrix_id, options.filename, *read_file(path, options, limits), room)
        return matrix_id

    def _write(self, matrix_id: str, filename: str | None, file_format: str, arrays: Arrays, room: int) -> None:
        described = [describe(name, loaded) for name, loaded in arrays.items()]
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
        if record.bytes > room:
            raise over_quota(record.bytes, room)
        with self._draft(matrix_id) as draft:
            for index, entries in enumerate(loaded.entries for loaded in arrays.values()):
                parts = (
                    {part: getattr(entries, part) for part in _SPARSE_PARTS}
                    if sp.issparse(entries)
                    else {"data": entries}
                )
                for part, array in parts.items():
                    with _durable(draft / f"{index}.{part}.npy") as file:
                        # Given a real file, NumPy writes through C, and hides or misreports a full disk.
                        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
            with _durable(draft / "record.json") as file:
                file.write(
                    json.dumps(
                        {"format_version": FORMAT_VERSION, **record.model_dump(mode="json", exclude={"bytes"})}
                    ).encode()
                )
            _sync(draft)
            # The record goes last, because it is what says that the upload exists.
            for path in sorted(draft.iterdir(), key=lambda path: path.name == "record.json") if self._bucket else ():
                self._blobs.take(self._key(matrix_id, path.name), path)

    @contextmanager
    def _draft(self, matrix_id: str) -> Iterator[Path]:
        """A folder that takes its place all at once."""
        self._root.mkdir(parents=True, exist_ok=True)
        if self._bucket:
            _trim(self._root.parent, self._settings.cache_bytes)
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            (draft := Path(scratch, matrix_id)).mkdir()
            yield draft
            try:
                draft.rename(self._root / matrix_id)
            except OSError:
                # Another worker may have stored the same upload meanwhile.
                if not (self._root / matrix_id).exists():
                    raise
        _sync(self._root)

    def _key(self, matrix_id: str, name: str = "") -> str:
        return f"matrices/{self._owner}/{matrix_id}/{name}"

    def record(self, matrix_id: str) -> StoredMatrix:
        with suppress(FileNotFoundError):
            if ID.fullmatch(matrix_id):
                return StoredMatrix.model_validate_json(self._blobs.read(self._key(matrix_id, "record.json")))
        raise no_such_matrix(matrix_id)

    def delete(self, matrix_id: str) -> None:
        if self._bucket:
            for key in (self._key(matrix_id, "record.json"), *self._bucket.keys(self._key(matrix_id))):
                self._bucket.delete(key)
        _remove(self._root / matrix_id)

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
        folder = self._root / matrix_id
        try:
            if self._bucket and not folder.exists():
                with self._draft(matrix_id) as draft:
                    for key in self._bucket.keys(self._key(matrix_id)):
                        self._bucket.download(key, draft / Path(key).name)
            if self._bucket:
                os.utime(folder)
            yield folder
        except FileNotFoundError:
            raise no_such_matrix(matrix_id) from None


def no_such_matrix(matrix_id: str) -> ProblemError:
    return ProblemError("not_found", f"No stored matrix has the id {quoted(matrix_id)}; upload it to /v1/matrices.")


def over_quota(size: int, room: int) -> ProblemError:
    return ProblemError(
        "quota_exceeded",
        f"This upload takes {size} bytes, and this key has {max(room, 0)} left (DETSERVE_STORAGE_QUOTA_BYTES). "
        "Delete a stored matrix.",
    )


def _remove(folder: Path) -> None:
    """Renamed first, so that no reader finds half of it. That takes no space, and so works on a full disk."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(folder.parents[2] / "scratch" / secrets.token_hex(16)))


def _trim(cache: Path, capacity: int) -> None:
    """Drop the least recently used. A job that has mapped one keeps it."""
    with suppress(FileNotFoundError):
        for folder in sorted(cache.glob("*/*"), key=lambda folder: -folder.stat().st_mtime):
            capacity -= sum(file.stat().st_size for file in folder.iterdir())
            if capacity < 0 and time.time() - folder.stat().st_mtime > _JUST_USED_SECONDS:
                _remove(folder)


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
