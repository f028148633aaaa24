"""A dense matrix times coloured probes, on both sides, in one pass.

A round of coloured probes has one non-zero for each unknown, so its products cost what one plain probe's would.
"""

import numpy as np
from numba import float64, int16, int64

from app.linalg import threads
from app.linalg.blocks import new_block
from app.linalg.compiled import FLOATS, inlined, kernel, reads, writes
from app.linalg.lanes import LANES, add_product, load, store, zeros
from app.linalg.probes import Colours
from app.linalg.types import Array

COLOURS = 2 * LANES


def rotating_colours(n: int) -> Array:
    """Each run of unknowns takes the colours in turn from a random one, so no structure lines up with them."""
    firsts = np.random.default_rng(0).integers(COLOURS, size=(-(-n // COLOURS), 1))
    return np.asarray((firsts + np.arange(COLOURS)) % COLOURS, np.int16).ravel()[:n]


def both_products(entries: Array, probes: Array, colours: Colours) -> tuple[Array, Array]:
    """AZ and AᵀZ, for whole rounds of `rotating_colours`."""
    n, rounds = len(probes), probes.shape[1] // COLOURS
    values = np.ascontiguousarray(probes.reshape(n, rounds, COLOURS)[np.arange(n), :, colours.of_unknowns].T)
    right, left = (new_block(n, probes.shape[1], probes.dtype) for _ in range(2))
    sums = threads.gather(lambda colour: _multiply(entries, values, colours.of_unknowns, colour, right), range(COLOURS))
    by_colour = np.stack(sums, axis=1).reshape(-1, n)
    threads.gather(
        lambda first: np.copyto(left[first : first + 256], by_colour[:, first : first + 256].T), range(0, n, 256)
    )
    return right, left


@inlined
def _move_run(source: Array, origin: int, target: Array, to: int) -> None:
    store(target, to, load(source, origin))
    store(target, to + LANES, load(source, origin + LANES))


@kernel(*[(reads(float64, 2), reads(real, 2), reads(int16), int64, writes(real, 2)) for real in FLOATS])
def _multiply(entries: Array, values: Array, colours: Array, colour: int, right: Array) -> Array:
    """For the rows of one colour: fill in theirs of AZ, and return that colour's columns of AᵀZ, as rows."""
    rounds, n = values.shape
    padded = n + -n % COLOURS
    left, row = np.zeros((rounds, n), values.dtype), np.zeros(padded + COLOURS, values.dtype)
    # Turning each run so that it starts with colour 0 lets whole runs be added at once.
    turned, turned_values = np.zeros(padded + COLOURS, values.dtype), np.zeros((rounds, padded), values.dtype)
    for at in range(n):
        for each in range(rounds):
            turned_values[each, at - at % COLOURS + colours[at]] = values[each, at]
    for here in range(n):
        if colours[here] != colour:
            continue
        for at in range(n):
            row[at] = entries[here, at]
        for first in range(0, padded, COLOURS):
            _move_run(row, first + COLOURS - colours[first], turned, first)
            _move_run(row, first, turned, first + colours[first])
        for each in range(rounds):
            factor = values[each, here]
            for at in range(n):
                left[each, at] += factor * row[at]
            low = high = zeros(row)
            for first in range(0, padded, COLOURS):
                low = add_product(low, load(turned, first), load(turned_values, each * padded + first))
                high = add_product(
                    high, load(turned, first + LANES), load(turned_values, each * padded + first + LANES)
                )
            store(right, (here * rounds + each) * COLOURS, low)
            store(right, (here * rounds + each) * COLOURS + LANES, high)
    return left
