import pytest
from hypothesis import settings

from app.jobs.warm_up import warm_up
from tests.support.server import running_server

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def _kernels():
    warm_up()


@pytest.fixture(scope="session")
def server():
    with running_server() as server:
        yield server
