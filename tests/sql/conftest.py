import secrets

import pytest

from tests.support.everything import populate


@pytest.fixture(scope="session")
def populated(cluster):
    """Ann's runs of every kind, with the model "shared" open to the reader. Change nothing."""
    with cluster.database() as database:
        populate(database.ann, database.reader.role)
        yield database


@pytest.fixture
def new_role(db):
    """Makes roles that last for one test. Each can log in, with the cluster's password."""
    made = []

    def make(options=""):
        made.append(db.cluster.role(secrets.token_hex(4)))
        db.admin.execute(f"CREATE ROLE {made[-1]} LOGIN PASSWORD '{db.cluster.password}' {options}")
        return made[-1]

    yield make
    for role in db.admin.column("SELECT rolname FROM pg_roles WHERE rolname = ANY (%s)", made):
        db.admin.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")
