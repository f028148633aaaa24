import psutil
import pytest
from distributed import Client, Event

from tests.support.families import cube
from tests.support.faults import fault_run
from tests.support.problems import assert_problem
from tests.support.server import running_server, using_processor, wait_until


@pytest.fixture(scope="module")
def spread(cluster, stores):
    with running_server(workers=1, dask_address=cluster.address, **stores) as server:
        wait_until(lambda: server.get("/readyz").json()["workers"] == 2)
        yield server


def working(cluster):
    return len(using_processor([psutil.Process(worker.pid) for worker in cluster.workers], least=0.1))


def test_jobs_run_on_the_cluster_and_fail_as_they_do_here(spread):
    assert spread.result([[2, 1], [1, 3]])["determinant"] == pytest.approx(5)
    assert spread.batch([[[2]], [[3]]])["sign"] == [1, 1]
    assert_problem(spread.submit([[3]], method="power_series"), 422, "series_diverges")


@pytest.mark.parametrize("stop", [{"samples": 4000}, {"atol": 0.12}])
def test_a_spread_job_gives_the_answer_of_one_machine(spread, server, stop):
    matrix = cube(36, 0.1)[0]
    here, there = (each.result(each.upload(matrix), method="slq", seed=5, **stop) for each in (server, spread))
    assert here["sample_trace"] == there["sample_trace"]
    assert (here["interval"], here["matvecs"]) == (there["interval"], there["matvecs"])


def test_one_job_keeps_both_workers_busy_until_it_is_cancelled(spread, cluster):
    path = spread.start_endless(600)
    wait_until(lambda: working(cluster) == 2)
    assert spread.post(f"{path}/cancel").json()["result"]["stop_reason"] == "cancelled"
    wait_until(lambda: working(cluster) == 0, 30)


def test_a_worker_that_comes_late_helps_and_keeps_nothing_afterwards(spread, cluster):
    path = spread.start_endless(600)
    with Client(cluster.address, set_as_default=False) as client:
        cluster.add_worker("--name", "late", "--preload", "app.jobs.cluster")

        def tasks_done():
            return dict(client.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count)).values())

        wait_until(lambda: tasks_done().get("late", 0) > 5)
        spread.post(f"{path}/cancel")
        wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.data)).values()))
    cluster.remove_worker(-1)


def test_a_worker_that_is_busy_with_other_work_holds_up_no_block(spread, cluster):
    matrix = spread.upload(cube(36, 0.1)[0])
    with Client(cluster.address, set_as_default=False) as client:
        wait_until(lambda: len(client.nthreads()) == 2)
        gate = Event(client=client)
        blocker = client.submit(gate.wait)
        wait_until(lambda: any(blocker.key in keys for keys in client.processing().values()))
        assert spread.result(matrix, method="slq", samples=2000, max_seconds=100)["stop_reason"] == "samples"
        assert not blocker.done()
        gate.set()


def test_a_job_outlasts_the_whole_cluster(spread, cluster):
    path = spread.start_endless(4)
    cluster.kill()
    wait_until(lambda: spread.get("/readyz").status_code == 503)
    cluster.start_scheduler()
    for _ in range(2):
        cluster.add_worker()
    assert spread.finished(path)["result"]["stop_reason"] == "time"


def test_no_job_is_lost_or_wrong_while_every_part_is_killed(tmp_path, engines, cluster):
    settings = {
        "workers": 1,
        "database_url": engines[0](),
        "storage_url": engines[1](),
        "dask_address": cluster.address,
    }
    outcome = fault_run(tmp_path, jobs=60, replicas=2, cluster=cluster, **settings)
    assert outcome.right == 60, outcome
    assert set(outcome.kills) == {"worker", "server", "Dask worker"}
