"""Some weeks in the life of several models, for the dashboard's checks to look at."""

from collections.abc import Callable
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from dbcluster.demo import CUSTOMERS

_RFM = {"describe": ["plan", "churned", "joined"]}

# What each model does in each week. The markup in a name must be shown as text.
_STEPS = {
    "customers": ["fit 4", "score", "fit 5", "score", "score", "score"],
    "held back": ["fit 4", "score", "", "", "", "hold 2"],
    "partly scored": ["", "", "", "fit 4", "score", "score changed"],
    "rolled back": ["", "fit 4", "score", "fit 6", "score", "publish 1"],
    "single fit": ["", "", "", "", "", "fit 3"],
    "refitted": ["", "", "fit 2", "score", "", "fit 4"],
}
_NAMES = {
    "customers": ["Occasional", "Lapsed", "Frequent", "Premium", "Slipping"],
    "rolled back": ["<b>Modest</b>"],
}
# The first sorts first, so the dashboard opens with it.
MODELS = ["customers", "per plan", *list(_STEPS)[1:], "topics"]

_TABLES = """
    ALTER TABLE customers ADD joined date, ADD changed boolean;
    UPDATE customers SET joined = date '2026-06-01' - 30 * orders;
    CREATE VIEW changed AS SELECT * FROM customers WHERE changed;
    CREATE VIEW dearer AS SELECT id, plan, recency, orders, 2 * spend AS spend FROM customers;

    -- The last ticket is far from the others, and the constant column earns a warning.
    CREATE TABLE tickets AS
    SELECT id, ARRAY[id % 3 * 9 + sin(id), cos(id) + (id = 300)::int * 50] AS embedding, 1 AS shop,
        (ARRAY['parcel lost', 'card charged twice', 'forgot password'])[1 + id % 3]
            || ' since order ' || id AS body
    FROM generate_series(1, 300) AS id
"""
# Prices rise, a few customers go quiet and a few order more.
_WEEK = """
    UPDATE customers SET spend = spend * (1.02 + 0.06 * random()), changed = random() < 0.08;
    UPDATE customers
    SET recency = recency + 130 * (id % 2), orders = orders + 20 * (1 - id % 2) WHERE changed
"""
_FIT = """
    SELECT dbcluster.submit('customers', '{recency,orders,spend}', k => %s, model => %s,
        options => %s)
"""
_FIT_TOPICS = """
    SELECT dbcluster.submit('tickets', '{embedding,shop}', algorithm => 'auto', model => 'topics',
        options => '{"describe": ["body"]}')
"""
_FIT_PER_PLAN = """
    SELECT dbcluster.submit('customers', '{recency,orders,spend}', k => 3, algorithm => 'mixture',
        model => 'per plan', options => '{"group_by": "plan"}')
"""
# The history takes seconds to make. This moves all of it so far a week back.
_A_WEEK_PASSES = """
    UPDATE dbcluster_private.runs SET finished_at = finished_at - interval '7 days';
    UPDATE dbcluster_private.publications
    SET published_at = published_at - interval '7 days',
        replaced_at = replaced_at - interval '7 days'
"""


def make_history(
    owner: psycopg.Connection[Any], reader: str, finish: Callable[[int], object]
) -> None:
    """As the owner of dbcluster's schema. `finish` waits for a job to succeed."""

    def run(query: str, *arguments: object) -> None:
        [(run_id,)] = owner.execute(query, arguments)
        finish(run_id)

    owner.execute(CUSTOMERS)
    owner.execute(_TABLES)
    for week in zip(*_STEPS.values(), strict=True):
        owner.execute(_A_WEEK_PASSES)
        owner.execute(_WEEK)
        for model, step in zip(_STEPS, week, strict=True):
            match step.split():
                case ["fit" | "hold" as verb, k]:
                    run(_FIT, int(k), model, Jsonb(_RFM | {"publish": verb == "fit"}))
                case ["score", *source]:
                    run("SELECT dbcluster.score(%s, %s)", model, "".join(source) or "customers")
                case ["publish", version]:
                    owner.execute("SELECT dbcluster.publish(%s, %s)", [model, int(version)])
    run(_FIT_TOPICS)
    run(_FIT_PER_PLAN)
    run("SELECT dbcluster.score('per plan', 'dearer')")

    for model in MODELS:
        for segment in enumerate(_NAMES.get(model, []), start=1):
            owner.execute("SELECT dbcluster.name_segment(%s, %s, %s)", [model, *segment])
        owner.execute("SELECT dbcluster.share(%s, %s)", [model, reader])
