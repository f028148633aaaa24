"""Operators, Krylov methods, factorisations and the compiled kernels under them."""
