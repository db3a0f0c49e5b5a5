"""Rules for every object in the schema, found in the catalog so that new ones are covered."""

import re

from tests.support.everything import contents, relations

OURS = "('dbcluster'::regnamespace, 'dbcluster_private'::regnamespace)"
# They tell only whether a model's name is free, totals over all jobs, and a role's id.
DEFINERS_FOR_ANYONE = {"is_model_name_taken", "queue_totals", "enrol"}


def test_every_view_runs_as_its_reader_and_every_table_has_row_security(populated):
    assert not populated.owner.column(f"""
        SELECT oid::regclass FROM pg_class
        WHERE relnamespace IN {OURS} AND CASE
            WHEN relkind = 'v' THEN NOT 'security_invoker=true' = ANY (coalesce(reloptions, '{{}}'))
            WHEN relkind = 'r' THEN NOT relrowsecurity
            ELSE relkind NOT IN ('i', 'S')
        END
    """)


def test_every_definer_function_pins_its_search_path_and_checks_its_caller(populated):
    definers = populated.owner.rows(f"""
        SELECT proname, proconfig, prosrc FROM pg_proc WHERE pronamespace IN {OURS} AND prosecdef
    """)
    assert len(definers) > len(DEFINERS_FOR_ANYONE)
    for name, settings, body in definers:
        assert "search_path=pg_catalog, dbcluster_private, pg_temp" in settings, name
        assert name in DEFINERS_FOR_ANYONE or re.search(
            r"(own_job|own_model|is_being_submitted)\(", body
        ), name


def test_others_may_write_only_a_request_and_its_input(populated):
    granted = populated.owner.rows(f"""
        SELECT relname || coalesce('.' || attname, ''), privilege_type, grantee::regrole::text
        FROM pg_class c, LATERAL (
            SELECT NULL, relacl UNION ALL
            SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid
        ) AS _ (attname, acl), aclexplode(acl)
        WHERE relnamespace IN {OURS} AND grantee <> relowner AND privilege_type <> 'SELECT'
    """)
    request = "source features key algorithm k truth model options labels base_run"
    writable = ["inputs", "chunks", *(f"jobs.{column}" for column in request.split())]
    assert set(granted) == {(name, "INSERT", "dbcluster_user") for name in writable}


def test_a_stranger_may_call_nothing(populated):
    query = f"""
        SELECT proname FROM pg_proc
        WHERE pronamespace IN {OURS} AND has_function_privilege(%s, oid, 'EXECUTE')
    """
    assert not populated.owner.column(query, populated.stranger.role)


def test_every_public_relation_and_column_has_a_comment(populated):
    assert not populated.owner.rows("""
        SELECT relname, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE relnamespace = 'dbcluster'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0
          AND NOT attisdropped
          AND (obj_description(c.oid, 'pg_class') || col_description(c.oid, attnum)) IS NULL
    """)


def test_public_views_have_only_scalar_columns(populated):
    assert not populated.owner.rows("""
        SELECT relname, attname
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
        WHERE relnamespace = 'dbcluster'::regnamespace AND relkind = 'v'
          AND typcategory NOT IN ('B', 'D', 'N', 'S') AND typname <> 'uuid'
    """)


def test_every_view_has_rows_and_none_shows_nan_or_infinity(populated):
    for relation in set(relations(populated.owner, "dbcluster")) - {"dbcluster.workers"}:
        rows = contents(populated.ann, relation)
        assert rows, f"populate() leaves {relation} empty, so no test sees into it"
        for row in rows:
            assert not [v for v in row.values() if v in ("NaN", "Infinity", "-Infinity")], row
