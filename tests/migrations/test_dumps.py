"""A dump, made and restored without a superuser, keeps runs, owners and shares."""

import gzip
import json
import re
from collections import Counter

import pytest

from dbcluster.db.schema.migrate import migrate
from tests.migrations.site import FROZEN, MAJORS, new_site
from tests.support.everything import PLAIN, SHOPPERS, populate
from tests.support.history import assert_history_matches_labels
from tests.support.session import Result


def assert_goes_on(db):
    """The queued job runs, and the stored models and trees still work."""
    ann = db.ann
    ann.execute(SHOPPERS)
    queued = ann.value("SELECT id FROM dbcluster.jobs WHERE status = 'queued'")
    assert ann.finish(queued).run.n_rows == 23

    models = ann.rows("""
        SELECT model, run_id FROM dbcluster.runs WHERE is_published AND source ~ 'shoppers'
    """)
    assert len(models) > 1
    for model, run_id in models:
        assert ann.score(model, "shoppers").labels == Result(ann, run_id).labels, model
    predicted = ann.rows("""
        SELECT a.segment_name, p.segment_name AS predicted
        FROM shoppers s
        JOIN dbcluster.current_assignments a ON model = 'shared' AND key_int = id AND id <> 7,
            dbcluster.predict('shared', to_jsonb(s)) AS p
    """)
    assert len(predicted) == 23
    assert all(stored == found for stored, found in predicted)
    assert db.reader.value(
        """SELECT segment_id FROM dbcluster.predict('shared', '{"x":0,"y":0}')"""
    )

    for cut in ann.rows("SELECT run_id, base_run, k FROM dbcluster.runs WHERE task = 'cut'"):
        assert Result(ann, cut.base_run).cut(k=cut.k).labels == Result(ann, cut.run_id).labels

    for model, run_id in models:  # a plain refit inherits
        before, after = Result(ann, run_id), ann.fit("shoppers", model=model)
        for name in "key", "algorithm", "k", "distance_name":
            assert getattr(after.run, name) == getattr(before.run, name), model
        features = [run.values("preparation", "feature", "position") for run in (before, after)]
        assert features[0] == features[1], model
    assert ann.fit("shoppers", model="shared", k=3, **PLAIN).run.version == 4


def tally(rows, columns):
    return Counter(json.dumps([row[column] for column in columns]) for row in rows)


def schema_of(site, db):
    return re.sub(r"(?m)^\\.*\n", "", site.dump("--schema-only", db=db)).splitlines()


def test_a_dump_restores_into_a_new_server():
    with new_site() as old, new_site() as new:
        migrate(old.db.engine)
        old.grant_roles()
        populate(old.db.ann, old.db.reader.role)
        new.restore(old.dump())
        assert not migrate(new.db.engine)
        assert new.shown() == old.shown()
        assert_goes_on(new.db)


def test_there_is_a_frozen_dump():
    assert list(FROZEN.glob("*.json.gz"))


@pytest.mark.parametrize("path", sorted(FROZEN.glob("*.json.gz")), ids=lambda path: path.name)
@pytest.mark.parametrize("major", MAJORS)
def test_this_schema_opens_each_frozen_dump_whole(path, major):
    frozen = json.loads(gzip.decompress(path.read_bytes()))
    with new_site(major) as site:
        site.restore(frozen["dump"])
        site.db.owner.execute("UPDATE dbcluster_private.installation SET checksum = ''")
        assert migrate(site.db.engine)

        shown = site.shown()
        for login, views in frozen["shown"].items():
            for view, rows in views.items():
                columns = list(rows[0]) if rows else []  # a view may gain columns
                assert tally(shown[login][view], columns) == tally(rows, columns), (login, view)
        assert_history_matches_labels(site.db.ann)
        assert_goes_on(site.db)
        assert_history_matches_labels(site.db.ann)

        with site.cluster.database(migrated=False) as fresh:
            migrate(fresh.engine)
            assert schema_of(site, site.db) == schema_of(site, fresh)


@pytest.mark.parametrize("major", MAJORS)
def test_an_exploratory_run_of_the_first_release_is_promoted_only_through_a_new_cut(major):
    with new_site(major) as site:
        site.restore(json.loads(gzip.decompress((FROZEN / "0.1.0.json.gz").read_bytes()))["dump"])
        migrate(site.db.engine)
        ann, promote = site.db.ann, "SELECT dbcluster.promote(%s, 'promoted')"
        ann.execute(SHOPPERS)
        [cut] = ann.rows("""
            SELECT * FROM dbcluster.runs WHERE task = 'cut' AND n_fitted < n_rows AND model IS NULL
        """)
        for run_id in cut.run_id, cut.base_run:
            assert "an earlier release stored it" in ann.refusal(promote, run_id)
        again = Result(ann, cut.base_run).cut(k=2)
        ann.finish(ann.value(promote, again.id))
        assert ann.score("promoted", "shoppers").labels == again.labels
