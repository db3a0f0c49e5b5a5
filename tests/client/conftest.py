import pytest

import dbcluster
from tests.support.database import serving


@pytest.fixture
def client(db):
    """ann's client, with a worker."""
    with serving(db), dbcluster.connect(db.url("ann")) as client:
        yield client
