"""The plan of a multifrontal factorisation, and its cost, from the pattern alone.

A front is a dense matrix on some pivots and their border. Eliminating the pivots leaves an update on the border,
which is added into the parent's front.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import int32, int64

from app.linalg.compiled import kernel, reads, unsigned
from app.linalg.elimination.ordering import NONE, minimum_degree
from app.linalg.operator import Cost
from app.linalg.types import Array

ORDERING_SECONDS_PER_ENTRY = 6e-8
_FRONT_SECONDS = 3e-7
_ENTRY_SECONDS = 6e-10
_FILL_SECONDS = 6e-9
_FLOP_SECONDS = 6e-12
_MOST_FLOPS = 3e14
# A child joins its parent if that stores only so many zeros, beyond this share of its own entries.
_FREE_ZEROS, _ZEROS_PER_ENTRY = 48, 0.1


@dataclass(frozen=True)
class Fronts:
    """Numbered so that every subtree is a range that ends with its root. Unknowns go by their place in `order`."""

    order: Array
    pivot_starts: Array
    border_starts: Array
    borders: Array
    parents: Array

    @cached_property
    def place(self) -> Array:
        place = np.empty_like(self.order)
        place[self.order] = np.arange(len(place))
        return place

    @cached_property
    def pivot_counts(self) -> Array:
        return np.diff(self.pivot_starts)

    @cached_property
    def border_sizes(self) -> Array:
        return np.diff(self.border_starts)

    @cached_property
    def panel_starts(self) -> Array:
        """A panel holds a front's rows for its pivots, which are its part of the factor."""
        return np.cumulative_sum(self.pivot_counts * (self.pivot_counts + self.border_sizes), include_initial=True)

    @cached_property
    def flops(self) -> Array:
        k, b = self.pivot_counts.astype(float), self.border_sizes.astype(float)
        return np.asarray(k * (b * b + k * b + k * k / 3))

    @cached_property
    def seconds(self) -> Array:
        """Of each front, for a real symmetric matrix."""
        entries = np.square(self.pivot_counts + self.border_sizes, dtype=float)
        return np.asarray(_FRONT_SECONDS + entries * _ENTRY_SECONDS + self.flops * _FLOP_SECONDS)

    @cached_property
    def cost_without_factor(self) -> Cost:
        widest = int((self.pivot_counts + self.border_sizes).max())
        waiting = max(widest**2 + 5 * int(self.border_sizes.max()) ** 2, int(self.panel_starts[-1]) // 4)
        return Cost(float(self.seconds.sum()), 8 * waiting + 150 * len(self.order))

    def cost(self, sides: int, words: int) -> Cost:
        bare, fill = self.cost_without_factor, int(self.panel_starts[-1])
        return Cost(
            sides * words**1.5 * (bare.seconds + fill * _FILL_SECONDS), sides * words * (bare.memory + 8 * fill)
        )


def guess_seconds(n: int, separator: int) -> float:
    """For a mesh, the work is some 25 times the cube of the separator that halves it."""
    return n * _FRONT_SECONDS + min(25.0 * separator**3, n**3 / 3) * _FLOP_SECONDS


def plan_fronts(starts: Array, indices: Array) -> Fronts | None:
    """For a symmetric pattern. None if the factorisation is beyond any machine."""
    pivots, leader, parent, border = minimum_degree(starts, indices, _MOST_FLOPS)
    if not len(pivots):
        return None
    order, pivot_starts, parents = _arrange(pivots, leader, parent, border)
    return Fronts(order, pivot_starts, *_find_borders(starts, indices, order, pivot_starts, parents), parents)


@kernel((reads(int32),) * 4)
def _arrange(pivots: Array, leader: Array, parent: Array, border: Array) -> tuple[Array, Array, Array]:
    """Merge small fronts into their parents, and number what is left in postorder."""
    n = len(leader)
    owner, count = np.arange(n).astype(np.int32), np.zeros(n, np.int64)
    for node in range(n):
        root = node
        while leader[root] != NONE:
            root = owner[root] if owner[root] != root else leader[root]
        walker = node
        while walker != root:
            following = owner[walker] if owner[walker] != walker else leader[walker]
            owner[walker], walker = root, following
        count[root] += 1

    front, unknowns, subtree = np.arange(n).astype(np.int32), np.zeros(n, np.int32), np.zeros(n, np.int32)
    zeros = np.zeros(n, np.int64)
    for pivot in pivots:
        above = parent[pivot]
        merged = zeros[pivot] + zeros[above] + count[pivot] * (count[above] + border[above] - border[pivot])
        if above != NONE and merged <= _FREE_ZEROS + _ZEROS_PER_ENTRY * (count[pivot] + border[pivot]) ** 2:
            front[pivot], zeros[above] = above, merged
            count[above] += count[pivot]
        else:
            unknowns[pivot] += count[pivot]
            subtree[pivot] += 1
        if above != NONE:
            unknowns[above] += unknowns[pivot]
            subtree[above] += subtree[pivot]

    # From the roots down, each subtree takes the last numbers that its parent has left.
    next_front, next_unknown, number = np.empty(n + 1, np.int32), np.empty(n + 1, np.int32), np.empty(n + 1, np.int32)
    total = 0
    for pivot in pivots:
        total += front[pivot] == pivot
    next_front[NONE], next_unknown[NONE], number[NONE] = total, n, NONE
    pivot_starts, parents = np.full(total + 1, n, np.int64), np.empty(total, np.int32)
    for pivot in pivots[::-1]:
        above = NONE if parent[pivot] == NONE else front[parent[pivot]]
        if front[pivot] != pivot:
            front[pivot] = above
            continue
        number[pivot] = next_front[pivot] = next_front[above] - 1
        pivot_starts[number[pivot]] = next_unknown[pivot] = next_unknown[above] - count[pivot]
        parents[number[pivot]] = number[above]
        next_front[above] -= subtree[pivot]
        next_unknown[above] -= unknowns[pivot]

    order, free = np.empty(n, np.int32), pivot_starts.copy()
    for node in range(n):
        at = number[front[owner[node]]]
        order[free[at]] = node
        free[at] += 1
    return order, pivot_starts, parents


@kernel((reads(int32), reads(int32), reads(int32), reads(int64), reads(int32)))
def _find_borders(
    starts: Array, indices: Array, order: Array, pivot_starts: Array, parents: Array
) -> tuple[Array, Array]:
    """An unknown borders each front on the way up to its own from those of its earlier neighbours."""
    n, fronts = len(order), len(parents)
    front_of = np.empty(n, np.uint32)
    for front in range(fronts):
        for place in range(pivot_starts[front], pivot_starts[front + 1]):
            front_of[order[place]] = front
    ends, borders = np.zeros(fronts + 1, np.int64), np.empty(0, np.uint32)
    for counting in (True, False):
        last_seen = np.full(fronts, NONE, np.int32)
        for place in range(n):
            own = front_of[order[place]]
            for at in range(unsigned(starts[order[place]]), unsigned(starts[order[place] + 1])):
                below = front_of[np.uint32(indices[at])]
                while below < own and last_seen[below] != place:
                    if not counting:
                        borders[ends[below + 1]] = place
                    last_seen[below] = place
                    ends[below + 1] += 1
                    below = np.uint32(parents[below])
        if counting:
            borders = np.empty(ends.sum(), np.uint32)
            total = 0
            for front in range(fronts):
                ends[front + 1], total = total, total + ends[front + 1]
    return ends, borders
