import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from tests.support.calibration import SURE, covers, over_seeds, score
from tests.support.families import cube, grid, log_det, matern, near_identity, network, with_spectrum
from tests.support.problems import assert_problem
from tests.support.server import running_server
from tests.support.specs import affine, low_rank, ratio

RNG = np.random.default_rng(0)
OUTLIERS = with_spectrum([*np.geomspace(30, 1e4, 20), *np.linspace(1, 2, 280)])
PHASES = sp.diags_array(np.exp(1j * RNG.uniform(0, 6, 400)))
SUITED = {
    "elimination": grid(20, 0.01),
    "sparse_inverse": sp.csr_array(grid(20, 0.3) @ grid(20, 0.3)),
    "vecchia": matern(300, 1e-3),
    "nystrom": OUTLIERS,
}


def slq(preconditioner, **options):
    return {"name": "slq", "preconditioner": preconditioner, **options}


def kernel(points, noise, **fields):
    """A Matérn 3/2 kernel, and its entries from SciPy's distances."""
    t = np.sqrt(3) * cdist(points, points)
    spec = {"kind": "kernel", "kernel": "matern32", "points": points.tolist(), "lengthscale": 1, "noise": noise}
    return spec | fields, (1 + t) * np.exp(-t) + noise * np.eye(len(points))


@pytest.mark.parametrize("name", SUITED)
def test_each_preconditioner_cuts_variance_and_depth(server, name):
    stored = server.upload(SUITED[name])
    plain, better = (
        server.result(stored, method=slq(each, variance_reduction=False), samples=200, **SURE)
        for each in ("jacobi", name)
    )
    assert covers(better, log_det(SUITED[name]))
    assert better["diagnostics"]["preconditioner"] == name
    assert better["standard_error"] < 0.85 * plain["standard_error"]
    assert better["diagnostics"]["steps"] < 0.75 * plain["diagnostics"]["steps"]


@pytest.mark.parametrize("name", SUITED)
@pytest.mark.parametrize("method", ["slq", "sphere", "inverse_sphere", "importance"])
@pytest.mark.parametrize("scale", [1, -3, 1e-120])
def test_every_method_takes_every_preconditioner_at_any_scale(server, name, method, scale):
    matrix = scale * SUITED[name]
    result = server.result(server.upload(matrix), method={"name": method, "preconditioner": name}, atol=3, **SURE)
    assert (result["converged"], result["sign"]) == (True, 1)
    assert covers(result, log_det(matrix))


@pytest.mark.parametrize("name", SUITED)
def test_preconditioners_take_hermitian_matrices(server, name):
    matrix = sp.csr_array(PHASES @ grid(20, 0.1) @ PHASES.conj())
    stored = server.upload(matrix.toarray() if name == "vecchia" else matrix)
    result = server.result(stored, method=slq(name), atol=2, **SURE)
    assert covers(result, log_det(grid(20, 0.1)))
    assert result["phase"] == 0


def test_deflation_serves_gram_and_unformed_matrices(server):
    u, v = RNG.standard_normal((2, 500, 8))
    for right in (u, v):
        result = server.result(low_rank(grid(25, 2)[:500, :500], u, right), method=slq("nystrom"), atol=1, **SURE)
        assert covers(result, log_det(grid(25, 2)[:500, :500] + u @ right.T))


@pytest.mark.parametrize(
    ("name", "matrix", "needs"),
    [
        ("elimination", OUTLIERS, "sparse definite"),
        ("sparse_inverse", grid(10, -1), "sparse definite"),
        ("vecchia", grid(10, 1), "dense definite"),
        ("vecchia", near_identity(40, 0.5), "dense definite"),
    ],
)
def test_an_unsuited_preconditioner_is_refused(server, name, matrix, needs):
    assert_problem(server.submit(matrix, method=slq(name)), 422, "method_not_applicable", name, needs)


@pytest.mark.parametrize("name", SUITED)
def test_no_preconditioner_bounds_a_singular_matrix_below(server, name):
    matrix = network(300, 0)
    response = server.submit(server.upload(matrix.toarray() if name == "vecchia" else matrix), method=slq(name), atol=5)
    assert response.status_code == 422 or response.json()["result"]["interval"]["low"] is None


@pytest.mark.parametrize("noise", [0.1, 1e-7])
@pytest.mark.parametrize("method", ["slq", "chebyshev", "inverse_sphere"])
def test_a_large_kernel_gets_vecchia_unasked(server, noise, method):
    spec, matrix = kernel(np.random.default_rng(1).uniform(0, 9, (2500, 2)), noise)
    for given in (spec, server.upload(matrix)):
        result = server.result(given, method=method, atol=0.5, **SURE)
        assert (result["diagnostics"]["preconditioner"], result["converged"]) == ("vecchia", True)
        assert covers(result, log_det(matrix))


def test_single_precision_is_not_used_where_it_would_blur_the_points(server):
    times = np.sort(np.random.default_rng(2).uniform(0, 60, 2400)) + np.repeat([0, 3e7], 1200)
    spec, matrix = kernel(times[:, None], 0.01)
    for preconditioner in ("auto", "none"):
        result = server.result(spec, method=slq(preconditioner), atol=20, **SURE)
        assert covers(result, log_det(matrix))
        assert result["rounding_error"] < 0.01


def test_a_kernel_too_large_to_store_is_sampled_by_tiles():
    spec, matrix = kernel(np.random.default_rng(3).uniform(0, 5, (5000, 3)), 0.05)
    with running_server(workers=1, job_memory_bytes=int(1.9 * matrix.nbytes)) as small:
        assert_problem(small.submit(spec, method="exact"), 413, "too_large")
        result = small.result(affine(spec, scale=-2, shift=-0.1), atol=2, **SURE)
    assert (result["method"], result["sign"]) == ("slq", 1)
    assert covers(result, log_det(2 * matrix + 0.1 * np.eye(5000)))


def test_a_ratio_of_large_kernels_is_right(server):
    points = np.random.default_rng(4).uniform(0, 9, (2200, 2))
    (above, first), (below, second) = kernel(points, 0.1), kernel(points, 0.11)
    result = server.result(ratio(above, below), method="slq", atol=0.2, **SURE)
    assert covers(result, log_det(first) - log_det(second))


@pytest.mark.parametrize(("method", "skew"), [("slq", 0), ("chebyshev", 0), ("slq", 0.3), ("power_series", 0.3)])
def test_probing_takes_fewer_products_and_its_intervals_cover(server, method, skew):
    matrix, truth = cube(12, 3, skew)
    stored, truth = server.upload(matrix / 9), truth - 12**3 * np.log(9)
    plain = server.result(stored, method=method, samples=3000, seed=0)
    results = over_seeds(server, stored, range(40), method=method, atol=2 * plain["standard_error"])
    assert all(result["diagnostics"]["colours"] >= 16 and result["converged"] for result in results)
    assert np.median([result["matvecs"] for result in results]) < plain["matvecs"] / 2
    assert score(results, truth).covered >= 33


def test_the_series_takes_its_late_terms_from_the_pilot_and_counts_their_error(server):
    matrix = near_identity(400, 1.3)
    results = over_seeds(server, server.upload(matrix), range(200), method="power_series", atol=0.3)
    assert all(result["diagnostics"]["pilot_terms"] > 0 for result in results)
    scores = [(result["log_abs_det"] - log_det(matrix)) / result["standard_error"] for result in results]
    assert abs(np.mean(scores)) < 0.25
    assert 0.8 < np.std(scores) < 1.15


def test_traces_and_sampled_curves_are_probed_too(server):
    matrix, line = grid(40, 0), 2 - 2 * np.cos(np.arange(1, 41) * np.pi / 41)
    eigenvalues, stored = np.add.outer(line, line).ravel(), server.upload(matrix)
    traces = server.result(stored, "traces", powers=[2, 9], rtol=3e-4, **SURE)
    curve = server.result(stored, "curves", shift=[0.05, 1], method="slq", atol=0.05, **SURE)
    truths = (
        (traces, [(eigenvalues**k).sum() for k in (2, 9)]),
        (curve, [np.log(eigenvalues + s).sum() for s in (0.05, 1)]),
    )
    for result, truth in truths:
        assert result["converged"]
        assert (np.less_equal(result["low"], truth) & np.less_equal(truth, result["high"])).all()
        assert result["colours"] >= 16


def test_a_mesh_that_elimination_suits_pays_for_no_other_pilot(server):
    matrix = server.upload(cube(30, 0.01)[0])
    chosen, named = (
        server.result(matrix, method={"name": "slq", "preconditioner": name}, atol=0.15, seed=0)
        for name in ("auto", "elimination")
    )
    assert (chosen["log_abs_det"], chosen["matvecs"]) == (named["log_abs_det"], named["matvecs"])


def test_the_terms_of_a_ratio_share_their_elimination_and_colours(server):
    (above, first), (below, second) = cube(16, 0.05), cube(16, 0.06)
    result = server.result(ratio(server.upload(above), server.upload(below)), method="slq", atol=0.005, **SURE)
    assert covers(result, first - second)
    assert (result["diagnostics"]["preconditioner"], result["diagnostics"]["colours"] > 1) == ("elimination", True)


def test_a_curve_of_an_unformed_kernel_is_sampled(server):
    spec, matrix = kernel(np.random.default_rng(5).uniform(0, 30, (1300, 2)), 0)
    curve = server.result(spec, "curves", shift=[0.3, 2], method="slq", atol=10, **SURE)
    for low, high, shift in zip(curve["low"], curve["high"], (0.3, 2), strict=True):
        assert low <= log_det(matrix + shift * np.eye(1300)) <= high


def test_a_dense_series_is_sketched_except_beside_a_sparse_matrix_in_a_ratio(server):
    dense, sparse = near_identity(1089, 0.9), sp.csr_array(grid(33, 4) / 8)
    alone = server.result(server.upload(dense), method="power_series", atol=0.2, **SURE)
    assert (alone["diagnostics"]["colours"], covers(alone, log_det(dense))) == (32, True)
    both = server.result(ratio(server.upload(sparse), server.upload(dense)), method="power_series", atol=0.15, **SURE)
    assert both["diagnostics"]["colours"] > 1
    assert covers(both, log_det(sparse) - log_det(dense))
