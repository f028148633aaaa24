import math

import numpy as np
import pytest
import scipy.linalg

from tests.support.calibration import SURE, covers, half_width
from tests.support.families import log_det, near_identity, predicted_variance, with_spectrum
from tests.support.problems import assert_problem

ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((20, 20)))[0]
SHEARED = np.diag(np.linspace(-0.99, 0.99, 20)) + 30 * np.eye(20, k=19)


def series(**options):
    return {"name": "power_series", **options}


@pytest.mark.parametrize("truncation", ["adaptive", "roulette"])
@pytest.mark.parametrize(
    "j",
    [
        np.array([[0.5, 0.25], [-0.25, 0.25]]),
        np.array([[0.99, 1e6], [0, 0.99]]),
        np.triu(np.full((30, 30), 5.0), 1),
        0.99 * ROTATION,
        ROTATION @ SHEARED @ ROTATION.T,
        with_spectrum([-0.99] * 3 + [0.2] * 30),
    ],
)
def test_any_radius_up_to_99_percent_is_accepted_whatever_the_norm(server, j, truncation):
    matrix = np.eye(len(j)) + j
    result = server.result(matrix, method=series(truncation=truncation), samples=2000, **SURE)
    assert (result["converged"], result["sign"]) == (True, 1)
    assert covers(result, log_det(matrix))
    assert half_width(result) < 5


@pytest.mark.parametrize("options", [{}, {"terms": 2}, {"truncation": "roulette"}, {"variance_reduction": False}])
@pytest.mark.parametrize(
    ("j", "radius"),
    [
        (np.array([[1.25, 0.25, 0], [0, 0.5, 0.25], [0, 0, -0.25]]), "1.25"),
        (1.02 * ROTATION, "1.02"),
        (ROTATION, "about 1,"),
        (with_spectrum([1.001] + [0] * 60), "about 1,"),
        (with_spectrum([-1] + [0.1] * 9), "about 1,"),
        (1.5 * np.eye(3), "1.5"),
        (1.1j * ROTATION, "1.1"),
        (np.full((3, 3), 1e300), "enormous"),
    ],
)
def test_every_divergent_series_is_refused(server, j, radius, options):
    response = server.submit(np.eye(len(j)) + j, method=series(**options), seed=1)
    assert_problem(response, 422, "series_diverges", radius)


@pytest.mark.parametrize("samples", [1, 4, 64])
def test_probes_are_averaged(server, samples):
    result = server.result(1.25 * np.eye(12), method=series(variance_reduction=False), samples=samples)
    assert result["log_abs_det"] == pytest.approx(12 * math.log(1.25), abs=1e-12)
    assert result["standard_error"] == (None if samples == 1 else 0)
    assert result["converged"] == (samples > 1)


def test_fixed_terms_are_the_partial_sum_and_the_rest_is_bounded(server):
    result = server.result(0.1 * np.eye(10), method=series(terms=5), seed=1)
    terms = [-10 * 0.9**k / k for k in range(1, 6)]
    assert result["diagnostics"]["term_sizes"] == pytest.approx(terms)
    assert result["log_abs_det"] == pytest.approx(sum(terms))
    assert result["diagnostics"]["convergence_rate"] == pytest.approx(0.9)
    assert covers(result, 10 * math.log(0.1))
    assert half_width(result) < 1.1 * (sum(terms) - 10 * math.log(0.1))
    assert not result["converged"]


def test_roulette_removes_the_bias_of_a_short_series(server):
    matrix = np.eye(10) - with_spectrum(np.linspace(0.5, 0.9, 10))
    cut, roulette = (
        server.result(matrix, method=series(terms=3, truncation=truncation), samples=100_000, seed=1)
        for truncation in ("adaptive", "roulette")
    )
    assert abs(roulette["log_abs_det"] - log_det(matrix)) < 3.3 * roulette["standard_error"] < 0.05
    assert roulette["truncation_error"] == 0
    assert cut["log_abs_det"] - log_det(matrix) > 1


@pytest.mark.parametrize("probes", ["rademacher", "gaussian", "sphere"])
@pytest.mark.parametrize("exact_traces", [False, True])
def test_each_probe_law_has_its_predicted_variance(server, probes, exact_traces):
    matrix = near_identity(16, 0.4) + np.diag(np.linspace(0, 0.5, 16))
    j = matrix - np.eye(16)
    sampled = scipy.linalg.logm(matrix) - exact_traces * (j - j @ j / 2)
    method = series(probes=probes, variance_reduction=exact_traces)
    result = server.result(matrix, method=method, samples=100_000, **SURE)
    assert 100_000 * result["standard_error"] ** 2 == pytest.approx(predicted_variance(sampled, probes), rel=0.03)
    assert covers(result, log_det(matrix))
