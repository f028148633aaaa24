"""The reference is a separate, plain forward pass, differentiated by a complex step."""

import io

import numpy as np
import pytest
import safetensors.numpy
import scipy.signal
from scipy.special import erf

from app.estimation.determinants import DeterminantRequest
from app.linalg.budget import Budget
from app.matrices.base import Sources
from tests.support.calibration import covers
from tests.support.problems import assert_problem
from tests.support.specs import affine

ACTIVATIONS = {
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: x * (x.real > 0),
    "elu": lambda x: np.where(x.real > 0, x, np.exp(x) - 1),
    "softplus": lambda x: np.log(1 + np.exp(x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + erf(x / np.sqrt(2))) / 2,
    "lipswish": lambda x: x / (1 + np.exp(-1.7 * x)) / 1.1,
}


def forward(layers, x):
    for layer in layers:
        if layer["type"] == "activation":
            x = ACTIVATIONS[layer["name"]](x)
        elif layer["type"] == "linear":
            x = x @ np.transpose(layer["weight"]) + layer["bias"]
        else:
            weight = np.array(layer["weight"])
            padded = np.pad(x, [(0, 0), *(((size - 1) // 2, size // 2) for size in weight.shape[2:])])
            x = np.array([scipy.signal.correlate(padded, w, "valid", "direct")[0] for w in weight])
            x = x + np.reshape(layer["bias"], (-1, 1, 1))
    return x


def jacobian(layers, at):
    steps = 1e-30j * np.eye(at.size).reshape(-1, *at.shape)
    return np.eye(at.size) + np.array([forward(layers, at + step).imag.ravel() / 1e-30 for step in steps]).T


def network(shapes, activation="tanh"):
    rng, layers = np.random.default_rng(0), []
    for shape in shapes:
        weight = 0.5 * rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        kind = "linear" if len(shape) == 2 else "conv2d"
        layers.append({"type": kind, "weight": weight.tolist(), "bias": rng.standard_normal(shape[0]).tolist()})
        layers.append({"type": "activation", "name": activation} | ({"beta": 1.7} if activation == "lipswish" else {}))
    return layers[:-1]


def residual(layers, at):
    return {"kind": "residual", "layers": layers, "at": at.tolist() if isinstance(at, np.ndarray) else at}


def point(*shape):
    return np.random.default_rng(1).standard_normal(shape)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation(server, activation):
    layers, at = network([(7, 5), (6, 7), (5, 6)], activation), point(5)
    truth = np.linalg.det(jacobian(layers, at))
    assert server.result(residual(layers, at))["determinant"] == pytest.approx(truth, rel=1e-12)


@pytest.mark.parametrize(
    ("shapes", "at"),
    [
        ([(4, 2, 3, 3), (2, 4, 3, 3)], point(2, 4, 5)),
        ([(4, 2, 3, 3), (4, 4, 1, 1), (2, 4, 3, 3)], point(2, 12, 11)),
        ([(3, 1, 2, 4), (1, 3, 1, 2)], point(1, 15, 16)),
        ([(2, 1, 7, 3), (1, 2, 5, 1)], point(1, 3, 40)),
        ([(3, 2, 3, 3), (8, 4), (4, 8), (2, 3, 1, 1)], point(2, 14, 4)),
        ([(5, 120), (120, 5)], point(120)),
        ([(70, 600), (600, 70)], point(600)),
        ([(200, 100), (100, 200)], point(100)),
    ],
)
def test_every_architecture_by_every_route(server, shapes, at):
    layers = network(shapes)
    matrix, spec = jacobian(layers, at), residual(layers, at)
    truth = np.linalg.slogdet(matrix)[1]
    assert server.result(spec)["log_abs_det"] == pytest.approx(truth, abs=1e-10)
    for method in ("power_series", "slq", "inverse_sphere"):
        assert covers(server.result(spec, method=method, atol=0.3, confidence=0.9999, seed=1), truth)
    traces = server.result(affine(spec, shift=-1), "traces", powers=[2], atol=0.1, confidence=0.9999, seed=1)
    assert traces["low"][0] < np.linalg.matrix_power(matrix - np.eye(at.size), 2).trace() < traces["high"][0]


def test_an_unformed_convolution_and_its_transpose_match_the_formed_one():
    layers, at = network([(3, 2, 2, 3), (2, 3, 3, 4)]), point(2, 5, 6)
    operator = DeterminantRequest(matrix=residual(layers, at)).matrix.build(Sources(Budget(60, 2**30), None))
    block = point(at.size, 16)
    np.testing.assert_allclose(operator.multiply(block), jacobian(layers, at) @ block, atol=1e-13)
    np.testing.assert_allclose(operator.transposed().multiply(block), jacobian(layers, at).T @ block, atol=1e-13)


def npz(arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize("save", [safetensors.numpy.save, npz])
def test_weights_from_one_upload_at_many_points(server, save):
    layers, points = network([(4, 2, 3, 3), (2, 4, 3, 3)]), point(64, 2, 3, 3)
    arrays = {f"{at}.{part}": np.array(layers[at][part]) for at in (0, 2) for part in ("weight", "bias")}
    points[5, 0, 0, 0] = np.nan
    stored = server.upload(save(arrays | {"z": points}))
    named = [
        layer | {part: stored | {"name": f"{at}.{part}"} for part in ("weight", "bias") if part in layer}
        for at, layer in enumerate(layers)
    ]
    result = server.batch(residual(named, stored | {"name": "z"}))
    assert result["errors"].pop(5)["code"] == "not_finite"
    assert (result["log_abs_det"].pop(5), result["errors"]) == (None, [None] * 63)
    truths = [np.linalg.slogdet(jacobian(layers, at))[1] for at in np.delete(points, 5, axis=0)]
    assert result["log_abs_det"] == pytest.approx(truths, abs=1e-10)


@pytest.mark.parametrize(
    ("layers", "at", "mention"),
    [
        (network([(7, 5), (5, 6)]), point(5), "layers[2].weight has shape 5 × 6, but its input has shape 7"),
        (network([(7, 5)]), point(5), "g must keep it"),
        (network([(5, 5)]), point(3, 5), "/v1/batches"),
        (network([(2, 2, 3, 3)]), point(3, 4, 4), "its input has 3 channels"),
        (network([(2, 2, 3, 3)]), point(8), "channels × height × width"),
        ([{"type": "linear", "weight": [[1]], "bias": [1, 2]}], [1], "layers[0].bias"),
        ([{"type": "conv2d", "weight": [[1]]}], point(1, 2, 2), "layers[0].weight"),
        ([{"type": "activation", "name": "tanh", "beta": 2}], [1], "matrix.layers[0]: beta belongs"),
        ([{"type": "dropout"}], [1], "unknown type 'dropout'"),
    ],
)
def test_a_misfit_is_named(server, layers, at, mention):
    assert_problem(server.submit(residual(layers, at)), 422, "invalid_request", mention)
