from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.storage.blobs import Bucket
from tests.support.families import grid, log_det
from tests.support.problems import assert_problem
from tests.support.server import ENDLESS, running_server, wait_until


@pytest.fixture(scope="module")
def pair(stores):
    with running_server(workers=1, **stores) as first, running_server(workers=1, **stores) as second:
        yield first, second


def test_an_upload_to_one_replica_serves_the_other_until_it_is_deleted(pair, stores):
    first, second = pair
    stored = first.upload(grid(20, 1))
    assert second.upload(grid(20, 1)) == stored
    assert second.result(stored)["log_abs_det"] == pytest.approx(log_det(grid(20, 1)))
    assert [item["id"] for item in second.get("/v1/matrices").json()["items"]] == [stored["id"]]
    assert first.delete(f"/v1/matrices/{stored['id']}").status_code == 204
    assert_problem(second.submit(stored), 404, "not_found")
    assert Bucket(stores["storage_url"]).keys("matrices") == []


def test_large_bodies_and_results_pass_between_replicas(pair, stores):
    first, second = pair
    response = first.submit(np.eye(80) + 0.01, method="slq", samples=30_000, trace_points=30_000)
    assert second.get(response.headers["location"]).content == response.content
    second.delete(response.headers["location"])
    wait_until(lambda: Bucket(stores["storage_url"]).keys("jobs") == [])


def test_an_idle_replica_takes_the_others_queue_and_either_can_cancel(pair):
    first, second = pair
    paths = [first.start_endless(600) for _ in range(2)]
    assert [len(server.busy_workers()) for server in pair] == [1, 1]
    for path in paths:
        wait_until(lambda: second.get(path).json()["result"])  # noqa: B023
        assert second.post(f"{path}/cancel").json()["result"]["stop_reason"] == "cancelled"
    wait_until(lambda: not first.busy_workers() and not second.busy_workers(), 20)
    assert [first.get(path).json()["status"] for path in paths] == ["cancelled"] * 2


def test_waiting_and_events_follow_a_job_on_either_replica(pair):
    path = pair[0].start(**ENDLESS, max_seconds=1.5)
    assert "event: done" in pair[1].get(f"{path}/events").text
    assert pair[0].finished(path) == pair[1].finished(path)


def test_an_idempotency_key_holds_across_replicas(pair):
    with ThreadPoolExecutor(8) as clients:
        jobs = list(
            clients.map(lambda server: server.submit([[7]], headers={"Idempotency-Key": "one"}).json(), pair * 4)
        )
    assert len({job["id"] for job in jobs}) == 1
    assert {job["status"] for job in jobs} == {"succeeded"}


def test_a_dead_replicas_job_is_finished_by_another(engines):
    settings = {"workers": 1, "database_url": engines[0](), "storage_url": engines[1]()}
    with running_server(**settings) as doomed:
        path = doomed.start_endless(3)
        doomed.process.kill()
    with running_server(**settings) as survivor:
        assert survivor.finished(path)["status"] == "succeeded"
