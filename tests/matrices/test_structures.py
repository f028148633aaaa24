"""Kernels, graphs, Kronecker products, low-rank updates and ratios."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import gamma, kv

from tests.support.calibration import SURE, covers, half_width
from tests.support.families import grid, log_det, matern, near_identity
from tests.support.problems import assert_problem
from tests.support.specs import affine, file, kronecker, laplacian, low_rank, ratio, row_standardized

RNG = np.random.default_rng(0)
POINTS = RNG.standard_normal((300, 3))


def kernel(points=None, **fields):
    points = POINTS.tolist() if points is None else points
    return {"kind": "kernel", "kernel": "rbf", "points": points, "lengthscale": 1, "noise": 0.1} | fields


def assert_exact(result, matrix):
    unit, truth = np.linalg.slogdet(matrix.toarray() if sp.issparse(matrix) else matrix)
    assert result["log_abs_det"] == pytest.approx(truth, abs=1e-8)
    assert (np.exp(1j * result["phase"]) if result["sign"] is None else result["sign"]) == pytest.approx(unit)


@pytest.mark.parametrize(("name", "nu"), [("rbf", None), ("matern12", 0.5), ("matern32", 1.5), ("matern52", 2.5)])
def test_kernels_match_their_bessel_definition(server, name, nu):
    scaled = POINTS[:, [2, 0]] / [0.5, 2]
    r = np.linalg.norm(scaled[:, None] - scaled, axis=2) + 1e-30
    k = np.exp(-(r**2) / 2) if nu is None else 2 ** (1 - nu) / gamma(nu) * (t := np.sqrt(2 * nu) * r) ** nu * kv(nu, t)
    result = server.result(kernel(kernel=name, columns=[2, 0], lengthscale=[0.5, 2], variance=3))
    assert_exact(result, 3 * k + 0.1 * np.eye(300))


def test_a_kernel_keeps_the_digits_of_distant_coordinates(server):
    near, far = (server.result(kernel((start + np.arange(50)).tolist(), lengthscale=3)) for start in (0, 1.7e15))
    assert far["log_abs_det"] == near["log_abs_det"]


def test_noise_proves_a_kernel_definite_and_repeated_points_without_it_are_singular(server):
    result = server.result(kernel(), method="slq", atol=5, **SURE)
    assert result["diagnostics"]["definiteness"] == "proved"
    assert covers(result, server.result(kernel())["log_abs_det"])
    assert server.result(kernel([0, 1, 1], noise=0))["stop_reason"] == "singular"


@pytest.mark.parametrize(
    ("spec", "mention"),
    [
        (kernel(lengthscale=[1, 2]), "2 entries for 3 columns"),
        (kernel(lengthscale=0), "matrix.lengthscale: expected a number above 0"),
        (kernel(columns=[3]), "3 is out of range"),
        (kernel(columns=["x"]), "no header"),
        (kernel([[1, 2], [3]]), "matrix.points: row 1 has length 1"),
        (kernel([[[1]]]), "a row for each point"),
        (kernel(file(1j * POINTS)), "complex"),
        (kernel({"kind": "gallery"}), "'stored', 'file', 'url'"),
        (laplacian([[0, -1], [-1, 0]]), "row 0, column 1 is negative"),
        (laplacian([[0, 1], [0, 0]]), "row 0, column 1 differs from its mirror"),
        (affine(laplacian([[0]])), "matrix.matrix: a laplacian is a number"),
        (kronecker([[1]], ratio([[1]], [[1]])), "matrix.factors[1]: a ratio is a number"),
        (row_standardized([[1, -1], [1, 1]]), "Row 0 sums to zero"),
        (low_rank(np.eye(3), np.ones(2)), "must be 3 × k"),
        ({"kind": "file", "base64": "?"}, "Base64"),
    ],
)
def test_a_bad_structure_is_refused_with_its_cause(server, spec, mention):
    assert_problem(server.submit(spec), 422, "invalid_request", mention)


def test_nesting_is_limited(server):
    spec = [[2]]
    for _ in range(31):
        spec = affine(spec)
    assert server.result(spec)["determinant"] == pytest.approx(2)
    assert_problem(server.submit(affine(spec)), 422, "invalid_request", "more than 32 deep")


def test_a_similar_matrix_is_not_substituted_where_it_would_change_the_answer(server):
    weights = np.array([[0, 1, 4, 0], [1, 0, 2, 0], [4, 2, 0, 0], [0, 0, 0, 0.0]])
    standard, u = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1), np.array([1.0, 0, 2, 1])
    spec = affine(row_standardized(weights), shift=2)
    assert_exact(server.result(low_rank(spec, u)), standard + 2 * np.eye(4) + np.outer(u, u))
    lengths = [np.linalg.norm(standard + 2 * np.eye(4), axis=axis) for axis in (0, 1)]
    assert server.result(spec, bounds=True)["bounds"]["hadamard_upper"] == pytest.approx(np.log(lengths).sum(1).min())


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_spanning_trees(server, container):
    complete = container(np.ones((160, 160)))
    assert server.result(laplacian(complete))["log_abs_det"] == pytest.approx(158 * math.log(160))
    assert server.result(laplacian(complete, pseudo=True))["log_abs_det"] == pytest.approx(159 * math.log(160))
    cycle = np.roll(np.eye(4), 1, axis=0) + np.roll(np.eye(4), -1, axis=0)
    parts = container(sp.block_diag([2 - 2 * np.eye(3), cycle, [[0]]]).toarray())
    assert server.result(laplacian(parts))["determinant"] == pytest.approx(12 * 4)
    assert server.result(laplacian(parts, pseudo=True))["determinant"] == pytest.approx(12 * 3 * 4 * 4)
    assert server.result(laplacian(container(np.zeros((2, 2)))))["determinant"] == 1


def test_a_weak_bridge_is_never_a_wrong_number(server):
    result = server.result(laplacian(file("0 1 1\n1 2 1e-20\n2 3 1", format="edges")))
    assert result["stop_reason"] == "singular" or covers(result, math.log(1e-20))


def test_kronecker_exponents_and_signs(server):
    factors = [np.array([[2.0, 1], [1, -3]]), near_identity(3, 2), np.array([[-2.0]])]
    product = np.kron(np.kron(*factors[:2]), factors[2])
    assert_exact(server.result(kronecker(*factors)), product)
    assert_exact(server.result(affine(kronecker(*factors), scale=-3)), -3 * product)
    assert_exact(server.result(affine(kronecker(*factors), shift=2)), product + 2 * np.eye(6))
    assert server.result(kronecker(factors[0], np.ones((2, 2))))["stop_reason"] == "singular"


def test_a_vast_kronecker_product_is_never_formed(server):
    line = {"kind": "gallery", "name": "tridiagonal", "n": 2000}
    result = server.result(kronecker(line, line, line))
    assert (result["n"], result["log_abs_det"]) == (8 * 10**9, pytest.approx(3 * 2000**2 * math.log(2001)))
    eigenvalues = np.linalg.eigvalsh(axis := matern(1000, 0))
    on_a_grid = server.result(affine(kronecker(*[server.upload(axis)] * 2), shift=0.5))
    assert on_a_grid["log_abs_det"] == pytest.approx(np.log(np.outer(eigenvalues, eigenvalues) + 0.5).sum())
    assert_problem(server.submit(kronecker(line, line, line), method="slq"), 413, "too_large")
    assert_problem(server.submit(kronecker(*[line] * 6)), 413, "too_large", "order")


def test_products_with_three_unformed_factors(server):
    factors = [near_identity(n, 0.3, seed=n) for n in (11, 17, 13)]
    result = server.result(kronecker(*factors), "traces", powers=[1, 3], atol=2, **SURE)
    truths = [math.prod(np.linalg.matrix_power(factor, k).trace() for factor in factors) for k in (1, 3)]
    assert all(low < truth < high for low, truth, high in zip(result["low"], truths, result["high"], strict=True))
    assert covers(
        server.result(kronecker(*factors), method="slq", atol=1, **SURE),
        server.result(kronecker(*factors))["log_abs_det"],
    )


def test_low_rank_updates(server):
    u, v = RNG.standard_normal((2, 100, 4))
    lattice = grid(10, 0)
    singular = lattice - sp.diags_array(lattice.sum(axis=1))
    for base in (sp.diags_array(RNG.uniform(-2, 2, 100)), lattice, singular, near_identity(100, 2), 1j * lattice):
        assert_exact(server.result(low_rank(base, u, v)), base + u @ v.T)
    unit = u[:, 0] / np.linalg.norm(u[:, 0])
    assert server.result(low_rank(sp.eye_array(100), unit, -unit))["stop_reason"] == "singular"


def test_a_large_update_is_never_formed(server):
    n = 200_000
    u = RNG.standard_normal((n, 3))
    spec = {"kind": "low_rank", "matrix": server.upload(2 * sp.eye_array(n, format="csr")), "u": server.upload(u)}
    truth = n * math.log(2) + log_det(np.eye(3) + u.T @ u / 2)
    assert server.result(spec)["log_abs_det"] == pytest.approx(truth, abs=1e-6)
    assert covers(server.result(spec, method="slq", samples=32, **SURE), truth)


def test_ratios_nest_and_keep_sign_and_phase(server):
    a, b, c = np.diag([2.0, -3]), near_identity(5, 2, dtype=complex), np.array([[4.0]])
    assert_exact(server.result(ratio(a, ratio(b, c))), np.array([[-24 / np.linalg.det(b)]]))
    assert server.result(ratio(a, laplacian(np.ones((3, 3)))))["determinant"] == pytest.approx(-2)
    for method in ("auto", "slq"):
        assert server.result(ratio([[0]], a), method=method)["sign"] == 0
        assert_problem(server.submit(ratio([[0]], [[0]]), method=method), 422, "not_finite", "denominator")
    assert_problem(server.submit(ratio(a, c), method="sphere"), 422, "method_not_applicable", "ratio")
    assert_problem(server.submit(ratio(a, c), bounds=True), 422, "invalid_request", "bounds")


@pytest.mark.parametrize("method", ["slq", "chebyshev", "power_series"])
def test_shared_probes_make_a_ratio_of_neighbours_cheap(server, method):
    above, below = grid(30, 0.51) / 5, grid(30, 0.5) / 5
    together = server.result(ratio(above, below), method=method, samples=64, **SURE)
    alone = server.result(above, method=method, samples=64, **SURE)
    assert covers(together, log_det(above) - log_det(below))
    assert (together["converged"], together["sign"]) == (True, 1)
    assert half_width(together) < half_width(alone) / 20


def test_ill_scaled_structures_are_not_mistaken_for_singular(server):
    wide = np.array([[1e20, 1], [1, 1]])
    shifted = server.result(affine(kronecker(wide, [[1]]), shift=1))
    assert shifted["log_abs_det"] == pytest.approx(math.log(2e20))
    assert server.result(wide, "curves", shift=[1, 2])["log_abs_det"] == pytest.approx(np.log([2e20, 3e20]))
    spike = low_rank(sp.eye_array(500), 1e10 * np.eye(500, 1))
    assert covers(server.result(spike, method="slq", **SURE), math.log(1e20))


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_unformed_factors_beyond_single_precision(server, scale):
    factor = scale * matern(40, 3)
    result = server.result(kronecker(factor, factor), method="slq", atol=20, **SURE)
    assert result["converged"]
    assert covers(result, 80 * log_det(factor))
