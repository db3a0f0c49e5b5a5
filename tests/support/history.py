"""Replays each version's labels, as an oracle for the views that count them."""

from collections import Counter, defaultdict


def assert_history_matches_labels(session):
    """For every model that the session sees."""

    def counts(query):
        return +Counter({row[:-1]: row[-1] for row in session.execute(query)})

    labels = defaultdict(dict)
    for run_id, key, segment in session.execute(
        "SELECT run_id, row_key, segment_id FROM dbcluster.assignment_history"
    ):
        labels[run_id][key] = segment

    populations, sizes, flows, moves = {}, {}, Counter(), Counter()
    for run in session.rows("SELECT * FROM dbcluster.runs WHERE model IS NOT NULL ORDER BY run_id"):
        before = populations.get((run.model, run.version), {})
        after = populations[run.model, run.version] = before | labels[run.run_id]
        sizes[run.run_id] = Counter(after.values())
        if run.task == "score":
            flows.update((run.run_id, before.get(key), after[key]) for key in after)
            moves.update(
                (run.run_id, key, old, after[key])
                for key, old in before.items()
                if old != after[key]
            )

    assert flows == counts(
        "SELECT run_id, from_segment_id, to_segment_id, count FROM dbcluster.movement"
    )
    assert moves == counts("""
        SELECT run_id, row_key, from_segment_id, to_segment_id, count(*)
        FROM dbcluster.moves GROUP BY 1, 2, 3, 4
    """)
    for scoring in session.rows("SELECT * FROM dbcluster.scorings"):
        assert scoring.n_scored == len(labels[scoring.run_id])
        assert scoring.n_total == sizes[scoring.run_id].total()
        assert scoring.n_moved == sum(move[0] == scoring.run_id for move in moves)
    for point in session.rows("SELECT * FROM dbcluster.segment_history"):
        assert point.size == sizes[point.newest_run][point.segment_id]

    current = counts(
        "SELECT model, segment_id, count(*) FROM dbcluster.current_assignments GROUP BY 1, 2"
    )
    assert current == counts("SELECT model, segment_id, size FROM dbcluster.current_segments")
    assert current == counts("""
        SELECT model, segment_id, size FROM dbcluster.segment_history h
        WHERE as_of = (SELECT max(as_of) FROM dbcluster.segment_history WHERE model = h.model)
    """)
    assert not session.rows("SELECT FROM dbcluster.current_segments WHERE colour IS NULL")
