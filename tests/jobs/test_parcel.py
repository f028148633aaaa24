"""Every sampler must draw the same blocks after the trip to another Dask worker."""

import json
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

from app.estimation.methods import METHOD_NAMES
from app.jobs.cluster.host import OnCluster
from app.jobs.cluster.parcel import Parcel
from app.jobs.tasks import Estimate
from app.linalg.budget import Overseer
from app.settings import Settings
from tests.support.families import cube, grid, matern, near_identity
from tests.support.server import inline
from tests.support.specs import affine, file, kronecker, low_rank, ratio

RNG = np.random.default_rng(0)
BAND = sp.csr_array(grid(10, 4.0) / 8)
LAYERS = [
    {"type": "conv2d", "weight": (RNG.standard_normal((2, 2, 3, 3)) / 12).tolist()},
    {"type": "activation", "name": "tanh"},
    {"type": "linear", "weight": (RNG.standard_normal((40, 40)) / 12).tolist()},
]
KERNEL = {"kind": "kernel", "kernel": "rbf", "points": RNG.random((2100, 2)).tolist(), "lengthscale": 0.1, "noise": 0.1}
MATRICES = {
    "dense": inline(near_identity(30, 0.7)),
    "complex": inline(near_identity(30, 0.7, dtype=complex)),
    "sparse": inline(BAND),
    "kronecker": affine(kronecker(BAND, near_identity(9, 0.2)), scale=0.5, shift=0.5),
    "low_rank": low_rank(BAND, RNG.standard_normal((100, 3)) / 25),
    "residual": {"kind": "residual", "layers": LAYERS, "at": RNG.standard_normal((2, 20, 40)).tolist()},
}
REQUESTS = {
    f"{method}, {name}": ("determinant", {"matrix": matrix, "method": method, "samples": 3})
    for method in set(METHOD_NAMES) - {"auto", "exact"}
    for name, matrix in MATRICES.items()
} | {
    name: (
        "determinant",
        {"matrix": matrix, "method": {"name": "slq", "preconditioner": name.split()[0]}, "samples": 9},
    )
    for name, matrix in {
        "elimination": file(grid(20, 0.01)),
        "sparse_inverse": file(grid(20, 0.3)),
        "vecchia": file(matern(300, 1e-3)),
        "vecchia on a kernel": KERNEL,
        "nystrom": file(matern(300, 1e-3)),
    }.items()
}
REQUESTS |= {
    "colours": ("determinant", {"matrix": file(cube(16, 0.1)[0]), "method": "slq", "atol": 0.05}),
    "sketches": ("determinant", {"matrix": file(near_identity(1024, 0.8)), "method": "power_series", "atol": 0.05}),
    "ratio": ("determinant", {"matrix": ratio(BAND, affine(BAND, shift=1)), "method": "slq", "samples": 40}),
    "curve": ("curve", {"matrix": inline(BAND), "rho": [-0.5, 0.5], "method": "slq", "samples": 40}),
    "traces": ("trace", {"matrix": inline(BAND), "powers": [1, 3], "samples": 40}),
}


def travel(parcel):
    """As Dask may deliver it: in one piece of memory, with no regard for alignment."""
    buffers = []
    packed = pickle.dumps(parcel, protocol=5, buffer_callback=buffers.append)
    assert b"numba" not in packed, "a kernel that travels by value would be compiled again"
    return pickle.loads(packed, buffers=[memoryview(bytearray(1) + buffer.raw())[1:] for buffer in buffers])


class Shipping(Overseer):
    has_shipped = False

    def spread(self, drawing):
        draw = travel(travel(Parcel(drawing.draw))).draw

        def blocks(schedule):
            self.has_shipped = True
            return map(draw, schedule)

        return blocks


@pytest.mark.parametrize("name", sorted(REQUESTS))
def test_a_sampler_gives_the_same_result_after_travelling(name, tmp_path, monkeypatch):
    monkeypatch.setattr(OnCluster, "check", Overseer.check)
    (kind, request), settings, shipping = REQUESTS[name], Settings(data_dir=tmp_path), Shipping()
    settings.scratch_dir.mkdir()
    task = Estimate("1", "local", kind, json.dumps(request).encode())
    here, there = (json.loads(task.outcome(settings, lambda _: None, each).json) for each in (Overseer(), shipping))
    assert shipping.has_shipped
    assert here | {"seconds": 0} == there | {"seconds": 0}
