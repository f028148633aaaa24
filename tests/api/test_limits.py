import gzip
import io
import subprocess

import numpy as np
import pytest
import scipy.io

from tests.support.problems import assert_problem
from tests.support.server import COMMAND, environment, running_server, wait_until


@pytest.fixture(scope="module")
def server():
    limits = {"max_json_bytes": 100_000, "max_upload_bytes": 100_000, "max_decompressed_bytes": 200_000}
    with running_server(workers=1, max_queued=1, job_memory_bytes=2**26, finished_job_bytes=10_000, **limits) as server:
        yield server


@pytest.mark.parametrize("route", ["/v1/determinants", "/v1/matrices"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_its_limit_is_refused_and_leaves_nothing(server, route, chunked):
    body = b" " * 100_001
    assert_problem(server.post(route, content=iter([body]) if chunked else body), 413, "too_large", "100000 bytes")
    wait_until(lambda: not list((server.data_dir / "scratch").iterdir()))


def test_decompression_is_limited(server):
    archive, matlab = io.BytesIO(), io.BytesIO()
    scipy.io.savemat(matlab, {"A": np.zeros((200, 200))}, do_compression=True)
    np.savez_compressed(archive, np.zeros((200, 200)))
    for packed in (gzip.compress(b"%%MatrixMarket" + b" " * 10**6), archive.getvalue(), matlab.getvalue()):
        assert_problem(server.post("/v1/matrices", content=packed), 413, "too_large", "decompresses")


def test_claimed_sizes_are_refused_before_allocating(server):
    assert_problem(server.submit({"kind": "gallery", "name": "gaussian", "n": 10**6}), 413, "too_large", "GiB")
    assert_problem(
        server.submit({"kind": "sparse", "n": 10**8, "rows": [], "cols": [], "values": []}), 413, "too_large"
    )
    huge = b"%%MatrixMarket matrix coordinate real general\n99999999999 99999999999 1\n1 1 1\n"
    assert_problem(server.post("/v1/matrices", content=huge), 413, "too_large")


def test_a_full_queue_says_when_to_retry(server):
    slow = {"method": "slq", "atol": 1e-9, "max_seconds": 1, "headers": {"Prefer": "respond-async"}}
    matrix = {"kind": "gallery", "name": "wishart", "n": 50}
    responses = [server.submit(matrix, **slow) for _ in range(3)]
    assert_problem(responses[2], 429, "overloaded")
    assert int(responses[2].headers["retry-after"]) > 0
    assert server.get(responses[1].headers["location"], headers={"Prefer": "wait=60"}).json()["status"] == "succeeded"


def test_the_oldest_finished_jobs_make_room(server):
    locations = [server.submit([[1]]).headers["location"] for _ in range(12)]
    assert [server.get(location).status_code for location in (locations[0], locations[-1])] == [404, 200]


def test_a_bad_setting_is_named(tmp_path):
    run = subprocess.run([COMMAND, "serve"], env=environment(tmp_path, workers="many"), capture_output=True, text=True)
    assert run.returncode == 2
    assert run.stderr.startswith("DETSERVE_WORKERS")
