"""A database that others have used for a year, and the small questions that a reader asks of it.

The tests count the buffers that these queries read, and a benchmark times them.
"""

_STRIDE = 100_000  # between the ids of one copy and the next

_SMALL = """
    CREATE TABLE small AS
    SELECT i AS id, i % 3 * 9 + sin(i) AS x, cos(i) AS y, (i % 3)::text AS kind,
        CASE WHEN i > 1 THEN sin(2 * i) END AS z
    FROM generate_series(1, 100) AS i;
    CREATE TABLE asked AS SELECT 7 * i AS id FROM generate_series(1, 10) AS i;
    ANALYZE asked;
    GRANT SELECT ON small, asked TO PUBLIC
"""
_KINDS_OF_RUN = [
    """algorithm => 'agglomerative', k => 3, options => '{"missing": "skip"}'""",
    """algorithm => 'som', k => 3, options => '{"inherit": false, "grid": [3, 3]}'""",
    """truth => 'kind', options => '{"inherit": false, "k_range": [2, 4]}'""",
]


def make_small_model(connection, finish, model):
    """100 rows, with runs that leave rows in every view. `finish` waits for a job."""
    if not connection.execute("SELECT to_regclass('small')").fetchone()[0]:
        connection.execute(_SMALL)
    for request in _KINDS_OF_RUN:
        submit = f"SELECT dbcluster.submit('small', '{{x,y,z}}', model => '{model}', {request})"
        finish(connection.execute(submit).fetchone()[0])
    finish(connection.execute(f"SELECT dbcluster.score('{model}', 'small')").fetchone()[0])


def copy_model(admin, model, times):
    """Stores a model's jobs, runs and keys again under other names, far sooner than jobs would."""
    runs = f"SELECT run_id FROM dbcluster_private.runs WHERE model = '{model}'"
    lists = runs.replace("run_id", "unnest(ARRAY[keyset, key_list])", 1)
    belongs = {
        "run_id": f"run_id IN ({runs})",
        "model": f"model = '{model}'",
        "keyset": f"keyset IN ({lists})",
        "key_list": f"key_list IN ({lists})",
    }
    ids = {"id", "run_id", "base_run", "published_run", "newest_run", "previous_run"}
    ids |= {"keyset", "key_list"}
    tables = admin.execute("""
        SELECT attrelid::regclass::text, array_agg(attname::text) FROM pg_attribute
        JOIN pg_class ON oid = attrelid
        WHERE relnamespace::regnamespace::text LIKE 'dbcluster%' AND relkind = 'r' AND attnum > 0
          AND NOT attisdropped AND attgenerated = ''
        GROUP BY 1
    """).fetchall()

    def copied(name):
        if name in ids:
            return f"{name} + sign({name})::bigint * copy * {_STRIDE}"
        return "model || ' ' || copy" if name == "model" else f'"{name}"'

    with admin.transaction():
        admin.execute("SET LOCAL session_replication_role = replica")  # no triggers
        for table, names in tables:
            if condition := next((belongs[name] for name in belongs if name in names), None):
                admin.execute(f"""
                    INSERT INTO {table} ("{'", "'.join(names)}") OVERRIDING SYSTEM VALUE
                    SELECT {", ".join(map(copied, names))}
                    FROM generate_series(1, {times}) AS copy,
                        LATERAL (SELECT * FROM {table} WHERE {condition} OFFSET 0) AS original
                """)


def queries_on_a_small_model(reader, model):
    """For every view of runs or models: by run, by model, and through joins."""
    run = "SELECT max(run_id) FROM dbcluster.{} JOIN dbcluster.runs r USING (run_id)"
    views = reader.execute("""
        SELECT table_name::text, array_agg(column_name::text) FROM information_schema.columns
        JOIN information_schema.views USING (table_schema, table_name)
        WHERE table_schema = 'dbcluster' GROUP BY 1 ORDER BY 1
    """).fetchall()
    for view, columns in views:
        select = f"SELECT v.* FROM dbcluster.{view} v"
        if "model" in columns:
            yield f"{select} WHERE model = '{model}'"
        if "run_id" in columns:
            [run_id] = reader.execute(f"{run.format(view)} WHERE r.model = '{model}'").fetchone()
            yield f"{select} WHERE run_id = {run_id or 1}"
            # A current label's run is known only once its model's labels are read.
            shared = "model, run_id" if view == "current_assignments" else "run_id"
            yield f"{select} JOIN dbcluster.runs r USING ({shared}) WHERE r.model = '{model}'"
            yield f"{select} JOIN dbcluster.models m USING (run_id) WHERE m.model = '{model}'"
    yield f"""
        SELECT a.cluster, avg(x), min(c.size) FROM small
        JOIN dbcluster.assignments a ON key_int = id
        JOIN dbcluster.clusters c USING (run_id, cluster)
        WHERE c.model = '{model}' AND c.is_published GROUP BY 1
    """


def queries_on_a_few_rows(reader, model):
    """Small answers from a model of many rows, whose keys are integers."""
    [run_id] = reader.execute(
        f"SELECT run_id FROM dbcluster.models WHERE model = '{model}'"
    ).fetchone()
    for view, condition in (
        ("current_assignments", f"model = '{model}'"),
        ("assignment_history", f"model = '{model}'"),
        ("assignments", f"run_id = {run_id}"),
    ):
        yield f"SELECT * FROM dbcluster.{view} WHERE {condition} AND key_int = 17"
        yield f"SELECT * FROM dbcluster.{view} WHERE {condition} AND key_int IN (17, 170, 1700)"
        yield f"SELECT * FROM asked JOIN dbcluster.{view} ON key_int = id AND {condition}"
        yield f"SELECT * FROM dbcluster.{view} WHERE {condition} LIMIT 100"
        yield f"SELECT * FROM dbcluster.{view} WHERE key_int = 17"
    for view in "current_segments", "segment_history", "scorings", "movement":
        yield f"SELECT * FROM dbcluster.{view} WHERE model = '{model}'"
    yield f"SELECT * FROM dbcluster.moves WHERE model = '{model}' AND key_int = 17"
    yield f"SELECT * FROM asked JOIN dbcluster.moves ON key_int = id AND model = '{model}'"
    yield f"""
        SELECT * FROM dbcluster.assignments JOIN dbcluster.models USING (run_id)
        WHERE model = '{model}' AND key_int = 17
    """
