"""No role sees or changes another's work, through any relation or function in the catalog."""

import re

import psycopg
import pytest

from tests.support.cases import TWO_GROUPS
from tests.support.everything import contents, relations

ABOUT_THE_SERVICE = {
    "workers", "queue", "options", "algorithms", "installation", "alembic_version", "roles",
}  # fmt: skip
ONLY_DURING_JOBS = ".keyset_claims", ".keysets_to_sweep"
# Arguments that would work if the caller owned ann's work.
ARGUMENTS = {
    "model": "shared", "run_id": 1, "version": 1, "segment_id": 1, "name": "renamed", "keep": 0,
    "k": 2, "row_key": "1", "source": "shoppers", "labels": "colour", "data": '{"x": 1, "y": 1}',
    "run_a": 1, "run_b": 2,
}  # fmt: skip


def personal_relations(db):
    return [name for name in relations(db.owner) if name.split(".")[1] not in ABOUT_THE_SERVICE]


def everything(db):
    return {name: contents(db.owner, name) for name in personal_relations(db)}


def test_another_user_sees_no_row(populated):
    assert not [name for name in personal_relations(populated) if contents(populated.bob, name)]


def test_a_reader_sees_no_row_until_a_model_is_shared(populated):
    with populated.admin.connection.transaction(force_rollback=True):
        populated.admin.execute("SELECT dbcluster.unshare('shared', %s)", populated.reader.role)
        populated.admin.execute(f"SET LOCAL ROLE {populated.reader.role}")
        assert not [n for n in personal_relations(populated) if contents(populated.admin, n)]


def test_a_stranger_is_refused_everywhere(populated):
    for name in relations(populated.owner):
        assert "permission denied" in populated.stranger.refusal(f"SELECT FROM {name}")


def test_the_submitter_sees_all_of_their_own(populated):
    for name, rows in everything(populated).items():
        assert contents(populated.ann, name) == rows, name
        assert rows or name.endswith(ONLY_DURING_JOBS), f"populate() leaves {name} empty"


def test_a_reader_sees_just_the_shared_model(populated):
    runs = populated.ann.column("SELECT run_id FROM dbcluster.runs WHERE model = 'shared'")
    assert len(runs) == 3
    keysets = populated.ann.column(
        "SELECT keyset FROM dbcluster_private.runs WHERE model = 'shared'"
    )
    of_the_model = {"model": ["shared"], "run_id": runs, "keyset": keysets, "key_list": keysets}
    for name, rows in everything(populated).items():
        shared = [
            row for row in rows if any(row.get(key) in ids for key, ids in of_the_model.items())
        ]
        assert contents(populated.reader, name) == ([] if name == "dbcluster.jobs" else shared), (
            name
        )


@pytest.mark.parametrize("login", ["ann", "bob", "reader", "stranger"])
def test_no_relation_can_be_changed_by_hand(populated, login):
    session = getattr(populated, login)
    for name in relations(populated.owner):
        column = populated.owner.execute(f"SELECT * FROM {name} LIMIT 0").description[-1].name
        for change in ("DELETE FROM {}", "TRUNCATE {}", f'UPDATE {{}} SET "{column}" = NULL'):
            with pytest.raises(psycopg.Error) as raised:
                session.execute(change.format(name))
            # No right, or a view that can't be written to by anyone.
            assert raised.value.sqlstate in ("42501", "42809", "55000", "0A000", "428C9"), (
                name,
                change,
            )


@pytest.mark.parametrize("login", ["bob", "reader", "stranger"])
def test_no_public_function_works_on_anothers_run_or_model(populated, login):
    session, before = getattr(populated, login), everything(populated)
    arguments = ARGUMENTS | dict.fromkeys(["role", "new_role"], session.role)
    arguments["old_role"] = populated.ann.role
    routines = populated.owner.rows("""
        SELECT proname, prokind, proargnames[:pronargs - pronargdefaults] AS required
        FROM pg_proc WHERE pronamespace = 'dbcluster'::regnamespace
          AND proname <> 'key_text'  -- which reads nothing
    """)
    for name, kind, required in routines:
        if login != "reader" or name not in ("predict", "why"):
            required = ["run_id", "k"] if name == "cut" else required
            call = f"dbcluster.{name}({', '.join(['%s'] * len(required))})"
            statement = f"CALL {call}" if kind == "p" else f"SELECT {call}"
            told = session.refusal(statement, *(arguments[each] for each in required))
            causes = "permission denied", "you have no", "you own no", "not shared", "that you own"
            causes += ("belongs to another role",)
            assert any(cause in told for cause in causes), (name, told)
    assert everything(populated) == before


def test_no_private_function_changes_anothers_work(populated):
    """Each is called with the ids and the name of ann's work, and may do as it likes."""
    before = everything(populated)
    queued = populated.ann.value("SELECT id FROM dbcluster.jobs WHERE status = 'queued'")
    routines = populated.owner.rows("""
        SELECT oid::regproc::text, proargtypes::regtype[]::text[] FROM pg_proc
        WHERE pronamespace = 'dbcluster_private'::regnamespace AND provolatile = 'v'
    """)
    for job in (1, queued):
        values = {"bigint": job, "integer": 1, "text": "'shared'", "interval": "'1h'"}
        for name, types in routines:
            arguments = ", ".join(f"{values.get(each, 'NULL')}::{each}" for each in types)
            try:
                populated.bob.execute(f"SELECT {name}({arguments})")
            except psycopg.Error as error:
                assert error.sqlstate != "42883", error  # noqa: PT017
    assert everything(populated) == before


def test_input_cannot_be_added_to_a_committed_job(populated):
    queued = populated.ann.value("SELECT id FROM dbcluster.jobs WHERE status = 'queued'")
    insert = "INSERT INTO dbcluster_private.chunks (job_id, chunk) VALUES (%s, 9)"
    for session in (populated.ann, populated.bob):
        assert "row-level security" in session.refusal(insert, queued)


@pytest.mark.parametrize(
    ("column", "value"), [("owner", "postgres"), ("status", "running"), ("attempts", -9)]
)
def test_owner_and_status_cannot_be_set_by_hand(populated, column, value):
    insert = f"INSERT INTO dbcluster.jobs (source, {column}) VALUES ('shoppers', %s)"
    assert "permission denied" in populated.ann.refusal(insert, value)
    with populated.admin.connection.transaction(force_rollback=True):
        populated.admin.execute("GRANT INSERT ON dbcluster.jobs TO dbcluster_user")
        populated.admin.execute(f"SET LOCAL ROLE {populated.ann.role}")
        assert "cannot be set by hand" in populated.admin.refusal(insert, value)


def test_anothers_model_takes_no_version_and_no_scoring(populated):
    bob = populated.bob
    bob.execute("CREATE TEMP TABLE IF NOT EXISTS mine AS SELECT 1 AS id, 1 AS x, 1 AS y")
    assert "belongs to another role" in bob.rejection("mine", model="shared")
    insert = "INSERT INTO dbcluster.jobs (source, base_run) VALUES ('mine', 1)"
    assert "not a version of a model that you own" in bob.refusal(insert)


def test_a_share_lets_a_user_read_but_not_change(db, ann):
    run = ann.cluster(TWO_GROUPS, k=2, model="m", algorithm="agglomerative")
    ann.execute("SELECT dbcluster.share('m', %s)", db.bob.role)
    assert db.bob.value("SELECT count(*) FROM dbcluster.current_assignments") == 6
    assert db.bob.value("SELECT count(*) FROM dbcluster_private.chunks") == 0
    assert "you own no" in db.bob.refusal("SELECT dbcluster.share('m', 'dbcluster_reader')")
    assert "you have no" in db.bob.refusal("SELECT dbcluster.cut(%s, 3)", run.id)
    assert "you have no" in db.bob.refusal("SELECT dbcluster.delete_run(%s)", run.id)


@pytest.mark.parametrize(
    ("setup", "maintenance"),
    [
        (
            "CREATE MATERIALIZED VIEW m AS SELECT grab(1) WITH NO DATA",
            "REFRESH MATERIALIZED VIEW m",
        ),
        ("CREATE STATISTICS s ON (grab(x)) FROM t", "ANALYZE t"),
    ],
)
def test_code_that_maintenance_runs_does_not_pass_for_the_administrator(
    db, ann, setup, maintenance
):
    ann.cluster(TWO_GROUPS, k=2, model="m")
    db.bob.execute(f"""
        CREATE FUNCTION grab(x int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS $$ BEGIN PERFORM dbcluster.share('m', '{db.bob.role}'); RETURN x; END $$;
        CREATE TABLE t AS SELECT 1 AS x;
        {setup}
    """)
    assert "cannot be changed from" in db.admin.refusal(maintenance)
    assert not db.bob.rows("SELECT * FROM dbcluster.models")


# What any user may know, and words of our own.
OPEN_TABLES = "roles workers algorithms options installation alembic_version"
OPEN_COLUMNS = "model owner task status phase metric event algorithm"
SCANS = "SET enable_seqscan = {0}; SET enable_indexscan = {1}; SET enable_bitmapscan = {1}"


def test_explain_tells_no_name_key_or_figure_of_anothers_run(populated):
    """A plan is the same for a value that is stored as for one that is not."""
    populated.admin.execute("ANALYZE")
    columns = populated.owner.rows(
        """
        SELECT attrelid::regclass::text, attname, format_type(atttypid, NULL) FROM pg_attribute
        JOIN pg_class ON oid = attrelid AND relkind = 'r'
        WHERE relnamespace::regnamespace::text LIKE 'dbcluster%%' AND relname <> ALL (%s)
          AND attname <> ALL (%s)
          AND (atttypid = ANY ('{text, name, float8}'::regtype[]) OR attname = 'key_int')
        """,
        OPEN_TABLES.split(),
        OPEN_COLUMNS.split(),
    )
    bob, told, n_tried = populated.connect("bob"), set(), 0

    def plan(table, column, value, known):
        query = f"SELECT FROM {table} WHERE {known} AND {column} = %s"
        lines = bob.column(
            f"EXPLAIN (ANALYZE, TIMING off, SUMMARY off, BUFFERS off) {query}", value
        )
        return [line for line in lines if not re.search("Filter: |Cond: ", line) or "Rows" in line]

    for table, column, type_name in columns:
        commonest = f"""
            SELECT {column}::text, (array_agg(to_jsonb(t)))[1] FROM {table} t
            WHERE {column} IS NOT NULL GROUP BY {column} ORDER BY count(*) DESC LIMIT 1
        """
        for value, row in populated.owner.execute(commonest):
            ids = [name for name in ("run_id", "model", "holder_id", "key_list") if row.get(name)]
            absent = "-987654321" if type_name != "double precision" else "0.987654321"
            for known in ["true", *(f"{name} = '{row[name]}'" for name in ids)]:
                for by_index in True, False:
                    bob.execute(SCANS.format(not by_index, by_index))
                    n_tried += 1
                    if plan(table, column, value, known) != plan(table, column, absent, known):
                        told.add(f"{table}.{column}")
    assert n_tried > 200
    assert not told, " ".join(sorted(told))


def test_the_planners_statistics_hold_no_key(db, ann):
    ann.load("people", x=range(40), email=[f"{i}@example.com" for i in range(40)])
    ann.execute("UPDATE people SET x = NULL WHERE id < 5")
    ann.fit("people", key="email", k=2, model="m", algorithm="agglomerative", missing="skip")
    db.admin.execute("ANALYZE")
    assert not db.admin.rows("""
        SELECT tablename, attname FROM pg_stats s
        WHERE schemaname ~ '^dbcluster' AND s::text ~ ('example|' || encode('example', 'hex'))
    """)
