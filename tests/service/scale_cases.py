"""Jobs on a table of several shards, and all that their views show."""

import math
from functools import partial
from itertools import zip_longest

import pytest

N_ROWS = 70_000  # over two shards

# Its physical order is not its keys' order. Some values are missing, and some vectors are zero.
TABLE = f"""
    SELECT setseed(0.5);
    CREATE TABLE big AS
    SELECT id, md5(id::text)::uuid AS token, (id - 100) / 4.0 AS amount,
        id % 5 * 3 + random() * 4 AS a,
        CASE WHEN id % 50 <> 7 THEN id % 3 * 5 + random() * 4 END AS b,
        exp(random() * 5) AS c,
        CASE WHEN id % 97 <> 0 THEN 'kind ' || id % 5 END AS kind,
        CASE WHEN id % 9 = 0 THEN 999 WHEN id % 30000 = 1 THEN 5000 ELSE 20 + id % 50 END AS age,
        (ARRAY['pro', 'Pro ', 'free', ''])[1 + id % 4] AS plan, id % 7 AS region,
        'town ' || id AS name, 'a note on topic' || id % 5 || ' from ' || id AS note,
        ARRAY[id % 5 + random(), random(), id % 2 - random()]::float8[] AS embedding
    FROM generate_series(1, {N_ROWS}) AS id
    ORDER BY random();
    UPDATE big SET embedding = '{{0, 0, 0}}' WHERE id % 1001 = 0;
    ALTER TABLE big ADD PRIMARY KEY (id);
    ANALYZE big;
"""

REQUESTS = [
    pytest.param({"features": ["a", "b", "c"], "k": 6, "truth": "kind"}, id="plain"),
    pytest.param({"k": 5, "reduce": 3}, id="chosen"),
    pytest.param({"features": ["a", "c"], "k_range": [4, 6], "read": "direct"}, id="sweep"),
    pytest.param(
        {
            "features": ["a", "b", "c", "kind"],
            "key": "token",
            "k": 5,
            "scale": "robust",
            "missing": "impute",
            "log": ["c"],
            "stability": 1,
        },
        id="prepared",
    ),
    pytest.param(
        {
            "features": ["embedding"],
            "key": "amount",
            "k": 4,
            "distance": "cosine",
            "describe": ["b"],
        },
        id="cosine",
    ),
    pytest.param({"features": ["a", "b", "c"], "k": 4, "algorithm": "mixture"}, id="mixture"),
    pytest.param(
        {"features": ["a", "c", "kind"], "k": 5, "row_weight": "b", "scale": "robust"},
        id="weighted",
    ),
    pytest.param(
        {"features": ["a", "b"], "k": 3, "row_weight": "c", "algorithm": "mixture"},
        id="weighted mixture",
    ),
    pytest.param({"features": ["a", "b", "age"], "k": 4, "size": [17_000, None]}, id="sizes"),
    pytest.param(
        {"features": ["a", "c"], "k": 3, "distance": "haversine", "describe": ["name", "note"]},
        id="places",
    ),
]

_VIEWS = {
    "assignments": "row_key, cluster, distance, silhouette, is_outlier",
    "excluded_rows": "row_key, reason",
    "clusters": "cluster, size, weight, medoid_key, description",
    "centroids": "cluster, feature, value, scaled_value",
    "metrics": "metric, value, sample_size",
    "k_scores": "k, metric, value",
    "iterations": "iteration, wcv, moved",
    "contingency": "cluster, class, count",
    "profiles": "cluster, feature, category, mean, median, effect",
    "keywords": "cluster, term, weight, rank",
    "rules": "cluster, condition, precision, coverage",
    "drift": "kind, segment_id, feature, category, value, psi",
    "run_columns": "column_name, role, treatment, reason",
    "warnings": "code, message",
}


def differences(first, second, rounding=0):
    """For each view in which two runs differ, the first rows that do."""
    found = {}
    for view, columns in _VIEWS.items():
        one, other = (
            f"SELECT {columns} FROM dbcluster.{view} WHERE run_id = {run.id}"
            for run in (first, second)
        )
        unmatched = (
            first.session.execute(f"{a} EXCEPT ALL {b} ORDER BY {columns}").fetchall()
            for a, b in ((one, other), (other, one))
        )
        for pair in zip_longest(*unmatched, fillvalue=()):
            if len(pair[0]) != len(pair[1]) or not all(map(partial(_agree, rounding), *pair)):
                found[view] = pair
                break
    return found


def _agree(rounding, a, b):
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=rounding, abs_tol=rounding)
    return a == b
