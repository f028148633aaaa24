"""The requests that express each entry of cases.json, and the checks of their answers."""

import math

import numpy as np
import scipy.sparse as sp

from tests.support.calibration import SURE, covers
from tests.support.families import grid, matern
from tests.support.problems import assert_problem
from tests.support.specs import affine, file, kronecker, laplacian, ratio, row_standardized

SAMPLERS = ("slq", "chebyshev", "sphere", "inverse_sphere", "importance")


def ring(n):
    return sp.csr_array(sp.diags_array([0.5] * 4, offsets=[1 - n, -1, 1, n - 1], shape=(n, n)))


def tridiagonal(n):
    return sp.diags_array([-0.5, 1, -0.5], offsets=[-1, 0, 1], shape=(n, n))


RECIPES = {
    "underflow-scaled-identity": lambda _: 0.002 * np.eye(200),
    "complex-phase": lambda case: {"kind": "dense", "values": case["matrix"]["re"], "imag": case["matrix"]["im"]},
    "lanczos-breakdown-identity": lambda _: 3 * np.eye(40),
    "failed-probes-not-zero": lambda _: 9e307 + 1e307 * np.eye(30),
    "slq-bias-matern": lambda _: matern(400, 1e-6),
    "same-seed-same-answer": lambda _: matern(400, 0.01),
    "size-threshold": lambda _: tridiagonal(1001),
    "scalar-multiple": lambda _: affine(np.diag([1.0, 2, 3, 4, 5]) + 0.1, scale=3),
    "sparse-must-stay-sparse": lambda _: affine(ring(80_000), scale=-0.8, shift=1),
    "series-diverges": lambda case: affine(case["matrix"], shift=1),
    "gradient-series-as-value": lambda case: affine(case["matrix"], shift=1),
    "probes-summed-not-averaged": lambda _: 1.25 * np.eye(12),
    "mtx-skew": lambda case: file(case["file_text"]),
    "sphere-n10-cond2": lambda _: np.diag(2 ** (np.arange(10) / 9)),
    "sphere-n50-cond10": lambda _: np.diag(10 ** (np.arange(50) / 49)),
    "sphere-singular": lambda _: np.diag([1.0] * 49 + [0]),
}


def check_value(server, matrix, expected, methods=SAMPLERS):
    """`auto` gives the value, and each sampling method covers it or says that it cannot."""
    truth = float(expected["logabsdet"])
    result = server.result(matrix)
    if truth == -math.inf:
        assert (result["sign"], result["log_abs_det"]) == (0, None), result
    else:
        assert abs(result["log_abs_det"] - truth) < 1e-6, result
        phase = expected.get("phase_radians")
        assert result["sign"] == expected["sign"] if phase is None else abs(result["phase"] - phase) < 1e-9, result
    for method in methods:
        response = server.submit(matrix, method=method, atol=0.1, rtol=0.02, **SURE)
        if method == "chebyshev" and truth == -math.inf and response.status_code != 200:
            assert_problem(response, 422, "method_not_applicable")
            continue
        assert response.status_code == 200, response.text
        result = response.json()["result"]
        assert covers(result, truth), result
        assert result["sign"] in (None, expected["sign"]), result


def near(value, truth, tolerance=1e-9):
    assert abs(value - truth) <= tolerance, (value, truth)


def check_case(server, case):
    name, expected = case["id"], case["expected"]
    matrix = RECIPES[name](case) if name in RECIPES else case.get("matrix")
    if "logabsdet" in expected and matrix is not None:
        # Chebyshev's degree grows with the root of the condition number, which here is 10¹⁰ or so.
        slow = name == "float32-spd-wrong-det"
        check_value(server, matrix, expected, [method for method in SAMPLERS if not slow or method != "chebyshev"])
    else:
        assert name in FURTHER, "no request expresses this case"
    FURTHER.get(name, lambda *_: None)(server, matrix, case, expected)


def _one_ulp(server, matrix, case, expected):
    assert server.result(matrix)["stop_reason"] == "singular"


def _nan(server, matrix, case, expected):
    assert_problem(server.submit(matrix), 422, "not_finite", "row 2, column 0")


def _negative_identities(server, matrix, case, expected):
    for each in expected["results"]:
        check_value(server, -0.25 * np.eye(each["n"]), each)


def _complex_ratio(server, matrix, case, expected):
    above, below = ((1 + mass) * np.eye(24) - np.exp(0.1j) * np.roll(np.eye(24), 1, axis=1) for mass in (0.02, 0.01))
    check_value(server, ratio(above, below), expected | {"logabsdet": expected["log_abs_ratio"], "sign": None}, ["slq"])


def _breakdown(server, matrix, case, expected):
    assert covers(server.result(matrix, method={"name": "slq", "steps": 30}), expected["logabsdet"])


def _same_seed(server, matrix, case, expected):
    first, second = (server.result(matrix, method="slq", samples=50, seed=1)["sample_trace"] for _ in range(2))
    assert first == second


def _smooth(server, matrix, case, expected):
    first, second = (server.result(matern(400, s), method="slq", samples=100, seed=1) for s in (0.01, 0.01001))
    near(second["log_abs_det"] - first["log_abs_det"], expected["difference"], 0.02)
    curve = server.result(matern(400, 0), "curves", shift=[0.01, 0.01001])
    near(curve["log_abs_det"][1] - curve["log_abs_det"][0], expected["difference"])
    near(curve["derivative"][0], expected["derivative_at_first"], 1e-4)


def _kronecker(server, matrix, case, expected):
    check_value(server, kronecker([[2, 1], [1, -3]], [[4, 1, 0], [1, 3, 1], [0, 1, 2]]), expected)


def _laplacian(server, adjacency, truth, pseudo=False):
    check_value(server, laplacian(adjacency, pseudo=pseudo), {"logabsdet": truth, "sign": 1})


def _components(server, matrix, case, expected):
    _laplacian(server, np.diag(np.diag(matrix)) - matrix, expected["log_pseudo_det"], pseudo=True)


def _complete_graph(server, matrix, case, expected):
    _laplacian(server, 1 - np.eye(160), expected["log_spanning_trees"])
    _laplacian(server, 1 - np.eye(160), expected["log_pseudo_det"], pseudo=True)


def _weak_bridge(server, matrix, case, expected):
    result = server.result(laplacian(file("0 1 1\n1 2 1e-20\n2 3 1\n", format="edges")))
    assert result["stop_reason"] == "singular" or covers(result, expected["log_spanning_trees"]), result


def _rho_grid(server, matrix, case, expected):
    weights = row_standardized(4 * sp.eye_array(400) - grid(20, 0))
    curve = server.result(weights, "curves", rho=[*expected["rho"], 1])
    assert curve["sign"] == [*expected["sign"], 0], curve
    for value, truth in zip(curve["log_abs_det"], expected["logabsdet"], strict=False):
        near(value, truth)


def _diverges(server, matrix, case, expected):
    assert_problem(server.submit(matrix, method="power_series"), 422, "series_diverges", "1.25")


def _series(server, matrix, case, expected):
    check_value(server, matrix, expected, ["power_series"])


def _averaged(server, matrix, case, expected):
    for samples in (1, 4, 64):
        result = server.result(matrix, method="power_series", samples=samples)
        near(result["log_abs_det"], expected["logabsdet"])
        assert (result["standard_error"] is None) == (samples == 1), result


def _unknown_id(server, matrix, case, expected):
    assert_problem(server.submit(file(case["file_text"])), 422, "unreadable_file", "Line 5", "977")
    mended = affine(file(case["file_text"].replace("977", "205")), scale=-0.25, shift=1)
    check_value(server, mended, expected["if_977_is_replaced_by_205"])


def _one_stage(server, matrix, case, expected):
    normal = {"family": "gaussian"}
    for method in ({"name": "sphere"}, {"name": "inverse_sphere"}, {"name": "importance", "p": normal, "q": normal}):
        result = server.result(matrix, method=method | {"stages": 1}, samples=20_000, **SURE)
        assert covers(result, float(expected["logabsdet"])), result


FURTHER = {
    "one-ulp-from-singular": _one_ulp,
    "nan-entry": _nan,
    "negative-identity-odd-even": _negative_identities,
    "complex-ratio": _complex_ratio,
    "lanczos-breakdown-identity": _breakdown,
    "same-seed-same-answer": _same_seed,
    "smooth-in-parameter": _smooth,
    "kronecker-exponents": _kronecker,
    "laplacian-three-components": _components,
    "spanning-trees-overflow": _complete_graph,
    "weak-bridge": _weak_bridge,
    "rho-grid-near-one": _rho_grid,
    "series-diverges": _diverges,
    "gradient-series-as-value": _series,
    "probes-summed-not-averaged": _averaged,
    "gwt-unknown-id": _unknown_id,
    **dict.fromkeys(
        ("sphere-n10-cond2", "sphere-n50-cond10", "gaussian-ratio-infinite-variance", "sphere-singular"), _one_stage
    ),
}
