"""A database that holds every kind of result, and what its relations show."""

from psycopg import sql

from tests.support.cases import ALGORITHMS, asking

# Three far-apart groups, a lone row, a row with a gap, and a column that never varies.
SHOPPERS = """
    CREATE TABLE shoppers AS
    SELECT id, md5(id::text)::uuid AS uid, 'shopper ' || id AS name,
        CASE WHEN id <> 7 THEN 10.0 * (id % 3) + id % 5 / 10.0 + (id = 24)::int * 7 END AS x,
        20.0 * (id % 3 = 1)::int + id % 7 / 10.0 AS y, 1 AS flat,
        (ARRAY['red', 'green', 'blue'])[id % 3 + 1] AS colour,
        date '2020-01-01' + id % 3 * 100 + id AS joined,
        ARRAY[id % 3, 1 + id % 2 / 10.0, 2]::float8[] AS taste
    FROM generate_series(1, 24) AS id;
    CREATE VIEW newcomers AS SELECT id + 20 AS id, x + 1 AS x, y FROM shoppers;
    CREATE VIEW twins AS SELECT id, 1 AS x, 2 AS y, 'same' AS colour FROM shoppers;
    CREATE VIEW gaps AS
    SELECT a.id AS a, b.id AS b, abs(a.y - b.y) + 0.1 AS gap
    FROM shoppers a JOIN shoppers b ON a.id < b.id AND b.id <= 8;
"""
PLAIN = {"features": ["x", "y"]}


def populate(user, reader_role):
    """Runs of every kind by `user`, whose model "shared" is shared with `reader_role`."""
    user.execute(SHOPPERS)
    for algorithm in ALGORITHMS:
        asked = asking(algorithm, 3, eps=0.3) | ({"grid": [3, 3]} if algorithm == "som" else {})
        run = user.fit("shoppers", model=algorithm, truth="colour", **PLAIN, **asked)
        if algorithm in ("agglomerative", "divisive"):
            run.cut(k=2)
        user.score(algorithm, "newcomers")
    user.fit("shoppers", model="shared", k_range=[2, 4], describe=["colour", "joined"], **PLAIN)
    user.fit("shoppers", model="shared", k=4, stability=2, **PLAIN)
    user.score("shared", "newcomers")
    user.execute("SELECT dbcluster.name_segment('shared', 1, 'first')")
    user.execute("SELECT dbcluster.share('shared', %s)", reader_role)

    user.fit("shoppers", model="by colour", group_by="colour", k=2, **PLAIN)
    user.score("by colour", "shoppers")

    mixed = ["x", "flat", "colour", "joined"]
    user.fit("shoppers", key="uid", features=mixed, algorithm="kmedoids", distance="gower", k=3)
    user.fit("shoppers", key="name", features=["taste"], distance="cosine", k=1)
    user.fit("shoppers", distance="haversine", k=23, **PLAIN)
    user.execute("""
        CREATE VIEW notes AS
        SELECT i AS id, ARRAY[i % 2] AS topic,
            (ARRAY['late', 'broken'])[1 + i % 2] || ' item ' || i AS note
        FROM generate_series(1, 30) i
    """)
    user.fit("notes", model="topics", features=["topic"], describe=["note"], k=2)
    user.fit("gaps", distance="precomputed", algorithm="agglomerative", k=2)
    user.fit("shoppers", algorithm="dbscan", eps=1e-9, **PLAIN)
    user.fit("shoppers", algorithm="agglomerative", sample=12, k=3, **PLAIN).cut(k=2)
    kept = user.fit("shoppers", algorithm="dbscan", eps=0.3, **PLAIN)
    user.finish(user.value("SELECT dbcluster.promote(%s, 'kept')", kept.id))
    user.fit("twins", algorithm="agglomerative", k=1, truth="colour")
    user.evaluate("shoppers", labels="colour", truth="flat", **PLAIN)
    user.failure("shoppers", missing="error", **PLAIN)
    user.execute("SELECT dbcluster.cancel(%s)", user.submit("shoppers", **PLAIN))
    user.submit("shoppers", k=3, **PLAIN)  # stays queued, with its snapshot


def relations(session, *schemas):
    query = """
        SELECT nspname || '.' || relname
        FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = ANY (%s) AND relkind NOT IN ('i', 'S') ORDER BY 1
    """
    return session.column(query, list(schemas or ["dbcluster", "dbcluster_private"]))


def contents(session, relation):
    """The rows as dictionaries, in a fixed order."""
    query = sql.SQL("""SELECT to_jsonb(r) FROM {} AS r ORDER BY r::text COLLATE "C" """)
    return session.column(query.format(sql.SQL(relation)))
