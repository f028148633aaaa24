"""The common case in one line."""

from typing import Any

from detserve_client.easy.clients import AsyncDetserve, Detserve
from detserve_client.models import DeterminantResult
from detserve_client.wire.script import DetserveError

__all__ = ["AsyncDetserve", "Detserve", "DetserveError", "determinant"]


def determinant(matrix: Any, *, url: str | None = None, key: str | None = None, **fields: Any) -> DeterminantResult:
    """`Detserve(url, key).determinant(matrix, **fields)`."""
    with Detserve(url, key) as server:
        return server.determinant(matrix, **fields)
