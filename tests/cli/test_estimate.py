import json
import os
import signal
import subprocess

import numpy as np
import pytest
import scipy.io

from tests.support.families import grid, log_det
from tests.support.server import COMMAND, free_port, running_server, wait_until


@pytest.fixture(params=["on its own", "against a server"])
def command(request, server, tmp_path):
    scipy.io.mmwrite(tmp_path / "grid.mtx", grid(12, 0.1))
    (tmp_path / "ring.txt").write_text("a b\nb c\nc d\nd a\na c\n")
    (tmp_path / "wide.csv").write_text("1.5,2,3\n4,5,6\n")
    return [COMMAND, "estimate", *(["--url", str(server.base_url)] if request.param != "on its own" else [])]


def run(command, folder, *arguments):
    return subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True, timeout=120)


def test_an_answer_as_text_as_json_and_as_a_picture(command, tmp_path):
    trees = run(command, tmp_path, "ring.txt", "--format", "edges", "--no-header", "--laplacian")
    assert (trees.returncode, trees.stdout.splitlines()[1:3]) == (0, ["sign: positive", "det: 8"])
    sampled = run(
        command,
        tmp_path,
        "grid.mtx",
        "--method",
        '{"name": "slq"}',
        "--atol",
        "0.2",
        "--confidence",
        "0.9999",
        "--json",
        "--plot",
        "a.png",
    )
    assert sampled.returncode == 0
    assert json.loads(sampled.stdout)["log_abs_det"] == pytest.approx(log_det(grid(12, 0.1)), abs=0.2)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_exit_codes_tell_refusals_from_short_answers(command, tmp_path):
    refused = run(command, tmp_path, "wide.csv")
    assert (refused.returncode, refused.stdout, "2 × 3" in refused.stderr) == (1, "", True)
    assert run(command, tmp_path, "absent.mtx").returncode == 2
    short = run(command, tmp_path, "grid.mtx", "--method", "slq", "--atol", "1e-9", "--max-seconds", "0.5")
    assert (short.returncode, "max_seconds ran out" in short.stdout) == (3, True)


def test_the_interval_shows_as_it_narrows_and_ctrl_c_prints_it(command, server, tmp_path):
    before = server.get("/v1/matrices").json()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    arguments = [*command, "grid.mtx", "--method", "slq", "--atol", "1e-9", "--json"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}, **pipes
    ) as process:
        assert "±" in iter(lambda: process.stderr.read(1), "")
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["stop_reason"]) == (130, "cancelled")
    assert server.get("/v1/matrices").json() == before


def test_an_absent_server_is_named_as_the_cause(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2))
    failed = run([COMMAND, "estimate"], tmp_path, "a.npy", "--url", f"http://127.0.0.1:{free_port()}")
    assert (failed.returncode, "cannot be reached" in failed.stderr) == (1, True)
    failed = run([COMMAND, "estimate"], tmp_path, "a.npy", "--url", f"localhost:{free_port()}")
    assert (failed.returncode, "must begin with http://" in failed.stderr) == (1, True)


def test_a_busy_server_is_waited_for(tmp_path):
    np.save(tmp_path / "a.npy", 3 * np.eye(2))
    with running_server(workers=1, max_queued=0) as server:
        blocker = server.start_endless()
        arguments = [COMMAND, "estimate", "a.npy", "--json", "--url", str(server.base_url)]
        with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            wait_until(lambda: 'status="429"' in server.get("/metrics").text)
            server.delete(blocker)
            assert json.load(process.stdout)["determinant"] == pytest.approx(9)
