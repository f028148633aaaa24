import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial import KDTree

from tests.support.families import grid, matern, near_identity
from tests.support.problems import assert_problem
from tests.support.server import running_server
from tests.support.specs import kronecker, laplacian, row_standardized

RHO = np.concatenate([np.linspace(-0.99, 0.99, 199), [-0.999, 0.999]])


def assert_curve(result, eigenvalues, atol=0.1, slack=1e-8):
    """Every point covers the truth within the tolerance, and so does its derivative."""
    if result["rho"] is None:
        factors = np.add.outer(result["shift"], eigenvalues)
        slopes = (1 / factors).real.sum(axis=1)
    else:
        factors = 1 - np.outer(result["rho"], eigenvalues)
        slopes = (-eigenvalues / factors).real.sum(axis=1)
    values = np.log(np.abs(factors)).sum(axis=1)
    low, high, derivative, error = (
        np.array(result[name]) for name in ("low", "high", "derivative", "derivative_error")
    )
    assert result["converged"]
    assert ((low - slack <= values) & (values <= high + slack) & (high - low <= 2 * atol)).all()
    assert (np.abs(derivative - slopes) <= error + slack * (1 + np.abs(slopes))).all()
    floor = 1e-4 * np.abs(slopes).max() if result["method"] == "slq" else 1e-6
    assert (error <= 0.0102 * np.abs(slopes) + floor).all()
    if result["sign"][0] is not None:
        assert result["sign"] == np.round(np.prod(factors / np.abs(factors), axis=1).real).tolist()


def neighbours(n, symmetric):
    """Four nearest neighbours, with a few units that have none."""
    points = np.random.default_rng(0).random((n, 2))
    nearest = KDTree(points).query(points, 5)[1][:, 1:]
    links = sp.csr_array((np.ones(4 * n), (np.repeat(np.arange(n), 4), nearest.ravel())), (n, n))
    kept = sp.diags_array(1.0 * (np.arange(n) % 50 > 0))
    return sp.csr_array(kept @ (links + links.T) @ kept if symmetric else kept @ links)


def cycles(length, count):
    """Eigenvalues all round the unit circle, the worst case for interpolation."""
    return sp.block_diag([np.roll(np.eye(length), 1, axis=1)] * count, "csr")


def torus(side):
    ring = sp.diags_array([1.0] * 4, offsets=[1 - side, -1, 1, side - 1], shape=(side, side))
    line = 2 * np.cos(2 * np.pi * np.arange(side) / side)
    return sp.csr_array(sp.kronsum(ring, ring)), np.add.outer(line, line).ravel()


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("method", ["auto", "exact"])
def test_spatial_weights_with_islands(server, symmetric, method):
    weights = neighbours(1200, symmetric)
    eigenvalues = np.linalg.eigvals(weights.toarray() / np.maximum(weights.sum(axis=1), 1)[:, None])
    assert_curve(server.result(row_standardized(weights), "curves", rho=RHO.tolist(), method=method), eigenvalues)


@pytest.mark.parametrize("atol", [1, 0.1, 1e-4])
def test_interpolation_holds_its_tolerance(server, atol):
    weights, eigenvalues = torus(80)
    result = server.result(row_standardized(weights), "curves", rho=RHO.tolist(), atol=atol)
    assert result["method"] == "interpolation"
    assert_curve(result, eigenvalues / 4, atol)
    for length in (4, 7):
        result = server.result(cycles(length, 400), "curves", rho=RHO.tolist(), atol=atol)
        assert_curve(result, np.tile(np.exp(2j * np.pi * np.arange(length) / length), 400), atol)


@pytest.mark.parametrize("parameter", ["rho", "shift"])
@pytest.mark.parametrize(
    "matrix",
    [matern(60, 0), near_identity(30, 3), near_identity(20, 3, dtype=complex), grid(6, -3.1), np.zeros((3, 3))],
    ids=["kernel", "nonsymmetric", "complex", "indefinite", "zero"],
)
def test_any_matrix_over_any_range(server, matrix, parameter):
    eigenvalues = np.linalg.eigvals(matrix.toarray() if sp.issparse(matrix) else matrix)
    values = [*np.linspace(-3.01, 3, 20), *np.geomspace(1e-3, 1e3, 30)]
    assert_curve(server.result(matrix, "curves", **{parameter: values}), eigenvalues)


def test_shifts_of_a_large_sparse_matrix_and_of_a_kronecker_product(server):
    shifts = np.geomspace(1e-4, 100, 80).tolist()
    line = 2 - 2 * np.cos(np.arange(1, 71) * np.pi / 71)
    result = server.result(grid(70, 0), "curves", shift=shifts)
    assert result["method"] == "interpolation"
    assert_curve(result, np.add.outer(line, line).ravel())
    axis = {"kind": "gallery", "name": "tridiagonal", "n": 70}
    assert_curve(server.result(kronecker(axis, axis, axis), "curves", shift=shifts), np.kron(np.kron(line, line), line))


@pytest.mark.parametrize("weights", [torus(6)[0], torus(60)[0], cycles(4, 500)], ids=["small", "large", "directed"])
def test_a_singular_point_spoils_only_itself(server, weights):
    result = server.result(row_standardized(weights), "curves", rho=[1, *RHO[::4], 1.01])
    assert (result["sign"][0], result["log_abs_det"][0], result["derivative"][0]) == (0, None, None)
    assert None not in result["log_abs_det"][1:] + result["derivative"][1:]
    assert result["converged"]


@pytest.mark.parametrize("dtype", [float, complex])
def test_lanczos_shares_its_products_along_the_curve(server, dtype):
    weights, eigenvalues = torus(40)
    phases = sp.diags_array(np.exp(1j * np.arange(1600)) if dtype is complex else np.ones(1600))
    fields = {"method": "slq", "atol": 3, "confidence": 0.9999, "seed": 1}
    matrix = phases @ weights @ phases.conj() / 4
    result = server.result(matrix, "curves", rho=np.linspace(-0.95, 0.95, 39).tolist(), **fields)
    assert_curve(result, eigenvalues / 4, 3)
    assert result["matvecs"] < 100 * result["samples"] * result["colours"]
    assert_curve(server.result(matrix, "curves", shift=[1.1, 30, 2], **fields), eigenvalues / 4, 3)


def test_lanczos_takes_standardised_symmetric_weights(server):
    weights = np.random.default_rng(0).random((80, 80)) * (1 - np.eye(80))
    weights += weights.T
    result = server.result(row_standardized(weights), "curves", rho=[0.5, 0.9], method="slq", confidence=0.9999, seed=1)
    assert_curve(result, np.linalg.eigvals(weights / weights.sum(axis=1, keepdims=True)))


def test_lanczos_leaves_out_what_is_not_definite(server):
    result = server.result(torus(20)[0] / 4, "curves", rho=[0.5, 1, 1.5, 0], method="slq", samples=32, seed=1)
    assert [value is None for value in result["log_abs_det"]] == [False, True, True, False]
    assert (result["converged"], result["warnings"][0]["code"]) == (False, "not_definite")


def test_a_curve_too_large_to_factorise_is_sampled():
    weights, eigenvalues = torus(150)
    with running_server(workers=1, job_memory_bytes=20 * 2**20) as small:
        result = small.result(small.upload(weights / 4), "curves", rho=[0.3, 0.9], atol=10, confidence=0.999, seed=1)
    assert result["method"] == "slq"
    assert_curve(result, eigenvalues / 4, 10)


def test_bad_curves_are_refused(server):
    for fields in ({}, {"rho": []}, {"rho": [1], "shift": [1]}):
        assert_problem(server.submit([[1]], "curves", **fields), 422, "invalid_request", "either rho or shift")
    assert_problem(server.submit([[1]], "curves", rho=[0, True]), 422, "invalid_request", "rho: entry 1")
    assert_problem(server.submit(laplacian([[0]]), "curves", rho=[0]), 422, "invalid_request", "a number")
    for method in ("sphere", "slq"):
        assert_problem(
            server.submit([[0, 1], [2, 0]], "curves", rho=[0.1], method=method), 422, "method_not_applicable"
        )


def test_a_dense_definite_matrix_keeps_its_derivative(server):
    curve = server.result(np.eye(400) + 1 / 400, "curves", shift=[1], method="exact")
    assert curve["derivative"] == [pytest.approx(399 / 2 + 1 / 3)]
