"""A = LDU with diagonal pivots, front by front (Duff and Reid 1983). Subtrees run side by side."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from numba import float64, int32, int64

from app.linalg import threads
from app.linalg.budget import Budget
from app.linalg.compiled import kernel, reads, writes
from app.linalg.elimination.front_kernels import STRIP, eliminate, substitute
from app.linalg.elimination.fronts import Fronts
from app.linalg.elimination.ordering import NONE
from app.linalg.explicit import Factors
from app.linalg.types import Array, Sparse

_SUBTREES = 16
_LEAST_SUBTREE_SECONDS = 0.02
_SECONDS_BETWEEN_CHECKS = 0.2
_LEAST_SPLIT_SOLVE = 2**22


def factorize(matrix: Sparse, fronts: Fronts, symmetric: bool, budget: Budget) -> Factors | None:
    """Nothing guards against growth, so check the factors. None if they overflow."""
    sides = [matrix] if symmetric else [matrix, sp.csr_array(matrix.T)]
    panels = np.empty((len(sides), fronts.panel_starts[-1]), matrix.dtype)
    pivots = _eliminate(sides, fronts, np.empty((matrix.shape[0], 0)), panels, budget)[0]
    if not np.isfinite(pivots).all():
        return None
    tree = (fronts.pivot_starts, fronts.border_starts, fronts.borders, fronts.panel_starts)

    def solve(b: Array, lower: Array, upper: Array) -> Array:
        x = np.ascontiguousarray(b.take(fronts.order, axis=0).reshape(len(b), -1).T, matrix.dtype)
        halves = np.array_split(x, 2) if panels.size > _LEAST_SPLIT_SOLVE else [x]
        threads.gather(lambda half: substitute(half, lower, upper, pivots, *tree), halves)
        return np.asarray(x.take(fronts.place, axis=1).T.reshape(b.shape))

    return Factors(
        pivots,
        odd=False,
        solve=lambda b: solve(b, panels[-1], panels[0]),
        solve_adjoint=lambda b: solve(b.conj(), panels[0], panels[-1]).conj(),
    )


def pivots_and_forms(symmetric: Sparse, fronts: Fronts, vectors: Array, budget: Budget) -> tuple[Array, Array]:
    """The pivots, and zᵀA⁻¹z for each column z of `vectors`.

    Each panel is dropped once it is used, which saves most of the memory.
    """
    return _eliminate([symmetric], fronts, vectors, None, budget)


def _eliminate(
    sides: list[Sparse], fronts: Fronts, vectors: Array, kept: Array | None, budget: Budget
) -> tuple[Array, Array]:
    (n, extra), dtype = vectors.shape, sides[0].dtype
    entries = [[getattr(side, part) for side in sides] for part in ("indptr", "indices", "data")]
    matrix = (*(np.stack(part) if len(part) > 1 else part[0][None] for part in entries), vectors)
    children = _children(fronts.parents)
    panel_starts = np.zeros_like(fronts.panel_starts) if kept is None else fronts.panel_starts
    tree = (
        fronts.pivot_starts,
        fronts.border_starts,
        fronts.borders,
        panel_starts,
        fronts.order,
        fronts.place,
        *children,
    )
    counts, sizes = fronts.pivot_counts, fronts.border_sizes + extra
    below, above, last = _schedule(fronts)
    update_starts, ends = np.zeros(len(counts), np.int64), np.cumulative_sum(sizes[last] ** 2, include_initial=True)
    update_starts[last] = ~ends[:-1]
    handed_on, pivots = np.empty((len(sides), ends[-1]), dtype), np.empty(n, dtype)

    def run(parts: list[Array]) -> None:
        group = np.concatenate(parts)
        stacked = np.empty((len(sides), _stack_updates(group, fronts.parents, *children, sizes, update_starts)), dtype)
        panels = np.empty((1, (counts[group] * (counts[group] + sizes[group])).max()), dtype) if kept is None else kept
        work = (*np.empty((2, n + extra), np.uint32), np.empty(STRIP * counts[group].max(), dtype))
        for part in parts:
            budget.check_time()
            eliminate(part, matrix, tree, (update_starts, stacked, handed_on, panels, pivots), work)

    threads.gather(run, [[part] for part in below])
    if above:
        # Waking BLAS's threads for each of many small products would cost more than they give.
        with threads.blas_threads(float(fronts.seconds.max()) / 2):
            run(above)
    corners = ~update_starts[fronts.parents == NONE, None] + np.arange(extra) * (extra + 1)
    return pivots, -handed_on[0, corners].sum(axis=0)


def _schedule(fronts: Fronts) -> tuple[list[Array], list[Array], Array]:
    """Groups of whole subtrees, the fronts above them in turn, and the fronts whose updates outlast their group."""
    seconds = fronts.seconds
    share = min(max(float(seconds.sum()) / _SUBTREES, _LEAST_SUBTREE_SECONDS), _SECONDS_BETWEEN_CHECKS)
    is_above = _subtree_sums(seconds, fronts.parents) > share
    below, above = np.flatnonzero(~is_above), np.flatnonzero(is_above)
    tops = np.flatnonzero(np.append(is_above, True)[fronts.parents[below]])

    def cut(chosen: Array, may_end: Array, length: float) -> list[Array]:
        lap = np.cumsum(seconds[chosen])[may_end] // length
        ends = may_end[np.diff(lap, append=np.inf) > 0] + 1
        return [chosen[start:stop] for start, stop in pairwise([0, *ends])]

    last = np.concatenate([below[tops], above[fronts.parents[above] == NONE]])
    return cut(below, tops, share), cut(above, np.arange(len(above)), _SECONDS_BETWEEN_CHECKS), last


@kernel((reads(float64), reads(int32)))
def _subtree_sums(values: Array, parents: Array) -> Array:
    sums = np.zeros(len(values) + 1)
    for front in range(len(values)):
        sums[front] += values[front]
        sums[parents[front]] += sums[front]
    return sums[:-1]


@kernel((reads(int32),))
def _children(parents: Array) -> tuple[Array, Array]:
    """Each front's first child, and its next sibling."""
    first_child, sibling = np.full(len(parents) + 1, NONE, np.int32), np.empty(len(parents), np.int32)
    for front in range(len(parents) - 1, -1, -1):
        sibling[front], first_child[parents[front]] = first_child[parents[front]], front
    return first_child, sibling


@kernel((reads(int64), reads(int32), reads(int32), reads(int32), reads(int64), writes(int64)))
def _stack_updates(
    group: Array, parents: Array, first_child: Array, sibling: Array, sizes: Array, starts: Array
) -> int:
    """Set where each update that is not handed on waits for its parent, and return the room for them all.

    Alternate generations use separate stacks, so that a parent's update never lands on its children's.
    """
    stack, top, peak = np.zeros(len(parents) + 1, np.uint8), np.zeros(2, np.int64), np.zeros(2, np.int64)
    for front in group[::-1]:
        stack[front] = 1 - stack[parents[front]]
    for front in group:
        own = stack[front]
        if starts[front] >= 0:
            starts[front] = top[own]
            top[own] += sizes[front] ** 2
            peak[own] = max(peak[own], top[own])
        child = first_child[front]
        while child != NONE:
            if starts[child] >= 0:
                top[1 - own] = min(top[1 - own], starts[child])
            child = sibling[child]
    for front in group:
        if starts[front] >= 0:
            starts[front] += peak[0] * stack[front]
    return int(peak[0] + peak[1])
