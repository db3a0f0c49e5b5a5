"""A publication FOR ALL TABLES refuses UPDATE and DELETE on a table with no replica identity."""

import time

import pytest

from dbcluster.db.schema.migrate import migrate
from dbcluster.service.background import background_worker
from tests.migrations.site import first_release_dump, new_site
from tests.support.cases import TWO_GROUPS
from tests.support.everything import populate


@pytest.fixture
def site():
    with new_site(wal_level="logical") as site:
        site.db.admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        yield site


def assert_all_can_be_deleted(db):
    tables = db.owner.column("""
        SELECT format('%I.%I', schemaname, tablename) FROM pg_publication_tables
        WHERE schemaname ~ '^dbcluster'
    """)
    assert len(tables) > 30
    for table in tables:
        db.owner.execute(f"DELETE FROM {table} WHERE false")
    db.owner.execute("SELECT dbcluster.delete_model(model) FROM dbcluster.models")
    db.owner.execute("SELECT dbcluster.delete_run(id) FROM dbcluster.jobs ORDER BY id DESC")
    assert not db.owner.rows("SELECT FROM dbcluster.runs")


def test_an_install_and_every_kind_of_job(site):
    migrate(site.db.engine)
    site.grant_roles()
    populate(site.db.ann, site.db.reader.role)
    assert_all_can_be_deleted(site.db)


def test_an_upgrade_from_the_first_release(site):
    site.restore(first_release_dump())
    assert migrate(site.db.engine)
    queued = site.db.ann.value("SELECT id FROM dbcluster.jobs WHERE status = 'queued'")
    assert site.db.ann.finish(queued).run.n_rows == 23
    assert_all_can_be_deleted(site.db)


@pytest.mark.long
def test_a_worker_runs_and_a_subscriber_gets_the_same_results_and_owners(site, tmp_path):
    migrate(site.db.engine)
    site.grant_roles()
    with new_site() as copy:
        copy.restore(site.dump("--schema-only"))
        site.db.admin.execute("""
            DROP PUBLICATION everything;
            CREATE PUBLICATION ours FOR TABLES IN SCHEMA dbcluster, dbcluster_private;
        """)
        subscribe = "CREATE SUBSCRIPTION ours CONNECTION %s PUBLICATION ours"
        copy.db.admin.execute(subscribe, site.db.url("admin"))
        populate(site.db.ann, site.db.reader.role)
        with background_worker(site.db.url("owner"), log=tmp_path / "log"):
            site.db.bob.load("bobs", TWO_GROUPS)
            site.db.bob.execute("CALL dbcluster.run('bobs', k => 2, model => 'bobs')")
            site.db.owner.execute("SELECT dbcluster.wait(id) FROM dbcluster.jobs")
        site.db.bob.execute("SELECT dbcluster.forget('bobs', 1)")
        site.db.ann.execute("SELECT dbcluster.prune(model, 0) FROM dbcluster.models")

        expected, deadline = site.shown(), time.monotonic() + 120
        while copy.shown() != expected and time.monotonic() < deadline:
            time.sleep(1)
        assert copy.shown() == expected
