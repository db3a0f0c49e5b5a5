"""A result depends on the rows and the request alone."""

import numpy as np
import pytest

from dbcluster.runtime import threads
from tests.support.cases import ALGORITHMS, asking, blobs

VIEWS = [
    "assignments", "excluded_rows", "clusters", "centroids", "metrics", "iterations", "merges",
    "som_units", "profiles", "rules", "exemplars", "warnings",
]  # fmt: skip


def fingerprints(result):
    query = """
        SELECT md5(string_agg(line, '' ORDER BY line))
        FROM dbcluster.{} v, CAST(to_jsonb(v) - 'run_id' AS text) AS line WHERE run_id = %s
    """
    return {view: result.session.value(query.format(view), result.id) for view in VIEWS}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_threads_row_order_and_the_way_of_reading_change_nothing(shared_db, algorithm, monkeypatch):
    owner, n_rows = shared_db.owner, 20_500 if algorithm == "kmeans" else 1_200
    points = blobs(n_rows, 5, 3, spread=2)[0].round(1)  # with many ties
    points[::97, 1] = np.nan
    found = []
    for n_threads, read in [(1, "snapshot"), (3, "direct")]:
        order = np.random.default_rng(n_threads).permutation(n_rows)
        owner.load("points", points[order], id=order)
        monkeypatch.setattr(threads, "_count", n_threads)
        found.append(fingerprints(owner.fit("points", read=read, **asking(algorithm, 6, 0.2))))
    assert found[0] == found[1]


def test_the_seed_steers_a_random_start(user):
    user.load("points", np.random.default_rng(0).random((200, 2)))
    first, other, again = (user.fit("points", k=9, init="random", seed=s).labels for s in (1, 2, 1))
    assert first == again != other
