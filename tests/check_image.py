"""Build the Dockerfile with buildah and run the image. Its base comes from debootstrap, not from a registry."""

import json
import ssl
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.server import free_port, wait_until

ROOT = Path(__file__).parents[1]


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def build(folder, buildah):
    base = folder / "base"
    output("debootstrap", "--variant=minbase", "--include=python3-venv,ca-certificates", "bookworm", base)
    container = output(*buildah, "from", "scratch")
    output(*buildah, "add", "--quiet", container, base, "/")
    output(*buildah, "commit", "--quiet", "--rm", container, "base")
    # pip must trust what this machine trusts.
    trusted = f"{ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
    options = ["--isolation", "chroot", "--pull-never", "--format", "docker", "--volume", trusted]
    output(*buildah, "build", *options, "--build-arg", "BASE=localhost/base", "--tag", "detserve", ROOT)


def check(folder, buildah):
    config = json.loads(output(*buildah, "inspect", "--type", "image", "detserve"))["Docker"]["config"]
    assert list(config["Volumes"]) == ["/data"]
    (data := folder / "data").mkdir()
    output("chown", "10001", data)
    port = free_port()
    run = [*buildah, "run", "--isolation", "chroot", "--volume", f"{data}:/data", "--env", f"DETSERVE_PORT={port}"]
    run += [output(*buildah, "from", "--pull-never", "detserve"), "--"]
    # The container shares this machine's network, so it listens on loopback under a name that counts as public.
    command = [part.replace("0.0.0.0", "127.1") for part in config["Cmd"]]
    job = None
    for _ in range(2):
        started = time.monotonic()
        with (
            subprocess.Popen([*run, *command], stderr=subprocess.DEVNULL) as container,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
        ):
            try:
                wait_until(lambda: is_ready(client))
                print(f"Ready after {time.monotonic() - started:.1f} s.")
                assert client.post("/v1/determinants", json={"matrix": [[2]]}).status_code == 401
                client.headers["Authorization"] = f"Bearer {output(*run, 'detserve', 'key')}"
                job = job or client.post("/v1/determinants", json={"matrix": [[2, 1], [1, 3]], "method": "slq"}).json()
                assert client.get(f"/v1/jobs/{job['id']}").json()["result"]["converged"]
                assert all(client.get(path).status_code == 200 for path in ("/", f"/v1/jobs/{job['id']}/plot.svg"))
                output(*run, *config["Healthcheck"]["Test"][1:])
                assert server_of(container).uids().effective == 10001
            finally:
                server_of(container).terminate()
        assert container.returncode == 0


def is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success


def _is_server(process):
    return "serve" in process.cmdline() and "python" in process.cmdline()[0]


def server_of(container):
    return next(
        each for each in psutil.Process(container.pid).children(recursive=True) if "serve" in each.cmdline()[:3]
    )


with tempfile.TemporaryDirectory() as name:
    Path(name).chmod(0o755)
    tool = ["buildah", "--storage-driver", "vfs", "--root", f"{name}/images", "--runroot", f"{name}/run"]
    build(Path(name), tool)
    check(Path(name), tool)
print("The image serves, needs a key, keeps its jobs and stops cleanly.")
