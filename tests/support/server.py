"""A real server on a loopback port, for tests and benchmarks."""

import io
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import scipy.sparse as sp

COMMAND = Path(sys.executable).with_name("detserve")
PATIENT = {"Prefer": "wait=600"}
ENDLESS = {"matrix": {"kind": "gallery", "name": "wishart", "n": 100}, "method": "slq", "atol": 1e-9}


def file_of(array):
    buffer = io.BytesIO()
    sp.save_npz(buffer, array, compressed=False) if sp.issparse(array) else np.save(buffer, array)
    return buffer.getvalue()


def inline(matrix):
    """A NumPy or SciPy matrix as JSON; anything else is JSON already."""
    if sp.issparse(matrix):
        matrix = sp.coo_array(matrix)
        spec = {"kind": "sparse", "n": matrix.shape[0], "rows": matrix.row.tolist(), "cols": matrix.col.tolist()}
        values = matrix.data
    elif isinstance(matrix, np.ndarray):
        spec, values = {"kind": "dense"}, matrix
    else:
        return matrix
    return (
        spec | {"values": values.real.tolist()} | ({"imag": values.imag.tolist()} if values.dtype.kind == "c" else {})
    )


class Server(httpx.Client):
    def __init__(self, process, port, data_dir=None, log=None):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=700, trust_env=False)
        self.process, self.data_dir, self.log = process, data_dir, log

    def stop(self):
        self.close()
        self.process.terminate()
        self.process.wait()
        with self.log.open() as lines:
            sys.stderr.writelines(line for line in lines if '"level": "info"' not in line)

    def is_ready(self):
        assert self.process.poll() is None, "the server exited"
        try:
            return self.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def busy_workers(self):
        return using_processor(self.workers())

    def start(self, matrix, headers=None, **fields):
        """Make a job without waiting, and return its path."""
        response = self.submit(matrix, headers={"Prefer": "respond-async"} | (headers or {}), **fields)
        assert response.status_code == 202, response.text
        return response.headers["location"]

    def start_endless(self, seconds=60, headers=None):
        """Return once it has an estimate."""
        path = self.start(**ENDLESS, max_seconds=seconds, headers=headers)
        wait_until(lambda: self.get(path, headers=headers).json()["result"])
        return path

    def finished(self, path, headers=None):
        return self.get(path, headers=PATIENT | (headers or {})).json()

    def upload(self, content, **options):
        """Store bytes or an array, and return the `stored` matrix that stands for it."""
        content = content if isinstance(content, bytes) else file_of(content)
        response = self.post("/v1/matrices", content=content, params=options)
        assert response.status_code == 201, response.text
        return {"kind": "stored", "id": response.json()["id"]}

    def submit(self, matrix, route="determinants", headers=PATIENT, **fields):
        return self.post(f"/v1/{route}", json={"matrix": inline(matrix), **fields}, headers=headers)

    def batch(self, matrices, **fields):
        response = self.post("/v1/batches", json={"matrices": matrices, **fields}, headers=PATIENT)
        assert response.status_code == 200, response.text
        return response.json()["result"]

    def result(self, matrix, route="determinants", **fields):
        response = self.submit(matrix, route, **fields)
        assert response.status_code == 200, response.text
        return response.json()["result"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(data_dir, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DETSERVE_")}
    chosen = {"data_dir": data_dir, "workers": 2, "drain_seconds": 0} | settings
    return inherited | {f"DETSERVE_{name.upper()}": str(value) for name, value in chosen.items()}


def start_server(folder, data_dir, port, host="127.0.0.1", command=COMMAND, **settings):
    """Ready on return. It logs to a file in `folder`."""
    log = Path(folder, f"{port}.log")
    with log.open("w") as file:
        arguments = [command, "serve", "--host", host, "--port", str(port)]
        process = subprocess.Popen(
            arguments, env=environment(data_dir, **settings), cwd=folder, stdout=file, stderr=file
        )
    server = Server(process, port, Path(data_dir), log)
    try:
        wait_until(server.is_ready)
    except BaseException:
        server.stop()
        raise
    return server


@contextmanager
def running_server(data_dir=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        server = start_server(folder, data_dir or Path(folder, "data"), free_port(), **options)
        try:
            yield server
        finally:
            server.stop()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def using_processor(processes, least=0.02):
    def used(process):
        with suppress(psutil.NoSuchProcess):
            return sum(process.cpu_times()[:2])
        return 0

    before = list(map(used, processes))
    time.sleep(0.3)
    return [process for process, earlier in zip(processes, before, strict=True) if used(process) > earlier + least]
