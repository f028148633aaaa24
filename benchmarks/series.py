"""The power series: its error against the number of terms, and its variance under each probe law."""

import numpy as np
import scipy.linalg
from matplotlib.figure import Figure

from benchmarks.common import print_table, save_figure
from tests.support.families import log_det, near_identity, predicted_variance, with_spectrum
from tests.support.server import running_server

ORDER, SAMPLES = 64, 100_000
LAWS = ("gaussian", "sphere", "rademacher")


def truncation(server, axes):
    """J is diagonal, so sign probes have no variance and the whole error is truncation."""
    counts = np.unique(np.geomspace(1, 2000, 40).astype(int))
    for lipschitz in (0.5, 0.9, 0.99):
        matrix = np.diag(1 + lipschitz * np.linspace(-1, 0.5, ORDER))
        results = [server.result(matrix, method={"name": "power_series", "terms": int(k)}, samples=2) for k in counts]
        errors = [abs(result["log_abs_det"] - log_det(matrix)) for result in results]
        (line,) = axes.loglog(counts, errors, label=f"L = {lipschitz}")
        axes.loglog(counts, [result["truncation_error"] for result in results], "--", color=line.get_color())
        worst = ORDER * lipschitz ** (counts + 1) / ((counts + 1) * (1 - lipschitz))
        axes.loglog(counts, worst, ":", color=line.get_color())
    axes.set(xlabel="terms", ylabel="nats", ylim=(1e-10, 1e4), title="Error (—), reported bound (--), worst case (··)")
    axes.legend()


def variances(server, axes):
    matrices = {
        "Gaussian J": near_identity(ORDER, 0.9),
        "symmetric J": with_spectrum(np.linspace(0.2, 1.2, ORDER)),
        "nearly diagonal J": near_identity(ORDER, 0.1) + np.diag(np.linspace(-0.7, 0.7, ORDER)),
    }
    for law, marker in zip(LAWS, "o^s", strict=True):
        points = []
        for name, matrix in matrices.items():
            method = {"name": "power_series", "probes": law, "variance_reduction": False}
            measured = SAMPLES * server.result(matrix, method=method, samples=SAMPLES, seed=0)["standard_error"] ** 2
            points.append((predicted_variance(scipy.linalg.logm(matrix).real, law), measured))
            yield name, law, f"{points[-1][0]:.4g}", f"{measured:.4g}"
        axes.loglog(*zip(*points, strict=True), marker, fillstyle="none", label=law)
    axes.axline((1, 1), (10, 10), color="grey", linewidth=0.8)
    axes.set(xlabel="predicted", ylabel="measured", title="Variance of one sample")
    axes.legend()


def main():
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    with running_server() as server:
        truncation(server, left)
        print_table(["Matrix", "Probes", "Predicted variance", "Measured"], variances(server, right))
    save_figure(figure, "series.png")


if __name__ == "__main__":
    main()
