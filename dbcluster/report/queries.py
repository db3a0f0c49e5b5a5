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
CARDS = 12
DRAWN_COLUMNS = 24
_MOST_AMOUNTS = 3
_LEAVES, _MOST_LEAVES = 50, 120
_KEY_TYPES = {"key_int": "bigint", "key_uuid": "uuid", "key_text": "text"}


@dataclass(frozen=True)
class Results:
    run: Record
    tree: Records  # the last merges and the nodes that they join, in the order of making
    leaf_clusters: dict[int, int]  # for each leaf of `tree`, the cluster of one row under it
    amounts: list[str]  # the columns that a cluster's worth is told in
    totals: Records  # each cluster's share of them
    sizes: Records  # of every cluster, largest first
    clusters: Records
    groups: Records
    features: Records
    columns: Records
    warnings: Records
    metrics: Records
    cluster_metrics: Records
    certainties: Records
    rules: Records
    traits: Records  # each cluster's own strongest profile rows
    profiles: Records  # the columns that differ most between clusters
    keywords: Records
    exemplars: Records
    centroids: Records
    projections: Records
    k_scores: Records
    candidates: Records
    som_units: Records
    contingency: Records
    segments: Records
    moves: Records
    drift: Records

    def metric(self, name: str) -> float | None:
        return next((each.value for each in self.metrics if each.metric == name), None)


def _largest(limit: int) -> str:
    return f"""
        SELECT cluster FROM dbcluster.clusters WHERE run_id = :id
        ORDER BY size DESC, cluster LIMIT {limit}"""


_LISTED = f"run_id = :id AND cluster IN ({_largest(LISTED_CLUSTERS)})"
_DRAWN = f"run_id = :id AND cluster IN ({_largest(DRAWN_CLUSTERS)})"
_CARDS = f"run_id = :id AND cluster IN ({_largest(CARDS)})"

# A scoring takes its verdict from its version's fit. Movement counts from `compared_at`.
_RUN = """
    SELECT r.*, r.options::jsonb AS settings, coalesce(r.structure, fit.structure) AS verdict,
        s.fitted_at, s.n_total, s.is_partial,
        coalesce(s.previous_at, (
            SELECT max(finished_at) FROM dbcluster.runs
            WHERE model = r.model AND finished_at < r.finished_at AND version = (
                SELECT min(from_version) FROM dbcluster.transitions WHERE run_id = :id)
        )) AS compared_at,
        (SELECT count(*) FROM dbcluster.groups WHERE run_id = :id AND k > 0) AS n_groups
    FROM dbcluster.runs r
    LEFT JOIN dbcluster.runs fit ON fit.run_id = r.base_run AND r.task = 'score'
    LEFT JOIN (SELECT * FROM dbcluster.scorings WHERE run_id = :id) s ON true
    WHERE r.run_id = :id"""

_AMOUNTS = f"""
    SELECT column_name FROM dbcluster.run_columns
    WHERE run_id = :id AND amount_rank <= {_MOST_AMOUNTS} ORDER BY amount_rank"""

# The weights' column is an amount too.
_TOTALS = f"""
    SELECT cluster, feature, share_of_total FROM dbcluster.profiles
    WHERE {_LISTED} AND feature = ANY (CAST(:features AS text[])) AND share_of_total IS NOT NULL
    UNION ALL
    SELECT cluster, CAST(:weight AS text), coalesce(share, 0) FROM (
        SELECT run_id, cluster, weight / nullif(sum(weight) OVER (PARTITION BY group_value), 0)
        FROM dbcluster.clusters WHERE run_id = :id AND CAST(:weight AS text) IS NOT NULL
    ) AS weights (run_id, cluster, share) WHERE {_LISTED}"""

_GROUPS = """
    SELECT group_value, k, n_rows, n_excluded, structure, reason, count(*) OVER () AS n_listed
    FROM dbcluster.groups WHERE run_id = :id ORDER BY n_rows DESC, group_value"""

_QUERIES = {
    "sizes": """
        SELECT cluster, size, colour FROM dbcluster.clusters WHERE run_id = :id
        ORDER BY size DESC, cluster""",
    "clusters": f"""
        SELECT cluster, size, coalesce(share_of_group, share) AS share, description, label,
            segment_id, segment_name, colour, group_value
        FROM dbcluster.clusters WHERE run_id = :id
        ORDER BY size DESC, cluster LIMIT {LISTED_CLUSTERS}""",
    "groups": f"{_GROUPS} LIMIT {LISTED_CLUSTERS}",
    "features": """
        SELECT feature, kind, bool_or(log) AS log, coalesce(max(element), 1) AS width
        FROM dbcluster.preparation WHERE run_id = :id
        GROUP BY feature, kind ORDER BY min(position), feature""",
    "columns": """
        SELECT column_name, role, treatment, reason FROM dbcluster.run_columns
        WHERE run_id = :id ORDER BY position""",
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
    "traits": f"""
        SELECT cluster, feature, category, mean, overall_mean, typical,
            coalesce(effect, 0) AS effect
        FROM dbcluster.profiles WHERE {_CARDS} AND rank <= {DRAWN_COLUMNS} AND mean IS NOT NULL
        ORDER BY cluster, rank""",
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
    "keywords": f"""
        SELECT cluster, term, share FROM dbcluster.keywords WHERE {_CARDS}
        ORDER BY cluster, rank""",
    "exemplars": f"""
        SELECT cluster, kind, row_key FROM dbcluster.exemplars
        WHERE {_CARDS} AND kind IN ('namesake', 'typical') AND row_key IS NOT NULL
        ORDER BY cluster, kind, rank""",
    # Vectors have no profiles. The centres of a short one stand in; an embedding's mean nothing.
    "centroids": f"""
        SELECT cluster, feature, value, scaled_value FROM dbcluster.centroids
        WHERE {_DRAWN} AND value IS NOT NULL AND scaled_value IS NOT NULL
          AND (SELECT count(*) FROM dbcluster.preparation WHERE run_id = :id) <= {DRAWN_COLUMNS}
          AND NOT EXISTS (SELECT FROM dbcluster.keywords WHERE run_id = :id)
          AND NOT EXISTS (SELECT FROM dbcluster.profiles WHERE run_id = :id AND NOT described)
        ORDER BY length(feature), feature""",
    # Each group has axes of its own, so only the largest is drawn. Their curves, methods and maps
    # are left to the views.
    "projections": f"""
        SELECT cluster, x, y, silhouette, x_name, y_name FROM dbcluster.projections
        WHERE run_id = :id AND group_value IS NOT DISTINCT FROM (
            SELECT group_value FROM ({_GROUPS} LIMIT 1) AS largest)
        ORDER BY row_key""",
    "k_scores": """
        SELECT k, metric, value FROM dbcluster.k_scores
        WHERE run_id = :id AND group_value IS NULL AND value IS NOT NULL ORDER BY k""",
    "candidates": """
        SELECT algorithm, k, score, chosen FROM dbcluster.candidates
        WHERE run_id = :id AND group_value IS NULL
        ORDER BY chosen DESC, score DESC NULLS LAST, algorithm""",
    "som_units": """
        SELECT x, y, z, hits, u_height, cluster FROM dbcluster.som_units
        WHERE run_id = :id AND group_value IS NULL ORDER BY unit""",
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
    "drift": """
        SELECT kind, segment_id, feature, fit_value, value, fit_text, value_text, psi
        FROM dbcluster.drift WHERE run_id = :id AND kind IN ('share', 'feature')
        ORDER BY psi DESC NULLS LAST, feature, segment_id""",
}

# A scoring's `n_total` also counts the rows that it lacks, which keep their segment.
_MOVES_OF_SCORING = """
    SELECT version AS from_version, from_segment_id, from_segment_name, to_segment_id,
        to_segment_name, n_scored AS n_rows, count AS n_total
    FROM dbcluster.movement WHERE run_id = :id ORDER BY from_segment_id, to_segment_id"""
_MOVES_OF_FIT = """
    SELECT from_version, from_segment_id, from_segment_name, to_segment_id, to_segment_name,
        count AS n_rows
    FROM dbcluster.transitions WHERE run_id = :id ORDER BY from_segment_id, to_segment_id"""

_CERTAINTIES = """
    SELECT cluster, avg(probability) AS probability FROM dbcluster.projections p, LATERAL (
        SELECT probability FROM dbcluster.assignments
        WHERE run_id = :id AND {column} = CAST(p.row_key AS {type}) LIMIT 1
    ) AS label
    WHERE run_id = :id AND probability IS NOT NULL GROUP BY cluster"""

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
        tree, leaf_clusters = _top_of_tree(connection, run)
        certainties = _certainties(connection, run)
        # Statistics promise one row for a new run, and nested loops over its clusters would crawl.
        connection.exec_driver_sql("SET LOCAL enable_nestloop = off")
        found = {name: _read(connection, query, run_id) for name, query in _QUERIES.items()}
        weight = run.settings.get("row_weight")
        amounts = [each.column_name for each in _read(connection, _AMOUNTS, run_id)]
        moves = _MOVES_OF_SCORING if run.task == "score" else _MOVES_OF_FIT
        return Results(
            run,
            tree,
            leaf_clusters,
            [weight, *amounts] if weight else amounts,
            totals=_read(connection, _TOTALS, run_id, features=amounts, weight=weight),
            certainties=certainties,
            moves=_read(connection, moves, run_id),
            **found,
        )


def _read(connection: Connection, query: str, run_id: int, **arguments: Any) -> Records:
    return connection.execute(text(query), {"id": run_id} | arguments).all()


def _finished_run(connection: Connection, run_id: int) -> Record:
    if runs := _read(connection, _RUN, run_id):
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


def _by_key(query: str, run: Record) -> str:
    return query.format(column=run.key_column, type=_KEY_TYPES[run.key_column])


def _certainties(connection: Connection, run: Record) -> Records:
    """Each cluster's mean probability among the sampled rows, where a model gives such."""
    traits = ALGORITHMS.get(run.algorithm)
    if run.group_by or not (traits and traits.has_likelihood):
        return []
    return _read(connection, _by_key(_CERTAINTIES, run), run.run_id)


def _top_of_tree(connection: Connection, run: Record) -> tuple[Records, dict[int, int]]:
    if run.task not in ("fit", "cut") or run.group_by or not ALGORITHMS[run.algorithm].builds_tree:
        return [], {}
    n_leaves = min(run.n_fitted, run.k if _LEAVES < run.k <= _MOST_LEAVES else _LEAVES)
    last_hidden = 2 * run.n_fitted - n_leaves
    merges = _read(connection, _NODES.format("node > :last"), run.run_id, last=last_hidden)
    children = [child for merge in merges for child in (merge.left_node, merge.right_node)]
    nodes = [child for child in children if child <= last_hidden]
    leaves = _NODES.format("node = ANY (CAST(:nodes AS integer[]))")
    clusters = _by_key(_LEAF_CLUSTERS, run)
    return (
        [*_read(connection, leaves, run.run_id, nodes=nodes), *merges],
        {each.top: each.cluster for each in _read(connection, clusters, run.run_id, nodes=nodes)},
    )
