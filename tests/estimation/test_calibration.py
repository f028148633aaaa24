"""A quick, seeded version of `benchmarks.calibration`."""

import pytest

from tests.support.calibration import METHODS, calibrate
from tests.support.families import families


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_and_are_not_padded(server, method):
    seeds = 40
    cells = {
        name: calibrate(server, matrix, METHODS[method], range(seeds * row, seeds * (row + 1)))
        for row, (name, matrix) in enumerate(families(24).items())
    }
    assert sum(cell.covered for cell in cells.values()) >= 0.93 * seeds * len(cells), cells
    # A true coverage of 95% gives fewer than 33 of 40 once in 1,400 cells.
    assert all(cell.covered >= 33 and not cell.unbounded for cell in cells.values()), cells
    assert all(cell.padding is None or cell.padding < 4 for cell in cells.values()), cells
