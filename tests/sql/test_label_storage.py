"""What labels take up, and which keys are kept."""

import numpy as np
import pytest

from dbcluster.db.input.keys import Keys, keys_at_ranks
from dbcluster.db.results import write as results
from dbcluster.db.results.packed_keys import PackedKeys
from dbcluster.pipeline import write as writing
from tests.support.labels import unused_keys
from tests.support.models import Model

N_ROWS = 60_000  # more than a batch
KEYS = {"int": "i - 9", "uuid": "md5(i::text)::uuid", "text": "repeat('é', i % 7) || i"}
DELETE_RUN = "SELECT dbcluster.delete_run(%s)"


def fill(user, rows, key="i", table="t"):
    user.execute(f"""
        DROP TABLE IF EXISTS {table};
        CREATE TABLE {table} AS SELECT {key} AS id, i % 3 * 9 + sin(i) AS x
        FROM generate_series({rows.start}, {rows.stop - 1}, {rows.step}) AS i
    """)


def count(db, table):
    return db.owner.value(f"SELECT count(*) FROM dbcluster_private.{table}")


def n_right(user, view, condition, kind):
    """The rows of `t` whose distance is that of their own x from their own cluster's centre."""
    return user.value(f"""
        SELECT count(*) FROM t
        JOIN (SELECT * FROM dbcluster.{view} WHERE {condition}) AS a ON key_{kind} = id,
            LATERAL (
                SELECT value FROM dbcluster.centroids
                WHERE run_id = a.run_id AND cluster = a.cluster OFFSET 0) AS centre
        WHERE abs(distance - abs(x - value)) < 1e-9
    """)


@pytest.mark.parametrize("kind", KEYS)
def test_a_later_run_stores_only_labels_and_the_keys_that_are_new(db, ann, kind):
    tables = "keys", "key_blocks", "label_blocks", "current_blocks"
    sizes = " + ".join(f"pg_total_relation_size('dbcluster_private.{name}')" for name in tables)
    fill(ann, range(N_ROWS), KEYS[kind])
    model = Model(ann)
    model.fit("t", k=3, scale="none", log=[])
    before = db.owner.value(f"SELECT {sizes}")
    model.score("t")
    assert db.owner.value(f"SELECT {sizes}") - before < 20 * N_ROWS

    fill(ann, range(3000, N_ROWS + 3000), KEYS[kind])
    model.score("t")
    assert (count(db, "keysets"), count(db, "keys")) == (1, N_ROWS + 3000)
    ann.execute("DELETE FROM t WHERE hashtext(id::text) % 100 <> 0")
    n_asked = ann.value("SELECT count(*) FROM t")
    assert n_right(ann, "current_assignments", "model = 'm'", kind) == n_asked


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["int", "uuid", "text", "decimal"])
def test_packed_keys_are_found_as_in_a_dictionary(kind, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(-(10 ** rng.integers(1, 19, 400)), 10 ** rng.integers(1, 19, 400))
    spell = {
        "int": int,
        "uuid": lambda n: f"{n % 16**8:08x}-abcd-ef01-2345-{abs(n) % 16**12:012x}".encode(),
        "text": lambda n: f"{'é' * (n % 3)}{n}".encode() if n % 50 else b"",
        "decimal": lambda n: f"{n}.5".encode(),
    }[kind]
    everyone = np.unique([spell(n) for n in numbers.tolist()])

    def some(share):
        keys = Keys(kind, np.array(everyone[rng.random(len(everyone)) < share].tolist()))
        return keys if (order := keys.order()) is None else keys.take(order)

    ours, wanted = some(0.5), some(0.7)
    if seed % 2:
        wanted = wanted.take(rng.permutation(len(wanted)))
    is_wanted = rng.random(len(wanted)) < 0.9
    row_of = {key: row for row, key in enumerate(ours.values.tolist())}
    expected = np.where(is_wanted, [row_of.get(key, -1) for key in wanted.values.tolist()], -1)
    assert PackedKeys(ours).find(PackedKeys(wanted).values, is_wanted).tolist() == expected.tolist()


@pytest.mark.parametrize("form", ["{}", "customer-{}", "{1}{1} has a long middle {0}"])
def test_keys_at_ranks_are_those_of_a_full_sort(form):
    rng = np.random.default_rng(len(form))
    pool = np.array([form.format(n, n % 7).encode() for n in rng.permutation(50_000)])
    ordered, ranks = np.sort(pool), sorted(rng.choice(50_000, 40, replace=False).tolist())
    assert keys_at_ranks(pool, ranks, ordered[[0, -1]]).tolist() == ordered[ranks].tolist()


def test_runs_share_keys_only_with_their_own_holder_and_source(db, ann):
    fill(ann, range(500))
    ann.execute("GRANT SELECT ON t TO PUBLIC; CREATE VIEW v AS SELECT * FROM t")
    first, second = ann.fit("t", k=2), ann.fit("t", k=3)
    assert count(db, "keysets") == 1
    db.bob.fit("t", k=2)
    ann.fit("v", k=2)
    ann.fit("t", k=2, model="m")
    assert count(db, "keysets") == 4

    ann.execute(DELETE_RUN, first.id)
    assert len(second.labels) == 500
    ann.execute(DELETE_RUN, second.id)
    assert (count(db, "keysets"), count(db, "keys")) == (3, 1500)


def test_a_key_goes_with_the_last_run_that_has_it(db, ann):
    runs = []
    for start in 0, 100, 300:
        fill(ann, range(start, start + 1000))
        runs.append(ann.fit("t", k=3))
    for run, n_keys in (runs[0], 1200), (runs[2], 1000):
        ann.execute(DELETE_RUN, run.id)
        assert (count(db, "keys"), unused_keys(db)) == (n_keys, [])
    fill(ann, range(1200))  # some come back
    assert [row.key_int for row in ann.fit("t", k=3).assignments] == list(range(1200))
    assert [row.key_int for row in runs[1].assignments] == list(range(100, 1100))


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_keys_outlast_their_runs_while_a_job_counts_on_them(db, ann, monkeypatch, is_cancelled):
    fill(ann, range(1000))
    first = ann.fit("t", k=3)
    fill(ann, range(200, 1100))
    job = ann.submit("t", k=3)

    def finishing(*arguments):
        ann.execute(DELETE_RUN, first.id)
        assert count(db, "keys") == 1100
        if is_cancelled:
            ann.execute("SELECT dbcluster.cancel(%s)", job)
        return results.finishing(*arguments)

    monkeypatch.setattr(writing, "finishing", finishing)
    db.work()
    keys = ann.column("SELECT key_int FROM dbcluster.assignments ORDER BY 1")
    assert keys == ([] if is_cancelled else list(range(200, 1100)))
    assert (count(db, "keys"), unused_keys(db)) == (len(keys), [])


def test_an_uncommitted_deletion_holds_up_no_fit(db, ann):
    fill(ann, range(500))
    first, _ = ann.fit("t", k=2), ann.fit("t", k=2)
    deleter = db.connect("ann")
    with deleter.connection.transaction():
        deleter.execute(DELETE_RUN, first.id)
        assert len(ann.fit("t", k=2).labels) == 500


def test_a_small_run_among_many_keys_gets_its_own_list(db, ann):
    model = Model(ann)
    fill(ann, range(0, 20_000, 100))
    fit = model.fit("t", k=3, scale="none", log=[])
    fitted = fit.assignments
    fill(ann, range(20_000))
    model.score("t")
    fill(ann, range(0, 30_000, 1000))
    scoring = model.score("t")
    assert count(db, "keys") == 20_010 + 200 + 30
    assert fit.assignments == fitted
    assert n_right(ann, "assignments", f"run_id = {scoring.id}", "int") == 30

    assert model.call("forget", 1000) == 3
    assert len(model.current) == 20_009
    ann.execute(DELETE_RUN, scoring.id)
    assert (count(db, "keys"), unused_keys(db)) == (19_999 + 199, [])


def test_cluster_numbers_may_pass_a_byte(ann):
    ann.execute("CREATE TABLE t AS SELECT i AS id, i / 2 * 9.0 AS x FROM generate_series(0, 599) i")
    model = Model(ann)
    fit = model.fit("t", algorithm="dbscan", eps=1, min_points=2, scale="none", log=[])
    assert fit.labels == [1 + i // 2 for i in range(600)]
    model.call("forget", 598)
    moves = model.score("t").view("transitions")
    assert sum(row.count for row in moves if row.from_segment_id == row.to_segment_id) == 599


def test_the_longest_model_name_takes_the_longest_keys(ann):
    rng = np.random.default_rng(0)
    keys = [rng.bytes(1000).hex() for _ in range(6)]  # random, so that an index can't compress them
    model = Model(ann, "".join(map(chr, rng.integers(0x20000, 0x2A000, 200))))
    model.fit(ann.load("t", id=keys, x=[0, 1, 2, 10, 11, 12]), k=2)
    model.score("t")
    assert set(model.current) == set(keys)
    assert model.call("forget", keys[0]) == 2
