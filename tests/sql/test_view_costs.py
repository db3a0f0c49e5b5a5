"""A small answer costs little, whatever else is stored and whatever the statistics say."""

import pytest

from benchmarks import busy_year

JIT_ABOVE_COST = 100_000  # PostgreSQL's default
# Less than one scan of a large run's keys.
MOST_BUFFERS = 1000
BUFFERS_A_ROW = 10  # to look up its cluster and its segment


@pytest.fixture(scope="module")
def busy(cluster):
    with cluster.database() as db:
        for table in db.owner.column("""
            SELECT oid::regclass FROM pg_class
            WHERE relnamespace = 'dbcluster_private'::regnamespace AND relkind = 'r'
        """):
            db.owner.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        db.ann.execute("""
            CREATE TABLE many AS SELECT i AS id, i % 2 * 9 + sin(i) AS x
            FROM generate_series(1, 200000) AS i;
            GRANT SELECT ON many TO PUBLIC
        """)
        for user, name in (db.bob, "other"), (db.ann, "small"):
            busy_year.make_small_model(user.connection, user.finish, name)
        db.bob.fit("many", k=2, model="theirs")
        busy_year.copy_model(db.admin.connection, "other", 50)
        db.ann.fit("many", k=2, model="large")
        db.ann.execute("CREATE VIEW few AS SELECT * FROM many WHERE id % 4000 = 0")
        db.few = db.ann.score("large", "few")
        yield db


@pytest.fixture(params=["as the jobs left them", "fresh"])
def reader(busy, request):
    if request.param == "fresh":
        busy.admin.execute("ANALYZE")
    return busy.ann


def too_costly(reader, queries):
    found = {}
    for query in queries:
        reader.execute(query)  # which fills the catalog's caches
        [explained] = reader.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")
        plan = explained["Plan"]
        buffers = plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]
        allowed = MOST_BUFFERS + BUFFERS_A_ROW * plan["Actual Rows"]
        if buffers > allowed or plan["Total Cost"] > JIT_ABOVE_COST:
            found[query] = buffers, plan["Total Cost"]
    return found


def test_every_view_of_a_small_model_is_cheap(reader):
    queries = list(busy_year.queries_on_a_small_model(reader.connection, "small"))
    assert len(queries) > 80
    assert too_costly(reader, queries) == {}


def test_a_few_rows_of_a_large_model_are_cheap(busy, reader):
    queries = list(busy_year.queries_on_a_few_rows(reader.connection, "large"))
    queries.append(f"SELECT * FROM dbcluster.assignments WHERE run_id = {busy.few.id}")
    assert too_costly(reader, queries) == {}


def nodes(plan):
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes(child)


@pytest.mark.parametrize("view", ["current_assignments", "assignment_history"])
def test_a_join_of_all_rows_reads_each_block_once_and_carries_none(reader, view):
    query = f"""
        SELECT segment_name, avg(x), avg(distance)
        FROM many JOIN dbcluster.{view} ON key_int = id AND model = 'large' GROUP BY 1
    """
    [explained] = reader.value(f"EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {query}")
    plan = explained["Plan"]
    assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 200_000 / 10
    assert plan["Temp Written Blocks"] * 8192 < 200_000 * 200
    assert max(node.get("Rows Removed by Join Filter", 0) for node in nodes(plan)) < 1000
