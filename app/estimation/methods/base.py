"""What every method provides."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from app.estimation.goal import Setting
from app.estimation.sampler import Sampler
from app.linalg.determinant import Determinant
from app.linalg.explicit import Explicit
from app.model import Input

LARGEST_DEPTH = 100_000


def _one_message(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(f'expected "auto" or an integer from 1 to {LARGEST_DEPTH}') from None


Depth = Annotated[Literal["auto"] | Annotated[int, Field(ge=1, le=LARGEST_DEPTH)], WrapValidator(_one_message)]


@dataclass(frozen=True)
class Plan:
    """The method that runs, with its answer or the sampler that will find it."""

    method: str
    work: Sampler | Determinant
    reason: str | None = None


class Method(Input):
    """Its fields are its options."""

    @abstractmethod
    def plan(self, matrix: Explicit, setting: Setting) -> Plan: ...
