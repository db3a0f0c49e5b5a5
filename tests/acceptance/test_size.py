"""The option "size", from the request to predict()."""

import numpy as np
import pytest


def addresses(user, n_rows=600):
    rng = np.random.default_rng(0)
    group = rng.choice(3, n_rows, p=[0.7, 0.25, 0.05])
    points = np.array([[0, 0], [14, 0], [0, 16]])[group] + rng.normal(size=(n_rows, 2))
    load = rng.lognormal(size=(n_rows // 2, 2)) * (rng.random((n_rows // 2, 2)) < 0.9)
    load = (3001.5 * load / load.sum(axis=0)).ravel()  # half in each depot
    places = {"lat": 48 + points[:, 0] / 100, "lon": 2 + points[:, 1] / 100}
    user.load(
        "t",
        points,
        **places,
        load=load,
        parcels=rng.integers(0, 6, n_rows),
        depot=np.arange(n_rows) % 2,
    )
    return {"features": ["x1", "x2"]}


def sizes(run, column="size"):
    return run.values("clusters", column, "cluster")


@pytest.mark.parametrize(
    "asked",
    [
        {"size": [100, 100]},
        {"size": [100, 100], "features": ["lat", "lon"]},
        {"size": [90, None], "k": 5, "distance": "cosine", "restarts": 2, "stability": 2},
        {"size": [220, 280], "k": 6, "row_weight": "parcels"},
        {"size": [1000, 1001], "row_weight": "load"},
        {"size": [1000, 1001], "row_weight": "load", "group_by": "depot"},
        {"size": [100, 100], "group_by": "depot"},
    ],
    ids=str,
)
def test_sizes_hold_and_scoring_and_predict_agree_with_the_fit(user, asked, request):
    model = request.node.name
    run = user.fit("t", model=model, **addresses(user) | asked)
    fewest, most = asked["size"]
    assert fewest <= min(sizes(run, "weight")) <= max(sizes(run, "weight")) <= (most or np.inf)
    assert run.run.n_rows == 600
    assert "parted_copies" not in run.warnings
    assert user.score(model, "t").labels == run.labels
    clusters = {row.cluster: row for row in run.view("clusters")}
    predicted = "SELECT segment_id FROM t, dbcluster.predict(%s, to_jsonb(t)) ORDER BY id"
    assert user.column(predicted, model) == [clusters[n].segment_id for n in run.labels]
    why = "SELECT DISTINCT id, segment_name FROM t, dbcluster.why(%s, to_jsonb(t))"
    assert [row[1] for row in user.rows(f"{why} WHERE id <= 50 ORDER BY id", model)] == [
        clusters[n].segment_name for n in run.labels[:50]
    ]
    assert "stability" not in asked or 0 < run.metrics["stability"] <= 1


@pytest.mark.parametrize(
    ("size", "k", "reason"),
    [
        ([40, 60], 12, "midway"),
        ([None, 50], 12, "the fewest"),
        ([400, None], 1, "the only number"),
        ([250, None], 2, "allows"),
    ],
)
def test_k_follows_from_the_bounds(user, size, k, reason):
    run = user.fit("t", size=size, **addresses(user))
    assert (run.run.k, reason in run.run.k_reason) == (k, True)
    assert (size[0] or 1) <= min(sizes(run)) <= max(sizes(run)) <= (size[1] or 600)


def test_a_least_size_keeps_the_k_that_the_rows_suggest(user):
    asked = addresses(user)
    free, bounded = user.fit("t", **asked), user.fit("t", size=[60, None], **asked)
    assert min(sizes(free)) < 60 == min(sizes(bounded))
    assert bounded.run.k == free.run.k


def test_rows_that_were_placed_for_their_weight_are_kept_by_promote_and_can_be_forgotten(db, ann):
    run = ann.fit("t", size=[1000, 1001], row_weight="load", **addresses(ann))
    ann.finish(ann.value("SELECT dbcluster.promote(%s, 'zones')", run.id))
    labels = run.labels
    assert ann.score("zones", "t").labels == labels
    kept = "SELECT row_key FROM dbcluster_private.anchors WHERE row_key IS NOT NULL"
    key = db.owner.column(kept)[0]
    ann.execute("SELECT dbcluster.forget('zones', %s)", key)
    ann.execute("SELECT dbcluster.delete_run(%s)", run.id)
    assert key not in db.owner.column(kept)
    assert np.mean(np.equal(ann.score("zones", "t").labels, labels)) == 599 / 600


def test_a_refit_of_more_rows_gets_more_clusters(user):
    assert user.fit("t", size=[45, 55], model="zones", **addresses(user)).run.k == 12
    addresses(user, 800)
    assert user.fit("t", model="zones").run.k == 16


def test_far_rows_count_in_the_sizes_but_move_no_centre(user):
    asked = addresses(user)
    user.execute("UPDATE t SET x1 = 1e6 + id WHERE id <= 3")
    run = user.fit("t", k=6, size=[100, 100], **asked)
    assert sizes(run) == [100] * 6
    assert "far_rows" in run.warnings
    assert np.abs(run.centres).max() < 20


def test_rows_with_the_same_features_are_parted_with_a_warning(user):
    run = user.cluster([1, 1, 1, 1, 2, 9], k=2, size=[3, 3])
    assert sizes(run) == [3, 3]
    assert "Rows with the same features had to be parted" in run.warnings["parted_copies"]


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        (
            {"k": 5, "size": [0, 100]},
            "5 clusters of at most 100 rows can hold 500, but there are 600 rows. Give a k",
        ),
        (
            {"k": 7, "size": [100, None]},
            "would need 700, but there are 600 rows. Give a k from 1 to 6",
        ),
        ({"size": [250, 280]}, "2 clusters of at most 280 rows can hold 560"),
        ({"size": [700, None]}, "would need 700"),
        ({"size": [100, 100], "k_range": [2, 4]}, "Give a k of 6"),
        ({"size": [0, 4], "row_weight": "parcels"}, "one row alone counts 5"),
    ],
)
def test_bounds_that_cannot_be_met_are_refused_with_the_arithmetic(user, asked, told):
    assert told in user.failure("t", **addresses(user) | asked)


def test_a_bad_option_is_refused_at_the_insert(user):
    addresses(user)
    assert "no cluster can have the size [9, 5]" in user.rejection("t", size=[9, 5])
    assert "no cluster can have the size [0, 0]" in user.rejection("t", size=[0, 0])
    assert "[fewest, most]" in user.rejection("t", size=500)
    assert "[fewest, most]" in user.rejection("t", size=[-1, 5])
    assert "It is for: kmeans." in user.rejection("t", size=[1, 5], algorithm="kmedoids")
