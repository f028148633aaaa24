"""One request, timed through HTTP over several seeds and checked against its reference."""

from dataclasses import dataclass
from statistics import median

import numpy as np

from benchmarks.common import forget_peak, peak_bytes, timed


@dataclass
class Measured:
    """The median time, and the worst of the rest."""

    label: str
    seconds: float
    bytes: int
    error: float
    half_width: float
    agrees: bool


def measure(server, matrix, truth, slack=1e-6, repeats=3, **fields):
    """A 95% interval may miss, so a run agrees if it converged and its error is within twice its half-width."""
    workers = [worker.pid for worker in server.workers()]
    for pid in workers:
        forget_peak(pid)
    runs = [timed(server.submit, matrix, seed=seed, **fields) for seed in range(repeats)]
    if any(response.status_code != 200 for _, response in runs):
        return Measured("failed", np.inf, 0, np.inf, np.inf, False)
    results = [response.json()["result"] for _, response in runs]
    values, lows, highs = (
        np.array([result.get("interval", result).get(key, result.get(key)) for result in results], float)
        for key in ("log_abs_det", "low", "high")
    )
    errors, half_widths = np.abs(values - np.array(truth, float)), np.nan_to_num((highs - lows) / 2, nan=np.inf)
    singular = truth is None and all(result["sign"] == 0 for result in results)
    converged = "samples" in fields or all(result["converged"] for result in results)
    labels = {
        " + ".join(filter(None, (result["method"], (result.get("diagnostics") or {}).get("preconditioner"))))
        for result in results
    }
    return Measured(
        label=f"detserve: {', '.join(sorted(labels)).removesuffix(' + none')}",
        seconds=median(seconds for seconds, _ in runs),
        bytes=max(map(peak_bytes, {worker.pid for worker in server.workers()} & set(workers)), default=0),
        error=errors.max(),
        half_width=half_widths.max(),
        agrees=singular or bool(converged and (errors <= 2 * half_widths + slack).all()),
    )
