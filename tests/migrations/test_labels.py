"""Labels that release 0.1.0 stored row by row reach their blocks whole."""

import gzip
import json

import numpy as np
import pytest

from benchmarks.upgrade import add_labels
from dbcluster.db.connect import DATABASE_ERRORS
from dbcluster.db.input.keys import Keys
from dbcluster.db.results.keysets import find_slots
from dbcluster.db.results.packed_keys import PackedKeys
from dbcluster.db.schema.migrate import migrate
from tests.migrations.site import FROZEN, new_site
from tests.support.labels import unused_keys

VIEWS = "assignments", "current_assignments", "assignment_history"
# Ends the session once the labels are converted, as it drops their old table.
DIE_MIDWAY = """
    CREATE FUNCTION die() RETURNS event_trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END';
    CREATE EVENT TRIGGER die ON ddl_command_end WHEN TAG IN ('DROP TABLE') EXECUTE FUNCTION die()
"""


def test_an_upgrade_keeps_every_label_and_a_kill_loses_none():
    with new_site() as site:
        db = site.db
        site.restore(json.loads(gzip.decompress((FROZEN / "0.1.0.json.gz").read_bytes()))["dump"])
        assert add_labels(db.owner.connection, "k > 0", 600) > 5000
        db.owner.execute("""
            UPDATE dbcluster_private.labels SET cluster = cluster + 70000 WHERE run_id = (
                SELECT min(run_id) FROM dbcluster_private.runs WHERE model IS NULL) AND cluster = 2;
            UPDATE dbcluster_private.runs SET k = 70002 WHERE run_id IN (
                SELECT run_id FROM dbcluster_private.labels WHERE cluster > 70000)
        """)
        for view in VIEWS:
            db.ann.execute(f"CREATE VIEW my_{view} AS SELECT * FROM dbcluster.{view}")

        def shown():
            return [db.ann.column(f"SELECT v::text FROM my_{view} v ORDER BY 1") for view in VIEWS]

        before = shown()
        db.admin.execute(DIE_MIDWAY)
        with pytest.raises(DATABASE_ERRORS, match="terminating connection"):
            migrate(db.engine)
        assert shown() == before

        db.admin.execute("DROP EVENT TRIGGER die")
        assert migrate(db.engine)
        assert shown() == before
        assert not unused_keys(db)
        assert kinds_that_a_worker_finds(db) == {"int", "uuid", "text"}


def kinds_that_a_worker_finds(db):
    """Each packed key must lie in the slot that the views give it."""
    kinds = set()
    for keyset, kind in db.owner.rows("SELECT keyset, key_kind FROM dbcluster_private.runs"):
        listed = db.owner.rows(f"""
            SELECT coalesce(key_int::text, key_uuid::text, key_text) COLLATE "C", block, slot
            FROM dbcluster_private.keys WHERE key_list = {keyset} ORDER BY key_int, 1
        """)
        values = np.array([int(key) if kind == "int" else key.encode() for key, *_ in listed])
        with db.engine.connect() as connection:
            [batch] = find_slots(connection, keyset, PackedKeys(Keys(kind, values))).batches
        assert [batch.rows[block, slot] for _, block, slot in listed] == list(range(len(listed)))
        kinds.add(kind)
    return kinds
