"""Time every route, method, kind and file format, small and large. Arguments choose sections."""

import gzip
import io
import sys

import numpy as np
import scipy.io
import scipy.sparse as sp
from safetensors.numpy import save
from scipy.spatial import KDTree

from benchmarks.common import figures, print_table, timed
from tests.support.families import cube, grid, near_identity, network, shuffled
from tests.support.server import file_of, inline, running_server
from tests.support.specs import affine, kronecker, laplacian, ratio, row_standardized

RNG = np.random.default_rng(11)
PATIENCE = {"max_seconds": 15, "seed": 11}


def outcome(call, *arguments, **fields):
    seconds, response = timed(call, *arguments, **fields)
    if response.status_code != 200:
        return f"{response.json()['code']} after {figures(seconds, 2)}"
    result = response.json()["result"]
    return f"{figures(seconds, 2)} {result['method']}" + ("" if result["converged"] else ", unconverged")


def neighbours(n):
    """A road-like graph: each point joined to its nearest three."""
    points = RNG.random((n, 2))
    nearest = KDTree(points).query(points, 4)[1][:, 1:]
    return sp.csr_array((np.ones(3 * n), nearest.ravel(), 3 * np.arange(n + 1)), (n, n))


def kernel(server, n, dims, name="matern52"):
    points = server.upload(RNG.random((n, dims)))
    return {"kind": "kernel", "kernel": name, "points": points, "lengthscale": 0.1 * dims, "noise": 0.01}


def mlp(server, n, points=()):
    first, second = (server.upload(RNG.standard_normal((n, n)) * 0.6 / np.sqrt(n)) for _ in range(2))
    layers = [
        {"type": "linear", "weight": first},
        {"type": "activation", "name": "tanh"},
        {"type": "linear", "weight": second},
    ]
    return {"kind": "residual", "layers": layers, "at": server.upload(RNG.standard_normal((*points, n)))}


def kinds(server):
    up = server.upload

    def undirected(n):
        return up((edges := neighbours(n)).maximum(edges.T))

    def wishart(n):
        return up((factor := RNG.standard_normal((n, 200))) @ factor.T / 200 + np.eye(n))

    makers = {
        "dense": ((300, 4000), lambda n: up(RNG.standard_normal((n, n)))),
        "dense, definite": ((300, 8000), wishart),
        "dense, complex": ((300, 2000), lambda n: up(RNG.standard_normal((n, n)) + 1j * np.eye(n))),
        "cube, shuffled": ((10, 80), lambda side: up(shuffled(cube(side, 0.05)[0]))),
        "cube, skewed": ((10, 70), lambda side: up(cube(side, 0.5, 0.3)[0])),
        "grid, indefinite": ((30, 500), lambda side: up(grid(side, -0.3))),
        "grid, squared": ((30, 500), lambda side: up(grid(side, 0.01) @ grid(side, 0.01))),
        "hubs": ((1000, 300_000), lambda n: up(network(n, 0.01))),
        "sparse as JSON": ((30, 400), lambda side: inline(grid(side, 0.1))),
        "tridiagonal": ((1000, 10**7), lambda n: {"kind": "gallery", "name": "tridiagonal", "n": n}),
        "laplacian": ((1000, 10**6), lambda n: laplacian(undirected(n))),
        "I − 0.9 W, directed": (
            (1000, 10**6),
            lambda n: affine(row_standardized(up(neighbours(n))), scale=-0.9, shift=1),
        ),
        "kernel, 1-D": ((1500, 30_000), lambda n: kernel(server, n, 1)),
        "kernel, 3-D": ((1500, 30_000), lambda n: kernel(server, n, 3, "rbf")),
        "kernel, 8-D": ((1500, 12_000), lambda n: kernel(server, n, 8)),
        "residual": ((64, 4000), lambda n: mlp(server, n)),
        "kronecker + I": (
            (30, 1500),
            lambda n: affine(kronecker(kernel(server, n, 2), kernel(server, n, 1)), shift=0.1),
        ),
        "low_rank": (
            (30, 500),
            lambda side: {"kind": "low_rank", "matrix": up(grid(side, 0.1)), "u": up(RNG.random((side**2, 10)))},
        ),
        "ratio": ((10, 80), lambda side: ratio(up(cube(side, 0.05)[0]), up(cube(side, 0.06)[0]))),
    }
    for name, (sizes, make) in makers.items():
        yield name, *(f"{size:,}: {outcome(server.submit, make(size), **PATIENCE)}" for size in sizes)


def methods(server):
    cases = [(server.upload(near_identity(150, 0.8)), 0.1), (server.upload(cube(60, 6)[0] / 12), 1)]
    for method in ("auto", "exact", "slq", "chebyshev", "power_series", "sphere", "inverse_sphere", "importance"):
        yield method, *(outcome(server.submit, matrix, method=method, atol=atol, **PATIENCE) for matrix, atol in cases)


def routes(server):
    def batch(matrices):
        return outcome(server.post, "/v1/batches", json={"matrices": matrices, **PATIENCE})

    def curve(matrix, **fields):
        return outcome(server.submit, matrix, "curves", **fields, **PATIENCE)

    rho, shift = np.linspace(-0.95, 0.95, 100).tolist(), np.geomspace(0.01, 1, 30).tolist()
    yield "batch of 8 × 8", *(batch(server.upload(RNG.standard_normal((count, 8, 8)))) for count in (100, 10**6))
    yield "batch of 100 × 100", *(batch(server.upload(RNG.standard_normal((count, 100, 100)))) for count in (10, 3000))
    yield "batch as JSON", *(batch(RNG.standard_normal((count, 4, 4)).tolist()) for count in (10, 50_000))
    yield "batch of 64-wide networks", *(batch(mlp(server, 64, [count])) for count in (10, 3000))
    yield (
        "curve, directed weights",
        *(curve(row_standardized(server.upload(neighbours(n))), rho=rho) for n in (1000, 200_000)),
    )
    yield "curve, cube", *(curve(server.upload(cube(side, 0)[0]), shift=shift, rtol=1e-4) for side in (10, 60))
    yield "curve, kernel", *(curve(kernel(server, n, 2), shift=shift, atol=1) for n in (500, 6000))
    cubes = [server.upload(cube(side, 0, 0.2)[0]) for side in (10, 100)]
    yield (
        "traces",
        *(outcome(server.submit, matrix, "traces", powers=[1, 2, 6], rtol=1e-4, **PATIENCE) for matrix in cubes),
    )


def files(server):
    def written(write):
        write(buffer := io.BytesIO())
        return buffer.getvalue()

    def lines(rows):
        return "".join(rows).encode()

    def of_size(side):
        sparse, dense, edges = (
            grid(side, 0.1) / 3,
            RNG.standard_normal((2 * side,) * 2),
            neighbours(side**2 // 2).tocoo(),
        )
        pairs, lists = list(zip(edges.row.tolist(), edges.col.tolist(), strict=True)), edges.col.reshape(-1, 3).tolist()
        market = written(lambda file: scipy.io.mmwrite(file, sparse, symmetry="general"))
        return {
            "Matrix Market": (market, {}),
            "Matrix Market, gzipped": (gzip.compress(market, 1), {}),
            "npy": (file_of(dense), {}),
            "npz": (file_of(sparse), {}),
            "MATLAB": (written(lambda file: scipy.io.savemat(file, {"A": sparse}, do_compression=True)), {}),
            "safetensors": (save({"A": dense}), {}),
            "CSV, square": (written(lambda file: np.savetxt(file, dense, delimiter=",")), {}),
            "CSV, tall": (
                written(
                    lambda file: np.savetxt(file, dense.reshape(-1, 4), "%.6f", ",", header="a,b,c,d", comments="")
                ),
                {},
            ),
            "edge list": (lines(f"{a}\t{b}\n" for a, b in pairs), {"format": "edges"}),
            "GAL": (
                lines([f"{len(lists)}\n", *(f"{at} 3\n{a} {b} {c}\n" for at, (a, b, c) in enumerate(lists))]),
                {"format": "gal"},
            ),
            "GWT": (lines([f"0 {len(lists)} x id\n", *(f"{a} {b} 1.5\n" for a, b in pairs)]), {"format": "gwt"}),
        }

    sizes = [of_size(30), of_size(800)]
    for name in sizes[0]:
        timings = (
            (len(content), timed(server.upload, content, **options)[0])
            for content, options in (each[name] for each in sizes)
        )
        yield name, *(f"{figures(size / 1e6, 2)} MB: {figures(seconds, 2)}" for size, seconds in timings)


if __name__ == "__main__":
    with running_server() as server:
        for section in (kinds, methods, routes, files):
            if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
                print_table([section.__name__.capitalize(), "Small, seconds", "Large, seconds"], section(server))
