import numpy as np
import pytest
import scipy.sparse as sp

from tests.support.families import near_identity
from tests.support.problems import assert_problem


@pytest.mark.parametrize("probes", ["rademacher", "gaussian", "sphere"])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("dtype", [float, complex])
def test_each_power_meets_the_tolerance(server, probes, container, dtype):
    matrix, powers = near_identity(10, 0.8, dtype=dtype), [3, 1, 2]
    fields = {"powers": powers, "probes": probes, "atol": 0.1, "confidence": 0.9999, "seed": 1}
    result = server.result(container(matrix), "traces", **fields)
    truths = np.array([np.linalg.matrix_power(matrix, power).trace() for power in powers])
    assert (result["converged"], result["powers"], result["imag"] is None) == (True, powers, dtype is float)
    for columns, truth in [(result, truths.real), *([(result["imag"], truths.imag)] if dtype is complex else [])]:
        low, high = np.array(columns["low"]), np.array(columns["high"])
        assert ((low < truth) & (truth < high) & (high - low <= 0.2)).all()
        assert [trace["estimate"][-1] for trace in columns["sample_trace"]] == columns["trace"]


def test_bad_powers_are_refused(server):
    assert_problem(server.submit([[1]], "traces", powers=[1, 0]), 422, "invalid_request", "powers[1]")
    assert_problem(server.submit([[1e100]], "traces", powers=[5]), 422, "not_finite", "overflows")
