import numpy as np
import pytest

from tests.support.calibration import covers, half_width
from tests.support.families import log_det, matern, near_identity

MATRIX = near_identity(20, 0.9)


def test_the_full_trace_is_the_running_mean_and_its_error(server):
    result = server.result(MATRIX, method="slq", samples=333, trace_points=333, seed=1)
    trace = result["sample_trace"]
    samples, counts = np.array(trace["sample"]), np.arange(1, 334)
    assert (trace["count"], result["samples"], result["stop_reason"]) == (counts.tolist(), 333, "samples")
    np.testing.assert_allclose(trace["estimate"], np.cumsum(samples) / counts, atol=1e-12)
    errors = [samples[:count].std(ddof=1) / np.sqrt(count) for count in counts[1:]]
    assert trace["standard_error"] == [None, *map(pytest.approx, errors)]


@pytest.mark.parametrize("method", ["slq", "sphere"])
@pytest.mark.parametrize("points", [1, 2, 50, 4999])
def test_a_thinned_trace_is_part_of_the_full_one_and_ends_on_the_result(server, method, points):
    full, thin = (server.result(MATRIX, method=method, samples=5000, trace_points=n, seed=1) for n in (10**6, points))
    counts = thin["sample_trace"]["count"]
    assert (len(counts), counts[-1], counts) == (points, 5000, sorted(set(counts)))
    for name, column in thin["sample_trace"].items():
        assert column == [full["sample_trace"][name][count - 1] for count in counts]
    assert thin["sample_trace"]["estimate"][-1] == thin["log_abs_det"]
    assert thin["sample_trace"]["standard_error"][-1] == thin["standard_error"]


def test_a_reported_seed_repeats_the_answer(server):
    first = server.result(MATRIX, method="slq", atol=0.1)
    assert server.result(MATRIX, method="slq", atol=0.1, seed=first["seed"])["log_abs_det"] == first["log_abs_det"]


@pytest.mark.parametrize(
    ("fields", "tolerance"),
    [({}, 0.046), ({"atol": 0.02}, 0.02), ({"rtol": 2e-5}, 0.0092), ({"atol": 0.1, "rtol": 1e-9}, 0.1)],
)
def test_sampling_stops_near_the_looser_tolerance(server, fields, tolerance):
    result = server.result(1e10 * MATRIX, method="sphere", seed=1, **fields)
    assert (result["converged"], result["stop_reason"]) == (True, "tolerance")
    assert 0.6 * tolerance < half_width(result) <= 1.002 * tolerance


def test_confidence_sets_the_width(server):
    low, high = (server.result(MATRIX, method="slq", samples=10_000, seed=1, confidence=c) for c in (0.6827, 0.9973))
    assert (half_width(low), half_width(high)) == pytest.approx(np.array([1, 3]) * low["standard_error"], rel=0.02)


def test_time_ends_a_job_with_the_interval_that_it_has(server):
    matrix = matern(60, 0.1)
    result = server.result(matrix, method="slq", atol=1e-9, max_seconds=0.5, confidence=0.99999, seed=1)
    assert (result["converged"], result["stop_reason"]) == (False, "time")
    assert covers(result, log_det(matrix))
    assert half_width(result) < np.inf


def test_two_sign_probes_that_agree_do_not_close_the_interval(server):
    matrix, method = np.array([[1, 0.5], [0.5, 1]]), {"name": "slq", "variance_reduction": False}
    results = [server.result(matrix, method=method, samples=2, seed=seed) for seed in range(20)]
    assert any(result["standard_error"] < 1e-12 for result in results)
    assert all(covers(result, log_det(matrix)) for result in results)
