"""The arithmetic on fronts: assembling and eliminating them, and solving with their panels.

Each triangle is a "side", stored as the upper one would be, so a symmetric matrix is just the case of one side.
"""

import numpy as np
from numba import float64, int32, int64, uint32
from numba.types import Tuple

from app.linalg.blas import subtract_product
from app.linalg.compiled import NUMBERS, helper, kernel, reads, signed, unsigned, writes
from app.linalg.elimination.ordering import NONE
from app.linalg.types import Array

Arrays = tuple[Array, ...]

STRIP = 192
_LEAST_BLAS_WORK = 400
# In place of a zero pivot, so that the factors can still show whether the matrix is singular.
_STAND_IN = 1e-100
_TREE = (reads(int64), reads(int64), reads(uint32), reads(int64))


@helper
def _clear(target: Array, rows: int, columns: int) -> None:
    for row in range(rows):
        # BLAS adds into a little of the lower triangle, where old bytes might be slow subnormal numbers.
        for at in range(unsigned(row * columns + max(row - STRIP, 0)), unsigned((row + 1) * columns)):
            target[at] = 0


@helper
def _update(
    target: Array,
    stride: int,
    rows: int,
    columns: int,
    left: Array,
    right: Array,
    width: int,
    pivots: Array,
    scaled: Array,
) -> None:
    """Take leftᵀ·D⁻¹·right from the upper trapezoid of `target`. Rows of `left` and `right` lie `width` apart."""
    depth = len(pivots)
    if depth < 2 or rows < 3 or depth * rows * columns < _LEAST_BLAS_WORK:
        for step in range(depth):
            inverse = 1 / pivots[step]
            for row in range(rows):
                factor = left[step * width + row] * inverse
                to, origin = unsigned(row * stride), unsigned(step * width)
                for column in range(unsigned(row), unsigned(columns)):
                    target[to + column] -= factor * right[origin + column]
        return
    longest = STRIP if rows > 2 * STRIP else STRIP // 6
    for row in range(0, rows, longest):
        strip = min(longest, rows - row)
        for step in range(depth):
            inverse, to, origin = 1 / pivots[step], unsigned(step * strip), unsigned(step * width + row)
            for at in range(unsigned(strip)):
                scaled[to + at] = left[origin + at] * inverse
        subtract_product(
            target[row * stride + row :], stride, scaled, strip, right[row:], width, strip, columns - row, depth
        )


@kernel(
    *[
        (
            reads(int64),
            Tuple((reads(int32, 2), reads(int32, 2), reads(number, 2), reads(float64, 2))),
            Tuple((*_TREE, *[reads(int32)] * 4)),
            Tuple((reads(int64), writes(number, 2), writes(number, 2), writes(number, 2), writes(number))),
            Tuple((writes(uint32), writes(uint32), writes(number))),
        )
        for number in NUMBERS
    ],
    allocates=False,
)
def eliminate(part: Array, matrix: Arrays, tree: Arrays, stores: Arrays, work: Arrays) -> None:
    """The columns of `vectors` border every front. An update with a negative start lies at ~start in `handed_on`."""
    starts, indices, values, vectors = matrix
    pivot_starts, border_starts, borders, panel_starts, order, place, first_child, sibling = tree
    update_starts, stacked, handed_on, panels, pivots = stores
    local, moved, scaled = work
    sides, extra = len(panels), vectors.shape[1]
    for front in part:
        first, panel, update = pivot_starts[front], panel_starts[front], update_starts[front]
        updates, update = handed_on if update < 0 else stacked, max(update, ~update)
        k, b = pivot_starts[front + 1] - first, border_starts[front + 1] - border_starts[front] + extra
        width = k + b
        for at in range(k):
            local[first + at] = at
        for at in range(b - extra):
            local[borders[border_starts[front] + at]] = k + at

        for side in range(sides):
            _clear(updates[side, update:], b, b)
            _clear(panels[side, panel:], k, width)
            for row in range(k):
                unknown, to = order[first + row], unsigned(panel + row * width)
                for at in range(unsigned(starts[side, unknown]), unsigned(starts[side, unknown + 1])):
                    other = place[np.uint32(indices[side, at])]
                    if other >= first + row:
                        panels[side, to + local[np.uint32(other)]] = values[side, at]
                for at in range(extra):
                    panels[side, panel + (row + 1) * width - extra + at] = vectors[unknown, at]

        child = first_child[front]
        while child != NONE:
            size, origin = border_starts[child + 1] - border_starts[child] + extra, update_starts[child]
            sources, origin = handed_on if origin < 0 else stacked, max(origin, ~origin)
            for at in range(size):
                moved[at] = local[borders[border_starts[child] + at]] if at < size - extra else width - size + at
            for side in range(sides):
                for row in range(size):
                    source, into = unsigned(origin + row * size), signed(moved[row])
                    target = panels if into < k else updates
                    to = unsigned(panel + into * width if into < k else update + (into - k) * b - k)
                    for column in range(unsigned(row), unsigned(size)):
                        target[side, to + moved[column]] += sources[side, source + column]
            child = sibling[child]

        # Recursion unrolled: when `done` pivots are finished, the last 2ʲ of them update the next 2ʲ rows.
        for done in range(1, k + 1):
            pivot = panels[0, panel + (done - 1) * (width + 1)]
            pivots[first + done - 1] = pivot if pivot else _STAND_IN
            depth = done & -done if done < k else k
            finished, used = panel + (done - depth) * width + done, pivots[first + done - depth : first + done]
            for side in range(sides):
                left, right = panels[sides - 1 - side, finished:], panels[side, finished:]
                if done < k:
                    rest = panels[side, panel + done * (width + 1) :]
                    _update(rest, width, min(depth, k - done), width - done, left, right, width, used, scaled)
                else:
                    _update(updates[side, update:], b, b, b, left, right, width, used, scaled)


@kernel(
    *[(writes(number, 2), *[reads(number)] * 3, *_TREE) for number in NUMBERS],
    reorder_sums=True,
)
def substitute(
    x: Array,
    lower: Array,
    upper: Array,
    pivots: Array,
    pivot_starts: Array,
    border_starts: Array,
    borders: Array,
    panel_starts: Array,
) -> None:
    """Solve in place, for each row of `x`."""
    count = len(pivot_starts) - 1
    work = np.empty(len(pivots), x.dtype)
    for turn in range(2 * count):
        forward = turn < count
        front = turn if forward else 2 * count - 1 - turn
        first, border = unsigned(pivot_starts[front]), unsigned(border_starts[front])
        k, b = unsigned(pivot_starts[front + 1]) - first, unsigned(border_starts[front + 1]) - border
        width, panel, one = k + b, unsigned(panel_starts[front]), unsigned(1)
        for system in range(len(x)):
            for at in range(k):
                work[at] = x[system, first + at]
            for at in range(b):
                work[k + at] = x[system, borders[border + at]]
            if forward:
                for row in range(k):
                    factor, origin = work[row] / pivots[first + row], panel + row * width
                    for column in range(row + one, width):
                        work[column] -= factor * lower[origin + column]
                for at in range(b):
                    x[system, borders[border + at]] = work[k + at]
            else:
                for back in range(k):
                    row = k - one - back
                    total, origin = work[row], panel + row * width
                    for column in range(row + one, width):
                        total -= upper[origin + column] * work[column]
                    work[row] = total / pivots[first + row]
            for at in range(k):
                x[system, first + at] = work[at]
