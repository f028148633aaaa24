import itertools
import math

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.stats

from app.estimation.methods.density import Density
from tests.support.calibration import SURE, covers, half_width, over_seeds
from tests.support.families import log_det, near_identity

IDENTITIES = ["sphere", "inverse_sphere", "importance"]
DENSITIES = [
    None,
    {"family": "gaussian", "scale": 0.5},
    {"family": "laplace", "scale": 2},
    {"family": "student_t", "scale": 1, "df": 4},
]


@pytest.mark.parametrize("name", IDENTITIES)
@pytest.mark.parametrize("stages", [1, "auto"])
def test_a_mild_matrix_needs_no_stages(server, name, stages):
    method = {"name": name, "stages": stages, "preconditioner": "none"}
    result = server.result(np.diag(2 ** (np.arange(10) / 9)), method=method, samples=50_000, **SURE)
    assert result["converged"]
    assert covers(result, 5 * math.log(2))
    assert half_width(result) < 0.05


@pytest.mark.parametrize("name", IDENTITIES)
def test_heavy_tails_open_the_interval_and_stages_mend_them(server, name):
    matrix, truth = np.diag(10 ** (np.arange(50) / 49)), 25 * math.log(10)
    published = server.result(matrix, method={"name": name, "stages": 1}, samples=20_000, **SURE)
    open_end, closed_end = ("high", "low") if name == "inverse_sphere" else ("low", "high")
    assert published["interval"][open_end] is None
    assert published["interval"][closed_end] is not None
    assert covers(published, truth)
    assert not published["converged"]
    assert published["diagnostics"]["tail_index"] > 0.5
    assert published["diagnostics"]["effective_sample_size"] < 100
    staged = server.result(matrix, method={"name": name, "preconditioner": "none"}, atol=0.3, **SURE)
    assert staged["converged"]
    assert covers(staged, truth)


def test_hopeless_weights_do_not_run_out_the_clock(server):
    result = server.result({"kind": "gallery", "name": "gaussian", "n": 30}, method={"name": "sphere", "stages": 1})
    assert (result["stop_reason"], result["converged"]) == ("samples", False)


@pytest.mark.parametrize(("name", "power"), [("sphere", 1), ("inverse_sphere", -1)])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("dtype", [float, complex])
def test_one_stage_is_the_published_formula(server, name, power, container, dtype):
    matrix = 3 * near_identity(4, 0.9, dtype=dtype)
    result = server.result(
        container(matrix), method={"name": name, "stages": 1}, samples=4000, trace_points=4000, seed=1
    )
    samples = np.array(result["sample_trace"]["sample"])
    real, imag = np.random.default_rng(0).standard_normal((2, 4, 40_000))
    s = real + 1j * imag if dtype is complex else real
    lengths = np.linalg.norm(np.linalg.matrix_power(matrix, power) @ s, axis=0) / np.linalg.norm(s, axis=0)
    assert scipy.stats.ks_2samp(samples, power * 4 * np.log(lengths)).pvalue > 0.001
    exponent = -power * (2 if dtype is complex else 1)
    running = np.log(np.cumsum(np.exp(exponent * samples)) / np.arange(1, 4001)) / exponent
    np.testing.assert_allclose(result["sample_trace"]["estimate"], running, rtol=1e-10)


@pytest.mark.parametrize(("name", "power"), [("sphere", -1), ("inverse_sphere", 1), ("importance", -1)])
def test_the_estimate_is_unbiased_on_its_own_scale(server, name, power):
    """With one sample the log is biased by several standard errors of this test, so it would notice."""
    matrix = near_identity(12, 0.9)
    results = over_seeds(server, matrix, range(1500), method={"name": name, "stages": 4}, samples=1)
    logs = power * (np.array([result["log_abs_det"] for result in results]) - log_det(matrix))
    assert abs(np.exp(logs).mean() - 1) < 3.3 * scipy.stats.sem(np.exp(logs))
    assert logs.mean() < -6 * scipy.stats.sem(logs)


def test_stages_reach_half_a_nat_on_a_gaussian_matrix(server):
    result = server.result({"kind": "gallery", "name": "gaussian", "n": 200}, method="inverse_sphere", atol=0.5, seed=1)
    truth = log_det(np.random.default_rng(0).standard_normal((200, 200)))
    assert result["converged"]
    assert abs(result["log_abs_det"] - truth) < 3.3 * result["standard_error"]


def test_a_preconditioner_gives_the_determinant_itself_at_large_order(server):
    n = 10_000
    scales = np.exp(np.random.default_rng(0).standard_normal(n))
    scales = sp.diags_array(scales / scipy.stats.gmean(scales))
    matrix = scales @ sp.diags_array([0.02, 1, 0.02], offsets=[-1, 0, 1], shape=(n, n)) @ scales
    truth = np.prod(1 + 0.04 * np.cos(np.arange(1, n + 1) * np.pi / (n + 1)))
    result = server.result(server.upload(sp.csr_array(matrix)), method="inverse_sphere", samples=400, seed=1)
    assert abs(result["determinant"] - truth) < 3.3 * result["determinant_standard_error"] < 0.2 * truth
    assert result["diagnostics"]["preconditioner"] == "elimination"


@pytest.mark.parametrize(("p", "q"), list(itertools.product(DENSITIES, repeat=2)))
def test_any_pair_of_densities_is_right_or_flagged(server, p, q):
    matrix = 3 * near_identity(5, 0.6)
    result = server.result(matrix, method={"name": "importance", "p": p, "q": q}, atol=0.1, **SURE)
    finite_variance = not p or not q or DENSITIES.index(p) <= DENSITIES.index(q)
    assert covers(result, log_det(matrix))
    assert result["converged"] == finite_variance == (half_width(result) <= 0.1)


def test_infinite_variance_is_flagged_with_one_stage_and_avoided_otherwise(server):
    matrix, normal = np.diag([0.5, 1, 1.5]), {"family": "gaussian"}
    method = {"name": "importance", "p": normal, "q": normal, "preconditioner": "none"}
    unaltered = server.result(matrix, method=method | {"stages": 1}, samples=20_000, **SURE)
    assert (unaltered["converged"], unaltered["interval"]["low"]) == (False, None)
    for mended in (method, {"name": "importance", "stages": 1}):
        result = server.result(matrix, method=mended, samples=20_000, **SURE)
        assert result["converged"]
        assert covers(result, math.log(0.75))


@pytest.mark.parametrize(
    ("density", "reference"),
    [
        (Density(family="gaussian", scale=2), scipy.stats.norm(scale=2)),
        (Density(family="laplace", scale=2), scipy.stats.laplace(scale=2)),
        (Density(family="student_t", scale=2, df=3), scipy.stats.t(3, scale=2)),
    ],
)
def test_densities_match_scipy_on_the_line(density, reference):
    radii = np.array([0.1, 1, 7])
    np.testing.assert_allclose(density.log_at(np.log(radii), 1), reference.logpdf(radii) + math.log(2))
    drawn = np.exp(density.draw_log_radii(np.random.default_rng(0), 1, 5000))
    assert scipy.stats.kstest(drawn, lambda radius: 2 * reference.cdf(radius) - 1).pvalue > 0.001


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_the_bounds_of_hadamard_and_jensen(server, dtype, scale):
    matrix = near_identity(20, 3, dtype=dtype)
    bounds = server.result(matrix * scale, bounds=True, seed=1)["bounds"]
    shift = 20 * math.log(scale)
    hadamard = min(np.log(np.linalg.norm(matrix, axis=axis)).sum() for axis in (0, 1))
    assert bounds["hadamard_upper"] - shift == pytest.approx(hadamard)
    real, imag = np.random.default_rng(0).standard_normal((2, 20, 100_000))
    s = real + 1j * imag if dtype is complex else real
    jensen = 20 * np.log(np.linalg.norm(matrix @ s, axis=0) / np.linalg.norm(s, axis=0)).mean()
    assert abs(bounds["jensen_upper"] - shift - jensen) < 3.3 * bounds["jensen_standard_error"] < 1
    assert log_det(matrix) < min(hadamard, jensen)
