from typing import Literal

from pydantic import Field

from app.linalg.explicit import Explicit
from app.matrices.base import MatrixKind, Sources, square


class Stored(MatrixKind):
    """A file uploaded to /v1/matrices."""

    kind: Literal["stored"]
    id: str = Field(max_length=200)
    """The id that the upload returned."""
    name: str | None = Field(None, max_length=1000)
    """Which array, if the file holds several."""

    def build(self, sources: Sources) -> Explicit:
        return square(sources.stored(self.id, self.name))
