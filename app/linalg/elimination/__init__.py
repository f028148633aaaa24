"""Sparse factorisation: an ordering, the tree of dense fronts that it implies, and the arithmetic."""
