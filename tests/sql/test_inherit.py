"""A refit starts from its model's settings."""

import json

import pytest

FIRST = {
    "key": "cust",
    "features": ["x", "y"],
    "algorithm": "kmedoids",
    "k": 3,
    "log": ["y"],
    "weights": {"y": 0.5},
    "describe": ["z"],
    "distance": "manhattan",
    "init": "random",
    "seed": 7,
}


@pytest.fixture
def first(ann):
    ann.execute("""
        CREATE TABLE t AS
        SELECT i AS id, 1000 + i AS cust, 'c' || i AS code,
            100 * (i % 3) + i % 7 AS x, 1 + 50 * (i % 3) + i % 5 AS y, i % 11 * 1.5 AS z
        FROM generate_series(1, 90) i
    """)
    return ann.fit("t", model="m", **FIRST)


def settings(result):
    run = result.run
    features = result.values("preparation", "feature", "position")
    own = {"key": run.key, "features": features, "algorithm": run.algorithm, "k": run.k}
    found = json.loads(run.options) | own | {"init": None} | result.session.job(result.id).options
    return {name: found[name] for name in FIRST}


def test_a_plain_refit_keeps_settings_and_names(ann, first):
    ann.execute("SELECT dbcluster.name_segment('m', 1, 'Regulars')")
    for _ in range(2):
        refit = ann.fit("t", model="m")
        assert settings(refit) == FIRST
        assert refit.labels == first.labels
        assert "Regulars" in refit.values("clusters", "segment_name", "cluster")


@pytest.mark.parametrize(
    ("given", "implied"),
    [
        ({"k": 2, "seed": 1}, {}),
        ({"features": ["X", "z"]},
         {"features": ["x", "z"], "log": [], "weights": {}, "describe": []}),
        ({"exclude": ["Y"]}, {"features": ["x"], "log": [], "weights": {}}),
        ({"describe": ["y"]}, {"features": ["x"], "log": [], "weights": {}}),
        ({"algorithm": "divisive"}, {"init": None}),
        ({"k_range": [4, 4]}, {"k": 4}),
        ({"init": [1001, 1002]}, {"k": 2}),
        ({"seed": None}, {"seed": 0}),
    ],
)  # fmt: skip
def test_the_call_overrides_and_that_is_passed_on(ann, first, given, implied):
    expected = {name: (FIRST | given | implied)[name] for name in FIRST}
    assert settings(ann.fit("t", model="m", **given)) == expected
    assert settings(ann.fit("t", model="m")) | {"init": None} == expected | {"init": None}


def test_it_is_the_published_version_and_publish_is_not_inherited(ann, first):
    ann.fit("t", model="m", k=2, publish=False)
    refit = ann.fit("t", model="m").run
    assert (refit.k, refit.is_published) == (3, True)


def test_inherit_false_starts_afresh(ann, first):
    run = ann.fit("t", model="m", inherit=False).run
    assert (run.key, run.algorithm, run.distance_name) == ("id", "kmeans", "euclidean")


def test_a_first_fit_that_is_still_queued_is_inherited_from(ann, first):
    ann.submit("t", model="other", **FIRST)
    assert settings(ann.fit("t", model="other")) == FIRST


def test_an_estimated_eps_lasts_while_its_space_does(ann, first):
    eps = ann.fit("t", model="d", algorithm="dbscan", features=["x"]).run.eps
    ann.execute("UPDATE t SET x = x + id % 13")
    assert ann.fit("t", model="d", features=["x"]).run.eps == eps
    assert ann.fit("t", model="d", scale="none").run.eps > 5 * eps


def test_a_key_of_another_type_needs_a_fresh_start(ann, first):
    error = ann.rejection("t", model="m", key="code")
    assert "keys are of kind int" in error
    assert '"inherit": false' in error
    assert ann.fit("t", model="m", key="code", inherit=False).run.key_column == "key_text"


@pytest.mark.parametrize("function", ["score", "submit"])
def test_no_other_key_is_guessed_for_a_model(ann, first, function):
    ann.execute("CREATE TABLE wk (id serial PRIMARY KEY, cust_id int, x int, y int)")
    ann.execute("INSERT INTO wk (cust_id, x, y) SELECT cust, x, y FROM t ORDER BY x")
    assert "key => " in ann.rejection("wk", function, model="m")
    run = ann.finish(ann.submit("wk", function, model="m", key="cust_id"))
    assert run.partition == first.partition


def test_places_that_were_named_longitude_first_can_be_refitted(ann):
    ann.execute("""
        CREATE TABLE stops AS
        SELECT id, 5 + id % 2 + id / 999.0 AS lon, 45 + id / 777.0 AS lat
        FROM generate_series(1, 40) AS id
    """)
    first = ann.fit("stops", model="stops", features=["lon", "lat"], k=2)
    assert first.run.distance_name == "haversine"
    assert ann.fit("stops", model="stops").labels == first.labels
