"""Probing (Tang and Saad 2012): split each probe among colours that lie far apart in the matrix's graph.

A probe's variance comes from the entries of f(A) between its own unknowns, and those fade with distance.
"""

from collections.abc import Callable
from functools import cached_property, partial, reduce

import numpy as np

from app.estimation.goal import Pilot, Setting
from app.estimation.results import Diagnostics, Notice
from app.estimation.sampler import Sampler
from app.estimation.tally import Block, ColourTally, Tally, add_parts
from app.linalg import sketches
from app.linalg.graphs import colouring_seconds, spread_colours
from app.linalg.probes import Colours
from app.linalg.types import Array

_COLOUR_COUNTS = (1024, 512, 256, 128, 64, 32, 16)
_LEAST_SAMPLES = 4
_LEAST_UNKNOWNS_PER_COLOUR = 8
_LONGEST_SAMPLE_SECONDS = 2.0


def with_probing(sampler: Sampler, setting: Setting) -> Sampler:
    """The same sampler, or where many probes are needed and colours would help, one that colours them."""
    if not sampler.takes_colours or setting.goal.samples:
        return sampler
    probes, seconds = sampler.expected_samples(setting), sampler.expected_seconds(setting)
    if sampler.sketches and probes > _LEAST_SAMPLES * sketches.COLOURS / 2:
        return ProbingSampler(sampler, sketches.COLOURS, partial(sketches.rotating_colours, sampler.operator.n), 1, 0)
    if (graph := sampler.operator.graph()) is None:
        return sampler
    longest = min(_LONGEST_SAMPLE_SECONDS, setting.budget.seconds / 32)
    for count in _COLOUR_COUNTS:
        gain = _likely_gain(sampler, count)
        if (
            2 * _LEAST_SAMPLES * count <= probes / gain
            and _LEAST_UNKNOWNS_PER_COLOUR * count <= sampler.operator.n
            and count * seconds / probes <= longest
            and colouring_seconds(graph[0], count) <= min(seconds / gain, 4 * longest)
        ):
            return ProbingSampler(
                sampler, count, partial(spread_colours, *graph, count), gain, colouring_seconds(graph[0], count)
            )
    return sampler


def _likely_gain(sampler: Sampler, colours: int) -> float:
    """In variance at equal cost, on meshes. Four exact traces already remove what a few colours would."""
    return 1 + colours / (192 if sampler.exact_traces > 2 else 8)


class ProbingSampler(Sampler):
    """A sample is the mean of one draw for each colour."""

    def __init__(self, plain: Sampler, count: int, colour: Callable[[], Array], gain: float, seconds: float) -> None:
        """`colour` is called only if samples are drawn, and takes about `seconds`."""
        self._plain, self.draws_per_sample = plain, count
        self._colour, self._gain, self._seconds = colour, gain, seconds
        self.operator, self.unit, self.shared_error = plain.operator, plain.unit, plain.shared_error
        scatter = (plain.pilot.samples - plain.pilot.value) / np.sqrt(count)
        self.pilot = Pilot(plain.pilot.value + scatter, plain.pilot.matvecs)

    @cached_property
    def _colours(self) -> Array:
        return self._colour()

    def expected_samples(self, setting: Setting) -> float:
        return max(super().expected_samples(setting) / self._gain, _LEAST_SAMPLES)

    def expected_seconds(self, setting: Setting) -> float:
        return super().expected_seconds(setting) + self._seconds

    @property
    def least_samples(self) -> int:
        return _LEAST_SAMPLES

    def steps_for(self, allowance: float) -> float:
        return self._plain.steps_for(allowance)

    def allows_single(self, allowance: float) -> bool:
        return self._plain.allows_single(allowance)

    def draw(self, rng: np.random.Generator, count: int, allowances: Array, colours: Colours | None = None) -> Block:
        draws, width, total = count * self.draws_per_sample, self.operator.block_width, self.draws_per_sample
        blocks = [
            self._plain.draw(rng, min(width, draws - done), allowances, Colours(self._colours, total, done))
            for done in range(0, draws, width)
        ]
        shares = [len(block.values) / draws for block in blocks]
        return Block(
            values=np.concatenate([block.values for block in blocks]).reshape(count, -1),
            truncation=sum(share * block.truncation for share, block in zip(shares, blocks, strict=True)),
            rounding=sum(share * block.rounding for share, block in zip(shares, blocks, strict=True)),
            depth=max(block.depth for block in blocks),
            matvecs=sum(block.matvecs for block in blocks),
            parts=reduce(add_parts, (block.parts for block in blocks)) / total,
        )

    def new_tally(self) -> Tally:
        return ColourTally(self.draws_per_sample, len(self.pilot.spread), self.shared_error)

    def diagnostics(self, tally: Tally) -> Diagnostics:
        return self._plain.diagnostics(tally).model_copy(update={"colours": self.draws_per_sample})

    def warnings(self, tally: Tally) -> list[Notice]:
        return self._plain.warnings(tally)
