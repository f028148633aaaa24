"""The peers, each at its best settings. One runs in a process of its own, which prints its time, memory and answer.

Only NumPy and SciPy are imported up front, because CHOLMOD lives in another environment.
"""

import json
import sys
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import splu
from scipy.spatial.distance import cdist

from benchmarks.common import Shared, peak_bytes, timed

PANEL = 2048


def best(function, repeats=3):
    seconds, value = min((timed(function) for _ in range(repeats)), key=lambda run: run[0])
    return {"seconds": seconds, "value": value}


def imate(shared, dims, tolerance):
    """Projected from its time and variance per probe, at the least depth whose bias is under half the tolerance."""
    import imate

    matrix, _ = shared.workloads().grid(round(1e6 ** (1 / dims)), dims)
    gauss = _gauss_estimates(matrix, 200)
    depth = 1 + int(np.argmax(gauss - gauss[-1] < tolerance / 2))
    operator, count = imate.Matrix(sp.csr_matrix(matrix, dtype=np.float32)), 64
    options = {"lanczos_degree": depth, "orthogonalize": 0, "min_num_samples": count, "max_num_samples": count}
    seconds, (value, info) = timed(imate.logdet, operator, method="slq", seed=1, return_info=True, **options)
    needed = (1.96 * np.nanstd(info["convergence"]["samples"], ddof=1) / tolerance) ** 2
    return {"seconds": float(seconds / count * needed), "projected": True, "sampled": [seconds, float(value)]}


def _gauss_estimates(matrix, depth):
    """Of one probe, at each depth."""
    n = matrix.shape[0]
    current, previous, alpha, beta = np.random.default_rng(0).choice([-1.0, 1.0], n) / np.sqrt(n), 0, [], [0]
    for _ in range(depth):
        image = matrix @ current - beta[-1] * previous
        alpha.append(image @ current)
        image -= alpha[-1] * current
        beta.append(np.linalg.norm(image))
        current, previous = image / beta[-1], current
    rules = (scipy.linalg.eigh_tridiagonal(alpha[:steps], beta[1:steps]) for steps in range(1, depth + 1))
    return np.array([n * vectors[0] ** 2 @ np.log(values) for values, vectors in rules])


def cholmod_grid(shared):
    from sksparse.cholmod import cholesky

    matrix = sp.csc_matrix(shared.workloads().grid(1000, 2)[0])
    return best(lambda: cholesky(matrix, ordering_method="amd").logdet())


def cholmod_curve(shared):
    from sksparse.cholmod import analyze

    weights, rho = shared.workloads().curve()
    roots = sp.diags(1 / np.sqrt(weights.sum(axis=1)))
    symmetric = sp.csc_matrix(roots @ weights @ roots)

    def curve():
        factor = analyze(symmetric + sp.eye(weights.shape[0], format="csc"), mode="simplicial")
        return [factor.cholesky_inplace(-each * symmetric, beta=1) or factor.logdet() for each in rho]

    return best(curve)


def corpus(shared):
    """SuperLU's quickest setting that gets the determinant right, and CHOLMOD where it applies."""
    from sksparse.cholmod import cholesky

    symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    settings = [{}, {"permc_spec": "MMD_AT_PLUS_A"}, {"permc_spec": "MMD_AT_PLUS_A"} | symmetric]
    times = {}
    for file, matrix in shared.square_matrices().items():
        entry, matrix = shared.manifest[file], sp.csc_matrix(matrix)
        runs = [best(lambda: np.log(abs(splu(matrix, **each).U.diagonal())).sum()) for each in settings]  # noqa: B023
        right = [run["seconds"] for run in runs if abs(run["value"] - (entry["logabsdet"] or run["value"])) < 0.01]
        definite = best(lambda: cholesky(matrix).logdet(), 5)["seconds"] if entry["kind"] == "spd" else None  # noqa: B023
        times[file] = [min(right), definite]
    return {"value": times}


def _matern(spec, dtype=np.float64):
    points = np.array(spec["points"]) * (np.sqrt(3) / spec["lengthscale"])
    matrix = np.zeros((len(points),) * 2, dtype)
    for first in range(0, len(points), 128):
        t = cdist(points[first : first + 128], points[: first + 128])
        matrix[first : first + 128, : first + 128] = (1 + t) * np.exp(-t)
    matrix[np.diag_indices(len(points))] += spec["noise"]
    return matrix


def cholesky(shared, name, with_forming):
    """In place and by panels, since one call of this size crashes some OpenBLAS builds."""
    forming, lower = timed(_matern, getattr(shared.workloads(), name)())

    def factorize():
        for first in range(0, len(lower), PANEL):
            here, below = slice(first, first + PANEL), slice(first + PANEL, None)
            lower[here, here] -= lower[here, :first] @ lower[here, :first].T
            lower[below, here] -= lower[below, :first] @ lower[here, :first].T
            lower[here, here] = corner = scipy.linalg.cholesky(lower[here, here], lower=True, check_finite=False)
            lower[below, here] = scipy.linalg.blas.dtrsm(1, corner, lower[below, here].T, lower=True).T
        return 2 * np.log(lower.diagonal()).sum()

    seconds, value = timed(factorize)
    return {"seconds": seconds + with_forming * forming, "value": value}


def gpytorch(shared, name):
    """With its defaults, which state no accuracy."""
    import gpytorch
    import torch

    spec = getattr(shared.workloads(), name)()
    kernel, points = gpytorch.kernels.MaternKernel(nu=1.5), torch.tensor(spec["points"])
    kernel.lengthscale = spec["lengthscale"]
    torch.manual_seed(0)
    with torch.no_grad():
        return best(lambda: float(kernel(points).add_diagonal(torch.tensor(spec["noise"])).logdet()), 1)


def lu(shared):
    matrix = shared.workloads().jacobian()
    return best(lambda: np.log(abs(scipy.linalg.lu_factor(matrix.T, check_finite=False)[0].diagonal())).sum())


def pytorch(shared):
    """The exact Jacobian, in single precision."""
    import torch

    spec = shared.workloads().flow()
    weights, at = [torch.tensor(layer.get("weight", [])) for layer in spec["layers"]], torch.tensor(spec["at"])

    def block(z):
        x = z
        for weight in weights:
            x = torch.conv2d(x, weight, padding="same") if len(weight) else torch.nn.functional.silu(x) / 1.1
        return z + x

    def log_det(chunk):
        return float(torch.func.jacrev(block, chunk_size=chunk)(at).reshape(at.numel(), -1).slogdet()[1])

    return min((best(lambda: log_det(chunk), 2) for chunk in (16, 64)), key=lambda run: run["seconds"])  # noqa: B023


def numpy(shared, matrix, count):
    """Identity 3 with its running mean, in blocks that stay in cache."""
    inverse, rng = np.linalg.inv(matrix), np.random.Generator(np.random.SFC64(0))

    def weights(size):
        normals = rng.standard_normal((len(inverse), size))
        images = inverse @ normals
        return (np.einsum("ij,ij->j", normals, normals) / np.einsum("ij,ij->j", images, images)) ** (len(inverse) / 2)

    def running_mean():
        return np.cumsum(np.concatenate([weights(5000) for _ in range(count // 5000)])) / np.arange(1, count + 1)

    return best(lambda: float(np.log(running_mean()[-1])), 5)


if __name__ == "__main__":
    folder, name, arguments = sys.argv[1:]
    found = globals()[name](Shared(Path(folder)), *json.loads(arguments))
    print(json.dumps(found | {"bytes": peak_bytes("self")}))
