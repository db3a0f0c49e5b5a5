"""compare(): how two runs' clusters overlap."""

from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.support.models import Model, plant

COMPARE = "SELECT * FROM dbcluster.compare(%s, %s)"


def assert_compares(a, b):
    first, second = ({row.row_key: row.cluster for row in run.assignments} for run in (a, b))
    pairs = [(first[key], second[key]) for key in first.keys() & second.keys()]
    rows = a.session.rows(COMPARE, a.id, b.id)
    assert sorted(row[:3] for row in rows) == sorted((*p, n) for p, n in Counter(pairs).items())
    [ari] = {row.ari for row in rows}
    assert ari == pytest.approx(adjusted_rand_score(*zip(*pairs, strict=True)))
    return rows


@pytest.mark.parametrize(
    "key", ["id - 256", "md5(id::text)::uuid", "repeat('é', id::int / 300) || id", "id / 4.0"]
)
def test_it_counts_the_shared_rows_in_any_two_keysets(ann, key):
    ann.load("points", np.random.default_rng(0).normal(size=(1000, 2)))
    sources = {"whole": "true", "head": "id < 800", "sparse": "id % 3 > 0 AND id > 100"}
    for name, condition in sources.items():
        ann.execute(
            f"CREATE VIEW {name} AS SELECT {key} AS k, x1, x2 FROM points WHERE {condition}"
        )
    base = ann.fit("whole", key="k", k=3)
    noisy = ann.fit("whole", key="k", algorithm="dbscan", eps=0.15)
    assert -1 in {row.cluster_b for row in assert_compares(base, noisy)}
    assert_compares(noisy, ann.fit("whole", key="k", k=4, model="m"))
    assert_compares(ann.fit("head", key="k", k=300), base)
    assert_compares(noisy, ann.fit("sparse", key="k", k=5))
    assert_compares(ann.score("m", "sparse"), base)


def test_runs_that_agree_have_an_index_of_one(ann):
    one, four = ann.fit(plant(ann), k=1), ann.fit("people", k=4)
    assert assert_compares(one, one) == [(1, 1, 240, 1)]
    assert {row.ari for row in assert_compares(four, four)} == {1}
    assert {row.ari for row in assert_compares(one, four)} == {0}


def test_a_run_must_be_visible(db, ann):
    own = ann.fit(plant(ann), k=2)
    first, second = Model(ann).fit(k=3), Model(ann).fit(k=4)
    Model(ann).call("share", db.reader.role)
    assert db.reader.rows(COMPARE, first.id, second.id) == assert_compares(first, second)
    for hidden in own.id, 999, None:
        assert "not shared with you" in db.reader.refusal(COMPARE, first.id, hidden)


def test_keys_that_cannot_be_matched_are_refused(ann):
    run = ann.fit(plant(ann), k=2)
    ann.execute("""
        CREATE VIEW texts AS SELECT id::text, x1, x2 FROM people;
        CREATE VIEW keyless AS SELECT round(x1) AS x1, round(x2) AS x2 FROM people;
        ALTER TABLE people ADD other_id bigint; UPDATE people SET other_id = 241 - id
    """)
    tree = ann.fit("keyless", k=2, algorithm="agglomerative")
    for other, cause in [
        (ann.fit("texts", key="id", k=2), "of kind text"),
        (ann.fit(plant(ann, "others", first_id=1000), k=2), "no key in common"),
        (ann.fit("people", key="other_id", k=2), "by other_id"),
        (tree, "has no key"),
    ]:
        assert cause in ann.refusal(COMPARE, run.id, other.id)
    assert_compares(tree, tree.cut(4))
