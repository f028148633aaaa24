from typing import Literal

from app.estimation.goal import Setting
from app.estimation.methods.base import Method, Plan
from app.estimation.ratio import singular_denominator
from app.estimation.results import Diagnostics
from app.linalg.determinant import determinant
from app.linalg.matrix import ONE
from app.matrices.base import Quotient


class Exact(Method):
    """A closed form, or dense or sparse LU. Gives the sign or phase, and an interval for rounding alone."""

    name: Literal["exact"]

    def plan(self, quotient: Quotient, setting: Setting) -> Plan:
        total = ONE
        for power, matrix in quotient.terms:
            found = determinant(matrix, setting.budget)
            if power < 0 and not found.unit:
                raise singular_denominator()
            total *= found**power
        return Plan(self.name, total)


class ExactDiagnostics(Diagnostics):
    method: Literal["exact"] = "exact"
    reciprocal_condition: float
    """An estimate, after scaling rows and columns."""
