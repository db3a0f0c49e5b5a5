"""Some weeks in the life of two models, for the dashboard's checks to look at."""

from collections.abc import Callable
from typing import Any

import psycopg

from dbcluster.demo import CUSTOMERS

SOURCES = {"rfm": "customers", "value": "active_customers"}

_FITS = {
    "rfm": """
        SELECT dbcluster.submit(%s, '{recency,orders,spend}', k => %s, model => 'rfm',
            options => '{"describe": ["plan", "churned"]}')
    """,
    "value": "SELECT dbcluster.submit(%s, '{orders,spend,stores}', k => %s, model => 'value')",
}
# The weeks in which a model is fitted, with its k. In the others it scores.
_K = {("rfm", 0): 4, ("rfm", 2): 5, ("value", 0): 2, ("value", 1): 4, ("value", 3): 3}

# The constant column earns a warning.
_ACTIVE = "CREATE VIEW active_customers AS SELECT *, 1 AS stores FROM customers WHERE NOT churned"

# Prices rise, a few customers go quiet and a few order more.
_WEEK = """
    UPDATE customers SET
        spend = spend * (1.02 + 0.06 * random()),
        recency = recency + CASE WHEN random() < 0.02 * %s THEN 130 ELSE 0 END,
        orders = orders + CASE WHEN random() < 0.04 THEN 20 ELSE 0 END
"""
# By segment_id. The markup must be shown as text.
_NAMES = {
    "rfm": ["Occasional", "Lapsed", "Frequent", "Premium", "Slipping"],
    "value": ["<b>Modest</b>"],
}


def make_history(
    connection: psycopg.Connection[Any], reader: str, finish: Callable[[int], object]
) -> None:
    """Fit, score, name and share as a dbcluster_user. `finish` waits for a job to succeed."""
    connection.execute(CUSTOMERS)
    connection.execute(_ACTIVE)
    for week in range(6):
        for model, source in SOURCES.items():
            if k := _K.get((model, week)):
                [(run_id,)] = connection.execute(_FITS[model], [source, k])
            else:
                [(run_id,)] = connection.execute("SELECT dbcluster.score(%s, %s)", [model, source])
            finish(run_id)
        connection.execute(_WEEK, [week + 1])
    for model, names in _NAMES.items():
        for segment in enumerate(names, start=1):
            connection.execute("SELECT dbcluster.name_segment(%s, %s, %s)", [model, *segment])
        connection.execute("SELECT dbcluster.share(%s, %s)", [model, reader])
