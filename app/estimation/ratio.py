"""Sample a quotient of determinants. Its terms get the same probes, so the noise that they share cancels."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.errors import ProblemError
from app.estimation.goal import Pilot, Setting
from app.estimation.probing import with_probing
from app.estimation.results import Diagnostics, Notice
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, Tally
from app.linalg.matrix import Matrix
from app.linalg.positive_form import SingularError
from app.linalg.types import Array
from app.matrices.base import Quotient


def singular_denominator() -> ProblemError:
    return ProblemError("not_finite", "The ratio's denominator is singular, so the ratio has no value.")


def sampler_of(quotient: Quotient, prepare: Callable[[Matrix, Setting], Sampler], setting: Setting) -> Sampler:
    if len(quotient.terms) == 1:
        return with_probing(prepare(quotient.terms[0][1].for_products(), setting), setting)
    samplers = {}
    # Denominators go first, so that 0/0 is refused and not called 0.
    for at, (power, matrix) in sorted(enumerate(quotient.terms), key=lambda term: term[1][0]):
        try:
            samplers[at] = (power, prepare(matrix.for_products(), replace(setting, in_ratio=True)))
        except SingularError:
            if power < 0:
                raise singular_denominator() from None
            raise
    return RatioSampler([samplers[at] for at in sorted(samplers)])


class RatioSampler(Sampler):
    """Its diagnostics are the numerator's."""

    def __init__(self, terms: list[tuple[int, Sampler]]) -> None:
        self._terms = terms
        self.operator = max((sampler.operator for _, sampler in terms), key=lambda operator: operator.n)
        units = [sampler.unit for _, sampler in terms if sampler.unit is not None]
        self.unit = math.prod(units) if len(units) == len(terms) else None
        samples = np.sum([power * sampler.pilot.samples for power, sampler in terms], axis=0)
        self.pilot = Pilot(samples, sum(sampler.pilot.matvecs for _, sampler in terms))

    def steps_for(self, allowance: float) -> float:
        return sum(sampler.steps_for(allowance / len(self._terms)) for _, sampler in self._terms)

    def draw(self, rng: np.random.Generator, count: int, allowances: Array) -> Block:
        share = allowances / len(self._terms)
        blocks = [(power, sampler.draw(copy.deepcopy(rng), count, share)) for power, sampler in self._terms]
        if any(power < 0 and block.truncation == math.inf for power, block in blocks):
            raise ProblemError(
                "method_not_applicable", "Products could not show that the denominator is nonsingular. Use exact."
            )
        return Block(
            values=np.sum([power * block.values for power, block in blocks], axis=0),
            truncation=sum(block.truncation for _, block in blocks),
            rounding=sum(block.rounding for _, block in blocks),
            depth=max(block.depth for _, block in blocks),
            matvecs=sum(block.matvecs for _, block in blocks),
            parts=blocks[0][1].parts,
        )

    def diagnostics(self, tally: Tally) -> Diagnostics:
        return self._terms[0][1].diagnostics(tally)

    def warnings(self, tally: Tally) -> list[Notice]:
        notices = (notice for _, sampler in self._terms for notice in sampler.warnings(tally))
        return list({notice.code: notice for notice in notices}.values())
