"""Planted groups, and a model as its users see it."""

from collections import Counter

import numpy as np

PLACES = {"a": (0, 0), "b": (20, 0), "c": (0, 20), "d": (24, 24)}
SIZES = {"a": 90, "b": 70, "c": 50, "d": 30}


def plant(session, table="people", places=PLACES, sizes=SIZES, first_id=1, seed=0):
    """A table of unit blobs, whose `kind` says which one a row is from."""
    kinds = [kind for kind in places for _ in range(sizes[kind])]
    noise = np.random.default_rng(seed).normal(size=(len(kinds), len(places[kinds[0]])))
    points = np.array([places[kind] for kind in kinds]) + noise
    return session.load(table, points, id=range(first_id, first_id + len(kinds)), kind=kinds)


class Model:
    def __init__(self, session, name="m"):
        self.session, self.name = session, name

    def fit(self, source="people", **request):
        return self.session.fit(source, model=self.name, **request)

    def score(self, source="people", **request):
        return self.session.score(self.name, source, **request)

    def call(self, function, *arguments):
        return self.session.value(_call(function, arguments), self.name, *arguments)

    def refusal(self, function, *arguments):
        return self.session.refusal(_call(function, arguments), self.name, *arguments)

    def view(self, name, where="true"):
        query = f"SELECT * FROM dbcluster.{name} WHERE model = %s AND {where}"
        return self.session.rows(query, self.name)

    @property
    def version(self):
        [model] = self.view("models")
        return model.version

    @property
    def current(self):
        """Each key's row of current_assignments."""
        rows = self.view("current_assignments")
        by_key = {row.row_key: row for row in rows}
        assert len(by_key) == len(rows)
        return by_key

    def by_kind(self, column="segment_id", table="people"):
        """The segment that holds nearly all of each kind's rows."""
        current, counts = self.current, {}
        for key, kind in self.session.rows(f"SELECT id::text, kind FROM {table}"):
            counts.setdefault(kind, Counter())[getattr(current[key], column)] += 1
        assert all(max(each.values()) > 0.85 * each.total() for each in counts.values()), counts
        return {kind: max(each, key=each.get) for kind, each in counts.items()}

    def name_by_kind(self, table="people"):
        ids = self.by_kind(table=table)
        for kind, segment_id in ids.items():
            self.call("name_segment", segment_id, kind)
        return ids

    def events(self, version):
        """Each segment's event and related segments."""
        return {
            row.segment_id: (
                row.event,
                {int(id) for id in (row.related_segments or "").split(",") if id},
            )
            for row in self.view("segments", f"version = {version}")
        }


def everything(db):
    """Each row of each of our tables, as JSON, but for the list of roles, which only grows."""
    tables = db.owner.column("""
        SELECT oid::regclass::text FROM pg_class
        WHERE relkind = 'r' AND relnamespace::regnamespace::text LIKE 'dbcluster%'
          AND relname <> 'roles'
    """)
    return {
        table: db.owner.column(f"SELECT to_jsonb(t) FROM {table} t ORDER BY t::text")
        for table in tables
    }


def _call(function, arguments):
    return f"SELECT dbcluster.{function}({', '.join(['%s'] * (1 + len(arguments)))})"
