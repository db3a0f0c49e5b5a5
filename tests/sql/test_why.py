"""why(): the runner-up segment, and the features that decided."""

import json

import numpy as np
import pytest

from tests.sql.test_models_scoring import KINDS, random_request, random_table
from tests.support.models import Model, plant

# "a" is nearest to "b", from which only x2 tells it. x3 tells nothing.
PLACES = {"a": (50, 30, 9), "b": (50, 42, 9), "c": (10, 30, 9)}
SIZES = dict.fromkeys(PLACES, 60)


def why(model, **row):
    return model.session.rows("SELECT * FROM dbcluster.why(%s, %s)", model.name, json.dumps(row))


@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"reduce": 2},
        {"size": [60, 60]},
        {"distance": "cosine"},
        {"distance": "cosine", "reduce": 2},
        {"algorithm": "kmedoids", "distance": "manhattan"},
        {"algorithm": "som", "grid": [4, 4]},
        {"algorithm": "mixture", "covariance": "full"},
        {"algorithm": "mixture", "covariance": "diag", "reduce": 2},
    ],
    ids=str,
)
def test_the_feature_that_parts_the_two_segments_comes_first(ann, request_):
    model = Model(ann)
    run = model.fit(plant(ann, places=PLACES, sizes=SIZES), k=3, scale="none", **request_)
    ids = model.name_by_kind()
    rows = why(model, x1=50, X2=30.5, x3=9)
    assert {(row.segment_name, row.runner_up_name) for row in rows} == {("a", "b")}
    assert (rows[0].feature, rows[0].value) == ("x2", "30.5")
    assert rows[0].contribution > 0.6
    typical = {(p.segment_id, p.feature): p.typical for p in run.view("profiles")}
    assert [(row.typical, row.runner_up_typical) for row in rows] == [
        (typical[ids["a"], row.feature], typical[ids["b"], row.feature]) for row in rows
    ]


def test_contributions_are_shares_of_the_squared_distances_in_scaled_units(ann):
    points = np.random.default_rng(0).normal(size=(200, 5)) * [1, 10, 100, 0.1, 3]
    model = Model(ann)
    run = model.fit(ann.load("people", points), k=6, log=[])
    names = run.values("clusters", "segment_name", "cluster")
    for point in points[:25]:
        squares = ((point - run.centres) / points.std(axis=0)) ** 2
        own, other = np.argsort(squares.sum(axis=1))[:2]
        pulls = squares[other] - squares[own]
        rows = why(model, **{f"x{i + 1}": value for i, value in enumerate(point)})
        assert (rows[0].segment_name, rows[0].runner_up_name) == (names[own], names[other])
        assert [row.feature for row in rows] == [f"x{i + 1}" for i in np.argsort(-pulls)]
        expected = np.sort(pulls)[::-1] / np.abs(pulls).sum()
        assert [row.contribution for row in rows] == pytest.approx(expected)


@pytest.mark.parametrize("distance", ["euclidean", "gower"])
def test_a_category_counts_as_one_feature(ann, distance):
    ann.load("people", [1, 2, 3, 4] * 20, plan=["free"] * 40 + ["pro"] * 40)
    model = Model(ann)
    weights = {"plan": 10}
    model.fit(
        features=["x1", "plan"], k=2, algorithm="kmedoids", distance=distance, weights=weights
    )
    first, _ = why(model, x1=2, plan="pro")
    assert (first.feature, first.value) == ("plan", "pro")
    assert (first.typical, first.runner_up_typical) == ("pro", "free")
    assert first.contribution > 0.9


def test_longitude_decides_across_the_date_line(ann):
    places = {"east": (10, 172), "west": (10, -172), "north": (60, 172)}
    model = Model(ann)
    model.fit(plant(ann, "people", places, dict.fromkeys(places, 40)), k=3, distance="haversine")
    model.name_by_kind()
    first, _ = why(model, x1=10, x2=176)
    assert (first.feature, first.segment_name, first.runner_up_name) == ("x2", "east", "west")
    assert first.contribution > 0.95


def test_it_agrees_with_predict_on_every_kind_of_feature(db, ann):
    db.admin.execute("CREATE EXTENSION vector")
    ann.execute("CREATE TYPE mood AS ENUM " + str(tuple("abcdefghijklmnop")))
    kinds = [kind for kind in KINDS if kind != "half"]
    for seed, kind in enumerate(kinds):
        rng = np.random.default_rng(seed)
        features = list(dict.fromkeys([kind, *rng.choice(kinds, 3).tolist()]))
        random_table(ann, "people", features, rng, 0, 5)
        Model(ann, kind).fit(features=features, **random_request(rng, features))
        query = """
            SELECT p.segment_name, w.* FROM people t, dbcluster.predict(%s, to_jsonb(t)) p,
            LATERAL (
                SELECT min(segment_name), min(runner_up_name), count(*), sum(abs(contribution))
                FROM dbcluster.why(%s, to_jsonb(t))) AS w
        """
        for predicted, own, other, n_rows, total in ann.execute(query, kind, kind):
            assert (own, n_rows) == (predicted, len(features) if predicted else 0)
            assert predicted is None or (other not in (own, None) and round(total, 9) in (0, 1))


def test_the_runner_up_is_of_the_rows_own_group(ann):
    plant(ann, places=PLACES, sizes=SIZES)
    ann.execute("ALTER TABLE people ADD shop int; UPDATE people SET shop = id % 2")
    model = Model(ann)
    run = model.fit(features=["x1", "x2", "x3"], k=3, scale="none", group_by="shop")
    group_of = {row.segment_name: row.group_value for row in run.view("clusters")}
    for shop in "01":
        first, *_ = why(model, x1=50, x2=30.5, x3=9, shop=int(shop))
        assert first.feature == "x2"
        assert group_of[first.segment_name] == group_of[first.runner_up_name] == shop
    assert why(model, x1=50, x2=30.5, x3=9, shop=2) == []


def test_a_single_segment_has_no_runner_up(ann):
    model = Model(ann)
    model.fit(plant(ann), k=1)
    rows = why(model, x1=1, x2=2)
    assert [(row.feature, row.segment_name) for row in rows] == [
        ("x1", "Segment 1"),
        ("x2", "Segment 1"),
    ]
    assert {row[4:] for row in rows} == {(None, None, None)}


def test_it_has_the_rights_and_the_refusals_of_predict(db, ann):
    model, row = Model(ann), '{"x1": 1, "x2": 2}'
    model.fit(plant(ann), k=4)
    assert "not shared with you" in Model(db.reader).refusal("why", row)
    model.call("share", db.reader.role)
    assert why(Model(db.reader), x1=1, x2=2) == why(model, x1=1, x2=2)
    assert 'the row has no "x2"' in model.refusal("why", '{"x1": 1}')
    model.fit(algorithm="dbscan")
    assert "no centres" in model.refusal("why", row)
