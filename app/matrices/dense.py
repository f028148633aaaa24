from typing import Literal, Self

from pydantic import model_validator

from app.linalg.matrix import Matrix
from app.matrices.arrays import Rows
from app.matrices.base import MatrixKind, Sources, square


class Dense(MatrixKind):
    """Every entry, row by row."""

    kind: Literal["dense"]
    values: Rows
    """The entries, or their real parts."""
    imag: Rows | None = None
    """The imaginary parts."""

    @model_validator(mode="after")
    def _parts_match(self) -> Self:
        if self.imag is not None and self.imag.shape != self.values.shape:
            raise ValueError(f"imag has shape {self.imag.shape}, but values has shape {self.values.shape}")
        return self

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        return square(self.values if self.imag is None else self.values + 1j * self.imag)
