"""Everything that a worker would otherwise do during its first job."""

import functools

# Between them, these import every kernel that a job can reach.
from app.estimation import batches, curves  # noqa: F401
from app.linalg import threads
from app.linalg.compiled import compile_kernels


@functools.cache
def warm_up() -> None:
    compile_kernels()
    threads.take_over_blas()
