"""With no features, the insert rules out the columns that are not worth reading."""

import pytest


def roles(session, run_id):
    return {each["name"]: each["reason"] or each["role"] for each in session.job(run_id).columns}


def test_the_catalog_and_a_glance_rule_columns_out(db, ann):
    db.bob.execute(f"""
        CREATE TABLE shops AS SELECT generate_series(0, 9) AS n;
        ALTER TABLE shops ADD PRIMARY KEY (n);
        CREATE TABLE t AS
        SELECT i AS id, i % 10 AS shop, i % 7 AS x, i % 5 AS y, i AS salary, '{{}}'::jsonb AS extra,
            array_fill(1, ARRAY[1 + i % 2]) AS tags, '[0.5, 1]' AS embedding, md5(i::text) AS email,
            repeat('é', 3000) || i % 2 AS note
        FROM generate_series(1, 2000) i;
        ALTER TABLE t ADD FOREIGN KEY (shop) REFERENCES shops, ADD counter serial;
        GRANT SELECT (id, shop, x, y, extra, tags, embedding, email, note, counter)
        ON t TO {ann.role}
    """)
    found = roles(ann, ann.fit("t", exclude=["Y", "salary"], k=2).id)
    expected = {
        "id": "named id", "shop": "foreign key", "x": "candidate", "y": "exclude",
        "salary": "exclude", "extra": "jsonb", "tags": "differ in length",
        "embedding": "vectors as text", "email": "candidate", "note": "candidate",
        "counter": "sequence",
    }  # fmt: skip
    assert list(found) == list(expected)
    assert [name for name, words in expected.items() if words not in found[name]] == []
    found = roles(ann, ann.submit("t", exclude=["tags"]))
    assert found["salary"] == "you may not read it"
    assert "too many values" in found["email"]  # text is read only beside a possible embedding


def test_with_nothing_left_the_error_says_why(ann):
    ann.execute("CREATE TABLE t AS SELECT 1 AS id, 2 AS x")
    assert '"x" was left out, as the option "exclude"' in ann.rejection("t", exclude=["x"])
    assert "no effect" in ann.rejection("t", exclude=["x"], features=["x"])
    assert 'column "y" does not exist' in ann.rejection("t", exclude=["y"])


@pytest.mark.parametrize("width", [3, 400])
def test_a_vector_that_was_loaded_as_text_gets_the_right_cast(ann, width):
    ann.execute(f"""
        CREATE TABLE t AS
        SELECT i AS id, to_json(array_fill(i % 2 + i / 997.0, ARRAY[{width}]))::text AS "V"
        FROM generate_series(1, 20) i
    """)
    cast = ann.failure("t", features=["V"]).partition("with ")[2].partition(", or")[0]
    ann.execute(f"CREATE VIEW v AS SELECT id, {cast} AS v FROM t")
    assert ann.fit("v", k=2).labels == [1, 2] * 10


def test_pgvector_may_lie_in_a_schema_that_the_user_cannot_use(db, ann):
    db.admin.execute(f"""
        CREATE SCHEMA extensions;
        CREATE EXTENSION vector SCHEMA extensions;
        CREATE TABLE t AS
        SELECT i AS id, CASE WHEN i < 7 THEN ARRAY[i % 2, 1 - i % 2]::extensions.vector END AS v
        FROM generate_series(1, 7) i;
        GRANT SELECT ON t TO {ann.role}
    """)
    assert ann.fit("t", k=2).partition == [[1, 3, 5], [2, 4, 6]]
