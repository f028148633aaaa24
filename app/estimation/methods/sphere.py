from typing import ClassVar, Literal

from app.estimation.methods.identity import Identity


class Sphere(Identity):
    """1/|det A| = E‖As‖⁻ⁿ over the unit sphere (Sohl-Dickstein 2020). Unbiased for the reciprocal."""

    name: Literal["sphere"]


class InverseSphere(Identity):
    """|det A| = E‖A⁻¹s‖⁻ⁿ over the unit sphere (Sohl-Dickstein 2020). Unbiased for the determinant itself."""

    name: Literal["inverse_sphere"]
    direction: ClassVar[int] = -1
