"""log|det(I − ρM)| over many ρ, or log|det(M + sI)| over many s, with derivatives."""

from app.estimation.curves.request import CurveRequest, CurveResult

__all__ = ["CurveRequest", "CurveResult"]
