"""Time to a stated accuracy through HTTP, beside the fastest peers in the same run. Fails on a missed target."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter

from benchmarks import scaling, serving
from benchmarks.common import Shared, Targets, figures, megabytes, print_table, save_figure
from benchmarks.runs import measure
from tests.support.calibration import half_width
from tests.support.server import running_server
from tests.support.specs import row_standardized


def peer(shared, name, *arguments):
    python = os.environ["CHOLMOD_PYTHON"] if name.startswith(("cholmod", "corpus")) else sys.executable
    command = [python, "-m", "benchmarks.peers", shared.folder, name, json.dumps(arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


@dataclass
class Workload:
    name: str
    matrix: dict
    fields: dict
    peers: dict
    """The first is the one to beat."""
    required: float
    truth: object = None
    """The first peer's answer, if absent."""
    slack: float = 1e-6
    rivals: list = field(default_factory=list)
    """The explicit methods that `auto` is held against."""

    def __post_init__(self):
        self.truth = next(iter(self.peers.values()))["value"] if self.truth is None else self.truth


def workloads(server, shared):
    made = shared.workloads()
    matrix, truth = made.grid(100, 3)
    peers = {"imate": peer(shared, "imate", 3, 50)}
    yield Workload("grid3d", server.upload(matrix), {"atol": 50}, peers, 50, truth, rivals=["slq", "chebyshev"])
    matrix, truth = made.grid(1000, 2)
    peers = {"CHOLMOD": peer(shared, "cholmod_grid"), "imate": peer(shared, "imate", 2, 120)}
    yield Workload("grid2d", server.upload(matrix), {"atol": 120}, peers, 1, truth, rivals=["slq", "exact"])
    for name, atol, required in (("california", 1, 6), ("elevators", 2, 1)):
        peers = {"Cholesky": peer(shared, "cholesky", name, required == 1), "GPyTorch": peer(shared, "gpytorch", name)}
        spec = getattr(made, name)()
        spec["points"] = server.upload(np.array(spec["points"]))
        yield Workload(name, spec, {"atol": atol}, peers, required, rivals=["slq", "chebyshev"])
    peers = {"LU": peer(shared, "lu")}
    yield Workload(
        "jacobian", server.upload(made.jacobian()), {"atol": 0.5}, peers, 4, rivals=["power_series", "exact"]
    )
    peers = {"PyTorch": peer(shared, "pytorch")}
    yield Workload("flow", made.flow(), {"atol": 0.5}, peers, 10, slack=1e-3, rivals=["power_series", "exact"])
    weights, rho = made.curve()
    fields, peers = {"route": "curves", "rho": rho.tolist()}, {"CHOLMOD": peer(shared, "cholmod_curve")}
    yield Workload("curve", row_standardized(server.upload(weights)), fields, peers, 3, rivals=["exact"])
    matrix = np.random.default_rng(0).standard_normal((10, 10))
    fields = {"method": {"name": "inverse_sphere", "stages": 1}, "samples": 10**6}
    peers = {"NumPy": peer(shared, "numpy", matrix.tolist(), 10**6)}
    yield Workload("figure1", server.upload(matrix), fields, peers, 2, np.linalg.slogdet(matrix)[1])


def compare(server, workload, targets):
    ours = measure(server, workload.matrix, workload.truth, workload.slack, **workload.fields)
    targets.check(ours.agrees, f"{workload.name}: the answer is unconverged, or far outside its interval")
    yield (
        f"`{workload.name}`",
        ours.label,
        figures(ours.seconds),
        megabytes(ours.bytes),
        figures(ours.error, 2),
        figures(ours.half_width, 2),
        "",
        "",
    )
    for at, (name, found) in enumerate(workload.peers.items()):
        ratio, projected = found["seconds"] / ours.seconds, found.get("projected")
        error = "" if projected else figures(np.abs(np.subtract(found["value"], workload.truth)).max(), 2)
        required = "" if at else targets.at_least(ratio, workload.required, workload.name)
        yield (
            "",
            name + (", projected" if projected else ""),
            figures(found["seconds"]),
            megabytes(found["bytes"]),
            error,
            "",
            f"{figures(ratio, 2)}×",
            required,
        )
    workload.seconds = ours.seconds


def planner(server, workload, targets):
    limit = {"max_seconds": max(4 * workload.seconds, 1)}
    times = {}
    for method in workload.rivals:
        run = measure(
            server, workload.matrix, workload.truth, workload.slack, method=method, **workload.fields, **limit
        )
        times[method] = run.seconds if run.agrees else np.inf
    listed = ", ".join(
        f"`{name}` {figures(time) if time < np.inf else 'over ' + figures(limit['max_seconds'], 2)}"
        for name, time in times.items()
    )
    ratio = workload.seconds / min(times.values())
    targets.check(ratio <= 1.3, f"{workload.name}: auto takes {ratio:.2f}× the best explicit method")
    return f"`{workload.name}`", figures(workload.seconds), listed, f"{ratio:.2f}" if ratio else ""


def corpus(server, shared, targets):
    times = peer(shared, "corpus")["value"]
    for file, (superlu, cholmod) in times.items():
        entry, name = shared.manifest[file], file.removeprefix("matrices/").partition(".")[0]
        slack = 1e-6 + entry.get("check", {}).get("abs_diff", 0)
        ours = measure(server, server.upload(shared.path(file).read_bytes()), entry["logabsdet"], slack, repeats=7)
        targets.check(ours.agrees and ours.seconds <= superlu + 0.010, f"{name}: wrong, or slower than SuperLU + 10 ms")
        yield name, entry["n"], *(figures(1000 * time) if time else "" for time in (ours.seconds, superlu, cholmod))


def plot(server, chosen):
    figure = Figure(figsize=(9, 6), layout="constrained")
    for axes, workload in zip(figure.subplots(2, 2).flat, chosen, strict=True):
        atol = workload.fields["atol"]
        results = [
            server.result(workload.matrix, atol=atol * factor, seed=seed)
            for seed, factor in enumerate((16, 4, 2, 1, 0.5, 0.25))
        ]
        seconds = [result["seconds"] for result in results]
        axes.loglog(
            seconds, [half_width(result) for result in results], "_", markersize=12, label="detserve: half-width"
        )
        axes.loglog(
            seconds,
            [abs(result["log_abs_det"] - workload.truth) for result in results],
            ".",
            color="C0",
            label="detserve: error",
        )
        for colour, (name, found) in zip(("C1", "C2"), workload.peers.items(), strict=False):
            if found.get("projected"):
                span = np.array([found["sampled"][0], found["seconds"]])
                axes.loglog(span, atol * np.sqrt(span[-1] / span), "--", color=colour, label=f"{name}, projected")
            elif (error := abs(found["value"] - workload.truth)) > 1e-3:
                axes.loglog(found["seconds"], error, "o", color=colour, label=f"{name}: error")
            else:
                axes.axvline(found["seconds"], color=colour, label=f"{name}, exact")
        axes.axhline(atol, color="grey", linewidth=0.6)
        axes.set(title=workload.name, xlabel="seconds", ylabel="nats")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=StrMethodFormatter("{x:g}"))
        axes.tick_params(which="minor", labelbottom=False)
        axes.legend(fontsize=8)
    save_figure(figure, "speed.png")


def main():
    shared, targets, done = Shared.from_command_line(__doc__), Targets(), {}

    def rows(server):
        for workload in workloads(server, shared):
            yield from compare(server, workload, targets)
            done[workload.name] = workload

    with running_server() as server:
        print_table(
            ["Workload", "Solver", "Seconds", "Peak MB", "Error", "Half-width", "Ratio", "Required"], rows(server)
        )
        print_table(
            ["Workload", "`auto`", "Explicit methods", "Ratio"],
            (planner(server, each, targets) for each in done.values() if each.rivals),
        )
        print_table(["Matrix", "n", "detserve, ms", "SuperLU, ms", "CHOLMOD, ms"], corpus(server, shared, targets))
        plot(server, [done[name] for name in ("grid3d", "california", "elevators", "jacobian")])
    serving.report(targets)
    scaling.report(shared, targets)
    targets.exit()


if __name__ == "__main__":
    main()
