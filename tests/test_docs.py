import asyncio
import json
import re
import shlex
from pathlib import Path

from app.settings import Settings

ROOT = Path(__file__).parents[1]


def test_the_examples_run(server):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/examples.md").read_text(), re.DOTALL)
    assert len(blocks) == 6
    exec("\n".join(blocks).replace("http://127.0.0.1:8000", str(server.base_url).rstrip("/")), {})


def test_the_clients_example_runs(server, monkeypatch):
    monkeypatch.setenv("DETSERVE_URL", address := str(server.base_url))
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    exec(block.replace("http://127.0.0.1:8000", address), names := {})
    asyncio.run(names["main"]())


def test_the_readmes_requests_are_answered(server):
    commands = [shlex.split(line) for line in re.findall(r"^curl .*", (ROOT / "README.md").read_text(), re.MULTILINE)]
    assert commands
    for _, address, _, body in commands:
        assert server.post(address.removeprefix("localhost:8000"), json=json.loads(body)).json()["result"]["converged"]


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `([A-Z_]+)`", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(name.upper() for name in Settings.model_fields)
