"""Eliminate exactly a set of unknowns of which no two are neighbours, and leave the rest to sampling.

On a grid that is every other unknown. What remains has half the order and a quarter of the condition number.
"""

from typing import Any

import numpy as np
from numba import boolean, float64, int32, int64

from app.linalg import threads
from app.linalg.compiled import kernel, reads, unsigned, writes
from app.linalg.positive_form import Noise, PositiveForm
from app.linalg.rows import SymmetricRows
from app.linalg.sparse import SparseMatrix
from app.linalg.types import EPSILON, Array

LONGEST_ROW = 9
_LEAST_SHARE = 0.2
_MOST_GROWTH = 1.25
_LEAST_PIVOT = 1e-6
_LINK_SECONDS = 2e-9
_ELIMINATED = -1


def seconds(matrix: SparseMatrix) -> float:
    return matrix.stored_values.size * LONGEST_ROW * _LINK_SECONDS


def eliminate(matrix: SparseMatrix, *, if_it_pays: bool) -> PositiveForm | None:
    """The Schur complement, scaled to a unit diagonal. None if it shows the matrix indefinite or near singular."""
    number, kept = _choose(*matrix.graph())
    if if_it_pays and len(kept) > (1 - _LEAST_SHARE) * matrix.n:
        return None
    starts, diagonal, sums = np.zeros(len(kept) + 1, np.int64), np.empty(len(kept)), np.empty((2, len(kept)))
    # Each piece needs a row of work space, so they are few.
    pieces = threads.split(len(kept), min(seconds(matrix), 8 * threads.PIECE_SECONDS))
    source = (*matrix.graph(), matrix.stored_values, matrix.diagonal, number, kept)

    def fill(*target: Any) -> None:
        threads.gather(lambda piece: _complement(*piece, *source, starts, diagonal, sums, *target), pieces)

    fill(np.empty(0, np.int32), np.empty(0), True)
    shrinkage = diagonal / matrix.diagonal[kept]
    np.cumsum(starts, out=starts)
    growth = (starts[-1] + 8 * len(kept)) / (matrix.stored_values.size + 8 * matrix.n)
    if not shrinkage.min() > _LEAST_PIVOT or starts[-1] >= 2**31 or (if_it_pays and growth > _MOST_GROWTH):
        return None
    operator = SymmetricRows(starts.astype(np.int32), np.empty(starts[-1], np.int32), np.empty(starts[-1]))
    np.power(diagonal, -0.5, out=diagonal)
    fill(operator.indices, operator.values, False)

    # The complement's least eigenvalue is no less than the matrix's, and Gershgorin's discs hold for D⁻¹S too.
    symmetric, by_rows = map(float, sums.max(axis=1))
    floor = max(2 - symmetric, 2 - by_rows, matrix.eigenvalue_range[0] * float(diagonal.min()) ** 2, 0)
    ceiling, blur = min(symmetric, by_rows), 4 * EPSILON / float(shrinkage.min())
    log_factor = float(np.log(matrix.diagonal).sum() + np.log(shrinkage).sum())
    return PositiveForm(operator, 1, log_factor, floor, ceiling, "elimination", measured=Noise(ceiling, ceiling, blur))


@kernel((reads(int32), reads(int32)))
def _choose(starts: Array, indices: Array) -> tuple[Array, Array]:
    """Each unknown's number among those kept, and those kept. One with no neighbours stays, so that some always do."""
    n = len(starts) - 1
    number, kept, count = np.zeros(n, np.int32), np.empty(n, np.int32), 0
    blocked = np.zeros(n, np.bool_)
    for row in range(n):
        free = not blocked[row] and 1 < starts[row + 1] - starts[row] <= LONGEST_ROW
        for at in range(unsigned(starts[row]), unsigned(starts[row + 1] if free else starts[row])):
            free = free and number[np.uint32(indices[at])] != _ELIMINATED
        if free:
            number[row] = _ELIMINATED
            for at in range(unsigned(starts[row]), unsigned(starts[row + 1])):
                blocked[np.uint32(indices[at])] = True
        else:
            number[row], kept[count] = count, row
            count += 1
    return number, kept[:count]


@kernel(
    (
        *(int64, int64, reads(int32), reads(int32), reads(float64), reads(float64), reads(int32), reads(int32)),
        *(writes(int64), writes(float64), writes(float64, 2), writes(int32), writes(float64), boolean),
    )
)
def _complement(
    start: int,
    stop: int,
    starts: Array,
    indices: Array,
    values: Array,
    pivots: Array,
    number: Array,
    kept: Array,
    new_starts: Array,
    diagonal: Array,
    sums: Array,
    new_indices: Array,
    new_values: Array,
    counting: bool,
) -> None:
    """When `counting`, find each row's length and diagonal. Then, given the diagonal's inverse roots, its entries."""
    slot, end = np.full(len(kept), -1, np.int32), 0 if counting else new_starts[start]
    for new_row in range(start, stop):
        row, begin, own = kept[new_row], end, 0.0
        for at in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            middle = np.uint32(indices[at])
            through = number[middle] == _ELIMINATED
            factor = -values[at] / pivots[middle] if through else 1.0
            first, last = (
                (unsigned(starts[middle]), unsigned(starts[middle + 1])) if through else (at, at + unsigned(1))
            )
            for onward in range(first, last):
                column = number[np.uint32(indices[onward])]
                if column == _ELIMINATED:
                    continue
                place, term = np.uint32(column), factor * values[onward]
                if slot[place] < begin:
                    slot[place] = end
                    if not counting:
                        new_indices[unsigned(end)], new_values[unsigned(end)] = column, term
                    end += 1
                elif not counting:
                    new_values[np.uint32(slot[place])] += term
                own += term * (column == new_row)
        if counting:
            new_starts[new_row + 1], diagonal[new_row] = end - begin, own
            continue
        symmetric = by_rows = 0.0
        for at in range(unsigned(begin), unsigned(end)):
            by_rows += abs(new_values[at])
            new_values[at] *= diagonal[new_row] * diagonal[np.uint32(new_indices[at])]
            symmetric += abs(new_values[at])
        sums[0, new_row], sums[1, new_row] = symmetric, by_rows * diagonal[new_row] ** 2
