"""A model's whole population: its sizes today and over time, and who moved."""

from collections import Counter

import numpy as np
import pytest

from tests.support.history import assert_history_matches_labels
from tests.support.models import PLACES, SIZES, Model, plant


@pytest.fixture
def model(ann):
    """Fitted on four kinds of 90, 70, 50 and 30 people, whose segments are named after them."""
    plant(ann)
    model = Model(ann)
    model.fit(features=["x1", "x2"], k=4)
    model.name_by_kind()
    return model


def move_to_d(session, first, last):
    session.execute("UPDATE people SET x1 = 24, x2 = 24 WHERE id BETWEEN %s AND %s", first, last)


def sizes(model):
    return {row.segment_name: row.size for row in model.view("current_segments")}


def history(model):
    """The version, cause and size of segment d at each point."""
    points = sorted(model.view("segment_history", "segment_name = 'd'"), key=lambda row: row.as_of)
    return [(point.version, point.cause, point.size) for point in points]


def test_a_single_fit_has_sizes_and_no_movement(model):
    [run] = model.view("runs")
    assert sizes(model) == SIZES
    for row in model.view("current_segments"):
        assert (row.as_of, row.fitted_at) == (run.finished_at, run.finished_at)
        assert (row.fit_size, row.previous_size) == (row.size, None)
    assert history(model) == [(1, "published", 30)]
    assert model.view("scorings") == model.view("movement") == model.view("moves") == []


def test_sizes_follow_the_scorings_and_carry_their_date(ann, model):
    move_to_d(ann, 1, 10)
    first = model.score().run
    move_to_d(ann, 11, 15)
    second = model.score().run

    [d] = model.view("current_segments", "segment_name = 'd'")
    assert (d.fit_size, d.previous_size, d.size, d.share) == (30, 40, 45, 45 / 240)
    assert (d.as_of, d.newest_run) == (second.finished_at, second.run_id)
    [latest] = model.view("scorings", "is_current")
    assert (latest.previous_run, latest.previous_at) == (first.run_id, first.finished_at)
    assert (latest.fitted_at, latest.n_moved, latest.coverage) == (d.fitted_at, 5, 1)
    assert sorted(
        (row.key_int, row.from_segment_name, row.to_segment_name)
        for row in model.view("moves", "is_current")
    ) == [(key, "a", "d") for key in range(11, 16)]


def test_a_scoring_of_the_changed_rows_counts_against_everyone(ann, model):
    move_to_d(ann, 1, 24)
    ann.execute("CREATE VIEW changed AS SELECT * FROM people WHERE id <= 24")
    model.score("changed")

    assert sizes(model) == SIZES | {"a": 66, "d": 54}
    [scoring] = model.view("scorings")
    assert (scoring.n_scored, scoring.n_total, scoring.is_partial) == (24, 240, True)
    assert {
        row.to_segment_name: (row.count, row.n_scored, row.share_of_origin)
        for row in model.view("movement", "from_segment_name = 'a'")
    } == {"a": (66, 0, 66 / 90), "d": (24, 24, 24 / 90)}
    assert {(row.n_scored, row.is_partial, row.fitted_at) for row in model.view("drift")} == {
        (24, True, scoring.fitted_at)
    }


def test_a_whole_scoring_is_not_partial_for_the_customers_who_left(ann, model):
    plant(ann, "others", first_id=1001)
    model.score("others")
    [scoring] = model.view("scorings")
    assert (scoring.n_new, scoring.coverage, scoring.is_partial) == (240, 0.5, False)


def test_a_version_that_is_held_back_changes_nothing(ann, model):
    move_to_d(ann, 1, 10)
    model.score()
    views = "current_segments", "segment_history", "scorings", "movement", "moves"
    before = [Counter(model.view(view)) for view in views]
    model.fit(k=2, publish=False)
    assert [Counter(model.view(view)) for view in views] == before


def test_history_follows_a_refit_and_a_rollback(ann, model):
    move_to_d(ann, 1, 10)
    scoring = model.score()
    move_to_d(ann, 11, 12)
    model.fit()
    assert model.view("scorings", "is_current") == model.view("drift", "is_current") == []
    move_to_d(ann, 13, 15)
    model.score()
    model.call("publish", 1)

    assert history(model) == [
        (1, "published", 30),
        (1, "scored", 40),
        (2, "published", 42),
        (2, "scored", 45),
        (1, "published", 40),
    ]
    for view in ("scorings", "movement", "moves", "drift"):
        assert {row.run_id for row in model.view(view, "is_current")} == {scoring.id}


def test_a_scoring_that_ends_after_its_version_was_replaced_counts_once_it_is_back(ann, model):
    model.fit(publish=False)
    move_to_d(ann, 1, 10)
    late = ann.submit("people", "score", model="m")
    model.call("publish", 2)
    assert ann.finish(late).view("transitions") == []
    assert history(model) == [(1, "published", 30), (2, "published", 30)]
    model.call("publish", 1)
    assert history(model)[2:] == [(1, "published", 40)]
    assert_history_matches_labels(ann)


def test_a_scoring_that_ends_late_goes_under_the_later_one(db, ann, model):
    move_to_d(ann, 1, 10)
    ann.execute("CREATE VIEW back AS SELECT id, 0 AS x1, 0 AS x2 FROM people WHERE id <= 3")
    slow = db.connect("ann")
    with slow.connection.transaction():
        earlier = slow.submit("people", "score", model="m")
        model.score("back")
    ann.finish(earlier)
    assert sizes(model)["d"] == 37
    assert_history_matches_labels(ann)


def test_noise_is_a_segment_of_its_own(ann):
    ann.load("fitted", [0, 1, 2, 50])
    ann.load("scored", [1, 70], id=[4, 1])
    model = Model(ann)
    model.fit("fitted", algorithm="dbscan", eps=1, min_points=2, scale="none")
    model.score("scored")
    assert sizes(model) == {"Segment 1": 3, "noise": 1}
    assert {(row.key_int, row.to_segment_id) for row in model.view("moves")} == {(1, -1), (4, 1)}
    assert_history_matches_labels(ann)


def test_a_segment_keeps_its_colour_and_shares_it_with_no_other(ann):
    """By the end, the ids have passed the number of colours."""
    model, colours = Model(ann), {}
    for version in range(6):
        newcomers = {
            f"{kind}{version}": (50 * version + 99, 30 * i) for i, kind in enumerate("xyz")
        }
        places = PLACES | newcomers
        plant(ann, places=places, sizes=dict.fromkeys(places, 20), first_id=1000 * version)
        model.fit(features=["x1", "x2"], k=7, scale="none")
        shown = {row.segment_id: row.colour for row in model.view("current_segments")}
        assert len(set(shown.values())) == 7
        assert all(colours.setdefault(id, colour) == colour for id, colour in shown.items())
        published = "SELECT segment_id, colour FROM dbcluster.clusters WHERE is_published"
        assert dict(ann.rows(published)) == shown
    assert max(shown) > 12
    assert set(range(1, 5)) & set(shown)


@pytest.mark.parametrize("seed", range(2))
def test_the_counts_equal_the_labels_after_any_order_of_events(ann, seed):
    rng = np.random.default_rng(seed)
    model = Model(ann)
    steps = ["fit", "score", "score", "score", "score", "publish", "delete", "delete", "forget"]
    for step in [*steps[:4], *rng.permutation(steps * 2)]:
        if step in ("fit", "score"):
            n_rows = int(rng.choice([30, 400, 500]))
            keys = rng.choice(500, n_rows, replace=False).tolist()
            ann.load("people", rng.normal(size=(n_rows, 2)), id=keys)
            if step == "score":
                model.score()
            else:
                model.fit(k=int(rng.integers(2, 6)), publish=not model.view("runs") or seed == 0)
        elif step == "publish":
            model.call("publish", int(rng.choice([row.version for row in model.view("runs")])))
        elif step == "delete" and (scorings := model.view("scorings")):
            ann.execute("SELECT dbcluster.delete_run(%s)", rng.choice([s.run_id for s in scorings]))
        elif step == "forget":
            for key in rng.choice(500, 5):
                model.call("forget", str(key))
        assert_history_matches_labels(ann)


def test_figures_are_written_as_people_write_them(ann):
    ann.execute("""
        CREATE TABLE people AS
        SELECT i AS id, date '2026-01-01' + 100 * (i % 2) AS joined, 1970 + 6 * (i % 2) AS born,
            timestamptz '2026-10-01 12:00+00' + i % 2 * interval '2 hours' AS seen,
            (1 + i % 2) * interval '1 day' AS wait, i % 2 = 1 AS vip,
            1e6 + i % 2 * 1e6 AS spend, i % 2 / 3.0 AS rate
        FROM generate_series(1, 20) AS i
    """)
    model = Model(ann)
    described = ["seen", "wait", "vip", "born", "rate"]
    model.fit(features=["joined", "spend"], describe=described, k=2)
    assert {row.feature: row.overall_text for row in model.view("profiles")} == {
        "joined": "2026-02-20",
        "born": "1973",
        "seen": "2026-10-01 13:00 UTC",
        "wait": "1.5 days",
        "vip": "50%",
        "spend": "1,500,000",
        "rate": "0.1667",
    }
    assert {row.mean_text for row in model.view("profiles", "feature = 'vip'")} == {"0%", "100%"}

    ann.execute("UPDATE people SET joined = joined + 7")
    model.score()
    assert {
        (row.kind, row.fit_text, row.value_text)
        for row in model.view("drift", "(feature = 'joined' OR kind = 'share')")
    } == {
        ("share", "50%", "50%"),
        ("feature", "2026-02-20", "2026-02-27"),
        ("profile", "2026-01-01", "2026-01-08"),
        ("profile", "2026-04-11", "2026-04-18"),
    }
