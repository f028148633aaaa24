import gzip
import io
import subprocess

import numpy as np
import psutil
import pytest
import scipy.io

from app.machine import usable_cores, usable_memory
from app.settings import Settings
from tests.support.problems import assert_problem
from tests.support.server import COMMAND, ENDLESS, environment, file_of, running_server, wait_until


@pytest.fixture(scope="module")
def server():
    limits = {"max_json_bytes": 100_000, "max_upload_bytes": 100_000, "max_decompressed_bytes": 200_000}
    with running_server(
        workers=1, max_queued=1, job_memory_bytes=2**26, storage_quota_bytes=200_000, **limits
    ) as server:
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
    running, waiting = server.start_endless(), server.start(**ENDLESS)
    for refused in (server.submit([[1]]), server.post("/v1/matrices", content=b"1")):
        assert_problem(refused, 429, "overloaded")
        assert int(refused.headers["retry-after"]) > 0
    for path in (running, waiting):
        server.delete(path)
    assert server.result([[1]])["sign"] == 1


def test_the_quota_refuses_new_uploads_and_drops_none(server):
    first, second = (server.upload(scale * np.eye(100)) for scale in (1, 2))
    assert_problem(server.post("/v1/matrices", content=file_of(3 * np.eye(100))), 413, "quota_exceeded", "Delete")
    assert server.upload(np.eye(100)) == first
    limits, items = server.get("/v1/limits").json(), server.get("/v1/matrices").json()["items"]
    assert (
        160_000 < limits["storage_used_bytes"] == sum(item["bytes"] for item in items) <= limits["storage_quota_bytes"]
    )
    assert len(list(server.data_dir.glob("matrices/*/*"))) == 2
    server.delete(f"/v1/matrices/{second['id']}")
    assert server.result(server.upload(3 * np.eye(100)))["log_abs_det"] == pytest.approx(100 * np.log(3))


def test_every_limit_among_the_settings_is_listed(server):
    limits = server.get("/v1/limits").json()
    assert {name for name in Settings.model_fields if name.startswith("max_")} < set(limits)
    assert (limits["max_json_bytes"], limits["max_queued"], limits["job_memory_bytes"]) == (100_000, 1, 2**26)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box",
            "pod/memory.max": "1048576",
            "pod/box/memory.max": "max",
            "pod/box/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
            "memory/memory.limit_in_bytes": "1048576",
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limits_are_respected(tmp_path, files):
    assert usable_memory(tmp_path) == psutil.virtual_memory().total
    for name, text in files.items():
        path = tmp_path / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert (usable_memory(tmp_path), usable_cores(tmp_path)) == (2**20, 1)


def test_a_bad_setting_is_named(tmp_path):
    run = subprocess.run([COMMAND, "serve"], env=environment(tmp_path, workers="many"), capture_output=True, text=True)
    assert run.returncode == 2
    assert run.stderr.startswith("DETSERVE_WORKERS")
