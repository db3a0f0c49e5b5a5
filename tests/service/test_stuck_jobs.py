"""A job that cannot be claimed or ended holds up no other."""

from contextlib import contextmanager

import pytest

from dbcluster.db.schema.migrate import migrate
from tests.service.service import POINTS, Service


@contextmanager
def service_in(encoding, own_server, folder):
    server, cluster = own_server
    with cluster.database(migrated=False, clauses=f"ENCODING {encoding}") as db:
        migrate(db.engine)
        db.admin.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
        db.ann.execute("SET client_encoding = utf8")
        db.owner.execute("SET client_encoding = utf8")
        db.admin.execute("SET client_encoding = utf8")
        with Service(server, db, folder) as service:
            yield service


def test_a_name_in_another_encoding_fails_only_its_job(own_server, tmp_path):
    with service_in("SQL_ASCII", own_server, tmp_path) as service:
        legacy = service.db.connect("ann")
        legacy.execute("SET client_encoding = latin1")
        legacy.execute(POINTS.format("old") + '; ALTER TABLE old RENAME x TO "größe"')
        job, after = legacy.submit("old", k=3), service.submit()
        assert service.worker("--once").exit_code() == 0
        service.assert_succeeds(after)
        assert legacy.job(job).status == "failed"
        assert "stored in another encoding. Rename it" in legacy.job(job).error


def test_an_error_that_the_database_cannot_spell_is_recorded(own_server, tmp_path):
    with service_in("LATIN1", own_server, tmp_path) as service:
        job, after = service.submit(at="fit", action="refuse"), service.submit()
        assert service.worker("--once").exit_code() == 0
        assert service.failure(job) == r"no \u2211 here"
        service.assert_succeeds(after)


def forbid(service, job, condition):
    """As an administrator's trigger on the job table might."""
    service.db.owner.execute(f"""
        CREATE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RAISE ''forbidden''; END';
        CREATE TRIGGER forbid BEFORE UPDATE ON dbcluster.jobs
        FOR EACH ROW WHEN (NEW.id = {job} AND {condition}) EXECUTE FUNCTION forbid();
    """)


@pytest.mark.parametrize(
    ("forbidden", "status"),
    [
        ("NEW.status = 'running'", "failed"),
        ("true", "queued"),
        ("OLD.status = 'running'", "running"),
    ],
)
def test_a_job_whose_row_cannot_be_changed(service, forbidden, status):
    job, after = service.submit(), service.submit()
    forbid(service, job, forbidden)
    service.worker("--lease-seconds", "2")
    service.assert_succeeds(after)
    service.assert_succeeds(service.submit())
    assert service.db.ann.job(job).status == status
