import itertools
import json
import math

import numpy as np
import pytest

from tests.support.families import log_det, near_identity
from tests.support.problems import assert_problem
from tests.support.specs import file, ratio


@pytest.mark.parametrize(("count", "n"), [(100_000, 4), (300, 1), (300, 30), (20, 80)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_stack_matches_lapack(server, count, n, dtype):
    real, imag = np.random.default_rng(0).standard_normal((2, count, n, n))
    stack = real + 1j * imag if dtype is complex else real
    result = server.batch(server.upload(stack))
    units, truths = np.linalg.slogdet(stack)
    assert ((np.array(result["low"]) <= truths) & (truths <= np.array(result["high"]))).all()
    np.testing.assert_allclose(result["log_abs_det"], truths, atol=1e-8)
    np.testing.assert_allclose(np.exp(1j * np.array(result["phase"])) if dtype is complex else result["sign"], units)
    assert (result["errors"], result["converged"], result["n"]) == ([None] * count, True, n)


def test_singular_integer_matrices_are_told_from_the_rest(server):
    stack = np.array(list(itertools.product((-3, 0, 7), repeat=9))).reshape(-1, 3, 3)
    exact = np.einsum("ki,ki->k", stack[:, 0], np.cross(stack[:, 1], stack[:, 2]))
    result = server.batch(file(stack))
    assert result["sign"] == np.sign(exact).tolist()
    assert result["log_abs_det"] == [pytest.approx(math.log(abs(value))) if value else None for value in exact]


def test_ill_scaled_and_bad_items_in_a_stack(server):
    stack = np.array(
        [[[1e300, 1e-300], [1e300, -1e-300]], [[1, 0], [1e40, 1]], [[1, np.nan], [0, 1]], np.eye(2) * 5e-324]
    )
    result = server.batch(file(stack))
    assert result["log_abs_det"] == [
        pytest.approx(math.log(2)),
        pytest.approx(0),
        None,
        pytest.approx(2 * math.log(5e-324)),
    ]
    assert "Row 0, column 1" in result["errors"][2]["detail"]


def test_a_bad_item_does_not_fail_the_rest(server):
    missing, larger = {"kind": "stored", "id": "x"}, near_identity(60, 0.5)
    items = [[[2]], [[1, 2], [3]], [[1, 2]], [[math.nan]], missing, ratio([[6]], [[-2]]), larger.tolist(), [[0]], 7]
    result = server.post("/v1/batches", content=json.dumps({"matrices": items})).json()["result"]
    codes = [error and error["code"] for error in result["errors"]]
    assert codes == [
        None,
        "invalid_request",
        "not_square",
        "not_finite",
        "not_found",
        None,
        None,
        None,
        "invalid_request",
    ]
    assert result["sign"] == [1, None, None, None, None, -1, 1, 0, None]
    assert [result["log_abs_det"][at] for at in (0, 5, 6)] == pytest.approx([math.log(2), math.log(3), log_det(larger)])


def test_sampled_items_draw_independently_and_repeatably(server):
    matrix = near_identity(10, 0.8)
    fields = {"method": "power_series", "atol": 0.05, "confidence": 0.999, "seed": 1}
    result = server.batch([matrix.tolist(), matrix.tolist(), [[5]]], **fields)
    assert all(result["low"][at] < log_det(matrix) < result["high"][at] for at in (0, 1))
    assert result["log_abs_det"][0] != result["log_abs_det"][1]
    assert (result["errors"][2]["code"], result["method"], result["stop_reason"]) == (
        "series_diverges",
        "power_series",
        "tolerance",
    )
    assert server.batch([matrix.tolist()], **fields)["log_abs_det"][0] == result["log_abs_det"][0]


def test_items_that_time_does_not_reach_say_so(server):
    result = server.batch([near_identity(10, 0.8).tolist()] * 5, method="slq", atol=1e-9, max_seconds=0.5)
    assert (result["converged"], result["stop_reason"]) == (False, "time")
    assert (result["errors"][0], result["errors"][-1]["code"]) == (None, "time_limit")


def test_a_batch_that_is_none_is_refused(server):
    for matrices in ([], 3, {"kind": "gallery", "name": "gaussian", "n": 2}):
        assert_problem(server.post("/v1/batches", json={"matrices": matrices}), 422, "invalid_request", "matrices")
    assert_problem(server.post("/v1/batches", json={"matrices": file(np.eye(2))}), 422, "not_square", "items × n × n")
