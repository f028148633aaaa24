"""Time through HTTP, beside peers called in-process in the same run."""

from statistics import median

import imate
import numpy as np
import scipy.sparse as sp
from pydantic_core import to_json

from benchmarks.common import Shared, print_table, timed
from tests.support.calibration import half_width
from tests.support.families import log_det
from tests.support.server import running_server
from tests.support.specs import row_standardized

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


def time_to_accuracy(server, name, matrix, truth, peer="", **fields):
    runs = [timed(server.result, matrix, seed=seed, **fields) for seed in range(REPEATS)]
    assert all(result["converged"] for _, result in runs), name
    return (
        name,
        ", ".join(sorted({f"`{result['method']}`" for _, result in runs})),
        f"{median(seconds for seconds, _ in runs):.2f}",
        f"{max(abs(result['log_abs_det'] - truth) for _, result in runs):.2g}",
        f"{max(half_width(result) for _, result in runs):.3g}",
        peer,
    )


def beside_lapack(server, name, spec, matrix, **fields):
    runs = [timed(log_det, matrix) for _ in range(REPEATS)]
    return time_to_accuracy(server, name, spec, runs[0][1], f"LU {median(run[0] for run in runs):.2g}", **fields)


def workloads(server, shared, grid3d, grid3d_truth):
    generators = shared.workloads()
    yield time_to_accuracy(server, "`grid3d`, n = 10⁶, ±50", grid3d, grid3d_truth, atol=50)
    matrix, truth = generators.grid(1000, 2)
    yield time_to_accuracy(server, "`grid2d`, n = 10⁶, ±120", server.upload(matrix), truth, atol=120)
    matrix = generators.jacobian()
    yield beside_lapack(server, "`jacobian`, dense, n = 8,192, ±0.5", server.upload(matrix), matrix, atol=0.5)
    file = "matrices/bcsstk18.mtx.gz"
    stored, truth = server.upload(shared.path(file).read_bytes()), shared.manifest[file]["logabsdet"]
    yield time_to_accuracy(server, "bcsstk18, default accuracy", stored, truth)
    yield time_to_accuracy(server, "bcsstk18, ±20", stored, truth, method="slq", atol=20)
    matrix = np.random.default_rng(0).standard_normal((200, 200))
    for method in ("sphere", "inverse_sphere", "importance"):
        yield beside_lapack(server, "Gaussian, n = 200, ±0.5", server.upload(matrix), matrix, method=method, atol=0.5)


def many_at_once(server, shared):
    stack = np.random.default_rng(0).standard_normal((100_000, 4, 4))
    request = {"matrices": server.upload(stack)}
    job = server.post("/v1/batches", json=request).json()
    np.testing.assert_allclose(job["result"]["log_abs_det"], np.linalg.slogdet(stack)[1], atol=1e-8)
    calls = (lambda: server.post("/v1/batches", json=request), lambda: np.linalg.slogdet(stack), lambda: to_json(job))
    ours, lapack, encoding = (median(timed(call)[0] for _ in range(15)) for call in calls)
    yield (
        "100,000 matrices of 4 × 4",
        f"{ours:.3f}",
        f"`slogdet` {lapack:.3f}, and encoding the response {encoding:.3f}",
    )

    weights, rho = shared.workloads().curve()
    spec = row_standardized(server.upload(weights))
    runs = [timed(server.result, spec, "curves", rho=rho.tolist()) for _ in range(REPEATS)]
    assert all(result["converged"] for _, result in runs)
    yield "`curve`: 199 values of ρ, n = 67,578, ±0.1", f"{median(run[0] for run in runs):.1f}", ""

    flow = shared.workloads().flow() | {"at": server.upload(np.random.default_rng(0).standard_normal((64, 3, 32, 32)))}
    seconds, result = timed(server.batch, flow)
    assert result["converged"] and not any(result["errors"])
    yield "`flow`: a convolutional block, n = 3,072, at 64 points", f"{seconds:.1f}", ""


def main():
    shared = Shared(__doc__)
    matrix, truth = shared.workloads().grid(100, 3)
    with running_server() as server:
        stored = server.upload(matrix)
        sparse_product(server, matrix, stored)
        header = ["Input and accuracy", "Method", "Seconds", "Largest error", "Largest half-width", "Peer's seconds"]
        print_table(header, workloads(server, shared, stored, truth))
        print_table(["One request", "Seconds", "Peer's seconds"], many_at_once(server, shared))


if __name__ == "__main__":
    main()
