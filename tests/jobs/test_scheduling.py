from contextlib import suppress

import numpy as np
import psutil
import pytest

from tests.support.problems import assert_problem
from tests.support.server import ENDLESS, running_server, wait_until

ALICE, BOB = ({"Authorization": f"Bearer {key}"} for key in ("first-key-0123456789", "second-key-0123456789"))


@pytest.fixture(scope="module")
def shared():
    with running_server(workers=1, max_queued=20, api_keys="first-key-0123456789,second-key-0123456789") as server:
        yield server


def clear(server):
    for key in (ALICE, BOB):
        for job in server.get("/v1/jobs", headers=key).json()["items"]:
            server.delete(f"/v1/jobs/{job['id']}", headers=key)


def test_small_jobs_and_uploads_pass_long_ones(shared):
    shared.headers.update(ALICE)
    long = [shared.start_endless(600)] + [shared.start(**ENDLESS) for _ in range(10)]
    assert shared.result([[2]])["determinant"] == 2
    assert shared.result(np.eye(100))["determinant"] == 1
    assert shared.result(shared.upload(2 * np.eye(200)))["log_abs_det"] == pytest.approx(200 * np.log(2))
    assert [shared.get(path).json()["status"] for path in long] == ["running"] + ["queued"] * 10
    clear(shared)


def test_one_key_fills_neither_anothers_queue_nor_its_turn(shared):
    running = shared.start_endless(600, ALICE)
    for _ in range(20):
        shared.start(**ENDLESS, headers=ALICE)
    assert_problem(shared.submit([[1]], headers=ALICE), 429, "overloaded")
    late = shared.start(**ENDLESS, headers=BOB)
    shared.post(f"{running}/cancel", headers=ALICE)
    wait_until(lambda: shared.get(late, headers=BOB).json()["status"] == "running")
    assert not shared.get("/v1/jobs?status=running", headers=ALICE).json()["items"]
    clear(shared)


@pytest.mark.parametrize("key", [ALICE, BOB])
def test_a_job_keeps_its_turn_during_its_brief_try(shared, key):
    running = shared.start_endless(600, ALICE)
    # Suspended workers make the try last.
    for worker in (workers := shared.workers()):
        worker.suspend()
    first, second = (shared.start(**ENDLESS, headers=each) for each in (key, ALICE))
    shared.post(f"{running}/cancel", headers=ALICE)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.resume()

    def statuses():
        return [shared.get(path, headers=each).json()["status"] for path, each in ((first, key), (second, ALICE))]

    wait_until(lambda: "running" in statuses())
    found = statuses()
    clear(shared)
    assert found == ["running", "queued"]


def test_no_route_shows_or_changes_anothers_job(shared):
    key = {"Idempotency-Key": "same"}
    path = shared.start(**ENDLESS, headers=ALICE | key)
    for finished in (False, True):
        for method, suffix in (("GET", ""), ("GET", "/events"), ("POST", "/cancel"), ("DELETE", "")):
            assert_problem(shared.request(method, path + suffix, headers=BOB), 404, "not_found")
        assert shared.get("/v1/jobs", headers=BOB).json()["items"] == []
        assert (shared.get(path, headers=ALICE).json()["status"] == "cancelled") == finished
        shared.post(f"{path}/cancel", headers=ALICE)
    assert shared.submit([[1]], headers=BOB | key).headers["location"] != path
    clear(shared)


def test_jobs_that_do_not_fit_together_take_turns():
    """Each reserves 96 MB. The first keeps its share for as long as it samples."""
    large = {"kind": "gallery", "name": "contraction", "n": 2000}
    with running_server(memory_bytes=150 * 10**6) as server:
        first = server.start(large, method="power_series", atol=1e-7)
        wait_until(lambda: server.get(first).json()["result"])
        second = server.start(large, method="exact")
        assert server.result([[2]])["determinant"] == 2
        assert server.get(second, headers={"Prefer": "wait=2"}).json()["status"] == "queued"
        server.post(f"{first}/cancel")
        assert server.finished(second)["status"] == "succeeded"


def test_a_crowd_of_small_jobs_each_get_their_own_answer_or_error():
    with running_server(workers=1) as server:
        for worker in (workers := server.workers()):
            worker.suspend()
        paths = [server.start([[at]] if at % 7 else [[1, 2]]) for at in range(40)]
        server.post(f"{paths[20]}/cancel")
        workers[0].kill()
        workers[1].resume()
        jobs = [server.finished(path) for path in paths]
    assert jobs.pop(20)["status"] == "cancelled"
    answers = [job["error"]["code"] if job["error"] else round(job["result"]["determinant"]) for job in jobs]
    assert answers == [at if at % 7 else "not_square" for at in range(40) if at != 20]
