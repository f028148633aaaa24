import math

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

from tests.support.calibration import covers, half_width
from tests.support.families import grid, log_det, near_identity

RNG = np.random.default_rng(0)


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "sparse"])
def exact(request, server):
    return lambda matrix: server.result(server.upload(request.param(np.asarray(matrix) * 1.0)), method="exact")


def toeplitz(n, below, diagonal, above):
    return diagonal * np.eye(n) + below * np.eye(n, k=-1) + above * np.eye(n, k=1)


def wilkinson(n):
    matrix = np.eye(n) - np.tri(n, k=-1)
    matrix[:, -1] = 1
    return matrix


KNOWN = {
    "row swap": ([[0, 2], [3, 1]], -1, math.log(6)),
    "positive definite": ([[4, 1, 0], [1, 3, 1], [0, 1, 2]], 1, math.log(18)),
    "nonsymmetric": ([[4, 3.5], [-1, 2]], 1, math.log(11.5)),
    "indefinite with a tiny diagonal": ([[1e-300, 1e300], [1e300, 1e-300]], -1, 600 * math.log(10)),
    "tiny first pivot": ([[1e-17, 1, 1], [1, 1, 2], [1, 3, 1]], 1, math.log(3)),
    "kronecker": (np.kron([[2, 1], [1, -3]], [[4, 1, 0], [1, 3, 1], [0, 1, 2]]), -1, math.log(7**3 * 18**2)),
    "underflow": (0.002 * np.eye(200), 1, 200 * math.log(0.002)),
    "overflow": ([[3e170, 1e170], [1e170, 2e170]], 1, math.log(5) + 340 * math.log(10)),
    "largest floats": (9e307 + 1e307 * np.eye(30), 1, 30 * 307 * math.log(10) + math.log(271)),
    "denormal": (np.diag([5e-324, -1e-310]), -1, math.log(5e-324) + math.log(1e-310)),
    "both extremes in a row": ([[1e300, 1e-300], [1e300, -1e-300]], -1, math.log(2)),
    "pivot growth": (wilkinson(120), 1, 119 * math.log(2)),
    "pivot growth, transposed": (wilkinson(120).T, 1, 119 * math.log(2)),
    "triangular": (np.triu(RNG.standard_normal((200, 200)), 1) + np.eye(200) / 2, 1, -200 * math.log(2)),
    "convection": (toeplitz(600, 0.125, 1, 2), 1, math.log(601) - 600 * math.log(2)),
    **{f"negative identity {n}": (-0.25 * np.eye(n), (-1) ** n, n * math.log(0.25)) for n in (1, 2, 7, 8)},
    **{f"order {n}": (toeplitz(n, -0.5, 1, -0.5), 1, math.log(n + 1) - n * math.log(2)) for n in (1000, 1001)},
}


@pytest.mark.parametrize("name", KNOWN)
def test_closed_forms(exact, name):
    matrix, sign, truth = KNOWN[name]
    result = exact(matrix)
    assert (result["sign"], result["stop_reason"], result["converged"]) == (sign, "exact", True)
    assert covers(result, truth)
    assert half_width(result) < 1e-8
    assert result["determinant"] == (pytest.approx(sign * math.exp(truth)) if abs(truth) < 700 else None)


@pytest.mark.parametrize("density", [1, 0.1])
def test_ill_scaled_is_not_singular(exact, density):
    rng = np.random.default_rng(1)
    matrix = rng.standard_normal((60, 60)) * (rng.random((60, 60)) < density) + np.eye(60)
    rows, columns = 10.0 ** rng.uniform(-150, 150, (2, 60))
    result = exact(matrix * rows[:, None] * columns)
    assert result["log_abs_det"] == pytest.approx(
        log_det(matrix) + np.log(rows).sum() + np.log(columns).sum(), abs=1e-9
    )
    assert result["sign"] == np.linalg.slogdet(matrix)[0]


@pytest.mark.parametrize("n", range(6, 14))
def test_the_interval_covers_rounding(exact, n):
    result = exact(scipy.linalg.pascal(n))
    assert covers(result, 0.0)
    assert half_width(result) < 0.01


def nearly_repeated_points():
    points = np.array([0, 0.6, 0.6 + 2e-9, 1.4, 2])
    return np.exp(-((points[:, None] - points) ** 2) / 2)


SKEW = np.triu(RNG.standard_normal((31, 31)))
SINGULAR = {
    "zero": np.zeros((3, 3)),
    "empty row": np.diag([1] * 49 + [0]),
    "too few columns for two rows": [[1, 0, 0], [2, 0, 0], [1, 1, 1]],
    "integers of rank 5": RNG.integers(-99, 99, (6, 5)) @ RNG.integers(-99, 99, (5, 6)),
    "rank 299": RNG.standard_normal((300, 299)) @ RNG.standard_normal((299, 300)),
    "skew of odd order": SKEW - SKEW.T,
    "laplacian": (lambda a: a - np.diag(a.sum(axis=1)))(grid(20, 0).toarray()),
    "an ulp from singular": nearly_repeated_points(),
    "complex": [[1, 1j], [1j, -1]],
}


@pytest.mark.parametrize("name", SINGULAR)
def test_singular_matrices_get_no_number(exact, name):
    result = exact(SINGULAR[name])
    assert (result["sign"], result["log_abs_det"], result["stop_reason"]) == (0, None, "singular")
    assert result["determinant"] == 0


def test_the_phase(exact):
    result = exact([[1 + 2j, 2, 0], [1j, -1 + 1j, 3], [0, 1 - 1j, 2j]])
    assert (result["log_abs_det"], result["phase"]) == pytest.approx((math.log(90) / 2, np.angle(-3 - 9j)), abs=1e-12)
    assert result["sign"] is None


def test_a_full_row_does_not_fill_a_sparse_factorisation(server):
    n = 200_000
    arrow = sp.lil_array(2 * sp.eye_array(n))
    arrow[0, :], arrow[:, 0], arrow[0, 0] = 1, 1, n
    result = server.result(server.upload(arrow.tocsr()), method="exact")
    assert result["log_abs_det"] == pytest.approx((n - 1) * math.log(2) + math.log((n + 1) / 2), abs=1e-6)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shift", [0.5, -0.05])
def test_a_large_hermitian_matrix_whether_definite_or_not(server, dtype, shift):
    root = near_identity(1300, 2, dtype=dtype)
    matrix = root @ root.conj().T + shift * np.eye(1300)
    result = server.result(server.upload(matrix), method="exact")
    unit, truth = np.linalg.slogdet(matrix)
    assert result["log_abs_det"] == pytest.approx(truth, abs=1e-8)
    assert (np.exp(1j * result["phase"]) if dtype is complex else result["sign"]) == pytest.approx(unit)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("seed", range(20))
def test_negligible_entries_do_not_mislead_the_scaling(exact, scale, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((12, 12)) * (rng.random((12, 12)) < 0.15) + np.roll(np.eye(12), 1, axis=0)
    rows, columns = 10.0 ** rng.uniform(-20, 20, (2, 12))
    dusted = scale * (matrix + 1e-60 * (rng.random((12, 12)) < 0.3)) * rows[:, None] * columns
    truth = log_det(matrix) + 12 * math.log(scale) + np.log(rows * columns).sum()
    result = exact(dusted)
    assert result["converged"]
    assert result["log_abs_det"] == pytest.approx(truth, abs=1e-9)
