"""What a report shows, read from the public views as the caller, in one snapshot.

Every query is bounded: none scans a run's labels or its whole tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Engine, Row, text

from dbcluster.algorithms import ALGORITHMS
from dbcluster.db.schema.installation import require_installed
from dbcluster.errors import InputError

Record = Row[Any]
Records = Sequence[Record]

LISTED_CLUSTERS = 1_000
DRAWN_CLUSTERS = 100
DRAWN_COLUMNS = 24
_LEAVES, _MOST_LEAVES = 50, 120
_KEY_TYPES = {"key_int": "bigint", "key_uuid": "uuid", "key_text": "text"}


@dataclass(frozen=True)
class Results:
    run: Record
    sizes: list[int]  # of every cluster, largest first
    tree: Records  # the last merges and the nodes that they join, in the order of making
    leaf_clusters: dict[int, int]  # for each leaf of `tree`, the cluster of one row under it
    clusters: Records
    features: Records
    warnings: Records
    metrics: Records
    cluster_metrics: Records
    rules: Records
    profiles: Records
    centroids: Records
    projections: Records
    k_scores: Records
    som_units: Records
    contingency: Records
    segments: Records
    transitions: Records
    drift: Records

    def metric(self, name: str) -> float | None:
        return next((each.value for each in self.metrics if each.metric == name), None)


def _largest(limit: int) -> str:
    return f"""
        SELECT cluster FROM dbcluster.clusters WHERE run_id = :id
        ORDER BY size DESC, cluster LIMIT {limit}"""


_LISTED = f"run_id = :id AND cluster IN ({_largest(LISTED_CLUSTERS)})"
_DRAWN = f"run_id = :id AND cluster IN ({_largest(DRAWN_CLUSTERS)})"

_QUERIES = {
    "clusters": f"""
        SELECT cluster, size, share, description, label, segment_id, segment_name
        FROM dbcluster.clusters WHERE run_id = :id
        ORDER BY size DESC, cluster LIMIT {LISTED_CLUSTERS}""",
    "features": """
        SELECT feature, kind, log, count(*) AS width FROM dbcluster.preparation WHERE run_id = :id
        GROUP BY position, feature, kind, log ORDER BY position""",
    "warnings": "SELECT code, message FROM dbcluster.warnings WHERE run_id = :id ORDER BY 1, 2",
    "metrics": """
        SELECT metric, value, sample_size, note FROM dbcluster.metrics WHERE run_id = :id""",
    "cluster_metrics": f"""
        SELECT cluster, metric, value FROM dbcluster.cluster_metrics
        WHERE {_LISTED} AND value IS NOT NULL
          AND metric IN ('silhouette', 'stability', 'purity')""",
    "rules": f"""
        SELECT cluster, condition, precision, coverage FROM dbcluster.rules
        WHERE {_LISTED} AND condition <> 'TRUE'""",
    # `place` ranks the features and categories by their strongest effect in any cluster.
    "profiles": f"""
        WITH cells AS (
            SELECT cluster, feature, category, described, mean, typical, effect,
                max(abs(effect)) OVER (PARTITION BY feature, category) AS strength
            FROM dbcluster.profiles WHERE {_DRAWN}
        ), placed AS (
            SELECT *, dense_rank() OVER (ORDER BY strength DESC, feature, category) AS place
            FROM cells
        ), counted AS (SELECT *, max(place) OVER () AS n_columns FROM placed)
        SELECT * FROM counted WHERE place <= {DRAWN_COLUMNS} ORDER BY place, cluster""",
    # Vectors have no profiles, so their centres stand in.
    "centroids": f"""
        WITH cells AS (
            SELECT cluster, feature, scaled_value - avg(scaled_value) OVER same AS gap,
                max(scaled_value) OVER same - min(scaled_value) OVER same AS strength
            FROM dbcluster.centroids
            WHERE {_DRAWN} AND scaled_value IS NOT NULL AND NOT EXISTS (
                SELECT FROM dbcluster.profiles WHERE run_id = :id AND NOT described)
            WINDOW same AS (PARTITION BY feature)
        ), placed AS (
            SELECT *, dense_rank() OVER (ORDER BY strength DESC, feature) AS place FROM cells
        )
        SELECT * FROM placed WHERE place <= {DRAWN_COLUMNS} ORDER BY place, cluster""",
    "projections": """
        SELECT cluster, x, y, silhouette, x_name, y_name
        FROM dbcluster.projections WHERE run_id = :id ORDER BY row_key""",
    "k_scores": """
        SELECT k, metric, value FROM dbcluster.k_scores
        WHERE run_id = :id AND value IS NOT NULL ORDER BY k""",
    "som_units": """
        SELECT x, y, z, hits, u_height, cluster FROM dbcluster.som_units
        WHERE run_id = :id ORDER BY unit""",
    "contingency": f"""
        WITH classes AS (
            SELECT class, count(*) OVER () AS n_classes FROM dbcluster.contingency
            WHERE run_id = :id GROUP BY class ORDER BY sum(count) DESC, class LIMIT {DRAWN_COLUMNS}
        ), cells AS (
            SELECT cluster, class, count, sum(count) OVER (PARTITION BY cluster)::bigint AS total
            FROM dbcluster.contingency WHERE run_id = :id
        )
        SELECT cluster, class AS name, count AS n_rows, total, n_classes
        FROM cells JOIN classes USING (class) ORDER BY class, cluster""",
    "segments": """
        SELECT segment_id, segment_name, event, related_segments FROM dbcluster.segments
        WHERE run_id = :id ORDER BY segment_id""",
    "transitions": """
        SELECT from_version, from_segment_id, from_segment_name, to_segment_id, count AS n_rows
        FROM dbcluster.transitions WHERE run_id = :id ORDER BY from_segment_id, to_segment_id""",
    "drift": """
        SELECT kind, segment_id, feature, fit_value, value, shift, psi FROM dbcluster.drift
        WHERE run_id = :id AND kind IN ('share', 'feature')
        ORDER BY psi DESC NULLS LAST, feature, segment_id""",
}

_NODES = """
    SELECT node, left_node, right_node, height, size, row_key FROM dbcluster.tree_nodes
    WHERE run_id = :id AND {} ORDER BY node"""

# Taking the smaller child reaches a row within log2(size) steps, however deep the tree is.
_LEAF_CLUSTERS = """
    WITH RECURSIVE descent AS (
        SELECT node AS top, left_node, right_node, row_key FROM dbcluster.tree_nodes
        WHERE run_id = :id AND node = ANY (CAST(:nodes AS integer[]))
        UNION ALL
        SELECT top, child.* FROM descent, LATERAL (
            SELECT n.left_node, n.right_node, n.row_key FROM dbcluster.tree_nodes n
            WHERE run_id = :id AND node = ANY (ARRAY[descent.left_node, descent.right_node])
            ORDER BY size, n.row_key NULLS LAST LIMIT 1
        ) AS child
    )
    SELECT top, cluster FROM descent, LATERAL (
        SELECT cluster FROM dbcluster.assignments
        WHERE run_id = :id AND {column} = CAST(descent.row_key AS {type}) LIMIT 1
    ) AS label
    WHERE descent.row_key IS NOT NULL"""


def read_results(engine: Engine, run_id: int) -> Results:
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        require_installed(connection)
        # Row security inflates the estimates, and compiling would outlast these queries.
        connection.exec_driver_sql("SET LOCAL jit = off")
        run = _finished_run(connection, run_id)
        sizes = "SELECT size FROM dbcluster.clusters WHERE run_id = :id ORDER BY size DESC"
        tree, leaf_clusters = _top_of_tree(connection, run)
        # Statistics promise one row for a new run, and nested loops over its clusters would crawl.
        connection.exec_driver_sql("SET LOCAL enable_nestloop = off")
        return Results(
            run,
            [each.size for each in _read(connection, sizes, run_id)],
            tree,
            leaf_clusters,
            **{name: _read(connection, query, run_id) for name, query in _QUERIES.items()},
        )


def _read(connection: Connection, query: str, run_id: int, **arguments: Any) -> Records:
    return connection.execute(text(query), {"id": run_id} | arguments).all()


def _finished_run(connection: Connection, run_id: int) -> Record:
    query = "SELECT *, options::jsonb AS settings FROM dbcluster.runs WHERE run_id = :id"
    if runs := _read(connection, query, run_id):
        return runs[0]
    for job in _read(connection, "SELECT status, error FROM dbcluster.jobs WHERE id = :id", run_id):
        if job.status in ("queued", "running"):
            raise InputError(
                f"run {run_id} is still {job.status}. Wait for it with dbcluster.wait({run_id}), "
                "then ask again."
            )
        if job.status == "failed":
            raise InputError(f"run {run_id} failed, so it has no results: {job.error}")
        if job.status == "cancelled":
            raise InputError(f"run {run_id} was cancelled, so it has no results. Submit it again.")
    raise InputError(
        f"run {run_id} does not exist, or is not shared with you. See dbcluster.runs for the runs "
        "that you may read; a model's owner can add one with dbcluster.share()."
    )


def _top_of_tree(connection: Connection, run: Record) -> tuple[Records, dict[int, int]]:
    if run.task not in ("fit", "cut") or not ALGORITHMS[run.algorithm].builds_tree:
        return [], {}
    n_leaves = min(run.n_fitted, run.k if _LEAVES < run.k <= _MOST_LEAVES else _LEAVES)
    last_hidden = 2 * run.n_fitted - n_leaves
    merges = _read(connection, _NODES.format("node > :last"), run.run_id, last=last_hidden)
    children = [child for merge in merges for child in (merge.left_node, merge.right_node)]
    nodes = [child for child in children if child <= last_hidden]
    leaves = _NODES.format("node = ANY (CAST(:nodes AS integer[]))")
    clusters = _LEAF_CLUSTERS.format(column=run.key_column, type=_KEY_TYPES[run.key_column])
    return (
        [*_read(connection, leaves, run.run_id, nodes=nodes), *merges],
        {each.top: each.cluster for each in _read(connection, clusters, run.run_id, nodes=nodes)},
    )
