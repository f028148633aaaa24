import asyncio
import stat
import subprocess

import httpx
import numpy as np
import pytest

from app.main import create_app
from app.settings import Settings
from tests.support.problems import assert_problem
from tests.support.server import COMMAND, environment, running_server


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"Host": "example.org"}, "another host"),
        ({"Host": "127.0.0.1.example.org"}, "another host"),
        ({"Host": "localhost:80@example.org"}, "another host"),
        ({"X-Forwarded-For": "127.0.0.1"}, "proxy"),
        ({"Forwarded": "for=127.0.0.1"}, "proxy"),
        ({"X-Real-IP": "127.0.0.1"}, "proxy"),
        ({"Origin": "https://example.org"}, "another site"),
        ({"Origin": "http://127.0.0.1:1"}, "another site"),
        ({"Origin": "null"}, "another site"),
    ],
)
def test_without_keys_an_indirect_request_is_refused(server, headers, cause):
    assert_problem(server.submit([[1]], headers=headers), 401, "unauthorized", cause)


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:8000", "127.0.0.1"])
def test_without_keys_the_servers_own_page_is_served(server, host):
    assert server.submit([[1]], headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_without_keys_another_machine_is_refused(tmp_path):
    async def ask():
        transport = httpx.ASGITransport(create_app(Settings(data_dir=tmp_path, api_keys=())), client=("192.0.2.1", 1))
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.get("http://localhost/healthz")

    assert_problem(asyncio.run(ask()), 401, "unauthorized", "another machine")


def test_each_key_sees_only_its_own():
    with running_server(api_keys="first, second", workers=1) as server:
        for headers in ({}, {"Authorization": "Bearer third"}, {"Authorization": "Bearer"}, {"Authorization": "first"}):
            assert_problem(server.submit([[1]], headers=headers), 401, "unauthorized")
        assert server.get("/docs").status_code == 200
        server.headers["Authorization"] = "Bearer first"
        stored = server.upload(np.eye(2))
        job = server.submit(stored).headers["location"]
        assert server.get(job).json()["status"] == "succeeded"
        server.headers["Authorization"] = "Bearer second"
        for response in (server.get(job), server.submit(stored), server.delete(f"/v1/matrices/{stored['id']}")):
            assert_problem(response, 404, "not_found")
        assert server.get("/v1/matrices").json() == {"items": [], "next_cursor": None}
        assert server.upload(np.eye(2)) != stored


def test_a_public_server_makes_a_key_and_keeps_it(tmp_path):
    with running_server(tmp_path, host="0.0.0.0", workers=1) as server:
        assert_problem(server.submit([[1]]), 401, "unauthorized")
    assert stat.S_IMODE((tmp_path / "api-key").stat().st_mode) == 0o600
    key = subprocess.check_output([COMMAND, "key"], env=environment(tmp_path), text=True).strip()
    with running_server(tmp_path, host="0.0.0.0", workers=1) as server:
        assert server.submit([[1]], headers={"Authorization": f"Bearer {key}"}).status_code == 200
