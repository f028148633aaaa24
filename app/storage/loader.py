"""Give a job the arrays that it points to. A file named many times, as by a network's layers, is read once."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from app.matrices.loaded import Loaded, ReadingOptions
from app.settings import Settings
from app.storage.fetch import download
from app.storage.formats import read_file
from app.storage.formats.base import Arrays, Limits
from app.storage.store import MatrixStore, choose


class JobLoader:
    def __init__(self, settings: Settings, owner: str, limits: Limits) -> None:
        self._settings, self._store, self._limits = settings, MatrixStore(settings, owner), limits
        self._files: dict[tuple[bytes | str, ReadingOptions], Arrays] = {}
        self._entries_held = 0

    def stored(self, matrix_id: str, name: str | None) -> Loaded:
        return self._store.load(matrix_id, name)

    def file(self, content: bytes, options: ReadingOptions, name: str | None) -> Loaded:
        return self._read(content, lambda file: file.write(content), options, name)

    def url(self, url: str, options: ReadingOptions, name: str | None) -> Loaded:
        named = options.model_copy(update={"filename": options.filename or url.partition("?")[0]})
        return self._read(url, lambda file: download(url, file, self._settings), named, name)

    def _read(
        self, source: bytes | str, write: Callable[[IO[bytes]], object], options: ReadingOptions, name: str | None
    ) -> Loaded:
        if (source, options) not in self._files:
            with tempfile.NamedTemporaryFile(dir=self._limits.scratch) as file:
                write(file)
                file.flush()
                self._files[source, options] = read_file(Path(file.name), options, self._limits)[1]
            self._entries_held += sum(loaded.entries.size for loaded in self._files[source, options].values())
            self._limits.budget.require_memory(
                16 * self._entries_held, "Holding this job's files", "Upload them instead."
            )
        arrays = self._files[source, options]
        return list(arrays.values())[choose(list(arrays), name)]
