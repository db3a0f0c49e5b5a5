"""score() and predict()."""

import numpy as np
import pytest

from dbcluster.algorithms import ALGORITHMS
from tests.support.models import Model, plant

# Each kind of feature, made from a whole number n. Few values make for many ties.
KINDS = {
    "whole": "n",
    "double": "n / 7.0::float8",
    "decimal": "(n * n * 1.25)::numeric(12, 2)",
    "tiny": "n * 1e-13::float8",
    "cash": "(n * 700.25 - 900)::money",
    "flag": "n > 1",
    "day": "date '2024-02-27' + n",
    "moment": "timestamp '2024-03-31 00:30:00.25' + n * interval '1 hour'",
    "instant": "timestamptz '2024-03-31 00:30:00+00' + n * interval '1 hour'",
    "span": "n * interval '1 mon -2 days 03:00'",
    "word": "'say \"' || n || '\", ü'",
    "padded": "chr(100 + n)::char(4)",
    "mood": "(enum_range(NULL::mood))[n + 5]",
    "list": "CASE WHEN n IS NOT NULL THEN ARRAY[n, n % 2, n / 3.0] END",
    "embedding": "CASE WHEN n IS NOT NULL THEN ARRAY[n / 10.0, n % 3, 0.7]::vector END",
    "half": "CASE WHEN n IS NOT NULL THEN ARRAY[n / 10.0, n % 2]::halfvec END",
}
CATEGORIES = {"word", "padded", "mood"}
SESSIONS = [
    "SET timezone = 'UTC'; SET datestyle = 'ISO, MDY'; SET intervalstyle = postgres",
    "SET timezone = 'Europe/Berlin'; SET datestyle = 'ISO, DMY'; SET intervalstyle = sql_standard",
    "SET timezone = 'Asia/Kathmandu'; SET datestyle = 'ISO, YMD'; SET intervalstyle = iso_8601",
]


def assert_predict_agrees(model, table, rounds_alike=True):
    """Logs and lengths may differ in their last bit, and so settle an exact tie the other way."""
    scored = {
        row.key_int: row
        for row in model.view("assignment_history", f"run_id = {model.score(table).id}")
    }
    query = f"SELECT id, p.* FROM {table} t, dbcluster.predict(%s, to_jsonb(t)) p"
    for key, *predicted in model.session.rows(query, model.name):
        row = scored.get(key)
        expected = [None] * 4
        if row:
            distance = pytest.approx(row.distance, rel=1e-9, abs=1e-12)
            expected = [row.segment_id, row.segment_name, distance, row.is_outlier]
            if not rounds_alike and predicted[0] != row.segment_id:
                predicted, expected = predicted[2], distance
        assert predicted == expected, key
    return scored


def random_table(session, table, features, rng, low, high):
    columns = {name: rng.integers(low, high, 80).astype(object) for name in features}
    for values in columns.values():
        values[rng.random(80) < 0.04] = None
    session.load("numbers", **columns)
    made = ", ".join(
        f'(SELECT {KINDS[name]} FROM CAST("{name}" AS int) AS n) AS "{name}"' for name in features
    )
    session.execute(f"DROP TABLE IF EXISTS {table}")
    session.execute(f"CREATE TABLE {table} AS SELECT id, {made} FROM numbers")


def random_request(rng, features):
    algorithm = str(rng.choice(["kmeans", "kmedoids", "kmedoids", "som", "mixture"]))
    distance = str(
        rng.choice(sorted({*ALGORITHMS[algorithm].distances} - {"haversine", "precomputed"}))
    )
    return {
        "algorithm": algorithm,
        "distance": distance,
        "k": int(rng.integers(2, 5)),
        "scale": None
        if distance == "gower"
        else str(rng.choice(["standard", "none", "minmax", "robust"])),
        "missing": rng.choice([None, "skip", "impute"]),
        "log": [name for name in features if name not in CATEGORIES and rng.random() < 0.2],
        "weights": {name: rng.choice([0, 0.3, 2.5]) for name in features[1:] if rng.random() < 0.3},
    } | ({"grid": [3, 3]} if algorithm == "som" else {})


@pytest.mark.parametrize(
    "seeds", [range(32), pytest.param(range(32, 400), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_predict_agrees_with_score(db, ann, seeds):
    db.admin.execute("CREATE EXTENSION vector")
    if not ann.value("SELECT to_regtype('halfvec')"):  # before pgvector 0.7
        ann.execute("CREATE DOMAIN halfvec AS vector")
    ann.execute("CREATE TYPE mood AS ENUM " + str(tuple("abcdefghijklmnop")))
    n_refused = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        others = rng.choice(list(KINDS), rng.integers(1, 6)).tolist()
        features = list(dict.fromkeys([list(KINDS)[seed % len(KINDS)], *others]))
        request = random_request(rng, features)
        print(seed, features, request)
        random_table(ann, "fitted", features, rng, 0, 5)
        random_table(ann, "scored", features, rng, -2, 8)
        model = Model(ann, f"m{seed}")
        ann.execute(SESSIONS[seed % 3])
        job = ann.submit("fitted", model=model.name, features=features, **request)
        db.work()
        if error := ann.job(job).error:  # too few distinct rows
            assert "Lower k" in error
            n_refused += 1
            continue
        ann.execute(SESSIONS[seed // 3 % 3])
        ann.execute("UPDATE scored SET id = -id; INSERT INTO scored TABLE fitted")
        rounds_alike = not request["log"] and request["distance"] != "cosine"
        assert len(assert_predict_agrees(model, "scored", rounds_alike)) > 40
    assert n_refused < len(seeds) / 10


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "som"])
def test_predict_agrees_on_the_globe(ann, algorithm):
    rng = np.random.default_rng(0)
    ann.load("places", rng.integers([-9, -18], [10, 19], (300, 2)) * 10)
    model = Model(ann)
    model.fit("places", k=12, algorithm=algorithm, distance="haversine")
    assert len(assert_predict_agrees(model, "places")) == 300
    assert "not on the globe" in model.refusal("predict", '{"x1": 91, "x2": 0}')


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids"])
def test_a_row_between_two_centres_takes_the_later(ann, algorithm):
    ann.load("ends", [0, 0, 2, 2])
    ann.load("between", [1])
    model = Model(ann)
    model.fit("ends", algorithm=algorithm, init=[1, 3])
    assert assert_predict_agrees(model, "between")[1].cluster == 2


def test_predict_takes_a_column_of_a_kindred_type(ann):
    ann.execute("""
        SET timezone = 'America/Lima';
        CREATE TABLE fitted AS SELECT n AS id, n * 400 AS spend, n::money AS fee,
            timestamp '2024-01-01' + n * interval '1 hour' AS naive,
            timestamptz '2024-01-01' + n * interval '1 hour' AS zoned
        FROM generate_series(1, 20) n;
        CREATE VIEW scored AS SELECT id, spend::money, fee::numeric,
            naive::timestamptz, zoned::timestamp
        FROM fitted
    """)
    model = Model(ann)
    model.fit("fitted", features=["spend", "fee", "naive", "zoned"], k=4)
    assert len(assert_predict_agrees(model, "scored")) == 20


def test_predict_survives_gaps_too_small_to_square(ann):
    ann.load("ends", [[0, 0], [0, 0], [5, 1], [5, 1]])
    ann.load("near", [[1e-200, 0]])
    model = Model(ann)
    model.fit("ends", k=2, scale="none")
    assert assert_predict_agrees(model, "near")[1].cluster == 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_scoring_the_training_rows_gives_their_labels(ann, algorithm):
    rng = np.random.default_rng(1)
    ann.load("cloud", rng.normal(size=(200, 2)) * 9 + rng.integers(3, size=(200, 1)) * 20)
    for distance in set(ALGORITHMS[algorithm].distances) - {"precomputed"}:
        model = Model(ann, distance)
        fit = model.fit(
            "cloud", algorithm=algorithm, distance=distance, k=None if algorithm == "dbscan" else 5
        )
        scoring = model.score("cloud")
        assert len(set(fit.labels)) > 1
        assert scoring.labels == fit.labels, distance
        for column in ("distance", "is_outlier"):
            scored, fitted = (
                run.values("assignments", column, "key_int") for run in (scoring, fit)
            )
            assert scored == pytest.approx(fitted, abs=1e-6), distance


def test_a_tree_gives_a_new_row_the_cluster_of_its_nearest_row(ann):
    ann.load("line", [*range(20), 23])
    ann.load("new", [20.9, 21.1])  # both far nearer to the second centre
    model = Model(ann)
    model.fit("line", algorithm="agglomerative", linkage="single", k=2)
    assert model.score("new").labels == [1, 2]
    assert "no centres" in model.refusal("predict", '{"x1": 1}')


def test_dbscan_gives_a_new_row_the_cluster_of_a_core_row_within_eps(ann):
    ann.load("line", [0, 1, 2, 3, 4, 20, 21, 22, 50])  # the cores are 1, 2, 3 and 21
    ann.load("new", [4, 4.1, 21.9, 50])
    model = Model(ann)
    model.fit("line", algorithm="dbscan", eps=1, min_points=3, scale="none")
    scoring = model.score("new")
    assert scoring.labels == [1, -1, 2, -1]
    assert scoring.values("assignments", "is_outlier", "key_int") == [False, True, False, True]


def test_scoring_uses_the_stored_preparation_and_flags_far_rows(ann):
    ann.load("fitted", [0, 2, 10, 12])  # the mean is 6, and the deviation the root of 26
    ann.load("new", [1, 13, 6.1, 1000])
    model = Model(ann)
    fit = model.fit("fitted", k=2)
    centres = fit.centres
    scoring = model.score("new")
    assert scoring.labels == [1, 2, 2, 2]
    distances = scoring.values("assignments", "distance", "key_int")
    assert distances == pytest.approx(np.array([0, 2, 4.9, 989]) / np.sqrt(26))
    assert [row.is_outlier for row in scoring.assignments] == [False, True, True, True]
    assert scoring.metrics["outlier_share"] == 0.75
    assert (model.version, fit.centres.tolist()) == (1, centres.tolist())


def test_an_unseen_category_is_none_of_the_known_ones(ann):
    ann.load("fitted", x=[0, 0, 0, 9, 9, 9], plan=list("aaabbb"))
    ann.load("new", x=[0, 9, 9], plan=["z", "z", "b "])
    model = Model(ann)
    model.fit("fitted", features=["x", "plan"], k=2, scale="none")
    scored = assert_predict_agrees(model, "new")
    found = [(scored[key].cluster, scored[key].distance) for key in (1, 2, 3)]
    assert found == [(1, 1), (2, 1), (2, 0)]


def test_missing_values_are_treated_as_at_the_fit(ann):
    plant(ann)
    ann.load("holes", x1=[None, np.inf, np.nan, 20.0, 20.0, 20.0, 20.0], x2=[20.0] * 3 + [0.0] * 4)
    skip, impute, strict = (Model(ann, policy) for policy in ("skip", "impute", "error"))
    for model in (skip, impute, strict):
        model.fit(k=4, missing=model.name)

    assert sorted(assert_predict_agrees(skip, "holes")) == [4, 5, 6, 7]
    assert skip.score("holes").values("excluded_rows", "row_key", "row_key") == ["1", "2", "3"]
    c = impute.by_kind()["c"]  # the median of x1 is near 0
    imputed = assert_predict_agrees(impute, "holes")
    assert [imputed[key].segment_id for key in (1, 2, 3)] == [c] * 3
    before = strict.current
    assert '"x1" is NULL' in ann.failure("holes", "score", model="error")
    assert '"x1" is missing' in strict.refusal("predict", '{"x1": null, "x2": 0}')
    assert strict.current == before


def test_a_vector_of_another_length_is_refused(ann):
    ann.execute("""
        CREATE TABLE two AS SELECT n AS id, ARRAY[n, n % 3] AS v FROM generate_series(1, 9) n;
        CREATE VIEW three AS SELECT id, v || 1 AS v FROM two
    """)
    model = Model(ann)
    model.fit("two", k=2)
    assert "fitted on 2" in ann.failure("three", "score", model="m")
    assert "fitted on 2" in model.refusal("predict", '{"v": [1, 2, 3]}')


@pytest.mark.parametrize("key", ["id", "md5(id::text)::uuid", "'k' || id", "id / 10.0"])
@pytest.mark.parametrize("read", ["snapshot", "direct"])
def test_scoring_no_rows_succeeds_and_changes_no_label(db, key, read):
    plant(db.owner, "base")
    db.owner.execute(f"""
        CREATE TABLE people AS SELECT {key} AS id, x1, x2 FROM base;
        CREATE TABLE nobody AS SELECT * FROM people LIMIT 0;
        CREATE TABLE holed AS SELECT id, x1, NULL::float8 AS x2 FROM people LIMIT 1;
    """)
    model = Model(db.owner)
    model.fit(k=4, missing="skip")
    before = model.current
    for source, n_excluded in ("nobody", 0), ("holed", 1):
        scoring = model.score(source, read=read)
        assert (scoring.run.n_rows, scoring.run.n_excluded) == (0, n_excluded)
        assert scoring.values("clusters", "size", "cluster") == [0] * 4
        assert "no_rows" in scoring.warnings
        assert scoring.assignments == scoring.view("drift") == scoring.view("transitions") == []
        assert model.current == before
