from typing import TYPE_CHECKING, Literal

from app.linalg.matrix import Matrix
from app.matrices.base import MatrixKind, Sources, finite

if TYPE_CHECKING:
    from app.matrices import MatrixSpec


class Affine(MatrixKind):
    """shift·I + scale·M."""

    kind: Literal["affine"]
    matrix: "MatrixSpec"
    """M."""
    scale: float = 1
    """The factor on M."""
    shift: float = 0
    """The number added to the diagonal."""

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        return finite(self.matrix.build(sources, similar=similar).affine(self.scale, self.shift), "shift·I + scale·M")
