"""Current labels, history, transitions and drift."""

from collections import Counter

import numpy as np
import pytest

from tests.support.labels import unused_keys
from tests.support.models import Model, plant

KEYS = {
    "key_int": "id",
    "key_uuid": "md5(id::text)::uuid",
    "key_text": "'O''Neil ü ' || id",
}


@pytest.mark.parametrize("key_column", KEYS)
def test_the_views_follow_any_order_of_events(db, ann, key_column):
    """The oracle replays each run's own assignments."""
    rng = np.random.default_rng(len(key_column))
    model, runs, published = Model(ann), {}, None

    def expected():
        newest = {}
        for run_id, (version, labels) in runs.items():
            if version == published:
                newest |= {key: (run_id, segment) for key, segment in labels.items()}
        return newest

    steps = [
        "fit",
        "score",
        "score",
        "score",
        "fit",
        "score",
        "score",
        "publish",
        "delete",
        "forget",
    ]
    for step in [*steps[:4], *rng.permutation(steps * 2)]:
        before = expected()
        if step in ("fit", "score"):
            plant(ann, "base", seed=rng.integers(100))
            ann.execute(
                f"""DROP TABLE IF EXISTS people;
                CREATE TABLE people AS SELECT {KEYS[key_column]} AS id, x1 * %s AS x1, x2 FROM base
                WHERE id = ANY (%s)""",
                rng.uniform(0.3, 1),
                rng.choice(240, rng.choice([30, 200, 240]), replace=False).tolist(),
            )
            run = model.fit(k=int(rng.integers(2, 6))) if step == "fit" else model.score()
            segment_of = {row.cluster: row.segment_id for row in run.view("clusters")}
            labels = {row.row_key: segment_of[row.cluster] for row in run.assignments}
            moves = Counter((before.get(key, [None])[-1], new) for key, new in labels.items())
            found = {(t.from_segment_id, t.to_segment_id): t[-1] for t in run.view("transitions")}
            assert found == (moves if published else {})
            assert {row.from_version for row in run.view("transitions")} <= {published}
            published = run.run.version
            runs[run.id] = published, labels
        elif step == "publish":
            published = int(rng.choice([version for version, _ in runs.values()]))
            model.call("publish", published)
        elif step == "delete" and (scorings := model.view("runs", "task = 'score'")):
            run_id = max(scorings, key=lambda row: (row.version == published, rng.random())).run_id
            ann.execute("SELECT dbcluster.delete_run(%s)", run_id)
            del runs[run_id]
        elif step == "forget":
            key = str(rng.choice(sorted(before)))
            n_labels = sum(labels.pop(key, 0) > 0 for _, labels in runs.values())
            assert model.call("forget", key) == n_labels

        assert not unused_keys(db)
        current = model.current
        assert {key: (row.run_id, row.segment_id) for key, row in current.items()} == expected()
        assert all(str(getattr(row, key_column)) == key for key, row in current.items())
        history = model.view("assignment_history")
        assert {row[:-1] for row in history} >= set(current.values())
        assert Counter(
            (row.run_id, row.version, row.row_key, row.segment_id) for row in history
        ) == Counter(
            (run_id, version, *label)
            for run_id, (version, labels) in runs.items()
            for label in labels.items()
        )


def test_a_join_on_the_key_reads_only_that_row(ann):
    plant(ann, places={"a": (0, 0), "b": (9, 9)}, sizes={"a": 10_000, "b": 10_000})
    ann.execute("CREATE VIEW half AS SELECT * FROM people WHERE id % 2 = 0")
    ann.execute("CREATE TABLE asked AS SELECT generate_series(1, 2) AS id; ANALYZE asked")
    model = Model(ann)
    model.fit(k=2)
    model.score("half")

    def most_rows(node):
        own = node["Actual Rows"] * node["Actual Loops"] + node.get("Rows Removed by Filter", 0)
        return max([own, *map(most_rows, node.get("Plans", []))])

    for view in ("current_assignments", "assignment_history"):
        query = f"SELECT * FROM asked JOIN dbcluster.{view} ON model = 'm' AND key_int = id"
        [explained] = ann.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")
        assert 2 <= most_rows(explained["Plan"]) < 20


def test_drift_compares_a_scoring_with_the_fit(ann):
    fitted, scored = np.array([0, 1, 2, 3, 4, 5, 100, 102]), np.array([4, 5, 6, 9])
    ann.load("fitted", x=fitted, plan=list("aaaabbbb"))
    ann.load("scored", x=scored, plan=list("aaab"))
    model = Model(ann)
    model.fit("fitted", features=["x", "plan"], weights={"plan": 0.01}, k=2)
    model.call("name_segment", 2, "large")
    assert model.view("drift") == []
    model.score("scored")
    drift = {
        (row.kind, row.segment_name, row.feature, row.category): row for row in model.view("drift")
    }

    def figures(*key):
        row = drift[key]
        return pytest.approx((row.fit_value, row.value, row.change, row.shift))

    assert figures("share", "Segment 1", None, None) == (0.75, 1, 0.25, None)
    assert figures("share", "large", None, None) == (0.25, 0, -0.25, None)
    change = 6 - fitted.mean()
    assert figures("feature", None, "x", None) == (fitted.mean(), 6, change, change / fitted.std())
    assert figures("profile", "Segment 1", "x", None) == (2.5, 6, 3.5, 3.5 / fitted.std())
    assert figures("profile", "Segment 1", "plan", "a") == (4 / 6, 0.75, 0.75 - 4 / 6, None)
    assert drift["share", "Segment 1", None, None].psi == pytest.approx(0.25 * np.log(1 / 0.75))
    assert drift["feature", None, "plan", None].psi == pytest.approx(0.25 * np.log(3))

    again = model.score("fitted")
    assert max(abs(row.change or 0) + (row.psi or 0) for row in again.view("drift")) < 1e-9


def test_drift_and_transitions_count_noise(ann):
    ann.load("fitted", [0, 1, 2, 50])
    ann.load("scored", [1, 70, 80, 90])
    model = Model(ann)
    model.fit("fitted", algorithm="dbscan", eps=1, min_points=2, scale="none")
    scoring = model.score("scored")
    shares = {r.segment_name: (r.fit_value, r.value) for r in model.view("drift", "kind = 'share'")}
    assert shares == {"Segment 1": (0.75, 0.25), "noise": (0.25, 0.75)}
    moves = {(t.from_segment_name, t.to_segment_name): t[-1] for t in scoring.view("transitions")}
    assert moves == {
        ("Segment 1", "Segment 1"): 1,
        ("Segment 1", "noise"): 2,
        ("noise", "noise"): 1,
    }
