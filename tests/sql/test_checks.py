"""A bad request is refused as it is inserted, with its cause and a remedy, and leaves nothing."""

import ast
import json
import random
import re
from pathlib import Path

import psycopg
import pytest

import dbcluster
from dbcluster.db.schema.installation import option_schemas
from dbcluster.options import Options

TABLES = """
    CREATE TABLE t AS
    SELECT id, id * id AS x, id % 3 AS y, 'n' || id AS name, id / 2 AS half, nullif(id, 2) AS holed,
        'h' || id / 2 AS half_text, nullif(id, 2)::text AS holed_text, '{}'::jsonb AS spot
    FROM generate_series(1, 6) AS id;
    CREATE TABLE empty (id int, x int);
    CREATE TABLE "Keyless" (x int);
    CREATE TABLE wordy (id int, doc jsonb);
    CREATE SEQUENCE counter;
"""
SOM, DBSCAN, TREE = ({"algorithm": name} for name in ("som", "dbscan", "agglomerative"))
REFUSALS = [
    ({"source": "nowhere"}, 'source "nowhere" does not exist', "Name a table"),
    ({"source": "SELECT * FROM t"}, "does not exist", "make it a view"),
    ({"source": "t; DROP TABLE t"}, "does not exist", "Name a table"),
    ({"source": "a.b.c.d"}, "does not exist", "Name a table"),
    ({"source": ""}, "does not exist", "Name a table"),
    ({"source": "keyless"}, "does not exist", 'Did you mean \'public."Keyless"'),
    ({"source": None}, "needs a source", "Name a table"),
    ({"source": "counter"}, "not a table or view", "Name a table"),
    ({"source": "empty"}, "has no rows", "Check that it is filled"),
    ({"source": "wordy"}, "no features", "Name some"),
    ({"features": ["z"]}, 'column "z" does not exist', "Its columns are: id, x"),
    ({"features": ["x", None]}, "does not exist", "Its columns are"),
    ({"features": ["x", "X"]}, "named twice", "Name it once"),
    ({"features": ["spot"]}, "has type jsonb", "use a view"),
    ({"features": []}, "no features", "Name some"),
    ({"key": "z"}, 'column "z" does not exist', "Its columns are"),
    ({"truth": "z"}, 'column "z" does not exist', "Its columns are"),
    ({"key": "half"}, 'key "half" is repeated', "Name a unique"),
    ({"key": "half_text"}, "is repeated", "Name a unique"),
    ({"key": "holed"}, "is NULL in 1", "non-null"),
    ({"key": "holed_text"}, "is NULL in 1", "non-null"),
    ({"algorithm": "kmodes"}, 'unknown algorithm "kmodes"', "kmeans, kmedoids"),
    ({"k": 0}, "k = 0 is out of range", "from 1 to 10000"),
    ({"k": 7}, "has 6 rows", "smaller k"),
    ({"sede": 1}, 'unknown option "sede"', "seed"),
    ({"eps": 1}, '"eps" has no effect on kmeans', "dbscan"),
    ({"seed": "7"}, 'cannot be "7"', "a whole number"),
    ({"seed": 1.5}, "cannot be 1.5", "a whole number"),
    ({"scale": "z"}, 'cannot be "z"', '"robust"'),
    ({"log": ["y"], "features": ["x"]}, "not a numeric feature", "Add it"),
    ({"weights": {"y": 1}, "features": ["x"]}, "not a feature", "Add it"),
    ({"k": 2, "k_range": [2, 3]}, "no effect when k is given", "Remove one"),
    ({"k_range": [3, 2]}, "runs backwards", "[lowest, highest]"),
    ({"distance": "manhattan"}, "kmeans cannot use", "kmedoids"),
    ({"distance": "haversine"}, "two numeric features", "Name them"),
    ({"distance": "haversine", "scale": "robust"}, "as they are", "Remove"),
    ({"init": [1, 2], "k": 3}, "has 2 keys, but k = 3", "one key for each"),
    ({"init": [1, "1"]}, "repeats a key", "different key"),
    ({"init": [1, 1.0]}, "repeats a key", "different key"),
    ({"init": "pca"}, "kmeans cannot start that way", "kmeans++"),
    ({"publish": False}, "without a model", "Name a model"),
    ({"model": ""}, "1 to 200 characters", "another name"),
    (DBSCAN | {"k": 2}, "takes no k", "eps"),
    (TREE | {"linkage": "ward", "distance": "cosine"}, "ward linkage cannot", "average"),
    (TREE | {"distance": "precomputed"}, "needs three features", "Name them"),
    (TREE | {"distance": "precomputed", "key": "id"}, "has no key", "only features"),
    (TREE | {"distance": "gower", "scale": "none"}, "always scales", "Remove"),
    (SOM | {"grid": [2.0, 2], "k": 5}, "4 units cannot hold 5", "larger"),
    (SOM | {"grid": [2, 2, 2], "topology": "hexagonal"}, "two dimensions", "two sizes"),
    # The stated limits.
    ({"k": 10_001}, "out of range", "from 1 to 10000"),
    ({"k_range": [2, 300]}, "more than 200", "narrower"),
    ({"max_iter": 100_001}, "cannot be", "from 1 to 100000"),
    ({"features": ["x"] * 1601}, "limit of 1600", "one array"),
    ({"log": ["x"] * 150_000}, "limit of 1600 entries", "fewer"),
    ({"init": list(range(100_000))}, "limit of 10000 entries", "fewer"),
    ({"log": ["x" * 1_000_000]}, "at most 1 MB", "For example"),
    (SOM | {"grid": [1000, 1000, 1000]}, "limit of 10000", "smaller"),
    ({"source": "vast"}, "limit of 4 GB", '"direct"'),
]


@pytest.fixture(scope="module")
def checked(cluster):
    with cluster.database() as db:
        db.ann.execute(TABLES + "CREATE TABLE vast (id int, x int)")
        db.admin.execute("UPDATE pg_class SET reltuples = 1e9 WHERE relname = 'vast'")
        yield db


@pytest.mark.parametrize(("asked", "cause", "remedy"), REFUSALS, ids=[r[1] for r in REFUSALS])
def test_refusal(checked, asked, cause, remedy):
    told = checked.ann.rejection(**{"source": "t"} | asked)
    assert re.search(f"{re.escape(cause)}.*{re.escape(remedy)}", told), told
    assert not checked.owner.rows("""
        SELECT FROM dbcluster.jobs UNION ALL SELECT FROM dbcluster_private.chunks
    """)


@pytest.mark.parametrize("options", ["[]", "null", '"seed"', "7"])
def test_options_must_be_an_object(checked, options):
    told = checked.ann.refusal("SELECT dbcluster.submit('t', options => %s)", options)
    assert "must be a JSON object" in told


def test_a_cut_or_scoring_takes_nothing_that_it_would_ignore(ann):
    ann.execute(TABLES)
    run = ann.fit("t", features=["x"], k=2, model="m", **TREE)
    for column in ("labels", "algorithm", "model"):
        insert = f"INSERT INTO dbcluster.jobs (base_run, source, k, {column}) VALUES (%s,%s,%s,'y')"
        task = "promotion" if column == "model" else "cut"
        assert f"a {task} takes" in ann.refusal(insert, run.id, None, 2)
        assert "a scoring takes" in ann.refusal(insert, run.id, "t", None)


NUMBERS = [
    "0", "-0.0", "1", "2", "3", "2.0", "-1", "0.5", "1e3", "1000.000", "10000", "10001", "1e6",
    "4294967295", "4294967296", "1.00000000000000000001", "0.99999999999999999999", "1e-300",
    "1e-400", "1e300", "1e400", "1e5000", "9007199254740993.0", "12345678901234567890123.0",
]  # fmt: skip


def random_json(rng, words, depth=0):
    """As text, since Python's own numbers could not go as far as JSON's."""
    kind = rng.choices(["number", "word", "other", "array", "object"], [5, 2, 1, 3, 1])[0]
    if kind in ("array", "object") and depth < 2:
        items = [random_json(rng, words, depth + 1) for _ in range(rng.choice([0, 1, 2, 2, 3]))]
        if kind == "array":
            return f"[{', '.join(items)}]"
        members = (f'"f{i}": {item}' for i, item in enumerate(items))
        return f"{{{', '.join(members)}}}"
    if kind == "word":
        return json.dumps(rng.choice(words))
    return rng.choice(["true", "false", "null"] if kind == "other" else NUMBERS)


@pytest.mark.parametrize("name", Options.model_fields)
def test_the_worker_accepts_every_option_that_the_insert_admits(checked, name):
    schema, rng = option_schemas()[name], random.Random(name)
    words = ["", "1", "true", *re.findall(r'"(.+?)"', schema["expects"])]
    values = {form % n for form in ("%s", "[%s]", "[2, %s]", '{"f": %s}') for n in NUMBERS}
    values |= {json.dumps(each) for word in words for each in (word, [word])}
    values |= {"true", "false"} | {random_json(rng, words) for _ in range(50)}
    user = schema["users"][0]
    job = {"task": "cut"} if user == "cut" else {"task": "fit", "algorithm": user}
    job |= {"model": "m"} if name in ("publish", "inherit") else {}
    admitted = []
    for value in sorted(values):
        try:
            admitted += checked.ann.column(
                """
                SELECT options FROM dbcluster_private.with_checked_options(jsonb_populate_record(
                    NULL::dbcluster.jobs, %s::jsonb || jsonb_build_object('options', %s::jsonb)))
                """,
                json.dumps(job),
                f'{{"{name}": {value}}}',
            )
        except psycopg.Error as error:
            assert error.sqlstate == "DC001", value  # noqa: PT017
    assert any(admitted)
    for options in admitted:
        Options(**options)


def test_nothing_is_unpickled_or_evaluated():
    forbidden = {"pickle", "cloudpickle", "marshal", "shelve", "eval", "exec", "allow_pickle"}
    package = Path(dbcluster.__file__).parent
    # That one packs the worker's own tasks for Dask, and is given nothing from the database.
    for path in set(package.rglob("*.py")) - {package / "runtime/dask/task.py"}:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        names = {
            getattr(n, field, None) for n in nodes for field in ("id", "name", "module", "arg")
        }
        assert not names & forbidden, path
