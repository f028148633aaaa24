"""Files by key: in the data folder, or in S3-compatible storage."""

import errno
import functools
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from app.settings import Settings

logger = logging.getLogger("detserve.blobs")


class Blobs(ABC):
    """Writes are atomic. Failures are `OSError`s, and a missing key is a `FileNotFoundError`."""

    @abstractmethod
    def write(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def take(self, key: str, path: Path) -> None:
        """Store a scratch file, which may be gone afterwards."""

    @abstractmethod
    def read(self, key: str) -> bytes: ...

    @abstractmethod
    def delete(self, key: str) -> None:
        """A missing key is no error."""


class Folder(Blobs):
    def __init__(self, settings: Settings) -> None:
        self._root, self._scratch = settings.data_dir, settings.scratch_dir

    def write(self, key: str, content: bytes) -> None:
        draft = self._scratch / secrets.token_hex(16)
        try:
            draft.write_bytes(content)
            self.take(key, draft)
        finally:
            draft.unlink(missing_ok=True)

    def take(self, key: str, path: Path) -> None:
        (self._root / key).parent.mkdir(exist_ok=True)
        path.replace(self._root / key)

    def read(self, key: str) -> bytes:
        return (self._root / key).read_bytes()

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)


class Bucket(Blobs):
    """The endpoint and credentials come from the usual AWS_* variables."""

    def __init__(self, url: str) -> None:
        from obstore.store import S3Store

        self._store = S3Store.from_url(url, retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=20)})

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except BaseError as error:
            logger.error("The object store failed: %s", error)
            raise OSError(errno.EIO, "the object store failed") from None

    def write(self, key: str, content: bytes) -> None:
        with self._errors():
            self._store.put(key, content)

    def take(self, key: str, path: Path) -> None:
        with self._errors():
            self._store.put(key, path)

    def read(self, key: str) -> bytes:
        with self._errors():
            return bytes(self._store.get(key).bytes())

    def delete(self, key: str) -> None:
        with self._errors(), suppress(FileNotFoundError):
            self._store.delete(key)

    def keys(self, prefix: str) -> list[str]:
        with self._errors():
            return [found["path"] for batch in self._store.list(prefix) for found in batch]

    def download(self, key: str, path: Path) -> None:
        with self._errors(), path.open("wb") as file:
            file.writelines(self._store.get(key))


_bucket = functools.cache(Bucket)


def bucket_of(settings: Settings) -> Bucket | None:
    return _bucket(settings.storage_url) if settings.storage_url else None


def blobs_of(settings: Settings) -> Blobs:
    return bucket_of(settings) or Folder(settings)
