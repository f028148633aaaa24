import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import kstest

from app.estimation.control import moments_of
from app.linalg.blocks import coefficients
from app.linalg.budget import Budget
from app.linalg.dense import DenseMatrix
from app.linalg.lanczos import Lanczos
from app.linalg.probes import Colours, draw_probes
from app.linalg.quadrature import PowerRule, eigenvalues_below
from app.linalg.sketches import COLOURS, both_products, rotating_colours
from app.linalg.sparse import SparseMatrix
from tests.support.families import with_spectrum

EIGENVALUES = np.geomspace(1e-3, 5, 12)
MATRIX = with_spectrum(EIGENVALUES)


@pytest.mark.parametrize("store", [lambda a: DenseMatrix(a.toarray()), SparseMatrix], ids=["dense", "sparse"])
@pytest.mark.parametrize(("n", "width"), [(1, 16), (37, 48), (1500, 160), (1061, 48)])
@pytest.mark.parametrize("single", [False, True])
def test_the_fused_recurrence_matches_numpy(store, n, width, single):
    rng = np.random.default_rng(0)
    entries = sp.random_array((n, n), density=0.05, rng=rng, format="csr")
    operator = store(entries).in_single_precision() if single else store(entries)
    x, y = (draw_probes("gaussian", rng, n, width, operator.dtype) for _ in range(2))
    a, b, c = rng.standard_normal((3, width))
    expected = a * (entries @ x) + b * x + c * y
    dots = operator.recur(x, y, coefficients(x, a, b, c))
    tolerance = 1000 * np.finfo(operator.dtype).eps
    np.testing.assert_allclose(y, expected, atol=tolerance)
    np.testing.assert_allclose(dots, [(x * expected).sum(0), (expected**2).sum(0)], rtol=tolerance, atol=tolerance * n)


def test_a_kernel_never_compiles_after_warming_up():
    x = np.zeros((2, 16), np.float16)
    with pytest.raises(TypeError, match="No matching definition"):
        SparseMatrix(sp.eye_array(2)).recur(x, x, coefficients(x, 1, 0, 0))


@pytest.mark.parametrize("power", [0, 0.01, -0.3, 2 / 3, 1, -1])
def test_the_rules_bracket_each_quadratic_form_and_meet_it_at_full_depth(power):
    probes = draw_probes("gaussian", np.random.default_rng(0), 12, 16, np.float64)
    values, vectors = np.linalg.eigh(MATRIX)
    logs = np.log(values / 0.3)
    exact = (np.expm1(power * logs) / power if power else logs) @ (vectors.T @ probes) ** 2 / (probes**2).sum(0)
    lanczos, rule = Lanczos(DenseMatrix(MATRIX), probes, Budget(60, 0)), PowerRule.build(power, 0.3, 9e-4, 5)
    for depth in range(1, 40):
        steps = lanczos.extend(depth)
        assert (rule.lower(steps, 9e-4) <= exact + 1e-10).all()
        assert (rule.upper(steps) >= exact - 1e-10).all()
    np.testing.assert_allclose([rule.lower(steps, 9e-4), rule.upper(steps)], [exact, exact], atol=1e-10)


def test_no_depth_rules_out_an_eigenvalue_that_is_there():
    probes = draw_probes("rademacher", np.random.default_rng(0), 12, 16, np.float64)
    weight = np.mean((np.linalg.eigh(MATRIX)[1][:, 0] @ probes) ** 2)
    lanczos = Lanczos(DenseMatrix(MATRIX), probes, Budget(60, 0))
    assert all(eigenvalues_below(lanczos.extend(depth), 1.01e-3) >= weight for depth in range(1, 40))
    assert eigenvalues_below(lanczos.extend(40), 0.9e-3) < 1e-6


def test_exact_traces_and_the_moments_that_they_control():
    rng = np.random.default_rng(0)
    half = sp.random_array((300, 300), density=0.01, rng=rng)
    matrix = SparseMatrix(half + half.T + sp.eye_array(300))
    powers = [np.linalg.matrix_power(matrix.to_dense(), power) for power in range(5)]
    assert matrix.power_traces() == pytest.approx([power.trace() for power in powers[1:]], rel=1e-12)
    assert SparseMatrix(half).power_traces() == pytest.approx([half.trace(), (half @ half).trace()], rel=1e-12)
    probes = draw_probes("gaussian", rng, 300, 16, np.float64)
    expected = [(probes * (power @ probes)).sum(axis=0) for power in powers]
    np.testing.assert_allclose(moments_of(Lanczos(matrix, probes, Budget(60, 0)).extend(2)), expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gaussian_probes_are_normal_and_independent(dtype):
    block = draw_probes("gaussian", np.random.default_rng(0), 40_000, 16, dtype).astype(float)
    assert kstest(block.ravel(), "norm").pvalue > 1e-3
    # The two halves of a chunk come from the same radii and angles.
    first, second = block.ravel()[: 2**18].reshape(2, -1)
    assert kstest(np.arctan2(first, second), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3
    assert kstest(first**2 + second**2, "chi2", (2,)).pvalue > 1e-3


@pytest.mark.parametrize("n", [64, 203])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sketches_are_the_products_with_coloured_probes(n, dtype):
    rng = np.random.default_rng(0)
    entries, colours = rng.standard_normal((n, n)), Colours(rotating_colours(n), COLOURS, 0)
    probes = draw_probes("gaussian", rng, n, 3 * COLOURS, dtype, colours)
    assert (np.count_nonzero(probes, axis=1) == 3).all()
    products = both_products(entries, probes, colours)
    np.testing.assert_allclose(products, [entries @ probes, entries.T @ probes], atol=1000 * np.finfo(dtype).eps)
