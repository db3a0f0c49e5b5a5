"""Keywords of the text beside an embedding, through SQL."""

import numpy as np
import pytest

from dbcluster.db.input import long_texts

TOPICS = [{"invoice", "refund"}, {"password", "login"}, {"parcel", "courier"}]


@pytest.fixture
def tickets(user):
    """Ticket 1 is about invoices, and only five tickets speak of an overdraft."""
    rng, topics = np.random.default_rng(0), np.arange(150) % 3
    bodies = [
        f"Hello, I have a question on my {rng.choice(sorted(TOPICS[topic]))}. "
        + ("Overdraft! " if row in (0, 3, 6, 9, 12) else "")
        + f"Thanks, Person{row}. "
        + "Sent from my phone. " * 200
        for row, topic in enumerate(topics)
    ]
    user.load("raw", np.eye(3)[topics] + rng.normal(0, 0.05, (150, 3)), body=bodies)
    user.execute("CREATE TABLE tickets AS SELECT id, body, ARRAY[x1, x2, x3]::vector AS v FROM raw")
    return "tickets"


def described(result):
    texts = result.values("clusters", "description", "cluster")
    return [set(text.split(", ")) - {"overdraft"} for text in texts]


@pytest.mark.parametrize(
    "asked",
    [{}, {"features": ["v"], "describe": ["body"]}, {"describe": ["body"], "read": "direct"}],
    ids=["unasked", "described", "direct"],
)
def test_long_texts_describe_their_topics(user, shared_db, tickets, asked):
    owner = shared_db.owner
    user.execute(f"GRANT USAGE ON SCHEMA {user.role} TO PUBLIC; GRANT SELECT ON tickets TO PUBLIC")
    result = owner.fit(f"{user.role}.{tickets}", k=3, **asked)
    assert described(result) == TOPICS
    assert not result.view("profiles")
    for row in result.view("keywords"):
        share = user.value(
            "SELECT avg((body ILIKE %s)::int)::float8 FROM tickets WHERE id %% 3 = %s",
            f"%{row.term}%",
            row.cluster % 3,
        )
        assert (row.feature, row.share) == ("body", pytest.approx(share))


def test_a_large_table_holds_only_a_sample_of_its_texts(user, tickets, monkeypatch):
    monkeypatch.setattr(long_texts, "MOST_TEXTS", 90)
    result = user.fit(tickets, k=3, features=["v"], describe=["body"])
    assert (result.run.n_rows, described(result)) == (150, TOPICS)
    query = "SELECT sum(n_rows) FROM dbcluster_private.keywords WHERE run_id = %s AND rank <= 2"
    assert 70 < user.value(query, result.id) < 110


def test_a_scoring_has_its_own_keywords(user, tickets):
    user.fit(tickets, k=3, model="scored topics")
    user.execute("UPDATE tickets SET body = replace(body, 'courier', 'driver')")
    scoring = user.score("scored topics", tickets)
    assert described(scoring) == [*TOPICS[:2], {"parcel", "driver"}]
    assert {row.segment_name for row in scoring.view("keywords")} == {f"Segment {i}" for i in "123"}


def test_forget_takes_a_term_that_may_rest_on_too_few_rows(user, shared_db, tickets):
    result = user.fit(tickets, k=3, describe=["body"], model="topics")

    def holds_overdraft():
        return (
            "overdraft" in result.values("keywords", "term", "rank"),
            "overdraft" in result.values("clusters", "description", "cluster")[0],
        )

    user.execute("SELECT dbcluster.forget('topics', key) FROM unnest('{1, 4, 7, 2}'::int8[]) key")
    assert holds_overdraft() == (True, True)
    user.execute("SELECT dbcluster.forget('topics', 10)")
    assert holds_overdraft() == (False, False)
    assert described(result) == TOPICS

    user.execute("SELECT dbcluster.delete_model('topics')")
    query = "SELECT count(*) FROM dbcluster_private.keywords WHERE run_id = %s"
    assert shared_db.admin.value(query, result.id) == 0
