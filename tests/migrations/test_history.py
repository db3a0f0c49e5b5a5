"""The first release kept no record of publications, so an upgrade infers one."""

from dbcluster.db.schema.migrate import migrate
from tests.migrations.site import first_release_dump, new_site
from tests.support.history import assert_history_matches_labels


def test_a_model_that_was_rolled_back_gets_its_history():
    with new_site() as site:
        site.restore(first_release_dump())
        site.db.ann.execute("SELECT dbcluster.publish('shared', 1)")
        migrate(site.db.engine)

        points = site.db.reader.rows("""
            SELECT version, cause FROM dbcluster.segment_history
            WHERE model = 'shared' GROUP BY as_of, version, cause ORDER BY as_of
        """)
        assert points == [(1, "published"), (2, "published"), (2, "scored"), (1, "published")]
        assert_history_matches_labels(site.db.ann)
