"""Versions, publishing, ownership, sharing, and segments from one version to the next."""

import pytest

from dbcluster.db.results import models
from tests.support.models import PLACES, SIZES, Model, everything, plant

VIEWS = ["models", "segments", "current_assignments", "assignment_history", "transitions", "drift"]


@pytest.fixture
def model(ann):
    """Version 1, with a segment for each planted kind that is named after it."""
    plant(ann)
    model = Model(ann)
    model.first = model.fit(k=4)
    model.ids = model.name_by_kind()
    return model


def all_continued(ids):
    return dict.fromkeys(ids, ("continued", set()))


def test_versions_are_published_forward_and_back(model):
    before, first_labels = model.current, model.first.assignments
    assert model.events(1) == dict.fromkeys([1, 2, 3, 4], ("new", set()))
    draft = model.fit(k=2, publish=False)
    assert (draft.run.version, draft.run.is_published, model.version) == (2, False, 1)
    assert model.current == before

    model.call("publish", 2)
    assert {(row.version, row.run_id) for row in model.current.values()} == {(2, draft.id)}
    assert model.fit(k=3).run.is_published
    assert model.version == 3
    model.call("publish", 1)
    assert model.current == before
    assert model.first.assignments == first_labels
    [row] = model.view("models")
    assert (row.version, row.latest_version, row.run_id, row.k) == (1, 3, model.first.id, 4)


def test_a_reader_sees_one_whole_version_while_another_is_published(db, model):
    model.fit(k=2, publish=False)
    watcher, before = Model(db.connect("ann")), model.current
    watcher.session.execute("SET lock_timeout = '1s'")
    with model.session.connection.transaction():
        model.call("publish", 2)
        assert watcher.current == before
    assert [row.version for row in watcher.current.values()] == [2] * len(before)


def test_drafts_are_matched_before_anything_is_published(ann):
    plant(ann)
    model = Model(ann)
    model.fit(k=4, publish=False)
    assert (model.version, model.current) == (None, {})
    assert "no published version" in model.refusal("score", "people")
    assert "no published version" in model.refusal("predict", "{}")
    ann.execute("CREATE VIEW renamed AS SELECT id, x1 AS u, x2 AS v FROM people")
    model.fit("renamed", k=4, inherit=False)
    assert model.events(2) == all_continued([1, 2, 3, 4])


def late_commit(db, submit):
    """Two jobs, of which the one submitted first is committed and run last."""
    slow = db.connect("ann")
    with slow.connection.transaction():
        first = submit(slow, 0)
        second = db.ann.finish(submit(db.ann, 1))
    return db.ann.finish(first), second


def test_a_fit_that_ends_late_is_not_published_over_a_later_one(db, model):
    first, second = late_commit(db, lambda who, n: who.submit("people", model="m", k=2 + n))
    assert first.id < second.id
    assert (second.run.is_published, first.run.is_published) == (True, False)
    assert "not_published" in first.warnings
    assert {row.run_id for row in model.current.values()} == {second.id}


def test_a_scoring_that_ends_late_does_not_replace_a_later_one(db, model):
    db.ann.execute("CREATE VIEW part0 AS SELECT * FROM people WHERE id <= 20")
    db.ann.execute("CREATE VIEW part1 AS SELECT * FROM people WHERE id BETWEEN 11 AND 30")
    first, second = late_commit(db, lambda who, n: who.submit(f"part{n}", "score", model="m"))
    runs = [model.current[str(key)].run_id for key in (10, 11, 30, 31)]
    assert runs == [first.id, second.id, second.id, model.first.id]


def test_a_scoring_that_a_refit_overtakes_stays_with_its_own_version(db, model):
    scoring = model.call("score", "people")
    claimed = db.claim()
    refit = model.fit(k=3)
    db.run(claimed)
    assert db.ann.finish(scoring).run.version == 1
    assert {row.run_id for row in model.current.values()} == {refit.id}
    model.call("publish", 1)
    assert {row.run_id for row in model.current.values()} == {scoring}


def test_of_two_roles_that_race_for_a_name_the_first_to_finish_has_it(db):
    jobs = [
        who.submit(plant(who, f"t{n}"), model="m", k=2) for n, who in enumerate([db.ann, db.bob])
    ]
    first, second = sorted([db.claim(), db.claim()], key=lambda job: job.id)
    db.run(second)
    db.run(first)
    assert "belongs to another role" in db.ann.job(jobs[0]).error
    [row] = Model(db.bob).view("models")
    assert (row.owner, row.latest_version) == (db.bob.role, 1)


def test_sharing_lets_a_role_read_and_predict_and_no_more(db, model):
    model.score()
    bob, reader = Model(db.bob), Model(db.reader)
    row = '{"x1": 20, "x2": 0}'
    for other in (bob, reader):
        role = other.session.role
        assert not any(other.view(name) for name in VIEWS)
        assert "not shared with you" in other.refusal("predict", row)
        model.call("share", role)
        model.call("share", role)
        assert [each.role for each in model.view("shares")] == [role]
        for name in VIEWS:
            assert set(other.view(name)) == set(model.view(name)) != set()
        assert other.call("predict", row)[1] == "b"
        model.call("unshare", role)
        assert not any(other.view(name) for name in VIEWS)

    model.call("share", db.bob.role)
    plant(db.bob, "own")
    before = everything(db)
    for function, *arguments in [
        ("publish", 1),
        ("name_segment", 1, "mine"),
        ("share", db.reader.role),
        ("unshare", db.bob.role),
        ("prune", 0),
        ("forget", "1"),
        ("delete_model",),
    ]:
        assert 'you own no model "m"' in bob.refusal(function, *arguments)
    assert "model that you own" in bob.refusal("score", "own")
    assert "belongs to another role" in db.bob.rejection("own", model="m")
    assert "no job" in db.bob.refusal("SELECT dbcluster.delete_run(%s)", model.first.id)
    assert everything(db) == before


def test_errors_are_clear_and_change_nothing(db, ann, model):
    ann.execute("""
        CREATE VIEW lacking AS SELECT id, x1 FROM people;
        CREATE VIEW respelled AS SELECT id, x1, x2 AS "X2" FROM people;
        CREATE VIEW retyped AS SELECT id, x1, kind AS x2 FROM people;
        CREATE VIEW rekeyed AS SELECT id::text, x1, x2 FROM people
    """)
    before, unknown = everything(db), Model(ann, "nope")
    for told, who, function, *arguments in [
        ('model "nope" does not exist', unknown, "score", "people"),
        ('model "nope" does not exist', unknown, "predict", "{}"),
        ('no model "nope"', unknown, "publish", 1),
        ('no model "nope"', unknown, "forget", "1"),
        ('no model "nope"', unknown, "prune", 1),
        ("no version 2. Its versions are: 1.", model, "publish", 2),
        ("no version", model, "publish", None),
        ("no segment 9", model, "name_segment", 9, "x"),
        ("1 to 200 characters", model, "name_segment", 1, " "),
        ("1 to 200 characters", model, "name_segment", 1, None),
        ('already named "b"', model, "name_segment", model.ids["a"], "b"),
        ("reserved", model, "name_segment", 1, "Segment 5"),
        ("reserved", model, "name_segment", 1, "noise"),
        ('role "nobody" does not exist', model, "share", "nobody"),
        ("not shared with", model, "unshare", db.bob.role),
        ("keep cannot be -1", model, "prune", -1),
        ("is NULL", model, "forget", None),
        ('column "x2" does not exist', model, "score", "lacking"),
        ('column "x2" does not exist', model, "score", "respelled"),
        ("was fitted on a number", model, "score", "retyped"),
        ("keys are of kind int", model, "score", "rekeyed"),
        ("does not exist", model, "score", None),
        ('has no "x2"', model, "predict", '{"x1": null}'),
        ('"x2" cannot be "many"', model, "predict", '{"x1": 1, "x2": "many"}'),
        ('"x2" cannot be "1,5"', model, "predict", '{"x1": 1, "x2": "1,5"}'),
        ('"x2" cannot be [1]', model, "predict", '{"x1": 1, "x2": [1]}'),
        ('"x2" is too large', model, "predict", '{"x1": 1, "x2": 1e200}'),
        ("JSON object", model, "predict", "[1, 2]"),
    ]:
        assert told in who.refusal(function, *arguments)
    assert everything(db) == before


@pytest.mark.parametrize("algorithm", ["agglomerative", "divisive", "dbscan", "hdbscan"])
def test_a_share_shows_no_copy_of_the_rows(db, model, algorithm):
    run_id = model.fit(algorithm=algorithm).run.run_id
    model.call("share", db.reader.role)
    copies = f"SELECT point FROM dbcluster_private.anchors WHERE run_id = {run_id}"
    assert len(db.owner.rows(copies)) > 100
    assert db.reader.rows(copies) == []
    assert len(Model(db.reader).current) == len(model.current)


def test_a_failed_fit_takes_no_version(ann, model):
    ann.execute("CREATE VIEW holes AS SELECT id, x1, NULL::float8 AS x2 FROM people")
    assert "missing" in ann.failure("holes", model="m", k=2)
    assert model.version == 1
    assert model.fit(k=4).run.version == 2


def test_ids_and_names_survive_any_seed_and_algorithm(ann, model):
    requests = [
        {"k": 4, "seed": 5},
        {"init": [240, 200, 100, 1]},
        {"k": 4, "algorithm": "kmedoids", "distance": "manhattan"},
        {"k": 4, "algorithm": "agglomerative"},
        {"k": 4, "algorithm": "divisive"},
        {"k": 4, "algorithm": "som"},
        {"algorithm": "dbscan", "eps": 0.3},
        {},
    ]
    numbers = set()
    for version, request in enumerate(requests, start=2):
        # Other sizes give other cluster numbers.
        ann.execute(f"""
            CREATE VIEW v{version} AS SELECT * FROM people
            WHERE kind <> '{"ab"[version % 2]}' OR id % 2 = 0 OR id = 1
        """)
        model.fit(f"v{version}", **request)
        assert model.events(version) == all_continued(model.ids.values())
        assert model.by_kind("segment_name", f"v{version}") == {kind: kind for kind in PLACES}
        numbers.add(model.by_kind("cluster", f"v{version}")["a"])
    assert len(numbers) > 1


def test_another_k_changes_only_the_segments_that_it_touches(ann):
    places = {"a": (0, 0), "b": (8, 0), "c": (0, 40), "d": (40, 40)}
    plant(ann, places=places, sizes=dict.fromkeys(places, 50))
    model = Model(ann)
    model.fit(k=4)
    a, b, c, d = model.name_by_kind().values()

    model.fit(k=3)
    retired = dict.fromkeys([a, b], ("retired", {5}))
    assert model.events(2) == all_continued([c, d]) | retired | {5: ("merged", {a, b})}
    assert model.by_kind("segment_name") == {"a": "Segment 5", "b": "Segment 5", "c": "c", "d": "d"}
    assert 'already named "a"' in model.refusal("name_segment", 5, "a")

    model.fit(k=4)
    halves = dict.fromkeys([6, 7], ("split", {5}))
    assert model.events(3) == all_continued([c, d]) | halves | {5: ("retired", {6, 7})}

    # Neither going back nor deleting frees an id or a version's number.
    model.call("publish", 1)
    assert model.call("prune", 0) == 2
    assert model.fit(k=3).run.version == 4
    assert model.by_kind() == {"a": 8, "b": 8, "c": c, "d": d}


def test_a_new_population_takes_no_name_from_one_that_left(ann, model):
    ann.execute("UPDATE people SET id = id + 1000, x1 = x1 + 30, x2 = x2 + 30 WHERE kind = 'd'")
    model.fit(k=4)
    ids = model.ids
    changes = {ids["d"]: ("retired", set()), 5: ("new", set())}
    assert model.events(2) == all_continued(ids.values()) | changes
    assert model.by_kind("segment_name")["d"] == "Segment 5"


def test_a_name_follows_its_rows_when_they_move(ann, model):
    ann.execute("UPDATE people SET x1 = x2, x2 = x1")
    model.fit(k=4)
    assert model.by_kind() == model.ids


@pytest.mark.parametrize(
    "newly",
    [
        "CASE WHEN id % 2 = 0 THEN translate(kind, 'abcd', 'bcda') END",
        "CASE WHEN id % 2 = 0 THEN chr(97 + (ascii(kind) + id::int % 3) % 4) END",
        "CASE WHEN kind = 'a' AND id % 4 > 0 THEN 'd' END",
        "substr('abcd', 1 + id::int % 4, 1)",
    ],
    ids=["half to the next", "half to any other", "most of one to another", "all at random"],
)
def test_names_stay_with_centres_that_stay_while_people_change_segment(ann, model, newly):
    places = ", ".join(f"('{kind}', {x}, {y})" for kind, (x, y) in PLACES.items())
    ann.execute(f"""
        UPDATE people SET kind = coalesce({newly}, kind);
        UPDATE people SET x1 = x + sin(id), x2 = y + cos(7 * id)
        FROM (VALUES {places}) AS _ (place, x, y) WHERE place = kind
    """)
    model.fit(k=4)
    assert model.events(2) == all_continued(model.ids.values())
    assert model.by_kind("segment_name") == {kind: kind for kind in PLACES}
    moved = model.view("transitions", "from_segment_id <> to_segment_id")
    assert sum(row.count for row in moved) > 60


def test_a_model_that_changes_just_before_it_is_locked_is_looked_at_again(db, model, monkeypatch):
    model.fit(k=2, publish=False)

    def publish_first(*arguments):
        monkeypatch.undo()
        model.session.execute("SET lock_timeout = '1s'")  # the job holds no lock yet
        model.call("publish", 2)
        return models.lock_model(*arguments)

    monkeypatch.setattr(models, "lock_model", publish_first)
    third = model.fit(k=2)
    assert {row.from_version for row in third.view("transitions")} == {2}
    assert {event for event, _ in model.events(3).values()} == {"continued"}


def test_segments_outlast_an_influx_that_dwarfs_them(ann, model):
    plant(ann, places=PLACES | {"e": (-40, -40)}, sizes=SIZES | {"e": 4000})
    model.fit(init=[1, 100, 200, 240, 300])
    assert model.by_kind() == model.ids | {"e": 5}


@pytest.mark.parametrize(
    "first",
    [
        {"k": 4},
        {"k": 4, "algorithm": "agglomerative"},
        {"k": 4, "algorithm": "kmedoids", "distance": "gower"},
        {"algorithm": "dbscan", "eps": 0.3},
    ],
)
def test_other_rows_and_features_are_matched_by_position(ann, first):
    places = {kind: (*place, place[0]) for kind, place in PLACES.items()}
    reversed_sizes = dict(zip(SIZES, reversed(SIZES.values()), strict=True))
    plant(ann, places=places)
    model = Model(ann)
    model.fit(**first)
    ids = model.by_kind()
    for n, features in enumerate([["x1", "x2", "x3"], ["x1", "x2"], ["x2", "x1", "x3"]], start=1):
        sizes = reversed_sizes if n % 2 else SIZES
        plant(ann, places=places, sizes=sizes, first_id=1000 * n, seed=n)
        model.fit(features=features, **first)
        assert model.by_kind() == ids


def test_a_feature_that_cannot_tell_segments_apart_hands_on_no_name(ann):
    places = {"a": (0, 0), "b": (0, 30)}
    plant(ann, places=places, sizes={"a": 200, "b": 40})
    model = Model(ann)
    model.fit(k=2, scale="none")
    assert model.by_kind() == {"a": 1, "b": 2}
    plant(ann, places={"a": (-2, 0), "b": (2, 30)}, sizes={"a": 200, "b": 40}, first_id=1000)
    ann.execute("ALTER TABLE people RENAME x2 TO other")
    model.fit(k=2, scale="none", inherit=False)
    assert model.by_kind() == {"a": 3, "b": 4}


def test_another_kind_of_key_is_matched_by_position(ann, model):
    ann.execute("CREATE VIEW keyed AS SELECT md5(id::text)::uuid AS id, x1, x2, kind FROM people")
    model.fit("keyed", k=4, inherit=False)
    assert model.by_kind(table="keyed") == model.ids


def test_given_distances_are_matched_by_shared_rows(ann, model):
    ann.execute("""
        CREATE VIEW pairs AS SELECT p.id AS a, q.id AS b, abs(p.x1 - q.x1) + abs(p.x2 - q.x2) AS d
        FROM people p JOIN people q ON p.id < q.id
    """)
    model.fit("pairs", k=4, algorithm="kmedoids", distance="precomputed", inherit=False)
    assert model.by_kind() == model.ids
    assert "given distances" in model.refusal("score", "people")
    assert "no centres" in model.refusal("predict", "{}")
    model.fit(k=4, inherit=False)
    assert model.by_kind() == model.ids


def test_a_version_may_be_all_noise(model):
    model.fit(algorithm="dbscan", eps=1e-9)
    assert model.events(2) == dict.fromkeys(model.ids.values(), ("retired", set()))
    assert set(model.score().labels) == {-1}
    found = {(row.segment_id, row.segment_name, row.is_outlier) for row in model.current.values()}
    assert found == {(-1, "noise", True)}
    model.fit(algorithm="kmeans", k=4)
    assert model.events(3) == dict.fromkeys([5, 6, 7, 8], ("new", set()))
