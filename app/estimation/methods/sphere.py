from typing import ClassVar, Literal

from app.estimation.goal import Setting
from app.estimation.methods.identity import Identity, IdentitySampler
from app.estimation.sampler import Sampler
from app.linalg.matrix import Matrix


class Sphere(Identity):
    """1/|det A| = E‖As‖⁻ⁿ over the unit sphere (Sohl-Dickstein 2020). Unbiased for the reciprocal."""

    name: Literal["sphere"]

    def sampler(self, matrix: Matrix, setting: Setting) -> Sampler:
        return IdentitySampler(self.name, self, self.spectrum(matrix, setting), setting)


class InverseSphere(Identity):
    """|det A| = E‖A⁻¹s‖⁻ⁿ over the unit sphere (Sohl-Dickstein 2020). Unbiased for the determinant itself."""

    name: Literal["inverse_sphere"]
    direction: ClassVar[int] = -1

    def sampler(self, matrix: Matrix, setting: Setting) -> Sampler:
        return IdentitySampler(self.name, self, self.spectrum(matrix, setting), setting)
