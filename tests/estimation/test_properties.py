"""Laws of determinants, which every method's intervals must allow."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from tests.support.calibration import half_width
from tests.support.families import near_identity

methods = st.sampled_from(["exact", "slq", "chebyshev", "sphere", "inverse_sphere", "importance", "power_series"])
orders, seeds = st.integers(1, 12), st.integers(0, 2**32)
containers, dtypes = st.sampled_from([np.array, sp.csr_array]), st.sampled_from([float, complex])


@pytest.fixture(scope="module")
def assert_combination(server):
    def check(method, seed, expected, *terms):
        """The weighted sum of the matrices' log-determinants is `expected`."""
        fields = {"method": method, "atol": 0.1, "confidence": 0.99999}
        results = [server.result(matrix, seed=seed + at, **fields) for at, (_, matrix) in enumerate(terms)]
        total = sum(weight * result["log_abs_det"] for (weight, _), result in zip(terms, results, strict=True))
        assert all(result["converged"] for result in results)
        assert abs(total - expected) <= sum(map(half_width, results))

    return check


@given(methods.filter(lambda name: name != "power_series"), orders, seeds, containers, dtypes, st.integers(-290, 290))
def test_scaling(assert_combination, method, n, seed, container, dtype, exponent):
    matrix = near_identity(n, 0.8, seed, dtype)
    scaled = container(matrix * 10.0**exponent)
    assert_combination(method, seed, n * exponent * math.log(10), (1, scaled), (-1, matrix))


@given(methods, orders, seeds, containers, dtypes)
def test_transposition(assert_combination, method, n, seed, container, dtype):
    matrix = near_identity(n, 0.8, seed, dtype)
    assert_combination(method, seed, 0, (1, container(matrix.T)), (-1, matrix))


@given(methods, orders, seeds, containers, dtypes)
def test_renumbering(assert_combination, method, n, seed, container, dtype):
    matrix, order = near_identity(n, 0.8, seed, dtype), np.random.default_rng(seed).permutation(n)
    assert_combination(method, seed, 0, (1, container(matrix[order][:, order])), (-1, matrix))


@given(methods, orders, seeds, containers, dtypes)
def test_products(assert_combination, method, n, seed, container, dtype):
    left, right = near_identity(n, 0.35, seed, dtype), near_identity(n, 0.35, seed + 1, dtype)
    assert_combination(method, seed, 0, (1, container(left @ right)), (-1, left), (-1, right))


@given(orders, seeds, containers)
def test_permuting_rows_gives_the_permutations_sign(server, n, seed, container):
    order = np.random.default_rng(seed).permutation(n)
    inversions = np.triu(order[:, None] > order).sum()
    assert server.result(container(near_identity(n, 0.8, seed)[order]))["sign"] == (-1) ** inversions
