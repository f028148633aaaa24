"""Every method, crossed with every way of giving a matrix."""

import numpy as np
import pytest
import scipy.sparse as sp

from app.estimation.methods import METHOD_NAMES
from tests.support.calibration import covers, half_width
from tests.support.families import grid, near_identity, with_spectrum
from tests.support.problems import assert_problem
from tests.support.specs import affine, file, kronecker, laplacian, low_rank, row_standardized

REAL, COMPLEX = near_identity(7, 0.7), near_identity(7, 0.7, dtype=complex)
HERMITIAN = (COMPLEX + COMPLEX.conj().T) / 2
G = np.random.default_rng(3).standard_normal((9, 9))


def gallery(name):
    return {"kind": "gallery", "name": name, "n": 9, "seed": 3}


SMALL, OTHER = near_identity(9, 0.2), with_spectrum(np.linspace(0.85, 1.15, 10))
BAND = sp.csr_array(grid(10, 4.0) / 8)
U, V = np.random.default_rng(0).standard_normal((2, 100, 3)) / 25
LINKS = np.abs(G + G.T) * (1 - np.eye(9))
KERNEL = {"kind": "kernel", "kernel": "matern12", "points": [0, 1, 3], "lengthscale": 2, "variance": 0.5, "noise": 0.4}

KINDS = {
    "file": (lambda _: file(REAL), REAL),
    "kernel": (lambda _: KERNEL, 0.5 * np.exp(-abs(np.subtract.outer([0, 1, 3], [0, 1, 3])) / 2) + 0.4 * np.eye(3)),
    "row_standardized": (
        lambda _: affine(row_standardized(LINKS), scale=-0.7, shift=1),
        np.eye(9) - 0.7 * LINKS / LINKS.sum(axis=1, keepdims=True),
    ),
    "kronecker": (lambda _: kronecker(SMALL, OTHER), np.kron(SMALL, OTHER)),
    "kronecker complex": (lambda _: kronecker(COMPLEX, [[1.1]]), 1.1 * COMPLEX),
    "shifted kronecker": (
        lambda _: affine(kronecker(OTHER, sp.csr_array(OTHER)), scale=0.5, shift=0.4),
        0.5 * np.kron(OTHER, OTHER) + 0.4 * np.eye(100),
    ),
    "low_rank symmetric": (lambda _: low_rank(BAND, U), BAND + U @ U.T),
    "low_rank": (lambda _: affine(low_rank(BAND, U, V), scale=0.5, shift=0.5), (BAND + U @ V.T + np.eye(100)) / 2),
    "low_rank complex": (lambda _: low_rank(BAND, 1j * U), BAND - U @ U.T + 0j),
    "laplacian": (
        lambda _: laplacian(LINKS / 10),
        np.diag([np.linalg.det((np.diag(LINKS.sum(0)) - LINKS)[1:, 1:] / 10), *[1] * 8]),
    ),
    "rows": (lambda _: REAL.tolist(), REAL),
    "dense complex": (lambda _: COMPLEX, COMPLEX),
    "dense hermitian": (lambda _: HERMITIAN, HERMITIAN),
    "sparse": (lambda _: sp.csr_array(REAL), REAL),
    "sparse complex": (lambda _: sp.csr_array(COMPLEX), COMPLEX),
    "stored dense": (lambda server: server.upload(REAL), REAL),
    "stored sparse": (lambda server: server.upload(sp.csr_array(HERMITIAN)), HERMITIAN),
    "contraction": (lambda _: gallery("contraction"), np.eye(9) + 0.15 * G),
    "gaussian": (lambda _: affine(gallery("gaussian"), scale=0.1, shift=1), np.eye(9) + 0.1 * G),
    "wishart": (lambda _: affine(gallery("wishart"), scale=0.2, shift=0.5), 0.52 * np.eye(9) + G @ G.T / 45),
    "tridiagonal": (
        lambda _: affine(gallery("tridiagonal"), scale=0.4),
        0.8 * np.eye(9) - 0.4 * (np.eye(9, k=1) + np.eye(9, k=-1)),
    ),
    "nested affine": (lambda _: affine(affine(sp.csr_array(REAL), shift=-1), scale=-1, shift=1), 2 * np.eye(7) - REAL),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHOD_NAMES)
def test_every_method_on_every_kind(server, method, kind):
    make, matrix = KINDS[kind]
    result = server.result(make(server), method=method, atol=0.03, confidence=0.9999, seed=1)
    unit, truth = np.linalg.slogdet(matrix)
    assert result["converged"]
    assert covers(result, truth)
    assert half_width(result) <= 0.03
    assert result["n"] == len(matrix)
    assert result["method"] == ("exact" if method == "auto" else method)
    assert (result["sample_trace"] is None) == (result["method"] == "exact")
    if matrix.dtype.kind == "c":
        assert result["sign"] is None
        assert result["phase"] in (pytest.approx(np.angle(unit)), *([] if result["method"] == "exact" else [None]))
    else:
        assert result["sign"] in (unit, *([] if result["method"] == "exact" else [None]))


def test_duplicate_triplets_add(server):
    spec = {"kind": "sparse", "n": 2, "rows": [0, 1, 0], "cols": [0, 1, 0], "values": [1, 2, 3]}
    assert server.result(spec)["determinant"] == pytest.approx(8)
    assert_problem(server.submit(spec | {"values": [1e308, 1, 1e308]}), 422, "not_finite", "overflows")


def test_a_separate_scale_counts_once_for_each_row(server):
    result = server.result(affine(np.diag([1.0, 2, 3, 4, 5]) + 0.1, scale=3))
    assert result["log_abs_det"] == pytest.approx(10.486211423095785, abs=1e-12)
    assert_problem(server.submit(affine([[1e308]], scale=10)), 422, "not_finite", "overflows")


@pytest.mark.parametrize("method", ["auto", "exact", "slq", "power_series"])
def test_a_sparse_matrix_stays_sparse(server, method):
    n = 80_000
    ring = sp.diags_array([0.5] * 4, offsets=[1 - n, -1, 1, n - 1], shape=(n, n))
    spec = affine(server.upload(ring.tocsr()), scale=-0.8, shift=1)
    result = server.result(spec, method=method, atol=30, confidence=0.999, seed=1)
    assert covers(result, n * np.log(0.8))
    assert result["sign"] == 1
