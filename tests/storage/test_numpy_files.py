import gzip
import io
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

from tests.support.files import read_back
from tests.support.problems import assert_problem
from tests.support.server import file_of

MATRIX = np.array([[4, 1, 0, 2], [0, 3, 0, 0], [1, 0, 5, 0], [0, 7, 0, 6]])


def archive(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", "i8", "u1", "c8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_any_numeric_type(server, dtype, order):
    matrix = MATRIX.astype(dtype, order=order)
    np.testing.assert_array_equal(read_back(server, file_of(matrix)), matrix)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
@pytest.mark.parametrize("container", [sp.csr_array, sp.csr_matrix])
def test_every_layout_that_scipy_saves(server, layout, container):
    matrix = container(MATRIX).tobsr((2, 2)).asformat(layout)
    np.testing.assert_array_equal(read_back(server, gzip.compress(file_of(matrix))), MATRIX)


def test_an_archive_of_several_arrays_needs_a_name(server):
    content = archive(a=MATRIX, b=np.eye(2) * 3, labels=np.array(["x", "y"]))
    stored = server.upload(content)
    assert server.result(stored | {"name": "b"})["determinant"] == pytest.approx(9)
    assert_problem(server.submit(stored), 422, "invalid_request", "several", "'a', 'b'")
    assert_problem(server.submit(stored | {"name": "c"}), 422, "invalid_request", "no array named 'c'")
    np.testing.assert_array_equal(read_back(server, archive(only=MATRIX)), MATRIX)


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        ({"indices": [0, 9]}, "column index 9, out of range"),
        ({"indices": [-1, 1]}, "column index -1"),
        ({"indices": [0.0, 1.0]}, "not integers"),
        ({"indices": [0]}, "differ in number"),
        ({"indptr": [0, 5, 2]}, "pointers"),
        ({"indptr": [0, 2]}, "pointers"),
        ({"shape": [2]}, "two dimensions"),
        ({"format": "lil"}, "'lil'"),
    ],
)
def test_damaged_sparse_indices_never_reach_a_kernel(server, change, mention):
    parts = {"format": "csr", "shape": [2, 2], "data": [1.0, 2.0], "indices": [0, 1], "indptr": [0, 1, 2]} | change
    assert_problem(server.post("/v1/matrices", content=archive(**parts)), 422, "unreadable_file", mention)


@pytest.mark.parametrize(
    ("content", "mention"),
    [
        (b"", "empty"),
        (file_of(MATRIX)[:-1], "truncated"),
        (file_of(MATRIX)[:20], "truncated"),
        (file_of(MATRIX) * 2, "more than one array"),
        (archive(a=MATRIX)[:-30], "truncated"),
        (gzip.compress(file_of(MATRIX))[:-12], "truncated"),
        (file_of(np.zeros((0, 0))), "empty"),
        (file_of(np.array([["a"]])), "does not hold numbers"),
        (file_of(np.array([[{}]])), "pickled"),
        (pickle.dumps(MATRIX), "pickle"),
        (b'--x\r\nContent-Disposition: form-data; name="f"\r\n\r\n', "--data-binary"),
        (b"\x00\x01\x02", "not recognised"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_with_its_cause(server, content, mention):
    assert_problem(server.post("/v1/matrices", content=content), 422, "unreadable_file", mention)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_nan_is_refused_with_its_place(server, container):
    content = file_of(container([[1, 0], [np.nan, 1]]))
    assert_problem(server.post("/v1/matrices", content=content), 422, "not_finite", "row 1, column 0")


@pytest.mark.parametrize("content", [file_of(MATRIX), archive(a=MATRIX), file_of(sp.csr_array(MATRIX))], ids=len)
def test_no_damaged_byte_causes_a_server_error(server, content):
    rng = np.random.default_rng(0)
    for at in rng.choice(len(content), 150, replace=False):
        damaged = content[:at] + bytes([rng.integers(256)]) + content[at + 1 :]
        assert server.post("/v1/matrices", content=damaged).status_code in (201, 413, 422), at
