"""The server itself: large bodies and many small ones beside a stock FastAPI route, health under load, and start-up."""

import json
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from statistics import median

import httpx
import numpy as np

from benchmarks.common import Targets, figures, print_table, timed
from tests.support.load import hammer
from tests.support.server import free_port, running_server, wait_until

JSON = {"Content-Type": "application/json"}


@contextmanager
def stock_server():
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.stock:app", "--port", str(port)]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, transport=httpx.HTTPTransport(retries=8)
        ) as client,
    ):
        try:
            client.get("/docs")
            yield client
        finally:
            process.terminate()


def body_of(n):
    matrix = np.random.default_rng(0).standard_normal((n, n))
    return json.dumps({"matrix": matrix.tolist()}).encode(), np.linalg.slogdet(matrix)[1]


def ingest_and_rate(client):
    body, truth = body_of(1000)
    runs = [timed(client.post, "/v1/determinants", content=body, headers=JSON) for _ in range(9)]
    answer = runs[0][1].json()
    assert abs(answer.get("result", answer)["log_abs_det"] - truth) < 1e-8
    statuses = hammer(client.base_url.port, body_of(10)[0], connections=32, seconds=5)
    assert set(statuses) == {200}, statuses
    return median(seconds for seconds, _ in runs), statuses[200] / 5


def send_large_bodies(port):
    body = body_of(2200)[0]
    for _ in range(12):
        address = f"http://127.0.0.1:{port}/v1/determinants"
        httpx.post(address, content=body, headers={"Prefer": "respond-async"}, trust_env=False).raise_for_status()


def health_under_load(server):
    """With every worker busy: the wait of a small job, and the 99th percentile while 100 MB bodies arrive."""
    for _ in range(2):
        server.start_endless()
    small, times = timed(server.result, [[2.0]])[0], []
    with ProcessPoolExecutor(1) as sender:
        sent = sender.submit(send_large_bodies, server.base_url.port)
        wait_until(lambda: any(server.data_dir.glob("scratch/*")) or sent.done())
        while not sent.done():
            times.append(timed(server.get, "/healthz")[0])
            time.sleep(0.002)
    sent.result()
    return float(np.quantile(times, 0.99)), small


def first_answer():
    started = time.perf_counter()
    with running_server() as server:
        server.result([[2.0]])
        return time.perf_counter() - started


def report(targets):
    with stock_server() as client:
        stock_ingest, stock_rate = ingest_and_rate(client)
    with running_server() as server:
        ingest, rate = ingest_and_rate(server)
        health, small = health_under_load(server)
    start = first_answer()
    rows = [
        ("`ingest`: 1000 × 1000 as JSON, ms", 1000 * ingest, 1000 * stock_ingest, stock_ingest / ingest, 2),
        ("`small`: 10 × 10 at 32 connections, a second", rate, stock_rate, rate / stock_rate, 0.5),
    ]
    print_table(
        ["Workload", "detserve", "Stock FastAPI", "Ratio", "Required"],
        [
            (name, figures(ours), figures(theirs), f"{figures(ratio, 2)}×", targets.at_least(ratio, required, name))
            for name, ours, theirs, ratio, required in rows
        ],
    )
    rows = [
        ("`/healthz`, 99th percentile, with all workers busy and 100 MB bodies arriving", health, 0.05),
        ("A small job while all workers have long ones", small, 0.5),
        ("From start to first answer", start, 5),
    ]
    print_table(
        ["Wait", "Seconds", "Limit"],
        [(name, figures(value, 2), targets.at_most(value, limit, name)) for name, value, limit in rows],
    )


if __name__ == "__main__":
    report(targets := Targets())
    targets.exit()
