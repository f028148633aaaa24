from typing import TYPE_CHECKING, Literal

from app.matrices.base import Kind, Quotient, Sources

if TYPE_CHECKING:
    from app.matrices import QuotientSpec


class Ratio(Kind):
    """det A / det B. Sampling gives both the same probes, so a ratio of similar matrices is cheap."""

    kind: Literal["ratio"]
    numerator: "QuotientSpec"
    """A."""
    denominator: "QuotientSpec"
    """B."""

    def quotient(self, sources: Sources, *, similar: bool) -> Quotient:
        above, below = (part.quotient(sources, similar=similar).terms for part in (self.numerator, self.denominator))
        return Quotient(above + [(-power, matrix) for power, matrix in below])
