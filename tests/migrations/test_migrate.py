"""Installing and upgrading, by a role that is no superuser, while the database is in use."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from dbcluster.db.connect import explain_error, open_engine
from dbcluster.db.schema import installation
from dbcluster.db.schema.migrate import migrate
from dbcluster.errors import InputError
from dbcluster.service.background import background_worker
from tests.migrations.site import MAJORS, first_release_dump, new_site
from tests.support.cases import HALVES, TWO_GROUPS
from tests.support.everything import relations


@pytest.fixture
def empty(cluster):
    with cluster.database(migrated=False) as database:
        yield database


def make_outdated(db):
    db.owner.execute("UPDATE dbcluster_private.installation SET checksum = 'older'")


def migrate_as(db, login):
    engine = open_engine(db.url(login))
    try:
        return migrate(engine)
    finally:
        engine.dispose()


def has_schemas(db):
    return db.owner.value("SELECT count(*) > 0 FROM pg_namespace WHERE nspname ~ '^dbcluster'")


@pytest.mark.parametrize("major", MAJORS)
def test_a_plain_owner_installs_on_a_new_server(major):
    with new_site(major) as site:
        site.cluster.admin("ALTER ROLE site_owner NOCREATEROLE")
        with pytest.raises(psycopg.Error) as raised:
            migrate(site.db.engine)
        assert "may not create roles. Have an administrator run" in explain_error(raised.value)
        assert not has_schemas(site.db)

        site.cluster.admin("ALTER ROLE site_owner CREATEROLE")
        with site.cluster.database(migrated=False) as other, ThreadPoolExecutor() as pool:
            assert all(pool.map(migrate, [site.db.engine, other.engine]))  # both make the roles
        site.grant_roles()
        assert site.db.ann.cluster(TWO_GROUPS, k=2).partition == HALVES

        site.cluster.admin("ALTER ROLE site_owner NOCREATEROLE")
        with site.cluster.database(migrated=False) as later:
            assert migrate(later.engine)


def test_a_second_migration_changes_nothing(empty):
    assert [migrate(empty.engine), migrate(empty.engine)] == [True, False]


def test_of_several_migrations_at_once_one_does_the_work(empty):
    for _ in ("install", "upgrade"):
        with ThreadPoolExecutor() as pool:
            assert sorted(pool.map(migrate, [empty.engine] * 3)) == [False, False, True]
        make_outdated(empty)


def test_only_a_role_that_may_create_schemas_installs(empty):
    with pytest.raises(InputError, match="may not create schemas"):
        migrate_as(empty, "ann")


def test_another_roles_schema_is_not_used(empty):
    empty.admin.execute(f"CREATE SCHEMA dbcluster AUTHORIZATION {empty.bob.role}")
    with pytest.raises(InputError, match=f'belongs to "{empty.bob.role}"'):
        migrate(empty.engine)


def test_a_user_cannot_upgrade(db):
    with pytest.raises(InputError, match="Log in as that role"):
        migrate_as(db, "ann")


def test_a_superusers_upgrade_leaves_everything_to_the_owner(db):
    db.owner.execute("DROP FUNCTION dbcluster.cancel; DROP VIEW dbcluster.run_phases")
    make_outdated(db)
    assert migrate_as(db, "admin")
    assert db.owner.column("""
        SELECT proowner::regrole::text FROM pg_proc WHERE oid = 'dbcluster.cancel'::regproc
        UNION ALL
        SELECT relowner::regrole::text FROM pg_class WHERE oid = 'dbcluster.run_phases'::regclass
    """) == [db.owner.role] * 2  # fmt: skip


def test_default_privileges_open_nothing(empty):
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"):
        empty.owner.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {empty.bob.role}")
    migrate(empty.engine)
    for statement in (
        "CREATE TABLE dbcluster_private.planted ()",
        "TRUNCATE dbcluster_private.label_blocks",
        "UPDATE dbcluster.jobs SET status = 'failed'",
        "SELECT setval('dbcluster.jobs_id_seq', 1)",
        "SELECT dbcluster.reassign('anyone', current_user)",
    ):
        assert "permission denied" in empty.bob.refusal(statement)


def test_default_privileges_show_a_stranger_nothing(empty):
    for kind in ("TABLES", "FUNCTIONS", "SCHEMAS"):
        for role in (empty.stranger.role, "PUBLIC"):
            empty.owner.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {role}")
    migrate(empty.engine)
    for name in relations(empty.owner):
        assert "permission denied" in empty.stranger.refusal(f"SELECT FROM {name}")


def test_migrate_repairs_grants_and_blocks_no_reader_for_it(db, ann):
    run = ann.cluster(TWO_GROUPS, k=2)
    db.owner.execute(f"""
        REVOKE INSERT (k) ON dbcluster.jobs FROM dbcluster_user;
        GRANT UPDATE (status) ON dbcluster.jobs TO {ann.role};
        GRANT EXECUTE ON FUNCTION dbcluster.reassign TO PUBLIC;
    """)
    with ann.connection.transaction():
        assert run.partition == HALVES
        assert [migrate(db.engine, patience=0) for _ in range(2)] == [True, False]
    assert ann.fit("points", k=2).partition == HALVES
    assert "permission denied" in ann.refusal("UPDATE dbcluster.jobs SET status = 'failed'")
    assert "denied for function reassign" in ann.refusal("SELECT dbcluster.reassign('a', 'b')")


def test_an_upgrade_keeps_runs_and_users_own_views(db, ann):
    run = ann.cluster(TWO_GROUPS, k=2, model="m")
    ann.execute("""
        CREATE VIEW mine AS SELECT * FROM dbcluster.current_assignments;
        CREATE MATERIALIZED VIEW kept AS SELECT * FROM dbcluster.runs, dbcluster.queue;
        CREATE VIEW predicted AS SELECT (dbcluster.predict('m', to_jsonb(p))).* FROM points p;
    """)
    make_outdated(db)
    assert migrate(db.engine)
    assert run.partition == HALVES
    assert len(ann.rows("SELECT * FROM mine")) == len(ann.rows("SELECT * FROM predicted")) == 6


def test_the_first_upgrade_keeps_users_views_and_discards_old_statistics():
    with new_site() as site:
        site.restore(first_release_dump())
        ann, admin = site.db.ann, site.db.admin
        for name in relations(ann, "dbcluster"):
            ann.execute(f"CREATE VIEW my_{name.partition('.')[2]} AS SELECT * FROM {name}")
        admin.execute("ANALYZE")
        jobs = "SELECT source, key, truth, labels, phase, error FROM my_jobs ORDER BY id"
        told = "SELECT tablename FROM pg_stats s WHERE attname = 'source' AND s::text ~ 'shoppers'"
        before = ann.rows(jobs)
        assert sorted(admin.column(told)) == ["jobs", "runs"]
        assert migrate(site.db.engine)
        assert ann.rows(jobs) == before
        assert not admin.column(told)


def test_an_upgrade_gives_way_to_a_long_query_and_holds_up_no_reader(db, ann):
    ann.cluster(TWO_GROUPS, k=2, model="m")
    make_outdated(db)
    done = threading.Event()

    def read(view):
        session = db.connect("ann")
        session.execute("SET lock_timeout = '5s'")  # a reader that is held up fails
        while not done.is_set():
            session.execute(f"SELECT pg_sleep(0.02), count(*) FROM dbcluster.{view}")

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read, view) for view in ("runs", "clusters", "metrics", "drift")]
        try:
            with ann.connection.transaction():
                ann.execute("SELECT * FROM dbcluster.assignments")
                with pytest.raises(InputError, match="Let it end, then migrate again"):
                    migrate(db.engine, patience=1)
            assert db.owner.value("SELECT checksum FROM dbcluster_private.installation") == "older"
            assert migrate(db.engine, patience=20)
        finally:
            done.set()
    for reader in readers:
        reader.result()


@pytest.mark.parametrize(
    "change", ["alembic_version SET version_num = '9999'", "installation SET release = '999.0'"]
)
def test_old_code_refuses_a_newer_database(db, change, tmp_path):
    db.owner.execute(f"UPDATE dbcluster_private.{change}")
    make_outdated(db)
    with pytest.raises(InputError, match="newer than this code"):
        migrate(db.engine)
    with (
        pytest.raises(InputError, match=r"newer\s+than\s+this\s+code"),
        background_worker(db.url("owner"), log=tmp_path / "log"),
    ):
        pass


def test_a_worker_needs_the_schema_of_its_own_code(db, empty):
    make_outdated(db)
    for database, cause in ((db, "does not match"), (empty, "not installed")):
        with database.engine.connect() as connection, pytest.raises(InputError, match=cause):
            installation.require_current(connection)
