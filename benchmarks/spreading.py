"""One large job on one and on two single-thread Dask workers, with PostgreSQL and S3, on loopback."""

from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np

from benchmarks.common import Targets, figures, print_table, timed
from tests.support.families import cube, near_identity
from tests.support.server import running_server, wait_until
from tests.support.services import dask_cluster, postgresql, s3

REPEATS, REQUIRED = 3, 1.6
# Preparation is not spread, so a job that is a quarter preparation has no target. It shows what that costs.
SHORT = "Kernel, n = 10,000, ±0.02"


def jobs(server):
    points = server.upload(np.random.default_rng(0).random((10_000, 4)))
    kernel = {"kind": "kernel", "kernel": "matern32", "points": points, "lengthscale": 0.5, "noise": 0.1}
    return {
        "Grid, n = 216,000, 2,400 samples": {"matrix": server.upload(cube(60, 0.01)[0]), "samples": 2400},
        "Grid, n = 10⁶, ±2.5": {"matrix": server.upload(cube(100, 0.01)[0]), "atol": 2.5},
        "Dense, n = 3,000, ±0.4": {"matrix": server.upload(near_identity(3000, 0.9)), "atol": 0.4},
        "Kernel, n = 10,000, ±0.01": {"matrix": kernel, "atol": 0.01},
        SHORT: {"matrix": kernel, "atol": 0.02},
    }


def timings(server, copies=1):
    """For each job, the times for this many copies at once, and the answers."""

    def run(fields):
        with ThreadPoolExecutor(copies) as clients:
            results = [clients.submit(server.result, method="slq", seed=1, **fields) for _ in range(copies)]
        return results[0].result()["log_abs_det"]

    runs = {name: [timed(run, fields) for _ in range(REPEATS)] for name, fields in jobs(server).items()}
    return {name: ([each[0] for each in found], {each[1] for each in found}) for name, found in runs.items()}


def rows(targets):
    with postgresql() as new_database, s3() as new_prefix, dask_cluster(workers=0) as cluster:
        engines = {"database_url": new_database(), "storage_url": new_prefix(), "dask_address": cluster.address}
        found = []
        for _ in range(2):
            cluster.add_worker("--preload", "app.jobs.cluster")
            with running_server(workers=1, **engines) as server:
                wait_until(lambda: server.get("/readyz").json()["workers"] == len(cluster.workers))
                found.append(timings(server))
    # The cores share a cache and a memory bus, so even two jobs that exchange nothing slow each other down.
    with running_server(workers=2) as server:
        apart = timings(server, copies=2)
    for name, (alone, answers) in found[0].items():
        shared, others = found[1][name]
        one, two, ceiling = median(alone), median(shared), 2 * median(alone) / median(apart[name][0])
        same = targets.check(len(answers | others) == 1, f"{name}: the answers differ")
        required = ("" if name == SHORT else targets.at_least(one / two, REQUIRED, name)) + same
        yield name, figures(one), figures(two), figures(max(shared)), f"{one / two:.2f}×", required, f"{ceiling:.2f}×"


if __name__ == "__main__":
    header = ["Job, by `slq`", "One worker, s", "Two, s", "At worst", "Ratio", "Required", "Two separate jobs"]
    print_table(header, rows(targets := Targets()))
    targets.exit()
