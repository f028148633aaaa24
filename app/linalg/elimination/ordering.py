"""Approximate minimum degree (Amestoy, Davis and Duff 1996).

Eliminating a node joins its neighbours into a clique. The graph stays small because a clique is kept as the list of
its members, under its pivot's number, and because nodes with the same neighbours merge into one of greater weight.
"""

import math

import numpy as np
from numba import float64, int32

from app.linalg.compiled import inlined, kernel, reads, signed, unsigned
from app.linalg.types import Array

NONE = -1
# Columns of the table of nodes. A node's list holds its cliques first, then its plain neighbours.
_LENGTH, _CLIQUES, _WEIGHT, _DEGREE, _NEXT, _PREVIOUS, _SEEN, _OUTSIDE = range(8)


@inlined
def _enlist(nodes: Array, first_of_degree: Array, node: int) -> None:
    following = first_of_degree[nodes[node, _DEGREE]]
    nodes[node, _NEXT], nodes[node, _PREVIOUS] = following, NONE
    if following != NONE:
        nodes[following, _PREVIOUS] = node
    first_of_degree[nodes[node, _DEGREE]] = node


@inlined
def _delist(nodes: Array, first_of_degree: Array, node: int) -> None:
    following, previous = nodes[node, _NEXT], nodes[node, _PREVIOUS]
    if following != NONE:
        nodes[following, _PREVIOUS] = previous
    if previous != NONE:
        nodes[previous, _NEXT] = following
    else:
        first_of_degree[nodes[node, _DEGREE]] = following


@inlined
def _compact(lists: Array, begins: Array, nodes: Array) -> int:
    """Move the live lists to the front, and return where they end."""
    old, end = lists.copy(), 0
    for node in range(len(begins)):
        begin, begins[node] = begins[node], end
        for at in range(begin, begin + nodes[node, _LENGTH]):
            lists[end] = old[at]
            end += 1
    return end


@kernel((reads(int32), reads(int32), float64))
def minimum_degree(starts: Array, indices: Array, most_flops: float) -> tuple[Array, Array, Array, Array]:
    """For a symmetric pattern: the pivots in order, and for each node its leader, its parent and its border.

    A node is eliminated together with its leader, or with its leader's. A pivot's clique, of `border` nodes, ends up
    inside its parent's front. There are no pivots if the work is seen to exceed `most_flops`.
    """
    n = len(starts) - 1
    nodes, begins = np.zeros((n, 8), np.int32), np.empty(n, np.int64)
    leader, parent, border = np.full(n, NONE, np.int32), np.full(n, NONE, np.int32), np.zeros(n, np.int32)
    lists = np.empty(2 * len(indices) + 2 * n, np.uint32)
    first_of_degree, pivots = np.full(n + 1, NONE, np.int32), np.empty(n, np.int32)
    first_of_hash, matched = np.full(2 * n + 2, NONE, np.int32), np.full(n, NONE, np.int64)

    # A few full rows would make every step slow, and belong at the end anyway.
    longest, last_front, full = 16 + 10 * math.sqrt(n), NONE, 0
    for node in range(n):
        if starts[node + 1] - starts[node] <= longest:
            nodes[node, _WEIGHT] = 1
        else:
            leader[node], last_front, full = last_front, node if last_front == NONE else last_front, full + 1
    end = 0
    for node in range(n):
        begins[node] = end
        if nodes[node, _WEIGHT]:
            for at in range(starts[node], starts[node + 1]):
                if indices[at] != node and (full == 0 or nodes[indices[at], _WEIGHT]):
                    lists[end] = indices[at]
                    end += 1
            nodes[node, _LENGTH] = nodes[node, _DEGREE] = end - begins[node]
            _enlist(nodes, first_of_degree, node)

    remaining, least, step, comparison, flops = n - full, 0, 0, 0, 0.0
    while remaining:
        while first_of_degree[least] == NONE:
            least += 1
        pivot = first_of_degree[least]
        _delist(nodes, first_of_degree, pivot)
        pivots[step] = pivot
        step += 1
        if end + n > len(lists):
            end = _compact(lists, begins, nodes)

        # The new clique: the pivot's neighbours, and the members of its cliques. A negative weight marks them.
        eliminated, size, first = nodes[pivot, _WEIGHT], 0, end
        nodes[pivot, _WEIGHT] = 0
        cliques = nodes[pivot, _CLIQUES]
        for index in range(cliques + 1):
            source = signed(lists[begins[pivot] + index]) if index < cliques else signed(pivot)
            skipped = 0 if index < cliques else cliques
            for at in range(begins[source] + skipped, begins[source] + nodes[source, _LENGTH]):
                member = lists[unsigned(at)]
                weight = nodes[member, _WEIGHT]
                if weight > 0:
                    nodes[member, _WEIGHT], lists[unsigned(end)] = -weight, member
                    size, end = size + weight, end + 1
                    _delist(nodes, first_of_degree, member)
            if index < cliques and nodes[source, _LENGTH]:
                parent[source], nodes[source, _LENGTH] = pivot, 0

        # How much of each neighbouring clique lies outside the new one.
        for position in range(first, end):
            member = lists[unsigned(position)]
            weight = nodes[member, _WEIGHT]
            for at in range(begins[member], begins[member] + nodes[member, _CLIQUES]):
                clique = lists[unsigned(at)]
                outside = nodes[clique, _OUTSIDE] if nodes[clique, _SEEN] == step else nodes[clique, _DEGREE]
                nodes[clique, _SEEN], nodes[clique, _OUTSIDE] = step, outside + weight

        # Prune each member's list, and bound its degree beyond the new clique.
        buckets = end - first + 1
        for position in range(first, end):
            member = lists[unsigned(position)]
            begin = kept = begins[member]
            beyond, digest = 0, 0
            for at in range(begin, begin + nodes[member, _CLIQUES]):
                clique = lists[unsigned(at)]
                if nodes[clique, _LENGTH] and nodes[clique, _OUTSIDE]:
                    lists[unsigned(kept)] = clique
                    beyond, digest, kept = beyond + nodes[clique, _OUTSIDE], digest + signed(clique), kept + 1
                elif nodes[clique, _LENGTH]:
                    parent[clique], nodes[clique, _LENGTH] = pivot, 0
            plain = kept
            for at in range(begin + nodes[member, _CLIQUES], begin + nodes[member, _LENGTH]):
                neighbour = lists[unsigned(at)]
                weight = nodes[neighbour, _WEIGHT]
                if weight > 0:
                    lists[unsigned(kept)] = neighbour
                    beyond, digest, kept = beyond + weight, digest + signed(neighbour), kept + 1
            if not beyond:
                eliminated, size = eliminated - nodes[member, _WEIGHT], size + nodes[member, _WEIGHT]
                leader[member], nodes[member, _WEIGHT], nodes[member, _LENGTH] = pivot, 0, 0
                continue
            # The pivot or one of its cliques has just left the list, so there is room.
            lists[kept], lists[plain] = lists[plain], pivot
            nodes[member, _CLIQUES], nodes[member, _LENGTH] = plain - begin + 1, kept - begin + 1
            nodes[member, _DEGREE] = min(nodes[member, _DEGREE], beyond)
            bucket = np.uint32(digest) % np.uint32(buckets)
            nodes[member, _PREVIOUS], nodes[member, _NEXT] = digest & 0x7FFFFFFF, first_of_hash[bucket]
            first_of_hash[bucket] = member

        # Merge the members whose lists are now the same.
        for chain in range(buckets):
            twin, first_of_hash[chain] = first_of_hash[chain], NONE
            while twin != NONE:
                other, length, marked = nodes[twin, _NEXT], nodes[twin, _LENGTH], False
                while length and other != NONE:
                    if nodes[other, _PREVIOUS] == nodes[twin, _PREVIOUS] and nodes[other, _LENGTH] == length:
                        if not marked:
                            comparison, marked = comparison + 1, True
                            for at in range(begins[twin], begins[twin] + length):
                                matched[lists[at]] = comparison
                        shared = 0
                        while shared < length and matched[lists[begins[other] + shared]] == comparison:
                            shared += 1
                        if shared == length:
                            nodes[twin, _WEIGHT] += nodes[other, _WEIGHT]
                            leader[other], nodes[other, _WEIGHT], nodes[other, _LENGTH] = twin, 0, 0
                    other = nodes[other, _NEXT]
                twin = nodes[twin, _NEXT]

        remaining -= eliminated
        last, end = end, first
        for position in range(first, last):
            member = lists[unsigned(position)]
            weight = -nodes[member, _WEIGHT]
            if weight > 0:
                nodes[member, _WEIGHT], lists[unsigned(end)] = weight, member
                nodes[member, _DEGREE] = min(nodes[member, _DEGREE] + size, remaining) - weight
                _enlist(nodes, first_of_degree, member)
                least, end = min(least, nodes[member, _DEGREE]), end + 1
        begins[pivot], nodes[pivot, _LENGTH], nodes[pivot, _DEGREE], border[pivot] = first, end - first, size, size
        flops += eliminated * float(size) ** 2
        # No node that is left has a much smaller degree.
        if flops + remaining * float(size) ** 2 / 3 > most_flops:
            return pivots[:0], leader, parent, border

    if full:
        for pivot in pivots[:step]:
            parent[pivot] = last_front if parent[pivot] == NONE else parent[pivot]
        pivots[step] = last_front
    return pivots[: step + (full > 0)], leader, parent, border
