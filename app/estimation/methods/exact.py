from typing import Literal

from app.estimation.goal import Setting
from app.estimation.methods.base import Method, Plan
from app.estimation.results import Diagnostics
from app.linalg.determinant import determinant
from app.linalg.explicit import Explicit


class Exact(Method):
    """Dense or sparse LU after scaling. Gives the sign or phase, and an interval for rounding alone."""

    name: Literal["exact"]

    def plan(self, matrix: Explicit, setting: Setting) -> Plan:
        return Plan(self.name, determinant(matrix, setting.budget))


class ExactDiagnostics(Diagnostics):
    method: Literal["exact"] = "exact"
    reciprocal_condition: float
    """An estimate, after scaling rows and columns."""
