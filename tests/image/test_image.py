import math
import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.calibration import half_width
from tests.support.containers import USER, Image, compose_services, leave_the_network, main_process
from tests.support.families import cube
from tests.support.server import Server, wait_until
from tests.support.services import postgresql, running

SECRETS = {"DETSERVE_API_KEYS": "key-for-tests", "DATABASE_PASSWORD": "password-for-tests", "S3_SECRET": "s3-for-tests"}


@pytest.fixture(scope="module")
def image():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        built = Image(Path(folder))
        leave_the_network()
        yield built


@contextmanager
def client_of(buildah, port):
    with Server(buildah, port) as server:
        wait_until(server.is_ready)
        yield server


def kernels_in(container):
    return container.execute("sh", "-c", "find $NUMBA_CACHE_DIR -type f -printf '%p %T@\\n' | sort")


def test_one_container_needs_a_key_stops_cleanly_and_keeps_its_jobs(image):
    service = compose_services("compose.yaml")["detserve"]
    assert [volume["target"] for volume in service["volumes"]] == list(image.config["Volumes"]) == ["/data"]
    port = service["ports"][0]["target"]
    with image.container(service) as container:
        kernels = kernels_in(container)
        with container.started() as buildah, client_of(buildah, port) as server:
            assert main_process(buildah).uids().effective == USER
            container.execute(*image.config["Healthcheck"]["Test"][1:])
            assert server.submit([[2]]).status_code == 401
            server.headers["Authorization"] = key = f"Bearer {container.execute('detserve', 'key')}"
            path = server.start(server.upload(b"2 1\n1 3\n"), method="slq")
            job = server.finished(path)
            assert job["result"]["log_abs_det"] == pytest.approx(math.log(5), abs=0.01)
            assert server.get("/").status_code == server.get(f"{path}/plot.svg").status_code == 200
            unfinished = server.start_endless(12)
        assert buildah.returncode == 0
        with container.started() as buildah, client_of(buildah, port) as server:
            server.headers["Authorization"] = key
            assert server.get(path).json() == job
            assert server.finished(unfinished)["result"]["stop_reason"] == "time"
        assert buildah.returncode == 0
        assert ".nbc" in kernels
        assert kernels_in(container) == kernels, "a kernel was compiled at start"


def test_the_scaled_out_services_work_together(image, tmp_path):
    """Installed programs stand in for the two published images, and all share one address."""
    services = compose_services("compose.scale.yaml", **SECRETS)
    with ExitStack() as stack:

        def container(service):
            return stack.enter_context(image.container(service, hosts=services))

        account = services["database"]["environment"]
        with psycopg.connect(stack.enter_context(postgresql(port=5432))(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {account['POSTGRES_USER']}")
        options = [each.replace("/data", str(tmp_path)) for each in services["s3"]["command"]]
        variables = {"PATH": os.environ["PATH"]} | services["s3"]["environment"]
        stack.enter_context(running(["weed", *options], cwd=tmp_path, env=variables))
        bucket = container(services["bucket"])
        wait_until(lambda: succeeds(bucket))
        for name in ("scheduler", "worker"):
            stack.enter_context(container(services[name]).started())
        replicas = []
        for port in (8000, 8001):
            api = {"environment": services["api"]["environment"] | {"DETSERVE_PORT": port}}
            replicas.append(stack.enter_context(client_of(stack.enter_context(container(api).started()), port)))
            replicas[-1].headers["Authorization"] = f"Bearer {SECRETS['DETSERVE_API_KEYS']}"
        matrix, truth = cube(36, 0.1)
        path = replicas[1].start(replicas[0].upload(matrix), method="slq", samples=2000)
        result = replicas[0].finished(path)["result"]
        assert abs(result["log_abs_det"] - truth) < 2 * half_width(result) < 1


def succeeds(container):
    with container.started() as buildah:
        return buildah.wait() == 0
