"""Owners and shares survive each way of backing up or moving a database."""

import subprocess
from contextlib import closing

import pytest

from dbcluster.db.schema.advice import advice
from dbcluster.db.schema.migrate import migrate
from dbcluster.embedded import embedded_server, server_account
from tests.migrations.site import Site, first_release_dump, new_site
from tests.support.cases import HALVES, TWO_GROUPS

MODELS = "SELECT model FROM dbcluster.models ORDER BY 1"
REASSIGN = "SELECT dbcluster.reassign(%s, %s)"
WORKERS_ROUND = "SELECT dbcluster_private.rescue_jobs(gen_random_uuid(), '{}')"


def install(site):
    """Ann and bob have a model each. Ann's is shared with bob, and bob's with the reader."""
    db = site.db
    migrate(db.engine)
    site.grant_roles()
    for session, model, other in ((db.ann, "anns", db.bob), (db.bob, "bobs", db.reader)):
        session.fit(session.load(model, TWO_GROUPS), k=2, model=model)
        session.execute("SELECT dbcluster.share(%s, %s)", model, other.role)


def models_of(site, role):
    with site.db.admin.connection.transaction():
        site.db.admin.execute(f"SET LOCAL ROLE {role}")
        return site.db.admin.column(MODELS)


def test_a_restore_finds_roles_by_name_and_needs_none_of_them():
    with new_site() as old, new_site() as new:
        install(old)
        # On the new server, ann's OID is the reader's, and there is no bob.
        new.cluster.admin("""
            DROP ROLE site_reader;
            ALTER ROLE site_ann RENAME TO site_reader;
            CREATE ROLE site_ann LOGIN;
        """)
        new.db.owner.execute("CREATE ROLE dbcluster_user; CREATE ROLE dbcluster_reader")
        new.grant_roles()
        new.cluster.admin("ALTER ROLE site_bob RENAME TO has_bobs_oid")
        new.load(old.dump())

        assert models_of(new, "site_ann") == ["anns"]
        assert models_of(new, "site_reader") == ["bobs"]
        assert models_of(new, "has_bobs_oid") == []
        assert new.db.reader.column("SELECT owner FROM dbcluster.models") == ["site_bob"]

        new.cluster.admin("CREATE ROLE site_bob IN ROLE dbcluster_user")
        migrate(new.db.engine)
        assert models_of(new, "site_bob") == []
        assert new.db.owner.value(REASSIGN, "site_bob", "site_bob") == 1
        assert models_of(new, "site_bob") == ["anns", "bobs"]


def test_a_dump_knows_of_renamed_and_dropped_roles():
    with new_site() as old, new_site() as new:
        install(old)
        old.db.admin.execute("""
            DROP OWNED BY site_bob;
            DROP ROLE site_bob;
            ALTER ROLE site_ann RENAME TO anne;
            CREATE ROLE site_ann;
            CREATE ROLE site_bob;
        """)
        old.db.owner.execute(WORKERS_ROUND)
        new.cluster.admin("CREATE ROLE anne IN ROLE site_ann")
        new.restore(old.dump())
        assert models_of(new, "anne") == ["anns"]
        assert models_of(new, "site_ann") == models_of(new, "site_bob") == []


def test_migrate_repairs_a_restore_without_roles_or_grants():
    with new_site() as old, new_site() as new:
        install(old)
        new.load(old.dump("--no-acl", "--no-owner"))
        assert [migrate(new.db.engine), migrate(new.db.engine)] == [True, False]
        new.grant_roles()
        assert new.shown() == old.shown()
        assert new.db.ann.cluster(TWO_GROUPS, k=2).partition == HALVES
        assert "denied" in new.db.ann.refusal(WORKERS_ROUND)


@pytest.mark.parametrize("remedy", ["--enable-row-security", "BYPASSRLS"])
def test_a_role_that_reads_all_data_makes_a_whole_dump(remedy):
    with new_site() as old, new_site() as new:
        old.cluster.admin("GRANT pg_read_all_data TO site_stranger")
        install(old)
        [told] = [each for each in advice(old.db.engine) if "pg_read_all_data" in each]
        assert remedy in told
        flags = [remedy]
        if remedy == "BYPASSRLS":
            old.cluster.admin(told.splitlines()[-1])
            assert "site_stranger" not in str(advice(old.db.engine))
            flags = []
        new.restore(old.dump(*flags, login="stranger"))
        assert new.shown() == old.shown()
        assert old.db.stranger.column(MODELS) == ["anns", "bobs"]


def test_a_backup_role_that_bypasses_row_security_keeps_its_own_grants():
    with new_site() as site:
        site.cluster.admin("ALTER ROLE site_stranger BYPASSRLS")
        for kind in ("SCHEMAS", "TABLES", "SEQUENCES"):
            site.db.owner.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO site_stranger")
        install(site)
        assert "bobs" in site.dump(login="stranger")
        assert "denied" in site.db.stranger.refusal("DELETE FROM dbcluster.jobs")


def test_the_first_releases_owners_become_roles():
    """Its dump is changed so that bob, of the team site_ann, has made the scorings and cuts."""
    with new_site() as site:
        site.restore(first_release_dump())
        site.cluster.admin("GRANT site_ann TO site_bob")
        site.db.owner.execute("""
            UPDATE dbcluster.jobs SET owner = 'site_bob' WHERE task IN ('score', 'cut');
            UPDATE dbcluster.jobs SET owner = 'long gone' WHERE task = 'evaluate';
            UPDATE dbcluster_private.runs SET owner = j.owner FROM dbcluster.jobs j
            WHERE id = run_id;
        """)
        runs = "SELECT run_id, owner FROM dbcluster.runs ORDER BY 1"
        before = site.db.owner.rows(runs)
        migrate(site.db.engine)
        site.cluster.admin("""
            REVOKE site_ann FROM site_bob; CREATE ROLE "long gone" IN ROLE dbcluster_user
        """)

        assert site.db.owner.rows(runs) == before
        assert {run.owner for run in before} == {"site_ann", "site_bob", "long gone"}
        assert site.db.ann.rows(runs) == [run for run in before if run.owner != "long gone"]
        site.db.admin.execute('SET ROLE "long gone"')
        for session in (site.db.bob, site.db.admin):
            assert not session.rows(runs)
            assert not session.rows("SELECT FROM dbcluster.jobs")


@pytest.mark.long
def test_pg_upgrade_keeps_owners_and_shares():
    with new_site(15) as old, embedded_server(18, fsync="off") as server:
        install(old)
        # No worker notes these changes, so only the OIDs tell whose work is whose.
        old.db.admin.execute("""
            ALTER ROLE site_bob RENAME TO robert;
            CREATE ROLE site_bob IN ROLE dbcluster_user;
        """)
        old.db.close()
        old.server.stop()
        server.stop()
        as_server = {"cwd": server.folder, "check": True, **server_account()}
        data = server.folder / "data"
        subprocess.run([server.binaries / "pg_checksums", "--disable", "-N", data], **as_server)
        subprocess.run(
            [server.binaries / "pg_upgrade", "--username=postgres", "--no-sync",
             "-b", old.server.binaries, "-d", old.server.folder / "data", "-D", data],
            **as_server,
        )  # fmt: skip
        server.start()

        new = Site(server)
        with closing(new.db):
            assert models_of(new, "robert") == ["anns", "bobs"]
            assert models_of(new, "site_bob") == []
            assert models_of(new, "site_reader") == ["bobs"]
            assert not migrate(new.db.engine)
            assert new.db.ann.fit("anns", k=2, model="anns").run.version == 2
