import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.problems import assert_problem
from tests.support.server import ENDLESS, running_server, wait_until


@pytest.fixture(scope="module")
def server():
    with running_server(workers=1) as server:
        yield server


def test_cancelling_keeps_the_estimate_and_frees_the_worker(server):
    path = server.start_endless()
    queued = server.start(**ENDLESS)
    never_ran, job = (server.post(f"{each}/cancel").json() for each in (queued, path))
    assert (never_ran["status"], never_ran["result"]) == ("cancelled", None)
    assert (job["status"], job["result"]["stop_reason"], job["result"]["converged"]) == (
        "cancelled",
        "cancelled",
        False,
    )
    assert job["result"]["interval"]["low"] < job["result"]["log_abs_det"]
    assert server.get(path).json() == job == server.post(f"{path}/cancel").json()
    wait_until(lambda: not server.busy_workers(), 20)
    assert "detserve_worker_restarts 0.0" in server.get("/metrics").text


def test_cancelling_ends_a_worker_that_does_not_listen(server):
    path = server.start_endless()
    (worker,) = server.busy_workers()
    worker.suspend()
    assert server.post(f"{path}/cancel").json()["status"] == "cancelled"
    wait_until(lambda: not worker.is_running(), 20)


def test_a_waiting_request_hears_of_its_cancellation(server):
    with ThreadPoolExecutor(1) as client:
        waiting = client.submit(server.submit, **ENDLESS)
        (job,) = wait_until(lambda: server.get("/v1/jobs?status=running").json()["items"])
        server.post(f"/v1/jobs/{job['id']}/cancel")
        assert (waiting.result().status_code, waiting.result().json()["status"]) == (200, "cancelled")


def test_a_finished_job_cannot_be_cancelled_and_any_can_be_deleted(server):
    done, running = server.submit([[2]]).headers["location"], server.start_endless()
    assert server.post(f"{done}/cancel").json()["status"] == "succeeded"
    for path in (done, running):
        assert server.delete(path).status_code == 204
        for response in (
            server.get(path),
            server.delete(path),
            server.post(f"{path}/cancel"),
            server.get(f"{path}/events"),
        ):
            assert_problem(response, 404, "not_found")
    wait_until(lambda: not server.busy_workers(), 20)


def test_pages_hold_each_job_once_while_others_arrive(server):
    made = [server.submit([[at + 1]]).json()["id"] for at in range(7)]
    seen, query = [], {"limit": 3}
    while query.get("cursor", True):
        page = server.get("/v1/jobs", params=query).json()
        seen, query["cursor"] = seen + [job["id"] for job in page["items"]], page["next_cursor"]
        server.submit([[1]])
    assert seen[:7] == made[::-1]
    assert len(seen) == len(set(seen))
    for query in ("limit=0", "cursor=x", "status=done", "limt=3"):
        assert_problem(server.get(f"/v1/jobs?{query}"), 422, "invalid_request", query.partition("=")[0])


@pytest.mark.parametrize("n", [2, 80], ids=["small body", "large body"])
def test_an_idempotency_key_gives_one_job_even_at_once(server, n):
    matrix, key = np.eye(n) / 3, {"Idempotency-Key": f"order {n}"}
    with ThreadPoolExecutor(6) as clients:
        jobs = list(clients.map(lambda _: server.submit(matrix, headers=key).json(), range(6)))
    assert all(job == jobs[0] and job["status"] == "succeeded" for job in jobs)
    for other in (server.submit(2 * matrix, headers=key), server.submit(matrix, "traces", headers=key)):
        assert_problem(other, 422, "invalid_request", "Idempotency-Key")
    wait_until(lambda: not list(server.data_dir.glob("jobs/*.body")))


def test_events_narrow_and_end_with_the_job(server):
    path = server.start(**ENDLESS, max_seconds=2)
    with server.stream("GET", f"{path}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        lines = [line.partition(": ")[2] for line in stream.iter_lines() if line]
    names, jobs = lines[::2], list(map(json.loads, lines[1::2]))
    assert names == ["progress"] * (len(names) - 1) + ["done"]
    counts = [job["result"]["samples"] for job in jobs if job["result"]]
    assert counts == sorted(counts)
    assert counts[0] < counts[-1]
    assert jobs[-1] == server.get(path).json()
    assert server.get(f"{path}/events").text.count("event: ") == 1


@pytest.mark.parametrize("padding", [0, 600_000], ids=["small body", "large body"])
def test_a_matrix_cannot_be_deleted_from_under_a_job(server, padding):
    stored, blocker = server.upload(np.eye(3) * (2 + padding)), server.start_endless()
    body = " " * padding + json.dumps(
        ENDLESS | {"matrix": {"kind": "kronecker", "factors": [stored, ENDLESS["matrix"]]}}
    )
    path = server.post("/v1/determinants", content=body, headers={"Prefer": "respond-async"}).headers["location"]
    assert_problem(server.delete(f"/v1/matrices/{stored['id']}"), 409, "in_use", path.rpartition("/")[2])
    for each in (path, blocker):
        server.post(f"{each}/cancel")
    assert server.delete(f"/v1/matrices/{stored['id']}").status_code == 204


def test_a_large_result_is_kept_whole_and_goes_with_its_job(server):
    response = server.submit(np.eye(3) + 0.1, method="slq", samples=50_000, trace_points=50_000)
    assert server.get(response.headers["location"]).content == response.content
    assert list(server.data_dir.glob("jobs/*.result"))
    server.delete(response.headers["location"])
    assert not list(server.data_dir.glob("jobs/*.result"))


def test_finished_jobs_expire_and_unfinished_ones_do_not():
    with running_server(workers=1, job_retention_seconds=1) as server:
        running, done = server.start_endless(), server.submit([[1]]).headers["location"]
        wait_until(lambda: server.get(done).status_code == 404)
        time.sleep(0.5)
        assert server.get(running).json()["status"] == "running"


def test_a_keys_oldest_jobs_go_first_when_its_share_is_full(tmp_path):
    with running_server(tmp_path, workers=1) as server:
        paths = [server.submit([[1]]).headers["location"] for _ in range(30)]
    with running_server(tmp_path, workers=1, finished_job_bytes=10_000) as server:
        wait_until(lambda: server.get(paths[0]).status_code == 404)
        statuses = [server.get(path).status_code for path in paths]
    assert statuses == sorted(statuses, reverse=True)
    assert 5 < statuses.count(200) < 15
