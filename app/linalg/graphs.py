"""Walks over the graph of a sparse matrix."""

import numpy as np
from numba import int16, int32, int64

from app.linalg import threads
from app.linalg.compiled import kernel, reads, unsigned, writes
from app.linalg.types import Array

_VISITS_PER_COLOUR = 3
_LINKS_PER_VISIT = 12
_LINK_SECONDS = 1e-9


@kernel((reads(int32), reads(int32)))
def breadth_first(starts: Array, indices: Array) -> tuple[Array, int]:
    """The nodes in an order that keeps neighbours close, and the most that lie at one distance from a start."""
    n = len(starts) - 1
    order, seen = np.empty(n, np.int32), np.zeros(n, np.bool_)
    done = found = widest = 0
    for source in range(n):
        if not seen[source]:
            order[found], seen[source] = source, True
            found += 1
        while done < found:
            level, done = order[done:found], found
            widest = max(widest, len(level))
            for node in level:
                for at in range(unsigned(starts[node]), unsigned(starts[node + 1])):
                    neighbour = np.uint32(indices[at])
                    if not seen[neighbour]:
                        order[found], seen[neighbour] = neighbour, True
                        found += 1
    return order, widest


def colouring_seconds(starts: Array, count: int) -> float:
    n = len(starts) - 1
    return n * count * _VISITS_PER_COLOUR * min(int(starts[-1]) / n / 2, _LINKS_PER_VISIT) * _LINK_SECONDS


def spread_colours(starts: Array, indices: Array, count: int) -> Array:
    """One of `count` colours for each node, with nodes of one colour far apart."""
    colours = np.empty(len(starts) - 1, np.int16)
    # Pieces cannot see each other's colours, so they are few, and large beside their seams.
    pieces = threads.split(len(colours), min(len(colours) / 2**15, 8) * threads.PIECE_SECONDS)
    threads.gather(lambda piece: _colour(*piece, starts, indices, count, colours), pieces)
    return colours


@kernel((int64, int64, reads(int32), reads(int32), int64, writes(int16)))
def _colour(start: int, stop: int, starts: Array, indices: Array, count: int, colours: Array) -> None:
    """Search outward from each node, and give it the colour that turns up last, or not at all."""
    most = _VISITS_PER_COLOUR * count
    visited_by, queue = np.full(len(colours), -1, np.int32), np.empty(most + 1, np.uint32)
    met_by, turn = np.full(count, -1, np.int32), 0
    for node in range(start, stop):
        queue[0], visited_by[node] = node, node
        done, found, met, links = 0, 1, 0, most * _LINKS_PER_VISIT
        while done < found < most and met < count - 1 and links > 0:
            first, last = starts[queue[done]], starts[queue[done] + 1]
            for at in range(unsigned(first), unsigned(min(last, first + links))):
                neighbour = np.uint32(indices[at])
                if visited_by[neighbour] != node and found < most and met < count - 1:
                    visited_by[neighbour], queue[found] = node, neighbour
                    found += 1
                    if start <= neighbour < node and met_by[colours[neighbour]] != node:
                        met_by[colours[neighbour]] = node
                        met += 1
            done, links = done + 1, links - (last - first)
        turn = (turn + 1) % count
        while met_by[turn] == node:
            turn = (turn + 1) % count
        colours[node] = turn
