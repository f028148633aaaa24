"""Everything that a worker would otherwise do during its first job."""

from app.estimation.batches import BatchRequest
from app.estimation.curves import CurveRequest
from app.linalg import threads
from app.linalg.compiled import compile_kernels


def warm_up() -> None:
    # Importing the requests declares every kernel that a job can reach, and using them builds their validators.
    BatchRequest.parse(b'{"matrices": [[[1]]]}')
    CurveRequest.parse(b'{"matrix": [[1]], "rho": [0]}')
    compile_kernels()
    threads.take_over_blas()
