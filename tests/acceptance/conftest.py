import pytest


@pytest.fixture(scope="module")
def shared_db(cluster):
    """One database for a whole module, with pgvector."""
    with cluster.database() as database:
        database.admin.execute("CREATE EXTENSION vector")
        database.admin.execute(f"GRANT CREATE ON DATABASE {database.name} TO PUBLIC")
        database.owner.execute("CREATE SCHEMA AUTHORIZATION CURRENT_USER")
        yield database


@pytest.fixture
def user(shared_db):
    """An ordinary user's new session, in a schema that goes when the test ends."""
    session = shared_db.connect("ann")
    session.execute("CREATE SCHEMA AUTHORIZATION CURRENT_USER")
    yield session
    session.connection.close()
    shared_db.admin.execute(f"DROP SCHEMA {session.role} CASCADE")
