import bz2
import gzip
import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from tests.support.files import read_back
from tests.support.problems import assert_problem

CLEAN = "%%MatrixMarket matrix coordinate real symmetric\n% a note\n3 3 4\n1 1 1500\n2 1 -0.5\n2 2 3\n3 3 2\n"
MATRIX = np.array([[1500, -0.5, 0], [-0.5, 3, 0], [0, 0, 2]])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        gzip.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
        CLEAN.encode("utf-8-sig"),
        ("Stiffness of the deck\n" + CLEAN).encode(),
        CLEAN.replace("a note", "à Orléans").encode("latin-1"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "  \n\n \t").encode(),
        ("\n" + CLEAN.upper().replace(" ", "\t")).encode(),
        (CLEAN.rstrip() + " ").encode(),
        CLEAN.replace("1500", "+1.5D+03").encode(),
        CLEAN.replace("2 2 3\n", "% more\n2 2 3 % noted\n").encode(),
        CLEAN.replace("2 1 -0.5", "1 2 -0.5").encode(),
        CLEAN.replace("3 3 4", "3 3 5\n1 2 -0.5").encode(),
        CLEAN.replace("3 3 4", "3 3 5").replace("2 2 3", "2 2 1\n2 2 2").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(server, content):
    np.testing.assert_array_equal(read_back(server, content), MATRIX)


@pytest.mark.parametrize("layout", [np.array, sp.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("dtype", [int, float, complex])
def test_it_reads_what_scipy_writes(server, layout, symmetry, dtype):
    real, imag = np.random.default_rng(0).integers(-3, 4, (2, 4, 4))
    a = (real + 1j * imag if dtype is complex else real).astype(dtype)
    matrix = {"general": a[:3], "symmetric": a + a.T, "skew-symmetric": a - a.T, "hermitian": a + a.T.conj()}[symmetry]
    file = io.BytesIO()
    scipy.io.mmwrite(file, layout(matrix), symmetry=symmetry)
    np.testing.assert_array_equal(read_back(server, file.getvalue()), matrix)


def test_a_pattern_stands_for_ones(server):
    content = b"%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n"
    np.testing.assert_array_equal(read_back(server, content), [[1, 1], [1, 0]])


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        ("3 3 2\n", "", "truncated: line 3 declares 4 entries, and 3 follow"),
        ("3 3 2\n", "3 3", "Line 7 is '3 3': expected 3 numbers"),
        ("3 3 2\n", "3 3 2\n3 1 1\n", "Line 8: there are more entries"),
        ("3 3 2\n", "\n4 3 2\n", "Line 8: the row index 4 is out of range"),
        ("2 1 -0.5", "2 0 -0.5", "Line 5: the column index 0"),
        ("2 1 -0.5", "2.5 1 -0.5", "Line 5"),
        ("-0.5", "-0,5", "decimal point"),
        ("-0.5", "-0.5 7", "Line 5"),
        ("-0.5", "x", "Line 5"),
        ("3 3 4", "3 3 5\n1 2 9", "entries (2, 1) and (1, 2) disagree"),
        ("3 3 4", "3 -3 4", "Line 3"),
        ("3 3 4", "3 4 4", "must be square"),
        ("3 3 4", "0 0 0", "empty"),
        ("real", "integer", "Line 5"),
        ("real", "text", "field is 'text'"),
        ("matrix", "vector", "not a matrix"),
        (CLEAN[CLEAN.index("3 3 4") :], "", "truncated"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(server, old, new, mention):
    assert_problem(server.post("/v1/matrices", content=CLEAN.replace(old, new)), 422, "unreadable_file", mention)


@pytest.mark.parametrize("value", ["nan", "-inf", "1e999"])
def test_a_value_that_is_not_finite_is_refused(server, value):
    assert_problem(server.post("/v1/matrices", content=CLEAN.replace("-0.5", value)), 422, "not_finite", "Line 5")


def test_lines_are_counted_through_a_long_file(server):
    n = 400_000
    lines = [
        "%%MatrixMarket matrix coordinate real general",
        f"{n} {n} {n}",
        *(f"{i} {i} 2.5" for i in range(1, n + 1)),
    ]
    assert server.result(server.upload("\n".join(lines).encode()))["log_abs_det"] == pytest.approx(n * np.log(2.5))
    lines[-2] = "1 1"
    assert_problem(server.post("/v1/matrices", content="\n".join(lines)), 422, "unreadable_file", f"Line {n + 1} ")
