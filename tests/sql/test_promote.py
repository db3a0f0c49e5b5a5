"""promote(): an exploratory run becomes a model's version."""

import json

import numpy as np
import pytest

from tests.support.cases import ALGORITHMS, asking
from tests.support.everything import relations
from tests.support.models import PLACES, Model, plant

PROMOTE = "SELECT dbcluster.promote(%s, %s, %s)"
FEATURES = ["x1", "x2"]
# What differs between two runs of one request.
OWN = "{run_id, model, base_run, finished_at, keyset, key_list, published_at, previous_run}"


def promote(run, name="m", **options):
    return run.session.finish(run.session.value(PROMOTE, run.id, name, json.dumps(options)))


def labels(run):
    return [row[1:] for row in run.assignments]


def stored(db, run):
    """The run's rows in every table that has any."""
    query = """
        SELECT to_jsonb(t) - %s::text[] AS row FROM {} t
        WHERE to_jsonb(t) -> 'run_id' = to_jsonb(%s) ORDER BY 1
    """
    tables = set(relations(db.owner, "dbcluster_private")) - {"dbcluster_private.phases"}
    return {name: db.owner.column(query.format(name), OWN, run.id) for name in sorted(tables)}


@pytest.mark.parametrize(
    "asked",
    [asking(algorithm, 4, eps=0.2) for algorithm in ALGORITHMS]
    + [{"algorithm": "kmedoids", "distance": "gower", "k": 4}]
    + [{"group_by": "shop", "k": 2}, {"group_by": "shop", "algorithm": "dbscan", "eps": 0.2}]
    + [{"group_by": "shop", "algorithm": "auto"}, {"row_weight": "shop", "k": 4}]
    + [{"size": [50, 70], "k": 4}],
    ids=str,
)
def test_the_version_is_what_a_fit_with_that_model_would_store(db, ann, asked):
    plant(ann)
    ann.execute("ALTER TABLE people ADD shop int; UPDATE people SET shop = id % 2")
    ann.execute("UPDATE people SET x1 = NULL, x2 = NULL WHERE id = 9")
    run = ann.fit("people", features=FEATURES, **asked)
    fitted = Model(ann, "fitted").fit(features=FEATURES, **asked)
    ann.execute("ALTER TABLE people RENAME TO later")
    version = promote(run)
    assert labels(version) == labels(run)
    assert (version.run.version, version.run.base_run, run.run.model) == (1, run.id, None)
    assert stored(db, version) == stored(db, fitted)

    ann.execute("SELECT dbcluster.delete_run(%s)", run.id)
    model = Model(ann)
    scoring = model.score("later")
    assert scoring.labels == version.labels == model.fit("later").labels
    assert max(row.psi for row in scoring.view("drift") if row.kind == "feature") < 0.01
    assert {event for event, _ in model.events(2).values()} == {"continued"}


@pytest.mark.parametrize(
    "key", ["id - 256", "md5(id::text)::uuid", "repeat('é', id::int / 300) || id", "id / 4.0"]
)
def test_labels_move_into_the_keyset_of_an_existing_model(ann, key):
    plant(ann, sizes=dict.fromkeys(PLACES, 150))
    ann.execute(f"""
        CREATE VIEW everyone AS SELECT {key} AS k, x1, x2 FROM people;
        CREATE VIEW most AS SELECT {key} AS k, x1, x2 FROM people WHERE id % 5 > 0
    """)
    model = Model(ann)
    before = {row.row_key: row.cluster for row in model.fit("most", key="k", k=4).assignments}
    run = ann.fit("everyone", key="k", algorithm="mixture", k=4)
    version = promote(run)
    assert labels(version) == labels(run)
    assert before.items() <= {key: row.segment_id for key, row in model.current.items()}.items()
    moves = version.view("transitions")
    assert sum(row.count for row in moves if row.from_segment_id is None) == 120
    assert sum(row.count for row in moves if row.from_segment_id == row.to_segment_id) == 480


@pytest.mark.parametrize(
    "asked",
    [
        {"k": 4},
        {"algorithm": "dbscan", "eps": 0.2},
        {"algorithm": "mixture", "k": 4, "features": ["x2", "kind", "x1"]},
        {"algorithm": "kmedoids", "k": 4, "features": ["kind", *FEATURES], "distance": "gower"},
    ],
    ids=str,
)
def test_with_no_key_in_common_segments_are_matched_by_place(ann, asked):
    model = Model(ann)
    model.fit(plant(ann), k=4, features=asked.get("features"))
    model.name_by_kind()
    plant(ann, "others", sizes={"a": 30, "b": 50, "c": 70, "d": 90}, first_id=1000, seed=1)
    promote(ann.fit("others", **asked))
    assert model.by_kind("segment_name", "others") == {kind: kind for kind in PLACES}


def test_a_cut_becomes_a_version_that_scores_refits_and_is_cut_again(ann):
    tree = ann.fit(plant(ann), algorithm="agglomerative", k=2, linkage="average", scale="none")
    cut, model = tree.cut(height=10), Model(ann)
    version = promote(cut)
    assert (version.run.task, version.run.k, labels(version)) == ("fit", 4, labels(cut))
    assert (version.heights, version.cut(k=2).labels) == (tree.heights, tree.labels)
    ann.execute("SELECT dbcluster.delete_run(%s)", tree.id)
    assert promote(cut, "orphan").labels == cut.labels
    assert model.score().labels == cut.labels
    refit = model.fit()
    assert (refit.run.linkage, refit.heights) == ("average", version.heights)
    assert refit.labels == cut.labels


def test_it_serves_predict_and_can_be_held_back(ann):
    model = Model(ann)
    model.fit(plant(ann), k=2)
    run = ann.fit("people", k=4)
    version = promote(run, publish=False)
    assert (model.version, version.run.version) == (1, 2)
    model.call("publish", 2)
    query = "SELECT p.segment_id FROM people t, dbcluster.predict('m', to_jsonb(t)) p ORDER BY id"
    assert ann.column(query) == [model.current[str(key)].segment_id for key in range(1, 241)]


def test_given_distances_can_be_promoted(ann):
    ann.execute("""
        CREATE TABLE gaps AS SELECT a, b, abs(a / 4 - b / 4) * 9 + 1 AS gap
        FROM generate_series(0, 7) a, generate_series(0, 7) b WHERE a < b
    """)
    run = ann.fit("gaps", distance="precomputed", algorithm="kmedoids", k=2)
    assert labels(promote(run)) == labels(promote(run)) == labels(run)
    assert {event for event, _ in Model(ann).events(2).values()} == {"continued"}


def test_drift_of_a_large_run_rests_on_a_sample(ann):
    ann.execute("""
        CREATE TABLE many AS SELECT id, (id % 2)::float8 + id / 1e6 AS x1, sqrt(id) AS x2
        FROM generate_series(1, 200000) id
    """)
    run = ann.fit("many", features=FEATURES, k=2)
    version = promote(run)
    assert ann.column("SELECT ari FROM dbcluster.compare(%s, %s)", run.id, version.id) == [1, 1]
    drift = [row for row in Model(ann).score("many").view("drift") if row.kind == "feature"]
    assert len(drift) == 3
    assert np.abs([(row.shift, row.psi) for row in drift]).max() < 0.02


def test_forget_reaches_a_promoted_version_and_its_cuts(db, ann):
    run = ann.fit(plant(ann), algorithm="agglomerative", k=4)
    version, model = promote(run), Model(ann)
    cut = version.cut(k=3)
    assert model.call("forget", 7) == 2
    for each in version, cut:
        rows = stored(db, each)
        assert not rows["dbcluster_private.packed_anchors"]
        assert "7" not in {row["row_key"] for row in rows["dbcluster_private.anchors"]}
    assert "forget() removed" in ann.refusal(PROMOTE, cut.id, "m", None)
    assert len(run.labels) == 240


def test_what_cannot_be_a_version_is_refused(db, ann):
    run = ann.fit(plant(ann), k=2)
    ann.execute("CREATE VIEW keyless AS SELECT round(x1) AS x1, round(x2) AS x2 FROM people")
    Model(db.bob, "bobs").fit(plant(db.bob, "others"), k=2)
    for arguments, cause in [
        ((999, "m", None), "you have no finished run 999"),
        ((ann.fit("keyless", k=2).id, "m", None), "has no key"),
        ((ann.evaluate("people", labels="kind").id, "m", None), "made elsewhere"),
        ((Model(ann, "old").fit(k=2).id, "m", None), 'already belongs to model "old"'),
        ((run.id, None, None), "1 to 200 characters"),
        ((run.id, "bobs", None), "belongs to another role"),
        ((run.id, "m", '{"seed": 1}'), "takes its columns and settings from the run"),
        ((run.id, "m", '{"publish": 1}'), 'option "publish" cannot be 1'),
    ]:
        assert cause in ann.refusal(PROMOTE, *arguments)
    assert "you have no" in db.bob.refusal(PROMOTE, run.id, "bobs", None)

    job = ann.value(PROMOTE, run.id, "m", None)
    ann.execute("SELECT dbcluster.delete_run(%s)", run.id)
    db.work()
    assert "was deleted" in ann.job(job).error
    assert not Model(ann).view("models")
