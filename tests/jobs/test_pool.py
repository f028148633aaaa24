import numpy as np
import pytest

from tests.support.families import grid, matern
from tests.support.problems import assert_problem
from tests.support.server import running_server, wait_until
from tests.support.specs import ratio


@pytest.fixture(scope="module")
def lone():
    with running_server(workers=1) as server:
        yield server


def test_a_killed_workers_job_is_retried_once_and_others_go_on():
    with running_server() as server:
        poisoned = server.start_endless()
        (victim,) = server.busy_workers()
        bystander = server.start_endless(600)
        (other,) = set(server.busy_workers()) - {victim}
        first_start = server.get(poisoned).json()["started_at"]
        victim.kill()
        wait_until(lambda: (job := server.get(poisoned).json())["result"] and job["started_at"] != first_start)
        wait_until(lambda: "detserve_workers_ready 3.0" in server.get("/metrics").text)
        (victim,) = wait_until(lambda: len(busy := set(server.busy_workers()) - {other}) == 1 and busy)
        victim.kill()
        failed = server.finished(poisoned)
        assert (failed["status"], failed["error"]["code"], failed["result"]) == ("failed", "worker_crashed", None)
        assert server.get(bystander).json()["status"] == "running"
        assert server.result([[3]])["determinant"] == pytest.approx(3)


def test_the_death_of_every_idle_worker_costs_nothing(lone):
    for worker in lone.workers():
        worker.kill()
    wait_until(lambda: lone.get("/readyz").status_code == 503)
    assert lone.result([[3]])["determinant"] == pytest.approx(3)
    wait_until(lambda: "detserve_workers_ready 2.0" in lone.get("/metrics").text)


def test_a_stuck_worker_is_killed_and_the_estimate_so_far_kept(lone):
    path = lone.start_endless(seconds=3)
    lone.busy_workers()[0].suspend()
    job = lone.finished(path)
    assert (job["status"], job["result"]["stop_reason"], job["result"]["converged"]) == ("succeeded", "time", False)
    assert job["result"]["samples"] > 0


def test_a_job_that_outgrows_its_estimate_is_stopped_alone():
    """Each of its 64 terms passes the check by itself."""
    matrix = {"kind": "gallery", "name": "gaussian", "n": 1600}
    for _ in range(6):
        matrix = ratio(matrix, matrix)
    with running_server(job_memory_bytes=2**26) as server:
        bystander = server.start_endless()
        assert_problem(server.submit(matrix), 413, "too_large", "outgrew")
        assert server.get(bystander).json()["status"] == "running"


def test_time_with_no_estimate_is_a_failure(server):
    response = server.submit({"kind": "gallery", "name": "gaussian", "n": 1000}, method="slq", max_seconds=0.001)
    assert_problem(response, 422, "time_limit", "max_seconds")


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
        loaded.start_endless(300)
        assert traces(loaded, 1) == alone
    assert all(one != other for one, other in zip(traces(lone, 2), alone, strict=True))
