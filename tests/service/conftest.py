import pytest

from dbcluster.embedded import embedded_server
from tests.service.service import open_service
from tests.support.database import Cluster
from tests.support.servers import MAJOR


@pytest.fixture(scope="session")
def own_server():
    """A server that tests may stop and crash, with its `Cluster`."""
    with embedded_server(MAJOR, fsync="off") as server, Cluster(server.url()) as cluster:
        yield server, cluster


@pytest.fixture
def service(own_server, tmp_path):
    """A new database with no worker yet."""
    with open_service(*own_server, tmp_path) as service:
        yield service
