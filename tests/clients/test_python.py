import asyncio
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import detserve_client
import httpx
import numpy as np
import pytest
from detserve_client import AsyncDetserve, Client, Detserve, DetserveError
from detserve_client.api.jobs import estimate_determinant, get_job, plot_job
from detserve_client.models import Affine, DeterminantRequest, Gallery, Problem, Slq

from tests.support.families import grid, log_det, near_identity
from tests.support.server import ENDLESS, free_port, running_server, start_server, wait_until


@pytest.fixture(scope="module")
def server():
    with running_server(workers=1, max_queued=0) as server:
        yield server


@pytest.fixture
def client(server):
    with Detserve(str(server.base_url)) as client:
        yield client


def uploads(server):
    return [item["id"] for item in server.get("/v1/matrices").json()["items"]]


def latest(server):
    return server.get("/v1/jobs?limit=1").json()["items"][0]


def test_the_generated_functions_round_trip_nested_models_and_typed_errors(server):
    client = Client(str(server.base_url))
    matrix = Affine(kind="affine", matrix=Gallery(kind="gallery", name="tridiagonal", n=9), scale=2.0)
    job = estimate_determinant.sync(
        client=client, body=DeterminantRequest(matrix=matrix, method=Slq(name="slq"), atol=0.1, confidence=0.9999)
    )
    assert job.result.interval.low < np.log(10 * 2**9) < job.result.interval.high
    assert get_job.sync(job.id, client=client) == job
    assert "<svg" in plot_job.sync(job.id, client=client)
    problem = estimate_determinant.sync(client=client, body=DeterminantRequest(matrix=[[1, 2]]))
    assert (type(problem), problem.code) == (Problem, "not_square")


@pytest.mark.parametrize(
    "matrix",
    [near_identity(3, 0.5), near_identity(300, 0.5).T, near_identity(4, 0.5, dtype=complex), grid(9, 1).todia()],
    ids=["small", "large", "complex", "sparse"],
)
def test_one_line_takes_any_array_and_leaves_no_upload(server, matrix):
    assert detserve_client.determinant(matrix, url=str(server.base_url)).log_abs_det == pytest.approx(log_det(matrix))
    assert uploads(server) == []


def test_paths_and_arrays_serve_inside_other_kinds_and_a_users_upload_is_left_alone(server, client, tmp_path):
    (path := tmp_path / "matrix.csv").write_text("2,1\n1,3\n")
    kept = client.upload(path)
    assert [client.determinant(each).determinant for each in (path, str(path), kept)] == pytest.approx([5] * 3)
    assert uploads(server) == [kept["id"]]
    server.delete(f"/v1/matrices/{kept['id']}")
    assert client.curve({"kind": "affine", "matrix": path, "scale": np.float32(2)}, shift=np.arange(600.0)).log_abs_det[
        1
    ] == pytest.approx(np.log(31))
    assert client.batch([np.eye(2), 2 * np.eye(30)]).log_abs_det == pytest.approx([0, 30 * np.log(2)])
    assert client.traces(np.eye(3), powers=np.array([1, 2])).trace == [3, 3]


def test_errors_are_readable(server, client):
    with pytest.raises(DetserveError, match=r"shape 40 × 30.*\(not_square\)"):
        client.determinant(np.ones((40, 30)))
    with pytest.raises(DetserveError, match="atoll: unknown field"):
        client.determinant([[1]], atoll=1)
    with pytest.raises(FileNotFoundError):
        client.determinant({"kind": "kronecker", "factors": [np.eye(40), Path("absent.npy")]})
    assert uploads(server) == []
    with pytest.raises(DetserveError, match="unreachable"):
        Detserve(f"http://127.0.0.1:{free_port()}", patience=0.3).determinant([[1]])


def test_a_server_that_never_answered_is_soon_given_up_but_one_that_restarts_is_waited_for(tmp_path):
    port = free_port()
    with Detserve(f"http://127.0.0.1:{port}") as client, ThreadPoolExecutor(1) as caller:
        with pytest.raises(DetserveError, match=f"127.0.0.1:{port} cannot be reached"):
            client.determinant([[1]])
        first = start_server(tmp_path, tmp_path / "data", port, workers=1)
        answer = caller.submit(client.determinant, **ENDLESS, max_seconds=3)
        wait_until(lambda: first.get("/v1/jobs?status=running").json()["items"])
        first.stop()
        time.sleep(3)
        second = start_server(tmp_path, tmp_path / "data", port, workers=1)
        try:
            assert answer.result().stop_reason == "time"
            assert len(second.get("/v1/jobs").json()["items"]) == 1
        finally:
            second.stop()


def test_a_busy_server_is_retried_no_sooner_than_it_asks(server, client, monkeypatch):
    blocker, pauses = server.start_endless(), []

    def sleep(seconds):
        pauses.append(seconds)
        server.post(f"{blocker}/cancel")

    monkeypatch.setattr("detserve_client.wire.carriers.time.sleep", sleep)
    assert client.determinant([[2]]).determinant == 2
    assert pauses == [1]


def test_a_lost_answer_does_not_make_a_second_job(server, client):
    before, lost = latest(server), []

    def lose_the_first(response):
        if not lost:
            lost.append(response)
            raise httpx.ReadError("lost", request=response.request)

    client.client.get_httpx_client().event_hooks["response"] = [lose_the_first]
    assert client.determinant([[2]]).determinant == 2
    assert server.get("/v1/jobs?limit=2").json()["items"][1] == before


def test_ctrl_c_cancels_the_job_and_its_progress_was_shown(server):
    call = f"determinant(numpy.diag(range(1, 91)) + 0.5, method='slq', atol=1e-9, url='{server.base_url}')"
    code = f"import numpy; from detserve_client import determinant; {call}"
    environment = {"PYTHONPATH": str(Path(detserve_client.__file__).parents[1]), "FORCE_COLOR": "1", "TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert "±" in iter(lambda: process.stderr.read(1), "")
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.stderr.read()
    assert (latest(server)["status"], uploads(server)) == ("cancelled", [])


def test_the_async_client_answers_and_cancels(server, tmp_path):
    np.save(path := tmp_path / "a.npy", 2 * np.eye(3))

    async def use():
        async with AsyncDetserve(str(server.base_url)) as client:
            assert (await client.determinant(path)).determinant == pytest.approx(8)
            task = asyncio.create_task(client.determinant(**ENDLESS))
            await asyncio.to_thread(wait_until, lambda: latest(server)["status"] == "running")
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(use())
    assert latest(server)["status"] == "cancelled"
