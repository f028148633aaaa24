"""`slq` and `chebyshev`, and what the identities share with them."""

import math

import numpy as np
import pytest
import scipy.linalg

from tests.support.calibration import SURE, covers, ends, half_width
from tests.support.families import grid, log_det, matern, with_spectrum
from tests.support.problems import assert_problem

SPECTRAL = ["slq", "chebyshev", "sphere", "inverse_sphere", "importance"]


@pytest.mark.parametrize("method", SPECTRAL)
@pytest.mark.parametrize(
    ("matrix", "truth", "sign"),
    [
        (0.002 * np.eye(200), 200 * math.log(0.002), 1),
        (np.array([[3e170, 1e170], [1e170, 2e170]]), math.log(5) + 340 * math.log(10), 1),
        (9e307 + 1e307 * np.eye(30), 30 * 307 * math.log(10) + math.log(271), 1),
        (-0.25 * np.eye(7), 7 * math.log(0.25), -1),
        (np.array([[-0.25]]), math.log(0.25), -1),
        (np.array([[0.0, 2], [3, 1]]), math.log(6), None),
        (np.array([[4, 3.5], [-1, 2]]), math.log(11.5), None),
        (np.array([[1.0, 2], [2, 1]]), math.log(3), None),
        (with_spectrum([-0.05, *np.linspace(1, 2, 29)]), math.log(0.05) + np.log(np.linspace(1, 2, 29)).sum(), None),
    ],
)
def test_scale_and_definiteness_are_never_assumed(server, method, matrix, truth, sign):
    result = server.result(matrix, method=method, atol=0.3, **SURE)
    assert (result["converged"], result["sign"]) == (True, sign)
    assert covers(result, truth)


@pytest.mark.parametrize("method", SPECTRAL)
@pytest.mark.parametrize("matrix", [np.diag([1.0] * 49 + [0]), with_spectrum([1] * 49 + [0]), np.ones((2, 2))])
def test_a_singular_semidefinite_matrix_is_recognised(server, method, matrix):
    result = server.result(matrix, method=method, seed=1)
    assert (result["sign"], result["log_abs_det"], result["stop_reason"]) == (0, None, "singular")


def test_a_zero_that_cannot_be_ruled_out_opens_the_interval(server):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((20, 19)) @ rng.standard_normal((19, 20))
    for method in ("slq", "sphere", "inverse_sphere"):
        result = server.result(matrix, method=method, seed=1)
        assert (result["interval"]["low"], result["converged"], result["sign"]) == (None, False, None)
        assert "possibly_singular" in [warning["code"] for warning in result["warnings"]]
    assert_problem(server.submit(matrix, method="chebyshev"), 422, "method_not_applicable", "exact or slq")


@pytest.mark.parametrize("preconditioner", ["none", "jacobi"])
def test_lanczos_breakdown_is_exactness(server, preconditioner):
    method = {"name": "slq", "steps": 30, "preconditioner": preconditioner, "variance_reduction": False}
    for matrix in (3 * np.eye(40), np.diag([2.0, 5] * 20)):
        result = server.result(matrix, method=method, samples=8)
        assert covers(result, log_det(matrix))
        assert 0 < half_width(result) < 1e-9
        assert result["converged"]


def test_a_low_noise_kernel_is_taken_deep_enough(server):
    result = server.result(server.upload(matern(400, 1e-6)), method="slq", atol=30, **SURE)
    assert result["converged"]
    assert covers(result, -4131.7209596877865)


@pytest.mark.parametrize("stop", [{"atol": 1}, {"samples": 64}])
@pytest.mark.parametrize("method", [{"name": "slq", "steps": 4}, {"name": "chebyshev", "degree": 5}])
@pytest.mark.parametrize("matrix", [matern(100, 1e-6), grid(30, 1e-3)], ids=["kernel", "grid"])
def test_too_little_depth_widens_or_opens_the_interval(server, matrix, method, stop):
    result = server.result(server.upload(matrix), method=method, seed=1, **stop)
    assert covers(result, log_det(matrix))
    assert abs(result["log_abs_det"] - log_det(matrix)) > 3 * result["standard_error"]
    assert (result["converged"], result["stop_reason"]) == (False, "samples")
    assert result["warnings"]


def test_truncation_is_counted_where_samples_do_not_vary(server):
    matrix = np.diag(np.geomspace(1e-4, 1, 200))
    method = {"name": "slq", "preconditioner": "none"}
    shallow = server.result(matrix, method=method | {"steps": 10}, samples=16)
    assert shallow["standard_error"] < 1e-9 < 1 < shallow["truncation_error"]
    assert covers(shallow, log_det(matrix))
    assert server.result(matrix, method=method, atol=1e-4)["log_abs_det"] == pytest.approx(log_det(matrix), abs=1e-4)


@pytest.mark.parametrize("name", ["slq", "chebyshev"])
def test_each_sample_is_a_quadratic_form_of_the_logarithm(server, name):
    matrix = np.array([[1, 0.5, -0.2], [0.5, 1, 0.3], [-0.2, 0.3, 1]])
    signs = np.array([[1, a, b] for a in (1, -1) for b in (1, -1)])
    forms = np.einsum("ki,ij,kj->k", signs, scipy.linalg.logm(matrix), signs)
    method = {"name": name, "variance_reduction": False, "steps" if name == "slq" else "degree": 200}
    samples = np.array(server.result(matrix, method=method, samples=64, seed=1)["sample_trace"]["sample"])
    distances = np.abs(samples[:, None] - forms)
    assert distances.min(axis=1).max() < 1e-11
    assert distances.min(axis=0).max() < 1e-11


@pytest.mark.parametrize("name", ["slq", "chebyshev"])
@pytest.mark.parametrize("probes", ["rademacher", "gaussian", "sphere"])
def test_control_variates_cut_the_variance(server, name, probes):
    matrix = grid(30, 0.5)
    plain, reduced = (
        server.result(matrix, method={"name": name, "probes": probes, "variance_reduction": on}, samples=200, **SURE)
        for on in (False, True)
    )
    assert covers(plain, log_det(matrix))
    assert covers(reduced, log_det(matrix))
    assert reduced["standard_error"] < plain["standard_error"] / 4


def test_single_precision_is_used_only_where_its_rounding_is_small_and_counted(server):
    matrix = grid(40, 1.0)
    loose, tight = (server.result(matrix, method="slq", seed=1, **stop) for stop in ({"atol": 5}, {"samples": 4000}))
    assert tight["rounding_error"] < 1e-8 < 1e-4 < loose["rounding_error"] < 0.25
    assert ends(loose)[0] < ends(tight)[0] < log_det(matrix) < ends(tight)[1] < ends(loose)[1]


def test_one_seed_gives_a_smooth_function_of_the_matrix(server):
    kernel = server.upload(matern(400, 0))
    first, second = (
        server.result({"kind": "affine", "matrix": kernel, "shift": shift}, method="slq", samples=100, seed=1)
        for shift in (0.01, 0.01001)
    )
    assert second["log_abs_det"] - first["log_abs_det"] == pytest.approx(0.3633142181472522, abs=0.02)
