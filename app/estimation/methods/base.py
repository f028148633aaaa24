"""What every method provides."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from app.errors import ProblemError
from app.estimation.goal import Setting
from app.estimation.ratio import sampler_of
from app.estimation.sampler import Sampler
from app.linalg.matrix import Determinant, Matrix
from app.matrices.base import Quotient
from app.model import Input, one_message

LARGEST_DEPTH = 100_000

Depth = Annotated[
    Literal["auto"] | Annotated[int, Field(ge=1, le=LARGEST_DEPTH)],
    one_message(f'"auto" or an integer from 1 to {LARGEST_DEPTH}'),
]


@dataclass(frozen=True)
class Plan:
    """The method that runs, with its answer or the sampler that will find it."""

    method: str
    work: Sampler | Determinant
    reason: str | None = None


class Method(Input):
    """Its fields are its options."""

    name: str

    @abstractmethod
    def plan(self, quotient: Quotient, setting: Setting) -> Plan: ...


class SamplingMethod(Method):
    shares_probes: ClassVar[bool] = True
    """Whether its samples are plain estimates of the log, which can be subtracted."""

    @abstractmethod
    def sampler(self, matrix: Matrix, setting: Setting) -> Sampler: ...

    def plan(self, quotient: Quotient, setting: Setting) -> Plan:
        if len(quotient.terms) > 1 and not self.shares_probes:
            raise ProblemError(
                "method_not_applicable",
                f"{self.name} averages weights, which a ratio cannot share. Use auto, exact, slq, chebyshev or "
                "power_series.",
            )
        return Plan(self.name, sampler_of(quotient, self.sampler, setting))
