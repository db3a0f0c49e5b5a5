"""A year of weekly scoring and quarterly refits, with a planted split, merge and shift."""

import numpy as np
import pytest

from tests.support.models import Model

N_CUSTOMERS = 1200
# Where each kind of customer starts, where it ends up, and the weeks in which it moves.
PATHS = {
    "premium": ((40, 40), (40, 46), (41, 46)),
    "lapsed": ((0, 0), (0, 0), (0, 1)),
    "bargain hunters": ((40, 0), (30, -8), (16, 22)),
    "bulk buyers": ((40, 0), (54, 8), (16, 22)),
    "weekday": ((0, 20), (0, 32), (29, 35)),
    "weekend": ((0, 44), (0, 32), (29, 35)),
}
REFITS = {
    13: {"seed": 1},
    26: {"algorithm": "agglomerative"},
    39: {"algorithm": "kmedoids"},
    52: {"seed": 2},
}


class Company:
    """Each week some customers leave, as many join, and a few change their ways."""

    def __init__(self, session):
        self.session, self.rng = session, np.random.default_rng(0)
        self.ids = np.arange(1, N_CUSTOMERS + 1)
        self.kinds = self.rng.choice(list(PATHS), N_CUSTOMERS)

    def live(self, week):
        leavers = self.rng.choice(np.arange(1, N_CUSTOMERS), 20, replace=False)
        self.ids[leavers] = self.ids.max() + 1 + np.arange(20)
        movers = self.rng.choice(np.arange(1, N_CUSTOMERS), 5, replace=False)
        self.kinds[movers] = self.rng.choice(list(PATHS), 5)
        self.kinds[0] = "premium" if week < 8 else "lapsed"
        places = {
            kind: np.add(start, np.interp(week, weeks, [0, 1]) * np.subtract(end, start))
            for kind, (start, end, weeks) in PATHS.items()
        }
        points = [places[kind] for kind in self.kinds] + self.rng.normal(size=(N_CUSTOMERS, 2))
        self.session.load("people", points, id=self.ids, kind=self.kinds)


def test_a_year(db, ann):
    company, model = Company(ann), Model(ann)
    company.live(0)
    model.fit()
    first = model.name_by_kind()
    premium, lapsed, thrifty, _, weekday, weekend = (first[kind] for kind in PATHS)
    assert first["bulk buyers"] == thrifty
    model.call("name_segment", thrifty, "thrifty")
    model.call("share", db.reader.role)
    reader = Model(db.reader)

    scorings, refits, ids, names = {}, {}, {}, {}
    for week in range(1, 53):
        company.live(week)
        scorings[week] = model.score().id
        if week in REFITS:
            refits[week] = model.fit(inherit=False, **REFITS[week]).id
            ids[week], names[week] = model.by_kind(), model.by_kind("segment_name")

    def continued(*segment_ids):
        return dict.fromkeys(segment_ids, ("continued", set()))

    # Ids and names last, and each refit records its event.
    assert ids[13] == first
    assert reader.events(2) == continued(*first.values())
    halves = {ids[26]["bargain hunters"], ids[26]["bulk buyers"]}
    assert halves == {6, 7}
    assert reader.events(3) == continued(premium, lapsed, weekday, weekend) | {
        **dict.fromkeys(halves, ("split", {thrifty})),
        thrifty: ("retired", halves),
    }
    assert ids[39] == ids[52] == ids[26] | {"weekday": 8, "weekend": 8}
    assert reader.events(4) == continued(premium, lapsed, *halves) | {
        8: ("merged", {weekday, weekend}),
        **dict.fromkeys([weekday, weekend], ("retired", {8})),
    }
    assert reader.events(5) == continued(*ids[52].values())
    assert names[52] == {
        kind: kind if kind in ("premium", "lapsed") else f"Segment {id}"
        for kind, id in ids[52].items()
    }

    # Transitions show the split and the merge at the refit, and not in that week's scoring.
    def large_moves(run_id):
        rows = reader.view("transitions", f"run_id = {run_id} AND count > 100")
        return {
            (t.from_segment_id, t.to_segment_id)
            for t in rows
            if t.from_segment_id != t.to_segment_id
        }

    assert large_moves(refits[26]) == {(thrifty, 6), (thrifty, 7)}
    assert large_moves(refits[39]) == {(weekday, 8), (weekend, 8)}
    assert large_moves(scorings[26]) == large_moves(refits[13]) == large_moves(refits[52]) == set()
    newcomers = reader.view("transitions", f"run_id = {scorings[5]} AND from_segment_id IS NULL")
    assert sum(row[-1] for row in newcomers) == 20

    # Drift is quiet until something moves, and then says what.
    def misfit(week):
        [row] = reader.view("drift", f"run_id = {scorings[week]} AND feature LIKE '(distance%%'")
        return row.psi

    assert max(misfit(week) for week in [*range(1, 17), 27, 28, 40, 41]) < 0.1
    assert min(misfit(week) for week in (22, 35, 46)) > 0.15
    shifted = reader.view(
        "drift", f"run_id = {scorings[50]} AND kind = 'profile' AND abs(change) > 1"
    )
    assert [(row.segment_name, row.feature) for row in shifted] == [("premium", "x2")]
    assert shifted[0].change == pytest.approx(6, abs=0.5)

    # One customer's history shows the week in which they moved.
    history = reader.view("assignment_history", "key_int = 1 AND task = 'score' ORDER BY run_id")
    assert [row.segment_name for row in history] == ["premium"] * 7 + ["lapsed"] * 45
