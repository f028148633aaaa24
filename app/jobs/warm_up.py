"""Everything that a worker would otherwise do during its first job."""

from app.estimation.determinants import DeterminantRequest
from app.linalg import threads
from app.linalg.compiled import compile_kernels


def warm_up() -> None:
    # Importing the request has declared every kernel that a job can reach.
    DeterminantRequest.parse(b'{"matrix": [[1]]}')
    compile_kernels()
    threads.take_over_blas()
