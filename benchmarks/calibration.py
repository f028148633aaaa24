"""Coverage of 95% intervals for every stochastic method and family, with imate's beside it."""

import sys

import imate
import numpy as np
import scipy.io
import scipy.sparse as sp
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from benchmarks.common import Shared, print_table, save_figure
from tests.support.calibration import METHODS, calibrate
from tests.support.families import cube, families, grid, log_det, matern, near_identity, network, with_spectrum
from tests.support.server import running_server

SEEDS, ORDER = 400, 64
CORPUS = ("nos3.mtx", "jpwh_991.mtx")
IDENTITIES = ("sphere", "inverse_sphere", "importance")


def imate_coverage(matrix, seeds):
    """With its default depth and sample counts, through the real form and AᵀA where it needs them."""
    dense = matrix.toarray() if sp.issparse(matrix) else matrix
    truth = log_det(dense)
    if dense.dtype.kind == "c":
        dense, truth = np.block([[dense.real, -dense.imag], [dense.imag, dense.real]]), 2 * truth
    gram = not (np.array_equal(dense, dense.T) and np.linalg.eigvalsh(dense)[0] > 0)
    operator = imate.Matrix(sp.csr_matrix(dense) if sp.issparse(matrix) else dense)
    runs = [imate.logdet(operator, gram=gram, method="slq", seed=seed + 1, return_info=True) for seed in seeds]
    return np.mean([abs(value - truth * (1 + gram)) <= info["error"]["absolute_error"] for value, info in runs])


def levers(shared):
    """A matrix for each way of cutting variance, and about how many plain samples the tolerance should take."""
    stiffness = sp.csr_array(scipy.io.mmread(shared.path("matrices/nos3.mtx")))
    points = np.random.default_rng(0).uniform(0, 12, (2100, 2))
    kernel = np.exp(-cdist(points, points)) + 0.01 * np.eye(len(points))
    outliers = with_spectrum([*np.geomspace(30, 1e4, 20), *np.linspace(1, 2, 180)])

    def slq(preconditioner):
        return {"name": "slq", "preconditioner": preconditioner}

    return {
        "`elimination`, graph with hubs": (network(1000, 0.01), slq("elimination"), 24),
        "`sparse_inverse`, nos3": (stiffness, slq("sparse_inverse"), 24),
        "`vecchia`, low-noise kernel": (matern(200, 1e-6), slq("vecchia"), 24),
        "`vecchia` unasked, single precision": (kernel, METHODS["slq"], 24),
        "`vecchia` with `inverse_sphere`": (matern(200, 1e-6), slq("vecchia") | {"name": "inverse_sphere"}, 24),
        "`nystrom`, outliers": (outliers, slq("nystrom"), 24),
        "Probing, grid": (grid(30, 0.05), METHODS["slq"], 600),
        "Probing, graph with hubs": (network(1000, 0.01), METHODS["slq"], 300),
        "Probing, `chebyshev`": (grid(30, 0.5), METHODS["chebyshev"], 300),
        "Probing, series": (cube(9, 3, 0.3)[0], METHODS["series"], 400),
        "Sketches, dense series": (near_identity(1100, 1.5) - np.eye(1100), METHODS["series"], 100),
    }


def plot(names, cells, peer):
    figure = Figure(figsize=(7, 4.5))
    axes = figure.subplots()
    rows = np.arange(len(names))
    for at, method in enumerate(METHODS):
        coverage = [100 * cells[name][method].coverage for name in names]
        axes.plot(coverage, rows, "|", color="tab:blue", markersize=11, label=None if at else "detserve, each method")
    axes.plot([100 * peer[name] for name in names], rows, "o", color="tab:orange", label="imate, defaults")
    axes.axvline(95, color="grey", linewidth=0.8)
    axes.set(yticks=rows, yticklabels=names, xlabel="95% intervals that cover the true value (%)", xlim=(-3, 103))
    axes.invert_yaxis()
    axes.legend(loc="center")
    save_figure(figure, "calibration.png")


def main():
    shared = Shared.from_command_line(__doc__)
    matrices = families(ORDER)
    for file in CORPUS:
        matrices[file.removesuffix(".mtx")] = sp.csr_array(scipy.io.mmread(shared.path(f"matrices/{file}")))
    hopping = scipy.io.loadmat(shared.path("matrices/conf5_0-4x4-10.mat"))["Problem"]["A"][0, 0]
    matrices["lattice QCD"] = sp.csr_array(sp.eye_array(hopping.shape[0]) - 0.125 * hopping)
    cells, peer = {}, {}

    def rows(server):
        for row, (name, matrix) in enumerate(matrices.items()):
            large = matrix.shape[0] > ORDER
            seeds = range(row * SEEDS, row * SEEDS + (SEEDS // 2 if large else SEEDS))
            # On the larger matrices, one sample of an identity is about a hundred draws.
            cells[name] = {
                label: calibrate(server, matrix, method, seeds, 3 if large and label in IDENTITIES else 24)
                for label, method in METHODS.items()
            }
            peer[name] = imate_coverage(matrix, seeds)
            yield name, *(f"{100 * cell.coverage:.1f}" for cell in cells[name].values()), f"{100 * peer[name]:.1f}"

    with running_server() as server:
        print_table(["Family", *METHODS, "imate"], rows(server))
        reduced = {
            name: calibrate(server, matrix, method, range(SEEDS), samples, fixed=samples == 24)
            for name, (matrix, method, samples) in levers(shared).items()
        }
    lines = (
        (name, f"{100 * cell.coverage:.1f}", f"{cell.padding:.1f}" if cell.padding else "")
        for name, cell in reduced.items()
    )
    print_table(["Variance reduction", "Coverage, %", "Half-width over RMS error"], lines)
    plot(list(matrices), cells, peer)
    every = [cell for row in cells.values() for cell in row.values()] + list(reduced.values())
    pooled = sum(cell.covered for cell in every) / sum(cell.runs for cell in every)
    least, padding = min(cell.coverage for cell in every), max(cell.padding or 0 for cell in every)
    print(f"{sum(cell.runs for cell in every)} runs, {sum(cell.unbounded for cell in every)} with an open end.")
    print(f"Pooled coverage {pooled:.1%}; lowest cell {least:.1%}; half-width at most {padding:.1f}× the RMS error.")
    sys.exit(not (pooled >= 0.93 and least >= 0.90 and padding < 4))


if __name__ == "__main__":
    main()
