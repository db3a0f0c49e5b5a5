"""Each error names its cause and a remedy, at insert time where it can be known then."""

import pytest

from tests.support.cases import HALVES, TWO_GROUPS, load_pairs


@pytest.fixture
def points(user):
    user.load("points", TWO_GROUPS, y=TWO_GROUPS, word=list("aaabbb"), gap=[1, 2, 3, 4, 5, None])
    user.execute("""
        ALTER TABLE points ADD doc jsonb;
        CREATE VIEW nothing AS SELECT * FROM points WHERE false;
        CREATE VIEW keyless AS SELECT x1 FROM points;
        CREATE TABLE "Mixed Case" (id int);
        CREATE SEQUENCE counter
    """)


REFUSED = [
    ({"source": "absent"}, '"absent" does not exist', "Name a table or view"),
    ({"source": "SELECT * FROM points"}, "does not exist", "make it a view"),
    ({"source": "a.b.c.d"}, "does not exist", "Name a table"),
    ({"source": ""}, "does not exist", "Name a table"),
    ({"source": None}, "needs a source", "Name a table"),
    ({"source": "Mixed Case"}, "does not exist", '"Mixed Case"\'?'),
    ({"source": "counter"}, "not a table", "Name a table"),
    ({"source": "nothing"}, "has no rows", "Check that it is filled"),
    ({"source": "keyless", "model": "m"}, "a model needs a key", "Name a unique"),
    ({"features": ["x1", "z"]}, 'column "z" does not exist', "id, x1, y, word"),
    ({"features": ["x1, y"]}, 'column "x1, y" does not exist', "id, x1, y, word"),
    ({"features": ["x1", None]}, "NULL", "id, x1, y, word"),
    ({"features": ["x1", "X1"]}, "named twice", "Name it once"),
    ({"features": ["doc"]}, "has type jsonb", "use a view"),
    ({"features": []}, "no features", "Name some"),
    ({"key": "word"}, 'key "word" is repeated', "Name a unique"),
    ({"key": "gap"}, 'key "gap" is NULL', "Name a unique"),
    ({"truth": "z"}, 'column "z" does not exist', "Its columns are"),
    ({"k": 0}, "k = 0 is out of range", "Give a k"),
    ({"k": 7}, "has 6 rows", "smaller k"),
    ({"algorithm": "kmean"}, "unknown algorithm", "kmeans"),
    ({"scaling": "none"}, 'unknown option "scaling"', "scale"),
    ({"scale": "zscore"}, 'cannot be "zscore"', "standard"),
    ({"seed": 1.5}, "cannot be 1.5", "whole number"),
    ({"eps": 1}, "no effect on kmeans", "dbscan"),
    ({"algorithm": "dbscan", "k": 2}, "takes no k", "eps"),
    ({"k": 3, "init": [1, 2]}, "has 2 keys", "one key for each"),
    ({"log": ["word"]}, '"log" names "word"', "remove it"),
    ({"features": ["y"], "weights": {"word": 2}}, '"weights" names "word"', "Add it"),
    ({"weights": {"y": -1}}, "cannot be", "from 0"),
    ({"weights": {"y": 1, "Y": 2}}, "twice", "once"),
    ({"features": ["y"], "weights": {"y": 0}}, "every feature", "above 0"),
    ({"distance": "manhattan"}, "kmeans cannot use the manhattan", "kmedoids"),
    ({"distance": "gower", "algorithm": "som"}, "som cannot use the gower", "kmedoids"),
    ({"distance": "cosine", "algorithm": "agglomerative", "linkage": "ward"}, "ward", "average"),
    ({"distance": "haversine"}, "two numeric features", "lat, lon"),
    ({"distance": "precomputed", "algorithm": "kmedoids"}, "three features", "a, b, distance"),
]


@pytest.mark.usefixtures("points")
def test_bad_requests_are_refused_at_insert_time(user):
    before = user.value("SELECT count(*) FROM dbcluster.jobs")
    for request, cause, remedy in REFUSED:
        told = user.rejection(**{"source": "points"} | request)
        assert cause in told, request
        assert remedy in told, request
    assert user.value("SELECT count(*) FROM dbcluster.jobs") == before


@pytest.mark.usefixtures("points")
@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"init": [1, 99]}, "the key 99"),
        ({"init": [1, 6]}, "the key 6"),
        ({"k": 6}, "only 5 rows"),
        ({"k_range": [6, 8]}, "at least 7 rows"),
        ({"missing": "error"}, '"gap" is NULL, NaN or infinite in 1 of the rows, first at key 6'),
    ],
)
def test_a_failed_job_leaves_nothing_and_the_next_one_runs(user, asked, cause):
    assert cause in user.failure("points", **{"missing": "skip"} | asked)
    orphans = """
        SELECT count(*) FROM dbcluster_private.label_blocks
        WHERE run_id IN (SELECT id FROM dbcluster.jobs WHERE status = 'failed')
    """
    assert user.value(orphans) == 0
    assert user.fit("points", features=["y"], k=2).partition == HALVES


@pytest.mark.parametrize(
    ("keys", "cause"), [([1, 2, 2], "is repeated"), (["a", "b", None], "is NULL")]
)
def test_a_direct_read_finds_a_bad_key(shared_db, keys, cause):
    shared_db.owner.load("keyed", [1, 2, 3], id=keys)
    assert f'key "id" {cause}' in shared_db.owner.failure("keyed", key="id", k=2, read="direct")


def test_swapped_coordinates_are_named(user):
    user.load("places", x=[151.2, 139.7, 2.3], y=[-33.9, 35.7, 48.9])
    assert '"x" holds 151.2' in user.failure("places", distance="haversine")
    user.load("places", pickup_lng=[13.4, 2.3], pickup_lat=[52.5, 48.9])
    swapped = {"features": ["pickup_lng", "pickup_lat"], "distance": "haversine"}
    assert "'{pickup_lat,pickup_lng}'" in user.rejection("places", **swapped)
    found = user.fit("places", k=2, distance="haversine")
    assert found.values("preparation", "feature", "position") == ["pickup_lat", "pickup_lng"]


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ("AB 1, AC 2", "B and C is missing"),
        ("AB 1, AC 2, BC nan", "B and C is missing"),
        ("AB 1, AC -2, BC 1", "A and C is negative"),
        ("AB 1, AC 2, BC 1, CA 3", "A and C is given twice"),
        ("AB 1, AC 2, BC 1, BB 1", "B and B is not 0"),
    ],
)
def test_a_bad_pair_is_named(user, listed, cause):
    assert cause in user.failure(**load_pairs(user, listed), algorithm="kmedoids", k=2)


def test_pairs_may_come_in_either_order_or_both(user):
    pairs = load_pairs(user, "AA 0, BA 1, AB 1, CA 9, BC 8")
    assert user.fit(**pairs, algorithm="kmedoids", k=2).partition == [["A", "B"], ["C"]]


def test_bad_cuts_are_refused(user):
    tree, flat = (user.cluster(TWO_GROUPS, algorithm=name, k=2) for name in ("divisive", "kmeans"))
    cut = "SELECT dbcluster.cut(%s, %s, %s)"
    assert "has no tree" in user.refusal(cut, flat.id, 2, None)
    assert "either k or height" in user.refusal(cut, tree.id, None, None)
    assert "either k or height" in user.refusal(cut, tree.id, 2, 1)
    assert "has 6 rows" in user.refusal(cut, tree.id, 7, None)
    assert '"height" cannot be' in user.refusal(cut, tree.id, None, -1)
    assert "no finished run" in user.refusal(cut, 10**9, 2, None)
