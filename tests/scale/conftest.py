import pytest

from tests.support.services import dask_cluster, postgresql, s3


@pytest.fixture(scope="session")
def engines():
    with postgresql() as new_database, s3() as new_prefix:
        yield new_database, new_prefix


@pytest.fixture(scope="module")
def stores(engines):
    """The settings that let replicas share jobs and matrices."""
    return {"database_url": engines[0](), "storage_url": engines[1]()}


@pytest.fixture(scope="module")
def cluster(engines):
    with dask_cluster(workers=2) as cluster:
        yield cluster
