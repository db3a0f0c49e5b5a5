"""A submitter can write their job's chunks, so the worker must trust none of them."""

import random
from contextlib import suppress

import pytest
from psycopg.types.json import Jsonb

from dbcluster.db.input.chunks import RawChunk, Slot, decode_chunk
from dbcluster.errors import InputError

TABLES = """
    CREATE TABLE t AS
    SELECT id, md5(id::text)::uuid AS uid, id / 4.0 AS fraction, 'n' || id AS name, id * id AS x,
        'c' || id % 2 AS colour, ARRAY[id, -id]::float8[] AS taste
    FROM generate_series(1, 6) AS id;
    CREATE VIEW pairs AS SELECT a.id AS a, b.id AS b, 1 + b.x - a.x AS d
    FROM t a, t b WHERE a.id < b.id;
"""
MIXED = {"source": "t", "features": ["x", "colour", "taste"], "k": 2}
REQUESTS = {
    **{key: MIXED | {"key": key} for key in ("id", "uid", "fraction", "name")},
    "pairs": {"source": "pairs", "distance": "precomputed", "algorithm": "agglomerative", "k": 2},
}
CELLS = {
    "keys": ["NULL", "1", "-9223372036854775808"],
    "numbers": ["NULL", *(f"'({x},0,0,0)'" for x in ("NaN", "-Infinity", -1, 0))],
    "texts": [
        "NULL", "''", "'x'", "'01'", "'1e999999999999999999999'", "repeat('9', 30)", "'sNaN'",
        "repeat('g', 36)", "repeat('é', 1500)", "texts[2][1]",
    ],
    "vectors": [
        "NULL", "''", "'\\x01'", "repeat('a', 44)::bytea", "vectors[1][1] || '\\x00'",
        "array_send('{1}'::float8[])", "array_send('{{1},{2}}'::float8[])",
        "array_send('{NULL,1,NULL}'::float8[])",
    ],
}  # fmt: skip
CHANGES = [
    *(f"{name} = {value}" for name in CELLS for value in ("NULL", "'{}'", f"{name} || {name}")),
    *(f"{name} = {value}" for name in CELLS for value in (f"{name}[2:]", f"ARRAY[{name}]")),
    *(f"{name}[1] = {cell}" for name in ["keys"] for cell in CELLS[name]),
    *(f"{name}[1][1] = {cell}" for name in list(CELLS)[1:] for cell in CELLS[name]),
    "chunk = -5",
]


@pytest.fixture(scope="module")
def db(cluster):
    with cluster.database() as database:
        database.ann.execute(TABLES)
        database.admin.execute(f"SET ROLE {database.ann.role}")
        yield database


def forge(db, request, chunk_change="chunk = chunk", seal_change="n_rows = n_rows", *arguments):
    """Submit as ann, but have her insert altered rows in place of those that the capture wrote."""
    session = db.admin
    with session.connection.transaction():
        run_id = session.submit(**request)
        for table, change in (("chunks", chunk_change), ("inputs", seal_change)):
            rows = f"dbcluster_private.{table} WHERE job_id = {run_id}"
            session.execute(f"""
                CREATE TEMP TABLE forged AS SELECT * FROM {rows};
                RESET ROLE; DELETE FROM {rows}; SET ROLE {db.ann.role};
            """)
            session.execute(f"UPDATE forged SET {change}", *arguments * (table == "inputs"))
            session.execute(f"""
                INSERT INTO dbcluster_private.{table} SELECT * FROM forged; DROP TABLE forged
            """)
    db.work()  # asserts that nothing unforeseen was raised
    job = db.ann.job(run_id)
    assert job.attempts == 1
    assert job.status == "succeeded" or " error" not in job.error, (chunk_change, job.error)
    return job


@pytest.mark.parametrize("name", REQUESTS)
def test_a_forged_chunk_fails_only_its_job(db, name):
    own = [c for c in CHANGES if c.startswith("keys" if name == "id" else "texts")]
    changes = [c for c in CHANGES if not c.startswith("keys")] if name == "name" else own
    if name == "pairs":
        changes = own + [c for c in CHANGES if c.startswith("numbers")]
    failed = [forge(db, REQUESTS[name], change).status == "failed" for change in changes]
    assert sum(failed) > len(changes) / 3
    assert forge(db, REQUESTS[name]).status == "succeeded"
    assert not db.owner.rows("""
        SELECT FROM dbcluster_private.chunks JOIN dbcluster.jobs ON id = job_id
        WHERE status = 'failed'
    """)


@pytest.mark.parametrize("column", ["n_rows", "n_chunks"])
@pytest.mark.parametrize("value", ["NULL", -1, 0, 2, 7, 2**31 - 1])
def test_a_forged_count_fails_its_job(db, column, value):
    assert "malformed" in forge(db, REQUESTS["id"], seal_change=f"{column} = {value}").error


def test_a_forged_layout_is_replaced_by_the_true_one(db):
    key = {"name": "id", "role": "key", "kind": "int", "channel": "keys"}
    labels = {"name": "colour", "role": "labels", "kind": "category", "channel": "texts"}
    for layout in ([], 7, [key], [key, key], [key, labels], [key | {"name": "'; DROP TABLE t"}]):
        job = forge(db, REQUESTS["id"], "chunk = chunk", "layout = %s", Jsonb(layout))
        assert job.status == "succeeded"


def test_one_long_value_among_many_nulls_is_refused_before_it_is_spread_out(db):
    change = """
        keys = ARRAY(SELECT generate_series(1, 200000)),
        numbers = array_fill(lseg '1,0,0,0', '{200000, 1}'),
        texts = array_fill('a'::text, '{200000, 1}'),
        vectors = array_fill(NULL::bytea, '{199999, 1}')
            || ARRAY[array_send(array_fill(1::float8, '{100000}'))]
    """
    assert "too long" in forge(db, REQUESTS["id"], change, "n_rows = 200000").error


@pytest.mark.parametrize("name", REQUESTS)
def test_the_decoder_survives_any_bytes(db, name):
    with db.ann.connection.transaction(force_rollback=True):
        [(layout, *arrays)] = db.ann.rows(
            """
            SELECT layout, array_send(keys) AS a, array_send(numbers) AS b,
                array_send(texts) AS c, array_send(vectors) AS d
            FROM dbcluster_private.inputs JOIN dbcluster_private.chunks USING (job_id)
            WHERE job_id = %s
            """,
            db.ann.submit(**REQUESTS[name]),
        )
    slots, rng = [Slot(**slot) for slot in layout], random.Random(name)
    words = [bytes(4), b"\xff" * 4, b"\x7f\xff\xff\xff", b"\x80\0\0\0", b"\0\0\0\x01", b""]
    n_decoded = 0
    for _ in range(2000):
        forged = [data and bytearray(data) for data in arrays]
        data = rng.choice([each for each in forged if each])
        for _ in range(rng.choice([1, 1, 3])):
            at, patch = rng.randrange(len(data) + 1), rng.choice([*words, rng.randbytes(1)])
            data[at : at + (len(patch) or rng.randrange(99))] = patch
        with suppress(InputError):
            pieces = decode_chunk(slots, RawChunk(*(each and bytes(each) for each in forged)))
            assert len({len(piece.values) for piece in pieces}) == 1
            n_decoded += 1
    assert 100 < n_decoded < 1900
