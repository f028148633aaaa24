"""PostgreSQL, an S3 server and a Dask cluster on loopback, each ended with its context."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import httpx
import psycopg

from app.storage.blobs import Bucket
from tests.support.server import COMMAND, free_port, wait_until

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, ending=signal.SIGKILL, **options):
    with subprocess.Popen(list(map(str, command)), **QUIET, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(ending)


@contextmanager
def postgresql(port=None):
    """Yields a function that makes an empty database and returns its URL."""
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
    # It refuses to run as root.
    user, port = {"user": "postgres"} if os.geteuid() == 0 else {}, port or free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "postgres")
        subprocess.run(
            [programs / "initdb", "-D", folder, "-U", "detserve", "-A", "trust"],
            check=True,
            cwd=folder,
            **QUIET,
            **user,
        )
        address = f"postgresql://detserve@127.0.0.1:{port}"

        def new_database():
            with (
                suppress(psycopg.OperationalError),
                psycopg.connect(f"{address}/postgres", autocommit=True) as connection,
            ):
                connection.execute(f"CREATE DATABASE {(name := 'd' + secrets.token_hex(4))}")
                return f"{address}/{name}"

        with running(
            [programs / "postgres", "-D", folder, "-p", port, "-h", "127.0.0.1", "-k", ""],
            signal.SIGQUIT,
            cwd=folder,
            **user,
        ):
            yield lambda: wait_until(new_database)


@contextmanager
def s3():
    """Yields a function that returns an unused prefix's URL. Meanwhile the AWS_* variables point here."""
    ports = {
        f"-{name}.port{kind}": free_port() for name in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    endpoint = f"http://127.0.0.1:{ports['-s3.port']}"
    options = [f"{name}={port}" for name, port in ports.items()]
    options += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=256",
    ]

    def accepts_files():
        with suppress(httpx.TransportError, OSError):
            # A bucket is a folder of the filer.
            httpx.post(f"http://127.0.0.1:{ports['-filer.port']}/buckets/detserve/", trust_env=False)
            Bucket("s3://detserve").write("probe", b"x" * 2000)
            return True

    variables = {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
    variables |= {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with (
        tempfile.TemporaryDirectory() as folder,
        running(["weed", "server", "-s3", f"-dir={folder}", *options], cwd=folder, env=inherited | variables),
        mock.patch.dict(os.environ, inherited | variables, clear=True),
    ):
        wait_until(accepts_files, 60)
        yield lambda: f"s3://detserve/{secrets.token_hex(4)}"


class Cluster:
    """`dask scheduler`, and `dask worker`s of one thread each."""

    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.address, self.workers = f"tcp://127.0.0.1:{self._port}", []
        self.start_scheduler()

    def _dask(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [COMMAND.with_name("dask"), *arguments, *local]
        return subprocess.Popen(command, cwd=self._folder, **QUIET)

    def start_scheduler(self):
        self.scheduler = self._dask("scheduler", "--port", str(self._port))
        wait_until(lambda: _listens(self._port))

    def add_worker(self, *options):
        options += ("--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--local-directory", self._folder)
        self.workers.append(self._dask("worker", self.address, *options))

    def remove_worker(self, at):
        _kill(self.workers.pop(at))

    def kill(self):
        for process in (*self.workers, self.scheduler):
            _kill(process)
        self.workers = []


def _kill(process):
    process.kill()
    process.wait()


@contextmanager
def dask_cluster(workers):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(folder)
        try:
            for _ in range(workers):
                cluster.add_worker()
            yield cluster
        finally:
            cluster.kill()
