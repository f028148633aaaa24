from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support.families import matern

SAMPLED = {"matrix": matern(20, 0.1).tolist(), "samples": 100}


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("determinants", SAMPLED | {"method": "slq"}, "running estimate"),
        ("determinants", SAMPLED | {"method": "slq", "samples": 1}, "running estimate"),
        ("determinants", SAMPLED | {"method": {"name": "sphere", "stages": 1}}, "running estimate"),
        ("determinants", SAMPLED | {"method": "slq", "trace_points": 0}, "no samples"),
        ("determinants", {"matrix": [[2]]}, "0.6931471806"),
        ("determinants", {"matrix": [[0]]}, "singular"),
        ("determinants", {"matrix": [[1, 2]]}, "No estimate"),
        ("curves", {"matrix": [[0, 1], [1, 0]], "rho": np.linspace(1, -1, 41).tolist()}, "ρ"),
        ("curves", {"matrix": [[1]], "shift": [-1e308, 1e308]}, "log |det|"),
        ("traces", SAMPLED | {"powers": [1, 2, 3, 4, 5]}, "trace of power 2"),
        ("batches", {"matrices": [[[2]], [[0]], [[1, 2]]]}, "item"),
    ],
)
def test_every_job_has_a_picture(server, route, body, words):
    response = server.get(server.post(f"/v1/{route}", json=body).headers["location"] + "/plot.svg")
    assert response.headers["content-type"] == "image/svg+xml"
    assert words in "".join(ElementTree.fromstring(response.content).itertext())
