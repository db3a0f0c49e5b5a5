import os

import pytest

from dbcluster.demo import CUSTOMERS
from dbcluster.runtime.threads import limit_blas
from tests.support.database import Cluster
from tests.support.servers import any_server


@pytest.fixture(scope="session", autouse=True)
def _as_in_a_worker():
    limit_blas()


@pytest.fixture(scope="session", autouse=True)
def _idle_workers_stay_idle():
    os.environ["DBCLUSTER_PRECOMPILE"] = "false"


@pytest.fixture(scope="session")
def cluster():
    with any_server() as url, Cluster(url) as cluster:
        yield cluster


@pytest.fixture
def db(cluster):
    """A new database with dbcluster installed."""
    with cluster.database() as database:
        yield database


@pytest.fixture
def ann(db):
    """An ordinary user's session."""
    return db.ann


@pytest.fixture
def customers(ann):
    """The demo's table, owned by ann."""
    ann.execute(CUSTOMERS)
    return "customers"
