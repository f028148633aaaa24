import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.support.problems import assert_problem
from tests.support.server import file_of, running_server


def test_an_upload_can_be_listed_shown_and_deleted(server):
    response = server.post("/v1/matrices", content=file_of(np.diag([2.0, 9.5, 1])), params={"filename": "<a>.npy"})
    record = response.json()
    assert (response.status_code, record["shape"], record["nnz"], record["filename"]) == (201, [3, 3], 3, "<a>.npy")
    path = f"/v1/matrices/{record['id']}"
    assert server.get(path).json() == record == server.get("/v1/matrices").json()["items"][0]
    assert server.delete(path).status_code == 204
    for response in (server.get(path), server.delete(path), server.submit({"kind": "stored", "id": record["id"]})):
        assert_problem(response, 404, "not_found")


def test_the_same_bytes_give_the_same_id_even_at_once(server):
    matrix = np.random.default_rng(5).standard_normal((500, 500))
    with ThreadPoolExecutor(4) as clients:
        assert len({stored["id"] for stored in clients.map(server.upload, [matrix] * 4)}) == 1
    assert server.upload(matrix) != server.upload(matrix.T.copy())


def test_an_array_that_is_not_square_is_kept_but_has_no_determinant(server):
    assert_problem(server.submit(server.upload(np.ones((2, 3)))), 422, "not_square", "2 × 3")


def test_an_unknown_reading_option_is_refused(server):
    assert_problem(server.post("/v1/matrices?formt=npy", content=b"x"), 422, "invalid_request", "formt")


def test_uploads_outlast_a_restart_and_a_release(tmp_path):
    """`format_1` must never be regenerated."""
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "matrices" / "local")
    with running_server(tmp_path, workers=1) as server:
        server.upload(np.diag([3.0, 7]), filename="new.npy")
    with running_server(tmp_path, workers=1) as server:
        stored = {
            item["filename"]: {"kind": "stored", "id": item["id"]}
            for item in server.get("/v1/matrices").json()["items"]
        }
        assert server.result(stored["new.npy"])["determinant"] == pytest.approx(21)
        assert server.result(stored["sparse.mtx"])["determinant"] == pytest.approx(5)
        assert server.result(stored["two.npz"] | {"name": "real"})["determinant"] == pytest.approx(-2)
        assert server.result(stored["two.npz"] | {"name": "complex"})["phase"] == pytest.approx(np.pi / 2)
