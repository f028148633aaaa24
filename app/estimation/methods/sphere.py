from typing import ClassVar, Literal

from app.estimation.goal import Setting
from app.estimation.methods.base import Plan
from app.estimation.methods.identity import Identity, IdentitySampler
from app.linalg.explicit import Explicit


class Sphere(Identity):
    """1/|det A| = E‖As‖⁻ⁿ over the unit sphere (Sohl-Dickstein 2020). Unbiased for the reciprocal."""

    name: Literal["sphere"]

    def plan(self, matrix: Explicit, setting: Setting) -> Plan:
        return Plan(self.name, IdentitySampler(self.name, self, self.spectrum(matrix, setting), setting))


class InverseSphere(Identity):
    """|det A| = E‖A⁻¹s‖⁻ⁿ over the unit sphere (Sohl-Dickstein 2020). Unbiased for the determinant itself."""

    name: Literal["inverse_sphere"]
    direction: ClassVar[int] = -1

    def plan(self, matrix: Explicit, setting: Setting) -> Plan:
        return Plan(self.name, IdentitySampler(self.name, self, self.spectrum(matrix, setting), setting))
