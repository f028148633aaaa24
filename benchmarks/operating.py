"""Faults, load and cancelling, on real servers and engines on loopback."""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import Targets, figures, print_table
from tests.support.families import cube
from tests.support.faults import fault_run
from tests.support.load import hammer
from tests.support.server import running_server
from tests.support.services import dask_cluster, postgresql, s3

JOBS, ROUNDS, ROUND_SECONDS = 200, 6, 5


def faults(targets, name, **options):
    with tempfile.TemporaryDirectory() as folder:
        outcome = fault_run(Path(folder), JOBS, **options)
    kills = ", ".join(f"{count} of a {victim}" for victim, count in sorted(outcome.kills.items()))
    counts = f"{outcome.right} right, {outcome.wrong} wrong, {outcome.lost} lost; kills: {kills}"
    return f"{JOBS} jobs, {name}", counts + targets.check(outcome.right == JOBS, f"faults, {name}")


def load(targets, server):
    body, statuses, sizes = json.dumps({"matrix": (np.eye(10) + 0.1).tolist()}).encode(), Counter(), []
    for _ in range(ROUNDS):
        statuses += hammer(server.base_url.port, body, connections=100, seconds=ROUND_SECONDS)
        sizes.append(sum(each.memory_info().rss for each in (psutil.Process(server.process.pid), *server.workers())))
    met = set(statuses) == {200} and sizes[-1] < 1.02 * sizes[1]
    memory = ", ".join(f"{size / 1e6:.0f}" for size in sizes)
    found = f"{statuses.total():,} requests, {statuses.total() - statuses[200]} not 200; MB after each sixth: {memory}"
    return f"100 connections for {ROUNDS * ROUND_SECONDS} s", found + targets.check(met, "load")


def cancelling(targets, server, name, matrix, **fields):
    """From the request until the workers' processor time stops growing."""

    def used():
        return {worker.pid: sum(worker.cpu_times()[:2]) for worker in workers if worker.is_running()}

    workers, path = server.workers(), server.start(matrix, **fields)
    time.sleep(2)
    started = last_busy = time.perf_counter()
    assert server.post(f"{path}/cancel").json()["status"] == "cancelled"
    while time.perf_counter() - last_busy < 0.3:
        before = used()
        time.sleep(0.05)
        last_busy = time.perf_counter() if any(now > before[pid] for pid, now in used().items()) else last_busy
    seconds = last_busy - started
    return f"Cancelling {name}", f"The cores are free after {figures(seconds, 2)} s" + targets.check(seconds < 1, name)


def rows(targets):
    with running_server() as server:
        yield load(targets, server)
        yield cancelling(targets, server, "while sampling", server.upload(cube(80, 0.01)[0]), method="slq", atol=0.01)
        dense = server.upload(np.random.default_rng(0).standard_normal((11_000, 11_000)))
        yield cancelling(targets, server, "inside LAPACK", dense, method="exact")
    yield faults(targets, "one server", replicas=1)
    with postgresql() as new_database, s3() as new_prefix, dask_cluster(workers=2) as cluster:
        shared = {"database_url": new_database(), "storage_url": new_prefix(), "dask_address": cluster.address}
        yield faults(targets, "two replicas and Dask", replicas=2, cluster=cluster, workers=1, **shared)


if __name__ == "__main__":
    print_table(["Run", "Outcome"], rows(targets := Targets()))
    targets.exit()
