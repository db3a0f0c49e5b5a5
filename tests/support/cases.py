"""Small inputs, and ways to compare results, that the acceptance tests share."""

import numpy as np

from dbcluster import algorithms

ALGORITHMS = list(algorithms.ALGORITHMS)
TWO_GROUPS = [0, 1, 2, 10, 11, 12]
HALVES = [[1, 2, 3], [4, 5, 6]]


def blobs(n_rows, k, width=2, seed=0, spread=6):
    """Points with unit noise, and the blob of each."""
    rng = np.random.default_rng(seed)
    classes = np.arange(n_rows) % k
    return rng.normal(0, spread, (k, width))[classes] + rng.normal(size=(n_rows, width)), classes


def asking(algorithm, k, eps):
    """A request for k clusters, which DBSCAN must find by its radius."""
    size = {"eps": eps, "min_points": 2} if algorithm == "dbscan" else {"k": k}
    return {"algorithm": algorithm} | size


def partition(labels):
    """Each label's rows, counted from 1, in the form of `Result.partition`."""
    labels = np.asarray(labels)
    return sorted((np.flatnonzero(labels == label) + 1).tolist() for label in np.unique(labels))


def load_pairs(session, listed):
    """A table of pairs from text such as "AB 1, AC 5"."""
    names, distances = zip(*(item.split() for item in listed.split(", ")), strict=True)
    first, second = zip(*names, strict=True)
    session.load("pairs", a=first, b=second, d=list(map(float, distances)))
    return {"source": "pairs", "features": ["a", "b", "d"], "distance": "precomputed"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def assert_rules_hold(result, table):
    """Each rule's figures are what a plain count on the source gives."""
    rules = result.view("rules", "cluster")
    assert len(rules) == result.run.k
    for rule in rules:
        own = f"FROM dbcluster.assignments WHERE run_id = {result.id} AND cluster = {rule.cluster}"
        [(matched, hits, size)] = result.session.execute(f"""
            SELECT count(*), count(*) FILTER (WHERE id::text IN (SELECT row_key {own})),
                (SELECT count(*) {own})
            FROM {table} WHERE {rule.condition}
        """)
        assert (rule.precision, rule.coverage) == (hits / matched, hits / size), rule.condition
    return rules
