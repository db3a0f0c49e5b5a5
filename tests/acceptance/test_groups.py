"""The option `group_by`: each group gives what a run on it alone would."""

import re
from pathlib import Path

import numpy as np
import pytest

import dbcluster
from dbcluster import terminal
from dbcluster.runtime import threads
from tests.support.cases import ALGORITHMS, asking, assert_rules_hold, blobs
from tests.support.database import announced
from tests.support.models import Model, everything

XY = ["x1", "x2"]


def stores(session, sizes, ks=None, seed=0, table="stores"):
    """Stores 1, 2 and so on, with their rows mixed. Each has its own blobs, units and colours."""
    rng = np.random.default_rng(seed)
    points, store, kind, colour = [], [], [], []
    for number, (size, k) in enumerate(zip(sizes, ks or [3] * len(sizes), strict=True), start=1):
        noise, classes = blobs(size, k, seed=100 * seed + number, spread=0)
        angles = 2 * np.pi * classes / k + rng.uniform(0, 6)
        own = noise + 12 * np.column_stack([np.cos(angles), np.sin(angles)])
        points.append(own * 10.0 ** rng.integers(-1, 3, 2) + rng.normal(0, 50, 2))
        store += [number] * size
        kind += [f"{number}.{each}" for each in classes]
        colour += [f"c{each % (1 + number % 3)}" for each in classes]
    order = rng.permutation(len(store))
    columns = {"store": store, "kind": kind, "colour": colour}
    return session.load(
        table,
        np.concatenate(points)[order],
        **{name: np.array(values)[order].tolist() for name, values in columns.items()},
    )


def assert_same_as_alone(ann, grouped, value, alone):
    clusters = [row for row in grouped.view("clusters", "cluster") if row.group_value == value]
    number = {row.cluster: own for own, row in enumerate(clusters, start=1)} | {-1: -1}
    keys = set(ann.column("SELECT id::text FROM stores WHERE store::text = %s", value))

    def rows(result, view):
        return [row._asdict() for row in result.view(view)]

    def comparable(found, *others):
        dropped = "run_id", "group_value", "share", "share_of_group", "colour", *others
        return sorted(str([v for name, v in row.items() if name not in dropped]) for row in found)

    for view in "assignments", "clusters", "centroids", "profiles", "exemplars", "cluster_metrics":
        own = [
            row | {"cluster": number[row["cluster"]]}
            for row in rows(grouped, view)
            if (row["row_key"] in keys if view == "assignments" else row["cluster"] in number)
        ]
        assert comparable(own, "unit", "method") == comparable(
            rows(alone, view), "unit", "method"
        ), view
    for view in "preparation", "k_scores", "candidates", "iterations", "merges":
        own = [row for row in rows(grouped, view) if row["group_value"] == value]
        nodes = "left_node", "right_node"
        assert comparable(own, *nodes) == comparable(rows(alone, view), *nodes), view
    excluded = [row for row in rows(grouped, "excluded_rows") if row["row_key"] in keys]
    assert comparable(excluded) == comparable(rows(alone, "excluded_rows"))

    metrics = {r.metric: r.value for r in grouped.view("group_metrics") if r.group_value == value}
    assert metrics == alone.metrics
    [group] = [row for row in grouped.view("groups") if row.group_value == value]
    for name in "algorithm", "k", "n_rows", "n_excluded", "structure", "k_reason":
        assert getattr(group, name) == getattr(alone.run, name)


def only(ann, value):
    ann.execute(f"CREATE OR REPLACE VIEW one AS SELECT * FROM stores WHERE store = {value}")
    return "one"


@pytest.mark.parametrize("k", [3, None])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_group_gives_the_result_of_a_run_on_it_alone(ann, algorithm, k):
    seed = 2 * ALGORITHMS.index(algorithm) + (k is None)
    stores(ann, np.random.default_rng(seed).integers(40, 120, 3).tolist(), [3, 4, 5], seed)
    ann.execute("""
        UPDATE stores SET x1 = NULL WHERE id % 31 = 0;
        UPDATE stores SET x1 = NULL, x2 = NULL WHERE id % 53 = 0;
        UPDATE stores SET x2 = 1e9 WHERE id = 5;
        UPDATE stores SET x2 = exp(id % 13) WHERE store = 2
    """)
    request = asking(algorithm, k, eps=0.5) if k else {"algorithm": algorithm}
    request |= {"features": [*XY, "colour"], "describe": ["kind"], "truth": "kind", "seed": seed}
    grouped = ann.fit("stores", group_by="store", **request)
    assert sum(row.size for row in grouped.view("clusters")) <= grouped.run.n_rows
    for group in grouped.view("groups"):
        if group.reason:
            assert group.reason == ann.failure(only(ann, group.group_value), **request)
        else:
            alone = ann.fit(only(ann, group.group_value), **request)
            assert_same_as_alone(ann, grouped, group.group_value, alone)
    assert_rules_hold(grouped, "stores")


@pytest.mark.parametrize(
    "request_",
    [
        {"features": [*XY, "colour"], "algorithm": "kmedoids", "distance": "gower"},
        {"features": ["taste"], "distance": "cosine"},
        {"features": ["taste", "colour"], "reduce": 0.9, "missing": "impute", "stability": 3},
        {"features": ["lon", "lat"], "describe": ["kind"]},
        {"features": XY, "algorithm": "agglomerative", "sample": 30, "key": "name"},
    ],
    ids=["gower", "cosine", "reduce", "places", "sample"],
)
def test_the_other_options_apply_within_each_group(ann, request_):
    stores(ann, [50, 60], table="plain")
    ann.execute("""
        CREATE TABLE stores AS
        SELECT *, ARRAY[x1, x2, id % 3] AS taste, id::text AS name,
            50 + sin(x1) AS lat, 10 * store + cos(x2) AS lon
        FROM plain
    """)
    grouped = ann.fit("stores", group_by="store", k=3, **request_)
    assert_same_as_alone(ann, grouped, "2", ann.fit(only(ann, 2), k=3, **request_))
    ann.finish(ann.value("SELECT dbcluster.promote(%s, 'm')", grouped.id))
    assert Model(ann).score("stores").labels == grouped.labels
    assert Model(ann).fit("stores").labels == grouped.labels


def test_the_manuals_example_gives_what_it_says(ann):
    page = (Path(__file__).parents[2] / "docs/groups.md").read_text()
    ann.execute(page.split("```sql")[1].split("CALL")[0])
    result = ann.fit("sales", group_by="store")
    found = {row.group_value: row.k for row in result.view("groups")}
    assert found == {"Hull": 4, "Leeds": 2, "York": 3, "Pop-up": 0}


def test_a_large_weighted_run_is_read_directly(db):
    db.owner.execute("""
        CREATE TABLE visits AS
        SELECT id, id % 2 = 0 AS is_even, id % 3 + id % 7 / 100.0 AS x, 1 + id % 4 AS w
        FROM generate_series(1, 102000) AS id
    """)
    announced(db)
    result = db.owner.fit(
        "visits", features=["x"], group_by="is_even", row_weight="w", k=3, read="direct"
    )
    assert result.values("clusters", "size", "1") == [17000] * 6
    assert sum(result.values("clusters", "weight", "1")) == 255000


def test_many_groups_give_the_same_on_any_number_of_cores(ann, monkeypatch):
    stores(ann, [30] * 25 + [400])
    found = []
    for n_cores in 1, 3:
        monkeypatch.setattr(threads, "_count", n_cores)
        found.append(ann.fit("stores", features=XY, group_by="store", k=3))
    assert found[0].labels == found[1].labels
    assert found[0].metrics == found[1].metrics
    assert found[1].values("groups", "group_value", "group_number") == list(map(str, range(1, 27)))
    assert_same_as_alone(ann, found[1], "12", ann.fit(only(ann, 12), features=XY, k=3))

    ann.execute("UPDATE stores SET x1 = NULL WHERE id = (SELECT max(id) FROM stores WHERE store=7)")
    error = ann.failure("stores", features=XY, group_by="store", k=3, missing="error")
    assert error.startswith("in the group '7': \"x1\" is NULL")


def test_rows_are_weighted_within_their_group(ann):
    stores(ann, [60, 70, 20])
    ann.execute("ALTER TABLE stores ADD w int; UPDATE stores SET w = id % 4 * (store < 3)::int")
    request = {"row_weight": "w", "exclude": ["kind", "colour"]}
    model = Model(ann)
    result = model.fit("stores", group_by="store", **request)
    assert "0 or NULL in every row" in result.view("groups", "group_number")[2].reason
    assert model.score("stores").labels == result.labels
    request = {"row_weight": "w", "features": XY, "k": 3}
    grouped = ann.fit("stores", group_by="store", **request)
    assert_same_as_alone(ann, grouped, "2", ann.fit(only(ann, 2), **request))
    ann.execute("UPDATE stores SET w = -1 WHERE id = 9")
    assert "at key 9" in ann.failure("stores", group_by="store", **request)


def test_the_run_sums_up_its_groups(ann):
    stores(ann, [60, 90, 120], [2, 3, 4])
    ann.execute("ALTER TABLE stores ADD floor float8; UPDATE stores SET floor = 101.5 * store")
    result = ann.fit("stores", group_by="STORE", exclude=["kind", "colour"])
    groups = result.view("groups", "group_number")
    assert [row.k for row in groups] == [2, 3, 4]
    assert (result.run.k, result.run.group_by, result.run.structure) == (9, "store", "natural")
    assert result.values("clusters", "group_value", "cluster") == list("112223333")
    assert sum(result.values("clusters", "share", "1")) == pytest.approx(1)
    assert sum(result.values("clusters", "share_of_group", "1")) == pytest.approx(3)
    mean = np.average([row.silhouette for row in groups], weights=[60, 90, 120])
    assert result.metrics["silhouette"] == pytest.approx(mean)
    assert result.metrics["tss"] == pytest.approx(2 * 270, rel=0.02)
    roles = {row.column_name: row.role for row in result.view("run_columns")}
    assert [roles[name] for name in ("store", "floor", *XY)] == [
        "group",
        "ignored",
        *2 * ["feature"],
    ]


def test_groups_that_cannot_be_clustered_are_left_out_with_the_reason(ann):
    stores(ann, [60, 2, 9, 9, 9])
    ann.execute("""
        UPDATE stores SET x1 = 1, x2 = 1 WHERE store = 3;
        UPDATE stores SET x1 = NULL, x2 = NULL WHERE store = 4;
        UPDATE stores SET store = NULL WHERE store = 5
    """)
    result = ann.fit("stores", features=XY, group_by="store", k=3)
    reasons = {row.group_value: row.reason for row in result.view("groups")}
    assert reasons.pop("1") is None
    expected = {"2": "too small", "3": "1 distinct row", "4": "left out", None: '"store" is NULL'}
    assert all(expected[value] in reason for value, reason in reasons.items()), reasons
    store = dict(
        ann.rows("SELECT id::text, store::text FROM stores WHERE store IS DISTINCT FROM 1")
    )
    assert {row.row_key: row.reason for row in result.view("excluded_rows")} == {
        key: reasons[value] for key, value in store.items()
    }
    assert (result.run.k, result.run.n_rows, result.run.n_excluded) == (3, 60, 29)
    assert "'2', '3', '4' and NULL" in result.warnings["excluded_groups"]
    assert "no group" in ann.failure("stores", features=XY, group_by="store", k=70)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_tiny_groups_fail_nothing(ann, algorithm):
    stores(ann, [60, 1, 2, 3, 4, 6])
    request = {"features": [*XY, "colour"], "algorithm": algorithm, "group_by": "store"}
    model = Model(ann)
    first = model.fit("stores", **request)
    assert len(first.view("groups")) == 6
    assert model.score("stores").run.n_rows == first.run.n_rows
    assert model.fit("stores").labels == first.labels
    assert {event for event, _ in model.events(2).values()} == {"continued"}


@pytest.mark.parametrize(
    "value",
    [
        "store::smallint",
        "round(store / 2.0, 1 + id::int % 3)",
        "(store * 1e20)::float4",
        "CASE store WHEN 1 THEN 'NaN' ELSE 0.1::float8 END",
        "CASE store WHEN 1 THEN '' ELSE 'O''Neil \\ é' END",
        "store::text::char(4)",
        "store = 1",
        "(ARRAY['low', 'high'])[store]::level",
        "md5(store::text)::uuid",
        "date '2024-02-28' + store::int",
        "timestamp '2024-02-28 10:00:00.5' + store * interval '1 day'",
        "timestamptz '2024-02-28 10:00+02' + store * interval '1 day'",
        "store * interval '1 day'",
        "store::numeric::money",
        "ARRAY[store, 7]",
        "json_build_object('b', store, 'a', 1)",
        "('10.0.0.' || store)::inet",
        "point(store, 1)",
    ],
)
def test_any_type_can_group(ann, value):
    stores(ann, [30, 30])
    ann.execute("CREATE TYPE level AS ENUM ('low', 'high')")
    ann.execute(f'CREATE TABLE typed AS SELECT id, x1, x2, {value} AS "The ""G""" FROM stores')
    model = Model(ann)
    result = model.fit("typed", group_by='The "G"', k=3)
    assert (result.run.k, result.run.n_excluded) == (6, 0)
    assert {row.feature for row in result.view("preparation")} == set(XY)
    ann.execute("SET timezone = 'Asia/Tokyo'")
    assert_rules_hold(result, "typed")
    assert_predicts(ann, model, "typed")
    assert model.score("typed").labels == result.labels


def assert_predicts(ann, model, table):
    query = f"SELECT id::text, p.* FROM {table} t, dbcluster.predict('m', to_jsonb(t)) p"
    predicted = {row.id: row.segment_id for row in ann.rows(query) if row.segment_id}
    assert predicted == {key: row.segment_id for key, row in model.current.items()}


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "som", "mixture"])
def test_a_model_scores_each_row_by_its_group(ann, algorithm):
    stores(ann, [60, 60, 60, 60])
    ann.execute("CREATE VIEW older AS SELECT * FROM stores WHERE store > 1")
    model = Model(ann)
    request = {"features": [*XY, "colour"], "algorithm": algorithm, "group_by": "store", "k": 3}
    fit = model.fit("older", **request)
    scoring = model.score("stores")
    assert scoring.labels == fit.labels
    assert {row.reason for row in scoring.view("excluded_rows")} == {
        "the model was not fitted on this group. Refit it to add the group."
    }
    assert all(row.from_segment_id == row.to_segment_id for row in scoring.view("transitions"))
    drift = scoring.view("drift")
    assert {row.feature for row in drift if row.kind == "feature"} > {*XY, "colour"}
    assert max(abs(row.change or 0) + abs(row.psi or 0) for row in drift) < 1e-9
    assert_predicts(ann, model, "stores")

    group_of = {row.segment_name: row.group_value for row in fit.view("clusters")}
    reasons = ann.rows("SELECT store::text, w.* FROM stores s, dbcluster.why('m', to_jsonb(s)) w")
    assert len(reasons) == 3 * 180
    assert all(group_of[r.segment_name] == group_of[r.runner_up_name] == r.store for r in reasons)

    partial = model.score(only(ann, 3))
    assert partial.values("clusters", "size", "cluster") == [0] * 3 + [20] * 3 + [0] * 3
    assert partial.values("clusters", "group_value", "cluster") == list("222333444")
    for nothing in 1, 99:
        assert model.score(only(ann, nothing)).run.n_rows == 0
    ann.execute("CREATE VIEW storeless AS SELECT id, x1, x2, colour FROM stores")
    assert '"store" does not exist' in ann.rejection("storeless", "score", model="m")


def test_a_refit_keeps_each_groups_k_and_matches_segments_within_it(ann):
    stores(ann, [80, 90, 80, 60], [2, 3, 4, 3])
    ann.execute("""
        CREATE TABLE first AS SELECT * FROM stores WHERE store < 4;
        CREATE TABLE second AS SELECT * FROM stores WHERE store > 1;
        UPDATE second SET id = -id WHERE store = 3;  -- all of them new, so matched by place
        UPDATE second SET x1 = x1 + 1000 * (SELECT stddev(x1) FROM first WHERE store = 2)
        WHERE store = 2 AND id % 2 = 0
    """)
    model = Model(ann)
    model.fit("first", features=XY, group_by="store")
    before = model.name_by_kind("first")
    refit = model.fit("second")
    assert [(row.group_value, row.k) for row in refit.view("groups", "group_number")] == [
        ("2", 3), ("3", 4), ("4", 3),
    ]  # fmt: skip
    ann.execute("CREATE VIEW steady AS SELECT * FROM second WHERE store = 3")
    assert all(kind == name for kind, name in model.by_kind("segment_name", "steady").items())
    events = model.events(2)
    assert [events[before[kind]][0] for kind in ("1.0", "1.1")] == ["retired"] * 2
    assert {row.event for row in model.view("segments", "group_value = '4'")} == {"new"}

    assert model.fit("second", k=2).values("groups", "k", "1") == [2, 2, 2]
    assert model.fit("stores", k_by="auto").values("groups", "k", "group_number") == [2, 3, 4, 3]
    whole = model.fit("stores", group_by=None, k=2)
    assert (whole.run.k, whole.run.group_by, whole.view("groups")) == (2, None, [])
    assert model.fit("stores", group_by="store").run.k == 8


def test_segments_never_pass_to_another_group(ann):
    stores(ann, [60, 60])
    model = Model(ann)
    first = model.fit("stores", features=XY, group_by="store", k=3)
    ann.execute("UPDATE stores SET store = 3 - store")
    group_of = {row.segment_id: row.group_value for row in first.view("clusters")}
    refit = model.fit("stores")
    for row in refit.view("clusters"):
        assert group_of.get(row.segment_id, row.group_value) == row.group_value
    assert sum(refit.values("transitions", "count", "1")) == 120


def test_a_cut_cuts_each_groups_tree(ann):
    stores(ann, [30, 4, 40])
    request = {"features": XY, "algorithm": "agglomerative"}
    cut = ann.fit("stores", group_by="store", k=2, read="snapshot", **request).cut(k=5)
    assert cut.values("groups", "k", "group_number") == [5, 0, 5]
    assert_same_as_alone(ann, cut, "3", ann.fit(only(ann, 3), k=2, **request).cut(k=5))
    nodes = {row.node: row for row in cut.view("tree_nodes")}
    assert [row.size for _, row in sorted(nodes.items()) if row.parent is None] == [30, 4, 40]
    assert all(nodes[r.parent].group_value == r.group_value for r in nodes.values() if r.parent)


def test_forget_removes_a_medoid_of_any_group(db, ann):
    stores(ann, [30, 30])
    ann.execute("UPDATE stores SET id = id + 7000000")
    model = Model(ann)
    result = model.fit("stores", features=XY, algorithm="kmedoids", group_by="store", k=3)
    key = result.view("clusters", "cluster")[-1].medoid_key
    x = ann.value("SELECT x1 FROM stores WHERE id = %s", key)
    assert x in result.values("centroids", "value", "1")
    assert model.call("forget", key) == 1
    assert x not in result.values("centroids", "value", "1")
    assert key not in str(everything(db))
    scored = {row.row_key: row.cluster for row in model.score("stores").assignments}
    assert scored == {row.row_key: row.cluster for row in result.assignments} | {key: 6}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"group_by": "shop"}, 'column "shop" does not exist'),
        ({"group_by": ["store"]}, "Give a column name"),
        ({"group_by": "x1", "features": XY}, "also a feature"),
        ({"group_by": "id"}, "also the key"),
        ({"group_by": "store", "describe": ["store"]}, "also described"),
        ({"group_by": "store", "init": [1, 2]}, "cannot start a fit for each group"),
        ({"group_by": "store", "distance": "precomputed", "algorithm": "kmedoids"}, "pairs"),
        ({"group_by": "store", "function": "evaluate", "labels": "kind"}, "no effect on evaluate"),
    ],
)
def test_what_does_not_fit_is_refused_at_once(ann, request_, message):
    assert message in ann.rejection(stores(ann, [9, 9]), **request_)


def test_too_many_groups_are_refused(ann):
    ann.execute("""
        CREATE TABLE wide AS
        SELECT id, random() AS x, id / 2 AS early, id / 100 AS fewer, greatest(id, 100000) AS late
        FROM generate_series(1, 111000) AS id
    """)
    assert "limit is 10000 groups" in ann.rejection("wide", features=["x"], group_by="early")
    assert "1000 groups for k = 100" in ann.rejection("wide", group_by="fewer", k=100)
    assert "11,001 values, over the limit" in ann.failure("wide", features=["x"], group_by="late")


def test_the_command_line_shows_the_largest_groups(db, ann, capsys):
    stores(ann, [12] * 24 + [30])
    result = ann.fit("stores", features=XY, group_by="store", k=3)
    with dbcluster.connect(db.url("ann")) as client:
        terminal.show_run(terminal.summary(client.get_run(result.id)))
    shown = capsys.readouterr().out
    assert '25 groups by "store"' in shown
    assert re.search(r"^ *25 +73 +10 +33.3%", shown, re.MULTILINE)
    assert "The other 5 groups" in shown
