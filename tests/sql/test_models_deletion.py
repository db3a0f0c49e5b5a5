"""delete_run(), prune(), delete_model() and forget()."""

import json

import numpy as np
import pytest

from dbcluster.report import render_report
from tests.support.labels import unused_keys
from tests.support.models import Model, everything, plant

DELETE_RUN = "SELECT dbcluster.delete_run(%s)"


@pytest.fixture
def model(ann):
    plant(ann)
    return Model(ann)


def runs_with_rows(db):
    rows = [row for table in everything(db).values() for row in table]
    return {row.get("run_id") or row.get("job_id") or row.get("id") for row in rows} - {None}


def test_a_version_goes_with_its_scorings_and_cuts_but_not_while_published(db, ann, model):
    tree = model.fit(algorithm="agglomerative", k=4, truth="kind")
    tree.cut(2)
    model.score()
    before = everything(db)
    assert "published version" in ann.refusal(DELETE_RUN, tree.id)
    assert everything(db) == before

    second = model.fit(k=4)
    current = model.current
    ann.execute(DELETE_RUN, tree.id)
    assert runs_with_rows(db) == {second.id}
    assert model.current == current
    assert "no job" in ann.refusal(DELETE_RUN, tree.id)


def test_an_exploratory_run_can_be_deleted_in_any_state(db, ann, model):
    finished = ann.fit("people", algorithm="som", k=2).id
    running, queued = ann.submit("people", k=2), ann.submit("people", k=2)
    claimed = db.claim()
    for run_id in (finished, running, queued):
        ann.execute(DELETE_RUN, run_id)
    db.run(claimed)
    assert runs_with_rows(db) == set()


def test_prune_keeps_the_newest_versions_and_the_published_one(db, model):
    runs = [(model.fit(k=k).id, model.score().id) for k in (2, 3, 4, 5)]
    model.call("publish", 1)
    current = model.current
    assert [model.call("prune", keep) for keep in (9, 2, 2)] == [0, 1, 0]
    assert runs_with_rows(db) == {*runs[0], *runs[2], *runs[3]}
    assert model.call("prune", 0) == 2
    assert model.current == current


def test_delete_model_leaves_nothing_and_frees_the_name(db, ann, model):
    empty = everything(db)
    ann.execute("CREATE VIEW some_people AS SELECT * FROM people WHERE id < 99")
    model.fit(algorithm="divisive", k=3).cut(2)
    model.fit(algorithm="kmedoids", k=4)
    model.score("some_people")
    model.call("share", db.bob.role)
    ann.submit("people", model="m", k=2)
    claimed = db.claim()
    model.call("score", "people")
    model.call("delete_model")
    db.run(claimed)
    assert everything(db) == empty
    assert Model(db.bob).fit(plant(db.bob, "own"), k=2).run.version == 1


def test_deleting_blocks_no_reader_and_waits_for_none(db, ann, model):
    first = model.fit(k=2)
    model.fit(k=3)
    model.fit(k=4)
    scoring = model.score()
    model.call("share", db.reader.role)
    reader = Model(db.reader)
    views = ann.column("SELECT viewname FROM pg_views WHERE schemaname = 'dbcluster'")

    def read():
        counts = [db.reader.value(f"SELECT count(*) FROM dbcluster.{view}") for view in views]
        return counts, reader.call("predict", '{"x1": 0, "x2": 0}')

    for session in (ann, db.reader):
        session.execute("SET lock_timeout = '1s'")
    with db.reader.connection.transaction(), ann.connection.transaction():
        before = read()
        model.call("forget", "7")
        for run in (first, scoring):
            ann.execute(DELETE_RUN, run.id)
        model.call("prune", 0)
        model.call("delete_model")
        assert read() == before
    assert reader.current == {}


def tables_naming(db, key):
    """A snapshot's chunks are arrays of keys and values, so they show here too."""
    spelled = json.dumps(key, ensure_ascii=False).strip('"')
    return {
        table.split(".")[1]
        for table, rows in everything(db).items()
        if spelled in json.dumps(rows, ensure_ascii=False)
    }


def tables_holding(db, values):
    def numbers(found):
        if isinstance(found, dict | list):
            for each in found.values() if isinstance(found, dict) else found:
                yield from numbers(each)
        elif isinstance(found, float):
            yield found

    return {
        table.split(".")[1]
        for table, rows in everything(db).items()
        if np.isclose(np.array([*numbers(rows)])[:, None], values, rtol=1e-11, atol=0).any()
    }


def own_values(ann, run, key):
    """As they are in the source, and as the run prepared them."""
    [raw] = ann.rows("SELECT x1, x2 FROM people WHERE id = %s", key)
    steps = run.view("preparation", "feature")
    return [*raw, *((x - step.center) / step.spread for x, step in zip(raw, steps, strict=True))]


@pytest.mark.parametrize(
    ("key_sql", "asked"),
    [
        ("id + 987654321000", lambda key: f"0{key}"),
        ("md5(id::text)::uuid", str.upper),
        ("'d''Or (' || id || ') \\ ü'", str),
    ],
    ids=["int", "uuid", "text"],
)
def test_forget_leaves_the_key_in_no_table(db, ann, model, key_sql, asked):
    ann.execute(f"""
        ALTER TABLE people RENAME TO base;
        CREATE TABLE people AS SELECT {key_sql} AS id, x1, x2 FROM base
    """)
    medoids = model.fit(algorithm="kmedoids", k=4)
    [key, other, *_] = medoids.values("clusters", "medoid_key", "cluster")
    ann.execute("CREATE VIEW others AS SELECT * FROM people WHERE id <> %s", key)
    ann.execute(
        "CREATE VIEW holed AS SELECT id, x1, CASE WHEN id <> %s THEN x2 END AS x2 FROM people", key
    )
    model.fit(init=[key, other])
    tree, without = (
        model.fit(algorithm="divisive", k=4),
        model.fit("others", algorithm="divisive", k=4),
    )
    tree.cut(3)
    model.fit("holed", algorithm="agglomerative", k=2)
    ann.failure("holed", model="m", missing="error")
    model.fit(algorithm="dbscan")
    model.score()
    model.score("holed")
    assert tables_naming(db, key) == {
        *("jobs", "chunks", "keys", "clusters", "anchors", "nodes"),
        *("exemplars", "projections", "excluded_rows"),
    }
    current, others_tables = model.current, tables_naming(db, other)

    assert model.call("forget", asked(key)) == 6
    assert tables_naming(db, key) == set()
    assert not unused_keys(db)
    assert tables_naming(db, other) == others_tables - {"jobs"}
    del current[key]
    assert model.current == current
    assert model.call("forget", key) == model.call("forget", "no such key") == 0
    assert "forget() removed its input" in ann.refusal("SELECT dbcluster.cut(%s, 2)", tree.id)
    assert without.cut(2).run.k == 2


@pytest.mark.parametrize(
    "fit",
    [
        {"algorithm": "kmedoids"},
        {"algorithm": "kmedoids", "distance": "gower"},
        {"algorithm": "agglomerative", "distance": "gower"},
    ],
)
def test_forget_replaces_a_medoid_by_its_clusters_mean(db, ann, model, fit):
    run = model.fit(k=4, **fit)
    key = run.view("clusters", "cluster")[0].medoid_key
    if fit["algorithm"] == "agglomerative":
        run.cut(4)
    model.score()
    values = own_values(ann, run, key)
    assert tables_holding(db, values) >= {"clusters", "anchors"}

    model.call("forget", key)
    assert tables_holding(db, values) == set()
    [mean] = ann.rows("SELECT avg(x1) AS x1, avg(x2) AS x2 FROM people WHERE kind = 'a'")
    assert run.centres[0] == pytest.approx(mean)
    ann.execute("DELETE FROM people WHERE id = %s", key)
    assert model.score().labels == run.labels


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "agglomerative", "som"])
def test_forget_empties_a_cluster_of_that_row_alone(db, ann, model, algorithm):
    ann.execute("""
        INSERT INTO people (id, x1, x2, kind) VALUES (999, 71.234567, -83.456789, 'z');
        CREATE VIEW alone AS SELECT * FROM people WHERE id = 999
    """)
    run = model.fit(algorithm=algorithm, k=5, truth="kind", clean=[])
    assert run.groups[5] == [999]
    model.score()
    model.score("alone")
    values = own_values(ann, run, 999)
    assert tables_holding(db, values) >= {"clusters", "profiles", "distributions"}

    assert model.call("forget", "999") == 3
    assert tables_holding(db, values) == set()
    assert run.view("clusters", "cluster")[4].description is None
    for view in ("rules", "contingency"):
        assert 5 not in ann.column(f"SELECT cluster FROM dbcluster.{view} WHERE run_id = {run.id}")

    scoring = model.score()
    assert scoring.labels[:-1] == run.labels
    assert (scoring.labels[-1] < 5, scoring.assignments[-1].is_outlier) == (True, True)
    if algorithm != "agglomerative":
        assert model.call("predict", '{"x1": 71, "x2": -83}')[3] == "t"
    plant(ann, "later", first_id=2000)
    model.fit("later", k=4)
    assert sorted(model.by_kind(table="later").values()) == [1, 2, 3, 4]


def test_forget_empties_a_unit_of_that_row_alone(db, ann, model):
    ann.execute("INSERT INTO people VALUES (999, 71.234567, -83.456789, 'z')")
    run = model.fit(algorithm="som", k=1, clean=[])
    unit = run.assignments[-1].unit
    weights = [row.value for row in run.view("som_weights", "feature") if row.unit == unit]
    assert weights == pytest.approx([71.2, -83.5], rel=0.4)
    scaled = [row.scaled_value for row in run.view("som_weights") if row.unit == unit]
    assert tables_holding(db, weights + scaled) == {"som_units", "anchors"}

    model.call("forget", "999")
    assert tables_holding(db, weights + scaled) == set()
    assert model.score().labels == [1] * 241


@pytest.mark.parametrize(
    "fit",
    [
        {"features": ["x1", "x2", "employer"]},
        {"features": ["x1", "x2", "employer"], "algorithm": "kmedoids", "distance": "gower"},
        {"features": ["x1", "x2", "employer"], "algorithm": "agglomerative"},
        {"features": ["x1", "x2", "employer"], "group_by": "side"},
        {"describe": ["employer"], "truth": "employer"},
        {"describe": ["employer"], "row_weight": "weight"},
    ],
    ids=lambda fit: list(fit)[-1],
)
def test_forget_removes_a_category_with_its_last_row(db, ann, model, fit):
    ann.execute("""
        ALTER TABLE people RENAME TO base;
        CREATE TABLE people AS
        SELECT id, x1, x2, id % 2 AS side, CASE id WHEN 7 THEN 50 ELSE 1 END AS weight,
            CASE id WHEN 7 THEN 'O''Solo Ltd' WHEN 100 THEN 'Duo' WHEN 102 THEN 'duo '
                WHEN 200 THEN 'Bystander' ELSE 'Big ' || kind END AS employer
        FROM base;
        CREATE VIEW later AS SELECT id, x1, x2, side, replace(employer, 'Ltd', 'Inc') AS employer
        FROM people
    """)
    run = model.fit(k=4, **{"features": ["x1", "x2"]} | fit)
    if fit.get("algorithm") == "agglomerative":
        run.cut(3)
    labels = model.score("later").labels
    assert "profiles" in tables_naming(db, "Solo")

    model.call("forget", 7)
    assert tables_naming(db, "Solo") == set()
    assert "profiles" in tables_naming(db, "Duo")
    for key in 100, 102:
        model.call("forget", key)
    assert tables_naming(db, "Duo") == tables_naming(db, "duo") == set()
    assert "profiles" in tables_naming(db, "Big d")
    assert fit.keys() & {"row_weight", "group_by"} or "profiles" in tables_naming(db, "Bystander")
    assert model.score("later").labels == labels
    assert "Solo" not in render_report(db.engine, run.id)


def test_forget_knows_the_rare_categories_of_a_large_run_that_was_promoted(db, ann, monkeypatch):
    monkeypatch.setattr("dbcluster.pipeline.tables.versions._EXPLORATORY_ROWS", 20)
    ann.execute("""
        CREATE TABLE staff AS SELECT id, id % 7 AS x,
            CASE WHEN id <= 30 THEN 'Solo ' || id WHEN id <= 60 THEN 'Trio ' || id % 10 ELSE 'Big'
            END AS employer
        FROM generate_series(1, 200) AS id
    """)
    run = ann.fit("staff", features=["x", "employer"], k=2)
    ann.finish(ann.value("SELECT dbcluster.promote(%s, 'staff')", run.id))
    ann.execute("SELECT dbcluster.forget('staff', 7)")
    known = db.owner.value("""
        SELECT categories FROM dbcluster_private.features JOIN dbcluster_private.runs USING (run_id)
        WHERE model = 'staff' AND name = 'employer'
    """)
    assert [name for name in known if "forgotten" not in name] == [
        "Big",
        *(f"Trio {i}" for i in range(10)),
    ]


@pytest.mark.parametrize("fit", [{"k": 2}, {"algorithm": "dbscan", "eps": 0.9, "min_points": 3}])
def test_forget_removes_a_group_with_its_last_row(db, ann, model, fit):
    ann.execute("""
        ALTER TABLE people ADD driver text DEFAULT 'Fleet';
        UPDATE people SET driver = CASE id WHEN 1 THEN 'Solo' ELSE 'Busy' END WHERE id < 8;
        UPDATE people SET x1 = 50 WHERE id = 7;
        CREATE VIEW fleet AS SELECT * FROM people WHERE id > 7
    """)
    model.fit(features=["x1", "x2"], group_by="driver", **fit)
    model.score()
    labels = model.score("fleet").labels
    ann.execute("CREATE VIEW holed AS SELECT id, driver, x1, nullif(id, 2) AS x2 FROM people")
    assert "Busy" in ann.failure("holed", model="m", missing="error")

    model.call("forget", 1)
    assert tables_naming(db, "Solo") == set()
    for key in range(2, 8):
        assert tables_naming(db, "Busy") >= {"groups", "clusters"}
        model.call("forget", key)
    assert tables_naming(db, "Busy") == set()
    assert model.score().labels == labels
    assert {row.event for row in model.fit("fleet").view("segments")} == {"continued", "retired"}


def test_by_default_no_figure_is_a_rows_extreme_value(db, ann, model):
    values = [31.2345678, -6.5432198]
    ann.execute("INSERT INTO people VALUES (999, %s, %s, 'b')", *values)
    model.fit(k=4)
    model.score()
    model.call("forget", 999)
    assert tables_holding(db, values) == set()


def test_forget_waits_for_every_job_that_may_hold_the_row(db, ann, model):
    model.fit(k=2)
    db.admin.execute(f"GRANT {ann.role} TO {db.bob.role}")
    try:
        job = db.bob.submit("people", model="m", k=3)
        assert f"job {job} " in model.refusal("forget", "7")
        db.bob.finish(job)
        assert model.call("forget", "7") == 2
    finally:
        db.admin.execute(f"REVOKE {ann.role} FROM {db.bob.role}")


def test_forget_leaves_other_models_and_exploratory_runs_alone(ann, model):
    other, exploratory = Model(ann, "other"), ann.fit("people", k=2)
    for each in (model, other):
        each.fit(k=2)
    model.call("forget", "7")
    assert ("7" in model.current, "7" in other.current) == (False, True)
    assert len(exploratory.labels) == 240


@pytest.mark.parametrize("key", ["{}", "md5({}::text)::uuid"])
def test_forget_takes_a_key_in_its_own_type(ann, key):
    ann.execute(f"CREATE TABLE t AS SELECT {key.format('i')} AS id, i FROM generate_series(1, 9) i")
    run = ann.fit("t", k=2, model="typed")
    assert ann.value(f"SELECT dbcluster.forget('typed', {key.format(7)})") == 1
    assert len(run.assignments) == 8


MOMENT = "'2020-01-01 12:00+00'::timestamptz + i * interval '1 day'"


@pytest.mark.parametrize(
    ("columns", "same", "others"),
    [
        ("i::numeric(20, 2) AS a", ["7", "'7.000'", "7.0"], ["7.004", "70"]),
        ("round(i / 2.0, 1 + i % 3) AS a", ["3.5"], ["3.55", "'3x5'"]),
        ("i::bigint AS a", ["'7.00'", "7::smallint"], ["7.4", "'x'", "1e30"]),
        ("(i / 10.0)::real AS a", ["'0.70'"], ["0.71"]),
        (
            f"{MOMENT} AS a",
            ["'2020-01-08 21:00+09'", "'2020-01-08T12:00Z'::timestamptz"],
            ["'2020-01-08 12:00+09'", "'soon'"],
        ),
        ("'2020-01-01'::date + i AS a", ["'8 Jan 2020'", "'2020-01-08'::date"], ["'2020-08-01'"]),
        ("('k' || i)::char(5) AS a", ["'k7   '"], ["'K7'", "'k7   x'"]),
        ("('Key.' || i)::citext AS a", ["'KEY.7'"], ["'Keyx7'"]),
        ("('10.0.0.' || i)::inet AS a", ["'10.0.0.7'"], ["'10.0.0.77'"]),
        ("i || '.0' AS a", ["'7.0'"], ["7", "'7.00'"]),
        (
            "i::numeric(9, 2) AS a, 'a, \"' || i AS b",
            ["""'( 7, "a, ""7" )'""", """ROW(7, 'a, "7')"""],
            ["""ROW(7, 'a, "8')""", "'(7)'", "7"],
        ),
        (f"i AS a, {MOMENT} AS b", ["'(7, 2020-01-08 12:00+00)'"], ["'(7, 2020-01-08 12:00+09)'"]),
    ],
)
def test_forget_finds_a_key_however_it_is_spelled(db, ann, model, columns, same, others):
    db.admin.execute("CREATE EXTENSION citext")
    ann.execute(f"""
        SET TimeZone = 'Asia/Tokyo';
        CREATE TABLE t AS SELECT {columns}, i AS x FROM generate_series(1, 9) AS i;
        CREATE VIEW holed AS SELECT {columns}, nullif(i, 7) AS x FROM generate_series(1, 9) AS i
    """)
    key = "(a, b)" if " AS b" in columns else "a"
    fit = model.fit("t", key=key, features=["x"], k=2, missing="skip")
    scoring = model.score("holed")
    [excluded] = scoring.view("excluded_rows")
    kept = set(model.current) - {excluded.row_key}

    ann.execute("SET TimeZone = 'America/Lima'; SET DateStyle = 'ISO, YMD'")
    for given in others:
        assert ann.value(f"SELECT dbcluster.forget('m', {given})") == 0, given
    for given in same:
        with ann.connection.transaction(force_rollback=True):
            assert ann.value(f"SELECT dbcluster.forget('m', {given})") == 1, given
            assert set(model.current) == {row.row_key for row in fit.assignments} == kept
            assert not scoring.view("excluded_rows")
            assert ann.value("SHOW TimeZone") == "America/Lima"
