"""The running estimate of identity 3 on a 10 × 10 Gaussian matrix, after Figure 1 of Sohl-Dickstein (2020)."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import print_table, save_figure
from tests.support.calibration import half_width
from tests.support.families import log_det
from tests.support.server import running_server

MATRIX = np.random.default_rng(0).standard_normal((10, 10))
DRAWS = 10**6


def panel(server, axes, stages):
    truth = log_det(MATRIX)
    for seed in range(3):
        fields = {"samples": DRAWS // stages, "trace_points": 600, "seed": seed}
        result = server.result(MATRIX, method={"name": "inverse_sphere", "stages": stages}, **fields)
        trace = result["sample_trace"]
        axes.semilogx(stages * np.array(trace["count"]), np.exp(trace["estimate"]), linewidth=1)
        checks = result["diagnostics"]
        error = result["log_abs_det"] - truth
        yield stages, seed, f"{error:+.4f}", f"{half_width(result):.4f}", f"{checks['tail_index']:.2f}"
    axes.axhline(np.exp(truth), color="black", linestyle="--", linewidth=1, label="|det A|")
    axes.set(title=f"stages: {stages}", xlabel="draws from the sphere", ylim=(0, 2.5 * np.exp(truth)))
    axes.legend()


def main():
    figure = Figure(figsize=(9, 3.4))
    published, staged = figure.subplots(1, 2, sharex=True, sharey=True)
    published.set_ylabel("running estimate of |det A|")
    with running_server() as server:
        rows = [*panel(server, published, 1), *panel(server, staged, 16)]
    print_table(["Stages", "Seed", "Error of the log", "Half-width", "Tail index"], rows)
    save_figure(figure, "identity.png")


if __name__ == "__main__":
    main()
