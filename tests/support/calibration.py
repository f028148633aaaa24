"""How often a method's interval covers the truth, and how wide it is."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from tests.support.families import as_contraction, log_det

# For a test that needs one interval to cover.
SURE = {"confidence": 0.999, "seed": 1}
METHODS = {
    "slq": {"name": "slq"},
    "slq, plain": {"name": "slq", "preconditioner": "none", "variance_reduction": False, "probes": "gaussian"},
    "chebyshev": {"name": "chebyshev"},
    "sphere": {"name": "sphere"},
    "inverse_sphere": {"name": "inverse_sphere"},
    "importance": {"name": "importance"},
    "series": {"name": "power_series"},
    "roulette": {"name": "power_series", "truncation": "roulette"},
}


def ends(result):
    low, high = result["interval"]["low"], result["interval"]["high"]
    return -math.inf if low is None else low, math.inf if high is None else high


def covers(result, truth):
    low, high = ends(result)
    return low <= truth <= high


def half_width(result):
    low, high = ends(result)
    return (high - low) / 2


@dataclass
class Cell:
    runs: int
    covered: int
    unbounded: int
    padding: float | None
    """The median half-width over the root-mean-square error; None unless sampling error dominates."""

    @property
    def coverage(self):
        return self.covered / self.runs


def over_seeds(server, matrix, seeds, **fields):
    with ThreadPoolExecutor(2) as clients:
        return list(clients.map(lambda seed: server.result(matrix, seed=seed, trace_points=0, **fields), seeds))


def score(results, truth):
    errors = np.array([result["log_abs_det"] - truth for result in results])
    widths = np.array([half_width(result) for result in results])
    sampled = (
        np.isfinite(widths).all()
        and np.median(
            [result["standard_error"] - result["truncation_error"] - result["rounding_error"] for result in results]
        )
        > 0
    )
    padding = float(np.median(widths) / np.sqrt(np.mean(errors**2))) if sampled else None
    return Cell(len(results), sum(covers(result, truth) for result in results), int(np.isinf(widths).sum()), padding)


def calibrate(server, matrix, method, seeds, samples=24, fixed=True):
    """With `fixed`, odd seeds draw `samples`. The rest stop on a tolerance that takes about as many."""
    matrix = as_contraction(matrix) if method["name"] == "power_series" else matrix
    stored = server.upload(matrix)
    trial = server.result(stored, method=method, samples=32, seed=10**9)
    stop = {"atol": max(2 * trial["standard_error"] * math.sqrt(24 / samples), 1e-6)}
    results = over_seeds(server, stored, seeds[::2], method=method, **stop)
    results += over_seeds(server, stored, seeds[1::2], method=method, **({"samples": samples} if fixed else stop))
    return score(results, log_det(matrix))
