import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from app.linalg.budget import Budget
from app.linalg.elimination import multifrontal
from app.linalg.elimination.ordering import minimum_degree
from app.linalg.sparse import SparseMatrix
from tests.support.calibration import covers
from tests.support.families import cube, grid, network, shuffled
from tests.support.server import running_server

BUDGET = Budget(600, 2**32)


def pattern(name):
    arrow = sp.lil_array((400, 400))
    arrow[[7, 300]] = 1
    return {
        "one": sp.eye_array(1),
        "diagonal": sp.eye_array(50),
        "path": sp.eye_array(300, k=1),
        "grid": shuffled(grid(25, 0)),
        "cube": cube(9, 0)[0],
        "hubs": network(600, 0),
        "full rows": arrow + sp.eye_array(400, k=3),
        "full": sp.csr_array(np.ones((450, 450))),
        "islands": shuffled(sp.block_diag([grid(side, 0) for side in range(2, 12)], "csr")),
        "random": sp.random_array((900, 900), density=0.004, rng=0),
    }[name]


NAMES = ["one", "diagonal", "path", "grid", "cube", "hubs", "full rows", "full", "islands", "random"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("unit", [1, 0.6 + 0.8j])
def test_fronts_give_lapacks_determinant_and_solutions(name, symmetric, unit):
    rng = np.random.default_rng(0)
    entries = sp.csr_array(pattern(name), dtype=float) * unit
    entries.data = rng.uniform(-1, 1, entries.nnz) * unit
    entries = entries + entries.T if symmetric else entries
    n = entries.shape[0]
    matrix = SparseMatrix(entries + sp.diags_array((abs(entries).sum(axis=1) + 1) * rng.choice([-1, 1], n)))
    dense, b = matrix.to_dense(), rng.standard_normal((n, 3))
    factors = multifrontal.factorize(matrix.entries, matrix.fronts, symmetric, BUDGET)
    sign, log = np.linalg.slogdet(dense)
    assert np.log(abs(factors.pivots)).sum() == pytest.approx(log, abs=1e-9)
    assert np.prod(factors.pivots / abs(factors.pivots)) == pytest.approx(sign, abs=1e-9)
    np.testing.assert_allclose(dense @ factors.solve(b), b, atol=1e-10)
    np.testing.assert_allclose(dense.conj().T @ factors.solve_adjoint(b), b, atol=1e-10)
    if symmetric and unit == 1:
        pivots, forms = matrix.definite_pivots(b, BUDGET)
        np.testing.assert_allclose(pivots[matrix.fronts.order], factors.pivots, rtol=1e-11)
        np.testing.assert_allclose(forms, (b * np.linalg.solve(dense, b)).sum(axis=0), atol=1e-10)


@pytest.mark.parametrize(
    "matrix", [shuffled(grid(80, 1)), cube(14, 1)[0], network(3000, 1)], ids=["grid", "cube", "hubs"]
)
def test_the_ordering_is_about_as_good_as_superlus_and_its_fill_is_foreseen(matrix):
    def fill(order, further="NATURAL"):
        return splu(
            sp.csc_array(matrix[order][:, order]), further, 0, options={"SymmetricMode": True}
        ).L.count_nonzero()

    sparse, nodes = SparseMatrix(matrix), np.arange(matrix.shape[0])
    pivots, leader, _, _ = minimum_degree(*sparse.graph(), np.inf)
    turn, follows = np.zeros_like(nodes), np.where(leader < 0, nodes, leader)
    turn[pivots] = np.arange(len(pivots))
    for _ in range(12):
        follows = follows[follows]
    assert fill(np.argsort(turn[follows])) < 1.2 * fill(nodes, "MMD_AT_PLUS_A")
    assert fill(sparse.fronts.order) <= sparse.fronts.panel_starts[-1] < 2.5 * fill(sparse.fronts.order)


@pytest.mark.parametrize(
    ("shift", "skew"), [(0.01, 0), (0.5, 0.3), (-0.05, 0)], ids=["definite", "skewed", "indefinite"]
)
def test_a_cube_large_enough_for_threads_has_its_closed_form(server, shift, skew):
    matrix, truth = cube(30, shift, skew)
    result = server.result(server.upload(shuffled(matrix)), method="exact")
    assert result["log_abs_det"] == pytest.approx(truth, abs=1e-7)
    assert covers(result, truth)


def test_a_scattered_matrix_is_renumbered_without_changing_its_determinant(server):
    line = 2 - 2 * np.cos(np.arange(1, 401) * np.pi / 401)
    stored, truth = server.upload(shuffled(grid(400, 0.1))), np.log(np.add.outer(line, line) + 0.1).sum()
    assert server.result(stored, method="exact")["log_abs_det"] == pytest.approx(truth, abs=1e-7)
    assert covers(server.result(stored, method="slq", atol=30, seed=1, confidence=0.999), truth)


@pytest.mark.parametrize("scale", [1, 1e-40, 3e70])
def test_a_large_laplacian_is_singular_at_any_scale(server, scale):
    for matrix in (network(5000, 0), grid(60, 0) - sp.diags_array(grid(60, 0).sum(axis=1))):
        assert server.result(server.upload(sp.csr_array(scale * matrix)))["stop_reason"] == "singular"


def test_a_definite_matrix_needs_no_room_for_its_factor():
    matrix, truth = grid(400, 1.0), np.log(np.add.outer(*[2.5 - 2 * np.cos(np.arange(1, 401) * np.pi / 401)] * 2)).sum()
    factor_bytes = 8 * SparseMatrix(matrix).fronts.panel_starts[-1]
    with running_server(workers=1, job_memory_bytes=int(0.9 * factor_bytes)) as small:
        assert small.result(small.upload(matrix), method="exact")["log_abs_det"] == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_independent_parts_with_no_diagonal_keep_their_sign(server, seed):
    rng = np.random.default_rng(seed)
    blocks = [sp.random_array((n, n), density=0.02, rng=rng) - sp.eye_array(n) for n in (700, 500, 301)]
    matrix = sp.block_diag(blocks, "csr")[rng.permutation(1501)][:, rng.permutation(1501)]
    sign, truth = np.linalg.slogdet(matrix.toarray())
    result = server.result(server.upload(matrix))
    assert (result["sign"], result["log_abs_det"]) == (sign, pytest.approx(truth, abs=1e-8))


def test_a_skew_symmetric_matrix_is_singular_only_at_odd_order(server):
    results = [server.result(sp.eye_array(n, k=1) * 2 - sp.eye_array(n, k=-1) * 2) for n in (7, 8)]
    assert [result["determinant"] for result in results] == [0, pytest.approx(256)]
