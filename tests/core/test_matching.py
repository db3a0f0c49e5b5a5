import numpy as np
import pytest

from dbcluster.core.models.matching import estimate_flows, match_segments, untraceable


def match(flows, old_sizes=None):
    """Clusters by number, and retired segments by minus their id. New ids start at 100."""
    if old_sizes is None:
        old_sizes = {old: sum(n for (o, _), n in flows.items() if o == old) for old, _ in flows}
        old_sizes.pop(None, None)
    clusters = sorted({new for _, new in flows} - {None})
    return {
        each.cluster or -each.segment_id: (each.segment_id, each.event, each.related)
        for each in match_segments(flows, old_sizes, clusters, 100)
    }


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        pytest.param(
            {(7, 2): 95, (7, 1): 5, (8, 1): 90, (8, 2): 10},
            {1: (8, "continued", []), 2: (7, "continued", [])},
            id="renumbered",
        ),
        pytest.param(
            {(7, 1): 55, (7, 2): 45},
            {1: (100, "split", [7]), 2: (101, "split", [7]), -7: (7, "retired", [100, 101])},
            id="even split",
        ),
        pytest.param(
            {(7, 1): 80, (7, 2): 20},
            {1: (7, "continued", []), 2: (100, "split", [7])},
            id="a piece splits off",
        ),
        pytest.param(
            {(7, 1): 55, (8, 1): 45},
            {1: (100, "merged", [7, 8]), -7: (7, "retired", [100]), -8: (8, "retired", [100])},
            id="even merge",
        ),
        pytest.param(
            {(7, 1): 80, (8, 1): 20},
            {1: (7, "merged", [7, 8]), -8: (8, "retired", [7])},
            id="a large segment absorbs a small one",
        ),
        pytest.param(
            {(7, 1): 50, (None, 2): 50, (8, None): 50},
            {1: (7, "continued", []), 2: (100, "new", []), -8: (8, "retired", [])},
            id="from and to noise",
        ),
        pytest.param(
            {(7, 1): 30, (None, 1): 70},
            {1: (100, "new", [7]), -7: (7, "retired", [100])},
            id="swamped by strangers",
        ),
        pytest.param(
            {(7, 1): 50, (7, 2): 50, (8, 1): 50, (8, 2): 50},
            {
                1: (100, "new", [7, 8]),
                2: (101, "new", [7, 8]),
                -7: (7, "retired", [100, 101]),
                -8: (8, "retired", [100, 101]),
            },
            id="cut the other way",
        ),
    ],
)
def test_events(flows, expected):
    assert match(flows) == expected


def test_the_last_few_rows_of_a_segment_do_not_carry_it_on():
    assert match({(7, 1): 3}, {7: 100}) == {1: (100, "new", []), -7: (7, "retired", [])}


@pytest.mark.parametrize("seed", range(5))
def test_an_id_is_kept_only_by_a_majority_both_ways(seed):
    rng, n_kept = np.random.default_rng(seed), 0
    for _ in range(200):
        counts = np.ceil(rng.pareto(0.6, rng.integers(2, 7, 2)))  # row and column 0 are noise
        flows = {(old or None, new or None): n for (old, new), n in np.ndenumerate(counts)}
        found = match(flows)
        ids = [segment_id for segment_id, _, _ in found.values()]
        n_new = sum(id >= 100 for id in ids)
        assert sorted(ids) == [*range(1, len(counts)), *range(100, 100 + n_new)]
        for cluster, (id, _, related) in found.items():
            assert set(related) <= set(ids)
            if cluster > 0 and id < 100:
                n_kept += 1
                assert 2 * counts[id, cluster] > max(counts[id].sum(), counts[:, cluster].sum())
    assert n_kept > 20


def test_shared_rows_speak_for_a_cluster_that_has_enough():
    shared, sizes = {(7, 1): 30, (8, 1): 10, (8, 2): 20}, {1: 100, 2: 100}
    assert untraceable(shared, sizes) == [2]
    flows = estimate_flows(shared, {(8, 2): 9, (None, 2): 1}, sizes, {7: 100, 8: 100})
    assert flows == {(7, 1): 75, (8, 1): 25, (8, 2): 90, (None, 2): 10}


def test_newcomers_beside_a_segment_are_not_it_while_its_rows_are_elsewhere():
    flows = estimate_flows({(7, 1): 100}, {(7, 2): 50}, {1: 100, 2: 900}, {7: 100})
    assert flows == {(7, 1): 100, (None, 2): 900}


def test_with_no_positions_a_tenth_of_the_rows_will_do():
    flows = estimate_flows({(7, 1): 10, (8, 2): 9}, {}, {1: 100, 2: 100}, {7: 100, 8: 100})
    assert flows == {(7, 1): 100, (None, 2): 100}
