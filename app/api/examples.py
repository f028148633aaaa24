"""The requests that the schema shows. Tests send each of them."""

from typing import Any

_RING = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
_WISHART = {"kind": "gallery", "name": "wishart", "n": 200}

EXAMPLES: dict[str, dict[str, Any]] = {
    "determinant": {
        "Rows": {"matrix": [[2, 1], [1, 3]]},
        "Sampled": {"matrix": _WISHART, "method": "slq", "atol": 1, "seed": 0},
        "Kernel": {"matrix": {"kind": "kernel", "kernel": "rbf", "points": [0, 1, 3], "lengthscale": 1, "noise": 0.1}},
        "Spanning trees": {"matrix": {"kind": "laplacian", "matrix": _RING}},
    },
    "trace": {"Two powers": {"matrix": _WISHART, "powers": [1, 2], "rtol": 0.01}},
    "curve": {"Spatial weights": {"matrix": {"kind": "row_standardized", "matrix": _RING}, "rho": [-0.5, 0, 0.5, 0.9]}},
    "batch": {"Two matrices": {"matrices": [[[2]], [[1, 2], [3, 4]]]}},
}
