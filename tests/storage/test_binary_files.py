import io
import json
import struct
import tarfile
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse as sp

from tests.support.files import read_back
from tests.support.problems import assert_problem
from tests.support.server import wait_until

MATRIX = np.array([[4, 1.5, 0], [0, 3, 0], [1, 0, -5]])


def written(write, *arguments, **options):
    write(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


def tar(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return buffer.getvalue()


def harwell_boeing():
    scipy.io.hb_write(text := io.StringIO(), sp.csc_array(MATRIX))
    return text.getvalue().encode()


@pytest.mark.parametrize("options", [{"format": "4"}, {}, {"do_compression": True}])
@pytest.mark.parametrize("container", [np.array, sp.csc_array])
@pytest.mark.parametrize("factor", [1, 1 + 2j])
def test_matlab(server, options, container, factor):
    content = written(scipy.io.savemat, {"note": "text", "A": container(factor * MATRIX)}, **options)
    np.testing.assert_array_equal(read_back(server, content), factor * MATRIX)


def test_suitesparse_packaging(server):
    problem = {"name": "Group/demo", "id": 7, "A": sp.csc_array(MATRIX), "b": np.ones((3, 1))}
    np.testing.assert_array_equal(read_back(server, written(scipy.io.savemat, {"Problem": problem})), MATRIX)
    other = written(scipy.io.savemat, {"model": {"K": MATRIX, "M": np.eye(2)}})
    np.testing.assert_array_equal(read_back(server, other, "model.K"), MATRIX)
    matrix, side = (written(scipy.io.mmwrite, array) for array in (sp.coo_array(MATRIX), np.ones((3, 1))))
    np.testing.assert_array_equal(read_back(server, tar({"demo/demo_b.mtx": side, "demo/demo.mtx": matrix})), MATRIX)
    assert_problem(
        server.post("/v1/matrices", content=tar({"a.mtx": side, "b.mtx": side})), 422, "unreadable_file", "'a.mtx'"
    )


def test_safetensors(server):
    for dtype in (np.float16, np.float32, np.float64):
        np.testing.assert_array_equal(read_back(server, safetensors.numpy.save({"w": MATRIX.astype(dtype)})), MATRIX)
    header = json.dumps({"w": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}).encode()
    content = struct.pack("<Q", len(header)) + header + struct.pack("<HH", 0x3FC0, 0xC0A0)
    np.testing.assert_array_equal(read_back(server, content), [[1.5, -5]])


@pytest.mark.parametrize(
    ("content", "mentions"),
    [
        (harwell_boeing(), ["Harwell-Boeing", "hb_read"]),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM", ["v7.3", "-v7"]),
        (zipped("model/data.pkl"), ["pickle", "safetensors"]),
        (zipped("[Content_Types].xml"), ["Excel", "CSV"]),
        ("1,2\n3,4".encode("utf-16"), ["UTF-16", "UTF-8"]),
        (b"[[1, 2], [3, 4]]", ["JSON"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_format_that_is_not_read_is_named_with_its_remedy(server, content, mentions):
    assert_problem(server.post("/v1/matrices", content=content), 422, "unreadable_file", *mentions)


@pytest.mark.parametrize(
    "content",
    [
        written(scipy.io.savemat, {"A": sp.csc_array(MATRIX), "s": {"B": MATRIX}}),
        written(scipy.io.savemat, {"A": sp.csc_array(MATRIX)}, format="4"),
        written(scipy.io.savemat, {"A": MATRIX}, do_compression=True),
        safetensors.numpy.save({"w": MATRIX}),
    ],
    ids=["mat5", "mat4", "mat7", "safetensors"],
)
def test_no_damage_causes_a_server_error(server, content):
    rng = np.random.default_rng(0)
    for at in rng.choice(len(content), 60, replace=False):
        for damaged in (content[:at] + bytes([rng.integers(256)]) + content[at + 1 :], content[:at]):
            response = server.post("/v1/matrices", content=damaged)
            assert response.status_code in (201, 413, 422), (at, response.text)
    wait_until(lambda: server.get("/readyz").json()["workers"] == 2)
