import threading

from dbcluster.runtime.threads import set_thread_count, thread_count
from tests.service.scale_cases import N_ROWS, TABLE, differences


def test_concurrent_updates_neither_lose_nor_repeat_a_row(db):
    """Each update moves rows to other pages, and keeps the column's sum."""
    db.owner.execute(TABLE)
    before = db.owner.value("SELECT avg(a) FROM big")
    writer, stop, updates = db.connect("owner"), threading.Event(), []

    def shuffle():
        while not stop.is_set():
            moved = "UPDATE big SET a = a + CASE WHEN id <= 500 THEN 1 ELSE -1 END"
            updates.append(writer.execute(f"{moved} WHERE id <= 500 OR id > {N_ROWS - 500}"))

    thread = threading.Thread(target=shuffle)
    thread.start()
    try:
        runs = [db.owner.fit("big", features=["a"], k=1, read="direct") for _ in range(3)]
    finally:
        stop.set()
        thread.join()
    assert len(updates) > 3
    for run in runs:
        assert run.run.n_rows == N_ROWS
        assert abs(run.centres[0, 0] - before) < 1e-9


def test_tables_partitions_and_views_read_as_a_snapshot_does(db):
    db.owner.execute(TABLE)
    db.owner.execute("""
        CREATE VIEW seen AS SELECT * FROM big;
        CREATE TABLE parted (LIKE big) PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parted SELECT * FROM big ORDER BY id;
    """)
    asked = {"key": "id", "features": ["a", "b", "kind", "embedding"], "k": 4}
    expected = db.owner.fit("big", **asked)
    for source in ("big", "seen", "parted"):
        assert differences(db.owner.fit(source, read="direct", **asked), expected) == {}


def test_a_key_that_repeats_across_shards_is_named(db):
    db.owner.execute("""
        CREATE TABLE twice AS SELECT id, random() AS x FROM generate_series(1, 70000) AS id;
        INSERT INTO twice VALUES (32769, 0), (32769, 1);
        CREATE VIEW seen AS SELECT * FROM twice;
    """)
    for source in ("twice", "seen"):
        assert "several rows have 32769" in db.owner.failure(source, key="id", k=2, read="direct")


def test_an_error_in_the_middle_of_a_view_ends_the_read(db):
    db.owner.execute("""
        CREATE TABLE holed AS
        SELECT nullif(id, 20000) AS id, random() AS x FROM generate_series(1, 200000) AS id;
        CREATE VIEW seen AS SELECT * FROM holed;
    """)
    assert 'key "id" is NULL' in db.owner.failure("seen", key="id", k=2, read="direct")


def test_many_threads_take_few_connections(db):
    db.owner.execute("CREATE TABLE t AS SELECT id, random() AS x FROM generate_series(1, 4e5) id")
    db.admin.execute(f"ALTER DATABASE {db.name} CONNECTION LIMIT 7")  # ours and the admin's too
    before = thread_count()
    set_thread_count(32)
    try:
        assert db.owner.fit("t", k=2, read="direct").run.n_rows == 400_000
    finally:
        set_thread_count(before)
