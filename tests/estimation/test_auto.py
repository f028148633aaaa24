import numpy as np
import pytest

from tests.support.calibration import SURE, covers
from tests.support.families import cube, log_det, near_identity
from tests.support.problems import assert_problem
from tests.support.server import running_server


def test_a_cube_is_sampled_unless_the_tolerance_is_tight(server):
    matrix, truth = cube(40, 0.1)
    stored = server.upload(matrix)
    loose, tight = (server.result(stored, atol=atol, **SURE) for atol in (10, 1e-3))
    assert (loose["method"], tight["method"]) == ("slq", "exact")
    for result in (loose, tight):
        assert (result["converged"], result["sign"]) == (True, 1)
        assert covers(result, truth)
        assert result["diagnostics"]["plan"]


def test_a_large_contraction_goes_to_the_series(server):
    matrix = np.eye(5000) + np.random.default_rng(0).standard_normal((5000, 5000)) / 240
    result = server.result(server.upload(matrix), atol=1, **SURE)
    assert (result["method"], result["sign"]) == ("power_series", 1)
    assert covers(result, log_det(matrix))


def test_the_sign_is_given_up_only_when_no_factorisation_fits(server):
    matrix, truth = cube(24, 2.0, skew=0.3)
    roomy = server.result(server.upload(matrix), atol=10, **SURE)
    assert (roomy["method"], roomy["sign"]) == ("exact", 1)
    with running_server(workers=1, job_memory_bytes=2**25) as small:
        stored = small.upload(matrix)
        cramped = small.result(stored, atol=10, **SURE)
        assert_problem(small.submit(stored, method="exact"), 413, "too_large", "sampling method")
    assert (cramped["method"], cramped["sign"]) == ("slq", None)
    assert covers(cramped, truth)


def test_a_cheap_factorisation_is_preferred_even_under_samples(server):
    result = server.result(near_identity(50, 0.5), samples=10)
    assert (result["method"], result["log_abs_det"]) == ("exact", pytest.approx(log_det(near_identity(50, 0.5))))
