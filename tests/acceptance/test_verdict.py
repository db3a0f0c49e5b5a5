"""How the plain request sets k, and what it says of the clusters that it found."""

import numpy as np
import pytest

from tests.support.cases import blobs, partition


def customers(n_rows):
    """Two traits behind six columns, with no groups."""
    rng = np.random.default_rng(1)
    traits = rng.normal(size=(n_rows, 2)) * [3, 1.5]
    return traits @ rng.normal(size=(2, 6)) + rng.normal(size=(n_rows, 6))


def test_many_natural_groups_are_found_with_no_option(user):
    rng, classes = np.random.default_rng(0), np.arange(1200) % 30
    points = rng.normal(0, 10, (30, 6))[classes] + rng.normal(size=(1200, 6))
    result = user.fit(user.load("t", points))
    assert result.partition == partition(classes)
    assert result.run.structure == "natural"
    assert result.run.k_reason.startswith("The rows fall into 30 natural groups")
    assert not result.warnings
    chosen = {row.metric: row.value for row in result.view("k_scores") if row.chosen}
    assert chosen["silhouette"] == pytest.approx(result.metrics["silhouette"])
    assert chosen["separation"] == pytest.approx(result.metrics["separation"])


def test_a_continuum_gets_a_useful_cut(user):
    result = user.fit(user.load("t", customers(800)))
    shares = result.values("clusters", "share", "cluster")
    assert 3 <= len(shares) <= 8
    assert 0.01 < min(shares) < max(shares) < 0.8
    assert result.run.structure == "reproducible"
    assert "resampled rows" in result.run.k_reason
    assert not result.warnings


@pytest.mark.parametrize("k", [None, 2])
def test_a_random_flag_beside_noise_is_arbitrary(user, k):
    rng = np.random.default_rng(0)
    table = user.load("t", rng.normal(size=(300, 2)), flag=rng.integers(2, size=300))
    result = user.fit(table, features=["x1", "x2", "flag"], k=k)
    assert result.run.structure == "arbitrary"
    assert "weak_structure" in result.warnings


@pytest.mark.parametrize("kind", ["skewed", "ratings"])
def test_independent_columns_are_arbitrary(user, kind):
    rng = np.random.default_rng(0)
    points = rng.lognormal(size=(600, 4)) if kind == "skewed" else rng.integers(1, 6, (600, 4))
    result = user.fit(user.load("t", points), features=["x1", "x2", "x3", "x4"])
    assert result.run.structure == "arbitrary"
    assert "do not go together" in result.warnings["weak_structure"]


@pytest.mark.parametrize("seed", range(3))
def test_filled_gaps_make_no_natural_groups_of_a_rating_s_levels(user, seed):
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=(2000, 1))
    ratings = 5 + (0.5 * trait + 0.8 * rng.normal(size=(2000, 2))).round().clip(-1, 1)
    ratings[rng.random(ratings.shape) < 0.1] = np.nan
    result = user.fit(user.load("t", ratings, spend=trait[:, 0] + rng.normal(size=2000)))
    assert result.run.structure != "natural"
    assert result.run.k <= 8


def test_bands_of_a_lone_measurement_are_called_so(user):
    rng = np.random.default_rng(0)
    result = user.fit(user.load("t", age=rng.normal(50, 9, 300), flag=rng.integers(2, size=300)))
    assert "a single feature" in result.warnings["weak_structure"]


def test_one_far_row_is_no_natural_group(user):
    points = np.random.default_rng(0).normal(size=(167, 2))
    points[0] = 500
    result = user.cluster(points, k=2)
    assert result.values("clusters", "size", "cluster") == [166, 1]
    assert result.run.structure == "arbitrary"


def test_every_kind_of_run_but_a_scoring_gets_a_verdict(user):
    points, classes = blobs(300, 3, spread=30)
    table, features = user.load("t", points, class_=classes), ["x1", "x2"]
    tree = user.fit(table, features=features, algorithm="agglomerative", k=3, model="m")
    assert (tree.run.structure, tree.run.k_reason) == ("natural", "k was given.")
    assert tree.cut(2).run.structure == "natural"
    assert user.evaluate(table, features=features, labels="class_").run.structure == "natural"
    assert user.fit(table, features=features, algorithm="dbscan").run.structure == "natural"
    assert user.score("m", table).run.structure is None


@pytest.mark.parametrize("rule", ["silhouette", "elbow", "gap"])
def test_k_by_names_one_rule(user, rule):
    rng, classes = np.random.default_rng(0), np.arange(200) % 4
    result = user.cluster(20 * np.eye(4)[classes] + rng.normal(size=(200, 4)), k_by=rule)
    assert result.partition == partition(classes)
    assert rule in result.run.k_reason
    assert {row.k for row in result.view("k_scores")} == set(range(2, 11))


@pytest.mark.parametrize("rule", ["auto", "bic"])
def test_a_mixture_goes_by_bic(user, rule):
    result = user.cluster(blobs(300, 3, spread=30)[0], algorithm="mixture", k_by=rule)
    bics = {row.k: row.value for row in result.view("k_scores") if row.metric == "bic"}
    assert result.run.k == min(bics, key=bics.get) == 3
    assert "BIC" in result.run.k_reason


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"k_by": "bic"}, "mixture"),
        ({"k_by": "gap", "k": 3}, "no effect when k is given"),
        ({"k_by": "gap", "algorithm": "dbscan"}, "k_by"),
        ({"k_by": "knee"}, '"elbow"'),
    ],
)
def test_a_rule_that_cannot_apply_is_refused_at_once(user, request_, words):
    assert words in user.rejection(user.load("t", customers(20)), **request_)
