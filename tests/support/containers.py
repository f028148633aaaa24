"""The project's image and compose files, without a Docker engine: buildah builds and runs, and Compose only reads."""

import ctypes
import json
import os
import ssl
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
USER = 10001
_NEW_NETWORK = 0x40000000


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def leave_the_network():
    """From here on this thread and its children have only a loopback of their own, so 0.0.0.0 exposes nothing."""
    assert ctypes.CDLL(None).unshare(_NEW_NETWORK) == 0, "a network namespace needs root"
    output("ip", "link", "set", "lo", "up")


def compose_services(name, **variables):
    command = ["docker-compose", "--file", ROOT / "docker" / name, "config", "--format", "json"]
    return json.loads(output(*command, env={"PATH": os.environ["PATH"]} | variables))["services"]


class Image:
    """The Dockerfile, on a base from debootstrap, which needs no registry."""

    def __init__(self, folder):
        self._folder = folder
        self._buildah = ["buildah", "--storage-driver=vfs", f"--root={folder}/images", f"--runroot={folder}/run"]
        output(
            "debootstrap", "--variant=minbase", "--include=python3-venv,ca-certificates", "bookworm", folder / "base"
        )
        base = output(*self._buildah, "from", "scratch")
        output(*self._buildah, "add", "--quiet", base, folder / "base", "/")
        output(*self._buildah, "commit", "--quiet", "--rm", base, "base")
        # pip must trust what this machine trusts.
        trusted = f"{ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
        options = ["--isolation", "chroot", "--pull-never", "--format", "docker", "--volume", trusted]
        output(*self._buildah, "build", *options, "--build-arg", "BASE=localhost/base", "--tag", "detserve", ROOT)
        self.config = json.loads(output(*self._buildah, "inspect", "--type", "image", "detserve"))["Docker"]["config"]

    @contextmanager
    def container(self, service, hosts=()):
        """For a compose file's service, with an empty volume. The `hosts` are names for loopback."""
        aliases = [f"--add-host={host}:127.0.0.1" for host in hosts]
        name = output(*self._buildah, "from", "--pull-never", *aliases, "detserve")
        os.chown(volume := tempfile.mkdtemp(dir=self._folder), USER, USER)
        variables = [f"--env={key}={value}" for key, value in service.get("environment", {}).items() if value]
        run = [*self._buildah, "run", "--isolation=chroot", f"--volume={volume}:/data", *variables, name, "--"]
        try:
            yield Container(run, service.get("command") or self.config["Cmd"])
        finally:
            output(*self._buildah, "rm", name)


class Container:
    def __init__(self, run, command):
        self._run, self.command = run, command

    def execute(self, *command):
        return output(*self._run, *command)

    @contextmanager
    def started(self):
        """Yields buildah's process, whose exit status is the command's. The command gets SIGTERM at the end."""
        with psutil.Popen([*self._run, *self.command], stdin=subprocess.DEVNULL) as buildah:
            try:
                yield buildah
            finally:
                with suppress(StopIteration, psutil.NoSuchProcess):
                    main_process(buildah).terminate()


def main_process(buildah):
    return next(each for each in buildah.children(recursive=True) if not each.cmdline()[0].startswith("buildah"))
