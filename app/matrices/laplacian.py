from typing import TYPE_CHECKING, Literal

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from app.errors import ProblemError
from app.linalg.explicit import ASYMMETRY_TOLERANCE, Explicit
from app.linalg.types import Sparse
from app.matrices.base import Kind, Quotient, Sources, finite

if TYPE_CHECKING:
    from app.matrices import MatrixSpec


class Laplacian(Kind):
    """The weighted count of a graph's spanning trees, multiplied over its components. Self-loops are ignored."""

    kind: Literal["laplacian"]
    matrix: "MatrixSpec"
    """The adjacency matrix: symmetric, with no negative weight."""
    pseudo: bool = False
    """Give the product of the Laplacian's non-zero eigenvalues instead."""

    def quotient(self, sources: Sources, *, similar: bool) -> Quotient:
        adjacency = self.matrix.build(sources).formed()
        sources.budget.require_memory(100 * int(np.count_nonzero(adjacency.stored_values)), "This graph's Laplacian")
        edges = _checked_edges(adjacency)
        degrees = edges.sum(axis=1)
        component = connected_components(edges, directed=False)[1]
        # By the matrix-tree theorem any one node of each component may be cut out; the heaviest conditions best.
        heaviest_first = np.argsort(-degrees, kind="stable")
        roots = heaviest_first[np.unique(component[heaviest_first], return_index=True)[1]]
        kept = np.ones(adjacency.n)
        kept[roots] = 0
        # The pseudo-determinant is the count of trees times each component's size.
        degrees[roots] = np.bincount(component) if self.pseudo else 1
        grounded = sp.diags_array(degrees) - sp.diags_array(kept) @ edges @ sp.diags_array(kept)
        return Quotient([(1, finite(adjacency.like(sp.coo_array(grounded)), "A node's degree"))])


def _checked_edges(adjacency: Explicit) -> Sparse:
    if adjacency.is_complex:
        raise ProblemError("invalid_request", "laplacian: the weights are complex; they must be real.")
    weights = sp.csr_array(adjacency.entries)
    for wrong, cause in (
        (weights < 0, "is negative. Send the adjacency matrix, not the Laplacian"),
        (
            abs(weights - weights.T) > ASYMMETRY_TOLERANCE * weights,
            "differs from its mirror. The graph must be symmetric",
        ),
    ):
        rows, columns = wrong.nonzero()
        if len(rows):
            raise ProblemError(
                "invalid_request", f"laplacian: the weight at row {rows[0]}, column {columns[0]} {cause}."
            )
    upper = sp.triu(weights, 1, "csr")
    return upper + upper.T
