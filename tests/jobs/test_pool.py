import numpy as np
import psutil
import pytest

from tests.support.families import grid, matern
from tests.support.problems import assert_problem
from tests.support.server import running_server, wait_until

WISHART = {"kind": "gallery", "name": "wishart", "n": 100}


def start_endless(server, seconds=60):
    fields = {"method": "slq", "atol": 1e-9, "max_seconds": seconds, "headers": {"Prefer": "respond-async"}}
    location = server.submit(WISHART, **fields).headers["location"]
    wait_until(lambda: server.get(location).json()["result"])
    return location


def finished(server, location):
    return server.get(location, headers={"Prefer": "wait=120"}).json()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def lone():
    with running_server(workers=1) as server:
        yield server


def test_a_crash_costs_only_the_job_in_hand():
    with running_server() as server:
        jobs = [start_endless(server, 4), start_endless(server, 4)]
        queued = server.submit([[3]], headers={"Prefer": "respond-async"}).headers["location"]
        victim = server.workers()[0]
        victim.kill()
        failed, survivor = sorted((finished(server, job) for job in jobs), key=lambda job: job["status"])
        assert (failed["status"], failed["error"]["code"], failed["result"]) == ("failed", "worker_crashed", None)
        assert survivor["status"] == "succeeded"
        assert finished(server, queued)["result"]["determinant"] == pytest.approx(3)
        wait_until(lambda: server.get("/readyz").json()["workers"] == 2)
        assert victim not in server.workers()


def test_an_idle_workers_death_costs_nothing(lone):
    worker = lone.workers()[0]
    worker.suspend()
    location = lone.submit([[3]], headers={"Prefer": "respond-async"}).headers["location"]
    worker.kill()
    assert finished(lone, location)["result"]["determinant"] == pytest.approx(3)


def test_a_stuck_worker_is_killed_and_the_estimate_so_far_kept(lone):
    location = start_endless(lone, seconds=2)
    lone.workers()[0].suspend()
    job = finished(lone, location)
    assert (job["status"], job["result"]["stop_reason"], job["result"]["converged"]) == ("succeeded", "time", False)
    assert job["result"]["samples"] > 0


def test_time_with_no_estimate_is_a_failure(server):
    response = server.submit({"kind": "gallery", "name": "gaussian", "n": 1000}, method="slq", max_seconds=0.001)
    assert_problem(response, 422, "time_limit", "max_seconds")


def test_workers_do_not_outlive_a_killed_server():
    with running_server() as server:
        start_endless(server)
        workers = server.workers()
        assert len(workers) == 2
        server.process.kill()
        wait_until(lambda: all(map(is_gone, workers)), seconds=20)


def test_a_seed_repeats_whatever_the_workers_and_load(lone):
    cases = [
        (matern(400, 0.01), "slq", 200),
        (matern(1500, 1.0), "slq", 32),
        (grid(400, 0.5), "chebyshev", 48),
        (np.random.default_rng(0).standard_normal((12, 12)), "inverse_sphere", 3000),
        ({"kind": "gallery", "name": "contraction", "n": 30}, "power_series", 9000),
    ]

    def traces(server, seed):
        stored = [(spec if isinstance(spec, dict) else server.upload(spec), *rest) for spec, *rest in cases]
        return [server.result(spec, method=m, samples=count, seed=seed)["sample_trace"] for spec, m, count in stored]

    alone = traces(lone, 1)
    with running_server() as loaded:
        start_endless(loaded, 300)
        assert traces(loaded, 1) == alone
    assert all(one != other for one, other in zip(traces(lone, 2), alone, strict=True))
