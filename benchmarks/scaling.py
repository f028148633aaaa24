"""How time and memory grow, on sizes and seeds other than the workloads' own."""

import numpy as np

from benchmarks.common import Shared, Targets, figures, megabytes, print_table
from benchmarks.runs import measure
from tests.support.server import running_server


def growth(shared, targets):
    for dims, sides, rtol in ((3, (46, 100, 215), 1e-4), (2, (316, 1000, 3162), 2e-4)):
        before = None
        for side in sides:
            matrix, truth = shared.workloads().grid(side, dims, seed=7)
            allowed = 4 * (12 * matrix.nnz + 4 * matrix.shape[0]) + 40 * 8 * matrix.shape[0] + 400e6
            with running_server() as server:
                run = measure(server, server.upload(matrix), truth, rtol=rtol)
            name = f"{dims}-D grid, side {side}"
            targets.check(run.agrees, f"{name}: wrong")
            sampled = "exact" not in run.label
            targets.check(run.bytes < allowed or not sampled, f"{name}: over its memory")
            ratio = before and run.seconds / before[0] * 10 * before[1] / matrix.nnz
            targets.check((ratio or 0) <= 13, f"{name}: grows too fast")
            limit = megabytes(allowed) if sampled else ""
            yield (
                name,
                f"{matrix.nnz:,}",
                run.label,
                figures(run.seconds),
                figures(ratio, 2) if ratio else "",
                megabytes(run.bytes),
                limit,
            )
            before = run.seconds, matrix.nnz


def large_kernel(targets):
    """On a line, Matérn 1/2 is Markov, so a Kalman filter gives the reference."""
    times, noise = np.sort(np.random.default_rng(7).uniform(0, 500, 100_000)), 0.1
    truth, variance = 0.0, 1.0
    for kept in np.exp(-2 * np.diff(times, append=np.inf)):
        truth += np.log(variance + noise)
        variance = 1 - kept + kept * variance * noise / (variance + noise)
    with running_server(job_memory_bytes=4 * 10**9) as server:
        points = server.upload(np.random.default_rng(8).permutation(times)[:, None] * [0.6, 0.8])
        spec = {"kind": "kernel", "kernel": "matern12", "points": points, "lengthscale": 1, "noise": noise}
        run = measure(server, spec, truth, repeats=1)
    targets.check(run.agrees and run.bytes < 4e9, "kernel on 100,000 points: wrong, or over 4 GB")
    return "Kernel on 100,000 points", "", run.label, figures(run.seconds), "", megabytes(run.bytes), megabytes(4e9)


def report(shared, targets):
    header = ["Input", "Non-zeros", "Solver", "Seconds", "Time for 10× the non-zeros", "Peak MB", "Limit, MB"]
    print_table(header, [*growth(shared, targets), large_kernel(targets)])


if __name__ == "__main__":
    report(Shared.from_command_line(__doc__), targets := Targets())
    targets.exit()
