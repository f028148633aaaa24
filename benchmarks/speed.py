"""Time through HTTP, beside peers called in-process in the same run."""

from statistics import median

import imate
import numpy as np
import scipy.sparse as sp

from benchmarks.common import Shared, print_table, timed
from tests.support.calibration import covers, half_width
from tests.support.families import log_det
from tests.support.server import running_server

REPEATS = 3


def sparse_product(server, matrix, stored):
    """The extra time for more probes, so that neither side's set-up counts."""
    steps, few, many = 30, 16, 80
    plain = {"name": "slq", "steps": steps, "preconditioner": "none", "variance_reduction": False}

    def ours(count):
        server.result(stored, method=plain, samples=count, seed=0)

    def theirs(dtype):
        operator = imate.Matrix(sp.csr_matrix(matrix, dtype=dtype))
        options = {"method": "slq", "lanczos_degree": steps, "orthogonalize": 0}
        return lambda count: imate.logdet(operator, min_num_samples=count, max_num_samples=count, **options)

    def milliseconds(run):
        extra = median(timed(run, many)[0] - timed(run, few)[0] for _ in range(REPEATS))
        return 1000 * extra / ((many - few) * steps)

    times = {"detserve": milliseconds(ours)}
    times |= {f"imate, {dtype}": milliseconds(theirs(dtype)) for dtype in ("float32", "float64")}
    rows = [(name, f"{time:.2f}", f"{time / times['detserve']:.1f}×") for name, time in times.items()]
    print_table(["`grid3d`", "ms for each probe and Lanczos step", "Relative"], rows)


def time_to_accuracy(server, name, matrix, truth, **fields):
    runs = [timed(server.result, matrix, seed=seed, **fields) for seed in range(REPEATS)]
    assert all(result["converged"] for _, result in runs), name
    return (
        name,
        runs[0][1]["method"],
        f"{median(seconds for seconds, _ in runs):.2f}",
        f"{max(abs(result['log_abs_det'] - truth) for _, result in runs):.2g}",
        f"{max(half_width(result) for _, result in runs):.2g}",
        f"{sum(covers(result, truth) for _, result in runs)} of {REPEATS}",
    )


def workloads(server, shared, grid3d, grid3d_truth):
    yield time_to_accuracy(server, "`grid3d`, n = 10⁶, ±50", grid3d, grid3d_truth, atol=50)
    file = "matrices/bcsstk18.mtx.gz"
    stored, truth = server.upload(shared.path(file).read_bytes()), shared.manifest[file]["logabsdet"]
    yield time_to_accuracy(server, "bcsstk18, default accuracy", stored, truth)
    yield time_to_accuracy(server, "bcsstk18, ±20", stored, truth, method="slq", atol=20)
    gaussian = np.random.default_rng(0).standard_normal((200, 200))
    for method in ("sphere", "inverse_sphere", "importance"):
        yield time_to_accuracy(server, "Gaussian, n = 200, ±0.5", gaussian, log_det(gaussian), method=method, atol=0.5)


def main():
    shared = Shared(__doc__)
    matrix, truth = shared.workloads().grid(100, 3)
    with running_server() as server:
        stored = server.upload(matrix)
        sparse_product(server, matrix, stored)
        header = ["Input and accuracy", "Method", "Seconds", "Largest error", "Largest half-width", "Covered"]
        print_table(header, workloads(server, shared, stored, truth))


if __name__ == "__main__":
    main()
