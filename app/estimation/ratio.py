"""Sample a quotient of determinants. Its terms get the same probes, so the noise that they share cancels."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import get_args

import numpy as np

from app.errors import ProblemError
from app.estimation.goal import Pilot, Setting
from app.estimation.probing import with_probing
from app.estimation.results import Diagnostics, Notice
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, Tally
from app.linalg.matrix import Matrix
from app.linalg.positive_form import Preconditioner, SingularError
from app.linalg.probes import Colours
from app.linalg.types import Array
from app.matrices.base import Quotient


def singular_denominator() -> ProblemError:
    return ProblemError("not_finite", "The ratio's denominator is singular, so the ratio has no value.")


def sampler_of(quotient: Quotient, prepare: Callable[[Matrix, Setting], Sampler], setting: Setting) -> Sampler:
    if len(quotient.terms) == 1:
        return with_probing(prepare(quotient.terms[0][1].for_products(), setting), setting)
    graphs = [matrix.graph() for _, matrix in quotient.terms]
    alike = all(graph and graphs[0] and all(map(np.array_equal, graph, graphs[0])) for graph in graphs)
    # Terms share their noise only if their unknowns correspond, so each follows the first's preconditioner.
    allowed = set(get_args(Preconditioner)) - {"nystrom"} - (set() if alike else {"elimination"})
    samplers = {}
    # Denominators go first, so that 0/0 is refused and not called 0.
    for at, (power, matrix) in sorted(enumerate(quotient.terms), key=lambda term: term[1][0]):
        try:
            sampler = prepare(matrix.for_products(), replace(setting, ratio_allows=allowed))
        except SingularError:
            if power < 0:
                raise singular_denominator() from None
            raise
        samplers[at], allowed = (power, sampler), allowed & {sampler.preconditioner, "jacobi"}
    return with_probing(RatioSampler([samplers[at] for at in sorted(samplers)]), setting)


class RatioSampler(Sampler):
    """Its diagnostics are the numerator's."""

    def __init__(self, terms: list[tuple[int, Sampler]]) -> None:
        self.takes_colours = all(each.takes_colours and each.operator.n == terms[0][1].operator.n for _, each in terms)
        self._terms, self.exact_traces = terms, terms[0][1].exact_traces
        self.operator = max((sampler.operator for _, sampler in terms), key=lambda operator: operator.n)
        units = [sampler.unit for _, sampler in terms if sampler.unit is not None]
        self.unit = math.prod(units) if len(units) == len(terms) else None
        samples = np.sum([power * sampler.pilot.samples for power, sampler in terms], axis=0)
        self.pilot = Pilot(samples, sum(sampler.pilot.matvecs for _, sampler in terms))

    def steps_for(self, allowance: float) -> float:
        return sum(sampler.steps_for(allowance / len(self._terms)) for _, sampler in self._terms)

    def allows_single(self, allowance: float) -> bool:
        return all(sampler.allows_single(allowance / len(self._terms)) for _, sampler in self._terms)

    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        share = allowances / len(self._terms)
        blocks = [(power, sampler.draw(copy.deepcopy(rng), count, share, colours)) for power, sampler in self._terms]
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
