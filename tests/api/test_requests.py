import json
import math

import numpy as np
import pytest

from tests.support.problems import assert_problem

SPARSE = {"kind": "sparse", "n": 2, "rows": [0, 1], "cols": [0, 1], "values": [1, 2]}


def test_plain_curl_gets_a_finished_job(server):
    form = {"content-type": "application/x-www-form-urlencoded"}
    response = server.post("/v1/determinants", content='{"matrix": [[2, 1], [1, 3]]}', headers=form)
    job = response.json()
    assert (response.status_code, job["status"], job["kind"], job["error"]) == (200, "succeeded", "determinant", None)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    result = job["result"]
    assert result["log_abs_det"] == pytest.approx(math.log(5))
    assert result["determinant"] == pytest.approx(5)
    assert (result["sign"], result["phase"], result["method"], result["stop_reason"]) == (1, None, "exact", "exact")
    assert (result["standard_error"], result["sample_trace"], result["converged"]) == (0, None, True)
    assert 0 <= result["seed"] < 2**53
    assert server.get(f"/v1/jobs/{job['id']}").json() == job


def test_a_byte_order_mark_is_ignored(server):
    response = server.post("/v1/determinants", content='{"matrix": [[7]], "seed": null}'.encode("utf-8-sig"))
    assert response.json()["result"]["determinant"] == pytest.approx(7)


@pytest.mark.parametrize(
    ("matrix", "code", "mention"),
    [
        ("[[1, 2], [3]]", "invalid_request", "row 1 has length 1"),
        ("[[1, 2, 3], [4, 5, 6]]", "not_square", "2 × 3"),
        ("[]", "invalid_request", "empty"),
        ("[[]]", "invalid_request", "empty"),
        ("[1, 2]", "invalid_request", "row 0 is not a list"),
        ("[[[1]]]", "invalid_request", "row 0, column 0 is a list"),
        ("[[1, true], [0, 1]]", "invalid_request", "row 0, column 1 is a boolean"),
        ('[[1, 0], ["2", 1]]', "invalid_request", "row 1, column 0 is a string"),
        ("5", "invalid_request", "matrix: expected a list of rows"),
        *[
            (f"[[4, 1, 0], [1, 3, 1], [{entry}, 1, 5]]", "not_finite", "row 2, column 0")
            for entry in ("NaN", '"NaN"', "Infinity", "-Infinity", "null", "1e999", "9" * 400)
        ],
    ],
)
def test_a_bad_matrix_is_refused_with_its_place(server, matrix, code, mention):
    assert_problem(server.post("/v1/determinants", content=f'{{"matrix": {matrix}}}'), 422, code, mention)


@pytest.mark.parametrize(
    ("fields", "mention"),
    [
        ({"atoll": 1}, "atoll: unknown field"),
        ({"x" * 5000: 1}, "unknown field"),
        ({"atol": "1"}, "atol"),
        ({"atol": -1}, "atol"),
        ({"atol": 0}, "above 0"),
        ({"samples": True}, "samples"),
        ({"samples": 0}, "samples"),
        ({"samples": 5, "rtol": 0.1}, "not both"),
        ({"confidence": 1}, "confidence"),
        ({"seed": -1}, "seed"),
        ({"max_seconds": 3601}, "at most 3600"),
        ({"trace_points": 10**6 + 1}, "at most 1000000"),
        ({"method": "lu" * 2000}, "'slq'"),
        ({"method": {"steps": 3}}, "method: the field 'name'"),
        ({"method": {"name": "slq", "terms": 3}}, "method.terms: unknown field"),
        ({"method": {"name": "slq", "steps": 0}}, 'method.steps: expected "auto"'),
        ({"method": {"name": "slq", "steps": True}}, "method.steps"),
        ({"method": {"name": "importance", "q": {"family": "gaussian", "df": 3}}}, "method.q: df belongs"),
        ({"matrix": {"kind": "banded"}}, "unknown kind 'banded'"),
        ({"matrix": {"kind": "dense"}}, "matrix.values"),
        ({"matrix": {"kind": "dense", "values": [[1]], "imag": [[1, 2]]}}, "imag has shape"),
        ({"matrix": {"kind": "affine", "matrix": [[1], [True]]}}, "matrix.matrix: row 1, column 0"),
        ({"matrix": SPARSE | {"cols": [0, 2]}}, "cols[1] is 2, out of range"),
        ({"matrix": SPARSE | {"rows": [-1, 1]}}, "rows[0] is -1, out of range"),
        ({"matrix": SPARSE | {"rows": [0, 0.5]}}, "matrix.rows: entry 1"),
        ({"matrix": SPARSE | {"values": [1]}}, "rows has 2 entries"),
        ({"matrix": SPARSE | {"n": 10**12}}, "matrix.n"),
    ],
)
def test_a_bad_field_is_named(server, fields, mention):
    assert_problem(server.post("/v1/determinants", json={"matrix": [[1]]} | fields), 422, "invalid_request", mention)


@pytest.mark.parametrize("body", [b"", b'{"matrix": [[1', b"\xff\xfe", b"[[1]]", b"[" * 5000, b'{"\\ud800": 1}'])
def test_a_body_that_is_no_json_object_is_refused(server, body):
    assert_problem(server.post("/v1/determinants", content=body), 422, "invalid_request", "JSON")


def test_a_large_body_is_read_and_checked_in_a_worker(server):
    matrix = np.random.default_rng(0).standard_normal((300, 300))
    assert server.result(matrix)["log_abs_det"] == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-9)
    matrix[250:] = np.nan
    response = server.post("/v1/determinants", content=json.dumps({"matrix": matrix.tolist()}))
    assert_problem(response, 422, "not_finite", "row 250, column 0")


def test_what_does_not_exist_is_a_problem_too(server):
    assert_problem(server.get("/v1/jobs/nope"), 404, "not_found", "'nope'")
    assert_problem(server.submit({"kind": "stored", "id": "../../x"}), 404, "not_found")
    assert_problem(server.submit({"kind": "stored", "id": "0" * 32}), 404, "not_found", "0" * 32)
    assert_problem(server.get("/v2"), 404, "not_found")
    assert_problem(server.get("/v1/determinants"), 405, "method_not_allowed")


def test_an_asynchronous_job_is_followed_by_its_location(server):
    response = server.submit([[2, 0], [0, 4]], headers={"Prefer": "respond-async"})
    assert (response.status_code, response.json()["result"]) == (202, None)
    job = server.get(response.headers["location"], headers={"Prefer": "wait=60"}).json()
    assert job["result"]["determinant"] == pytest.approx(8)


def test_a_failed_job_keeps_its_problem(server):
    location = server.submit([[3]], method="power_series", headers={"Prefer": "respond-async"}).headers["location"]
    job = server.get(location, headers={"Prefer": "wait=60"}).json()
    assert (job["status"], job["result"], job["error"]["code"]) == ("failed", None, "series_diverges")
