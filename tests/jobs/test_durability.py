import errno
import os
import resource
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from app.storage.tables import metadata
from tests.support.faults import fault_run
from tests.support.problems import assert_problem
from tests.support.server import COMMAND, ENDLESS, environment, file_of, free_port, is_gone, running_server, wait_until


def test_every_accepted_job_finishes_after_a_kill_and_no_worker_stays(tmp_path):
    key = {"Idempotency-Key": "kept"}
    with running_server(tmp_path, workers=1) as server:
        done = server.submit([[5]], headers=key)
        running = server.start_endless(3)
        queued = [server.start(scale * np.eye(90)) for scale in (2, 3)]
        workers = server.workers()
        server.process.kill()
        wait_until(lambda: all(map(is_gone, workers)), seconds=20)
    with running_server(tmp_path, workers=1) as server:
        assert server.get(done.headers["location"]).content == done.content == server.submit([[5]], headers=key).content
        assert server.finished(running)["result"]["stop_reason"] == "time"
        assert [server.finished(path)["result"]["log_abs_det"] for path in queued] == pytest.approx(90 * np.log([2, 3]))


def test_sigterm_lets_running_jobs_end_and_leaves_the_rest_for_the_next_server(tmp_path):
    with running_server(tmp_path, workers=1, drain_seconds=60) as server, ThreadPoolExecutor(2) as clients:
        running = clients.submit(server.submit, **ENDLESS, max_seconds=3)
        wait_until(lambda: server.get("/v1/jobs?status=running").json()["items"])
        queued = clients.submit(server.submit, **ENDLESS, max_seconds=2)
        wait_until(lambda: server.get("/v1/jobs?status=queued").json()["items"])
        server.process.terminate()
        assert (running.result().status_code, queued.result().status_code, server.process.wait()) == (200, 202, 0)
    with running_server(tmp_path, workers=1) as server:
        assert server.get(running.result().headers["location"]).json() == running.result().json()
        assert server.finished(queued.result().headers["location"])["status"] == "succeeded"


def test_sigterm_is_heard_while_the_server_starts(tmp_path):
    def is_handled():
        caught = Path(f"/proc/{server.pid}/status").read_text().split("SigCgt:")[1].split()[0]
        return int(caught, 16) >> (signal.SIGTERM - 1) & 1

    with subprocess.Popen([COMMAND, "serve", "--port", "0"], env=environment(tmp_path)) as server:
        try:
            wait_until(is_handled)
            server.terminate()
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_a_job_that_outlasts_the_drain_starts_again(tmp_path):
    with running_server(tmp_path, workers=1, drain_seconds=0.2) as server:
        path = server.start_endless(600)
    assert server.process.returncode == 0
    with running_server(tmp_path, workers=1) as server:
        wait_until(lambda: server.get(path).json()["result"])


def test_storage_that_takes_no_more_refuses_clearly_and_recovers():
    """A limit on file size fails writes as a full disk does."""
    with running_server(workers=1) as server:
        stored, done, running = (
            server.upload(np.eye(2)),
            server.submit([[5]]).headers["location"],
            server.start_endless(3),
        )
        processes = [psutil.Process(server.process.pid), *server.workers()]
        for process in processes:
            process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        for refused in (
            server.submit([[1]]),
            server.submit(np.eye(90)),
            server.post("/v1/matrices", content=file_of(np.eye(3))),
        ):
            assert_problem(refused, 507, "storage_failed")
        assert server.get(done).json()["status"] == server.finished(running)["status"] == "succeeded"
        for process in processes:
            process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert server.result(stored)["determinant"] == 1
        assert [job["status"] for job in server.get("/v1/jobs").json()["items"]] == ["succeeded"] * 3


@pytest.mark.parametrize("short_by", [8, 50_000])
def test_an_upload_that_runs_out_of_room_as_it_is_stored_is_refused_with_the_cause(short_by):
    stored = file_of(np.eye(100))
    with running_server(workers=1) as server:
        for worker in server.workers():
            worker.rlimit(resource.RLIMIT_FSIZE, (len(stored) - short_by, resource.RLIM_INFINITY))
        refused = server.post("/v1/matrices", content=file_of(np.eye(100, dtype=np.int8)))
        assert_problem(refused, 507, "storage_failed")
        assert os.strerror(errno.EFBIG) in refused.json()["detail"]
        assert not server.get("/v1/matrices").json()["items"]


def refusal(data_dir):
    command = [COMMAND, "serve", "--port", str(free_port())]
    run = subprocess.run(command, env=environment(data_dir), capture_output=True, text=True, timeout=120)
    assert run.returncode
    return run.stderr


def test_a_data_folder_serves_one_server_and_no_earlier_version(tmp_path):
    with running_server(tmp_path, workers=1) as server:
        assert "Another server is using" in refusal(tmp_path)
        assert server.result([[2]])["determinant"] == 2
    with closing(sqlite3.connect(tmp_path / "detserve.sqlite")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "A later version" in refusal(tmp_path)


def test_the_migrations_build_the_tables_that_the_code_uses(server):
    with create_engine(f"sqlite:///{server.data_dir}/detserve.sqlite").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_no_job_is_lost_or_wrong_while_workers_and_the_server_are_killed(tmp_path):
    outcome = fault_run(tmp_path, jobs=40, replicas=1)
    assert outcome.right == 40, outcome
    assert set(outcome.kills) == {"worker", "server"}


def test_the_first_releases_database_opens(tmp_path):
    """`database_0001.sql` must never be regenerated."""
    with closing(sqlite3.connect(tmp_path / "detserve.sqlite")) as database:
        database.executescript(Path(__file__).with_name("database_0001.sql").read_text())
    with running_server(tmp_path, workers=1, job_retention_seconds=1e10) as server:
        jobs = [server.finished(f"/v1/jobs/{job['id']}") for job in server.get("/v1/jobs").json()["items"]]
        assert server.submit([[5]], headers={"Idempotency-Key": "kept"}).json() == jobs[2]
    assert [job["status"] for job in jobs] == ["succeeded", "failed", "succeeded"]
    assert (jobs[0]["result"]["determinant"], jobs[1]["error"]["code"]) == (pytest.approx(7), "not_square")
