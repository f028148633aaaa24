"""The SuiteSparse collection's archives, in which NAME/NAME.mtx is the matrix."""

import shutil
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from app.errors import ProblemError, quoted
from app.matrices.loaded import ReadingOptions, listing
from app.storage.formats import matrix_market
from app.storage.formats.base import Arrays, Limits, unreadable


def read(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    with tempfile.NamedTemporaryFile(dir=limits.scratch) as copy:
        try:
            with tarfile.open(path, "r:") as archive:
                member = _the_matrix(archive.getmembers())
                limits.require_decompressed(member.size)
                content = archive.extractfile(member)
                assert content
                shutil.copyfileobj(content, copy)
        except (tarfile.TarError, ValueError):
            raise unreadable("The tar archive is truncated or damaged.") from None
        copy.flush()
        try:
            return matrix_market.read(Path(copy.name), options, limits)
        except ProblemError as problem:
            raise ProblemError(problem.code, f"In {quoted(member.name)}: {problem.detail}") from None


def _the_matrix(members: list[tarfile.TarInfo]) -> tarfile.TarInfo:
    paths = {member: PurePosixPath(member.name) for member in members if member.isreg()}
    matrices = [member for member, path in paths.items() if path.suffix == ".mtx" and not path.name.startswith(".")]
    chosen = [member for member in matrices if paths[member].stem == paths[member].parent.name] or matrices
    if len(chosen) != 1:
        found = listing([member.name for member in chosen]) or "none"
        raise unreadable(f"A tar archive must hold NAME/NAME.mtx or a single .mtx file; this one has {found}.")
    return chosen[0]
