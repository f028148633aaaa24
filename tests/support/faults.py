"""Jobs with known answers, sent while parts of the service are killed at random."""

import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import psutil

from tests.support.calibration import half_width
from tests.support.families import log_det, with_spectrum
from tests.support.server import free_port, inline, is_gone, start_server, wait_until

JOBS_BETWEEN_KILLS = 10


@dataclass
class Outcome:
    right: int
    wrong: int
    lost: int
    kills: Counter


def fault_run(folder, jobs, replicas, cluster=None, seed=0, **settings):
    rng, kills, ports = random.Random(seed), Counter(), [free_port() for _ in range(replicas)]

    def start(at):
        return start_server(folder, folder / f"data-{at}", ports[at], **settings)

    servers = [start(at) for at in range(replicas)]

    def kill(victim):
        at = rng.randrange(replicas)
        kills[victim] += 1
        if victim == "worker":
            with suppress(psutil.Error):
                rng.choice(servers[at].busy_workers() or servers[at].workers()).kill()
        elif victim == "Dask worker":
            cluster.remove_worker(rng.randrange(len(cluster.workers)))
            cluster.add_worker()
        else:
            workers = servers[at].workers()
            servers[at].process.kill()
            servers[at].stop()
            wait_until(lambda: all(map(is_gone, workers)), 20)
            servers[at] = start(at)

    try:
        victims = ["worker", "server"] + ["Dask worker"] * bool(cluster)
        turns = [each for _ in range(jobs) for each in rng.sample(victims, len(victims))]
        truths = {}
        for number in range(jobs):
            server, matrix = rng.choice(servers), with_spectrum(np.linspace(1, 2 + number, rng.choice([8, 60])), number)
            spec = server.upload(matrix) if number % 5 == 0 else inline(matrix)
            fields = {
                "method": "slq",
                "samples": rng.choice([50, 5000, 60_000]),
                "seed": number,
                "confidence": 1 - 1e-9,
            }
            truths[server.start(spec, **fields)] = log_det(matrix), fields["samples"]
            if number % JOBS_BETWEEN_KILLS == JOBS_BETWEEN_KILLS - 1:
                time.sleep(rng.uniform(0, 0.2))
                kill(turns.pop(0))
        verdicts = Counter(_verdict(rng.choice(servers), path, *expected) for path, expected in truths.items())
        return Outcome(verdicts["right"], verdicts["wrong"], verdicts["lost"], kills)
    finally:
        for server in servers:
            server.stop()


def _verdict(server, path, truth, samples):
    job = server.get(path, headers={"Prefer": "wait=120"}).json()
    if job.get("status") != "succeeded":
        return "lost"
    result = job["result"]
    return (
        "right"
        if abs(result["log_abs_det"] - truth) <= half_width(result) and result["samples"] == samples
        else "wrong"
    )
