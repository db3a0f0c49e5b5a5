"""Scaling, missing values, logs and weights against numpy, and the warnings about columns."""

from functools import partial

import numpy as np
import pytest

from tests.support.cases import blobs

approx = partial(pytest.approx, rel=1e-9, abs=1e-9)

CENTRE_AND_SPREAD = {
    "standard": lambda x: (x.mean(axis=0), x.std(axis=0)),
    "minmax": lambda x: (x.min(axis=0), np.ptp(x, axis=0)),
    "robust": lambda x: (np.median(x, axis=0), np.subtract(*np.percentile(x, [75, 25], axis=0))),
    "none": lambda x: (np.zeros(3), np.ones(3)),
}


@pytest.mark.parametrize("missing", ["skip", "impute"])
@pytest.mark.parametrize("scale", CENTRE_AND_SPREAD)
def test_rows_are_filled_logged_scaled_and_weighted(user, scale, missing):
    points = blobs(80, 3, 3)[0] * (1, 1000, 0.01)
    points[[3, 4], 0], points[[4, 9], 1] = np.nan, np.inf
    user.load("points", points)
    result = user.fit(
        "points", k=3, tol=0, scale=scale, missing=missing, log=["x2"], weights={"x3": 2.5}
    )

    points[np.isinf(points)] = np.nan
    fill = np.nanmedian(points, axis=0)
    if missing == "impute":
        points = np.where(np.isnan(points), fill, points)
    keys = np.flatnonzero(~np.isnan(points).any(axis=1)) + 1
    points = points[keys - 1]
    points[:, 1] = np.sign(points[:, 1]) * np.log1p(np.abs(points[:, 1]))
    centre, spread = CENTRE_AND_SPREAD[scale](points)
    scaled, labels = (points - centre) / spread * (1, 1, 2.5), np.array(result.labels)
    means, scaled_means = (
        np.array([each[labels == n].mean(axis=0) for n in (1, 2, 3)]) for each in (points, scaled)
    )
    means[:, 1] = np.sign(means[:, 1]) * np.expm1(np.abs(means[:, 1]))

    assert result.centres == approx(means)
    assert result.values("centroids", "scaled_value", "cluster, feature") == approx(
        scaled_means.ravel()
    )
    distances = np.linalg.norm(scaled - scaled_means[labels - 1], axis=1)
    assert [row.distance for row in result.assignments] == approx(distances)
    stored = result.view("preparation", "feature")
    assert [(row.log, row.weight) for row in stored] == [(False, 1), (True, 1), (False, 2.5)]
    assert np.array([(row.center, row.spread) for row in stored]) == approx(np.c_[centre, spread])
    assert [row.fill for row in stored] == (approx(fill) if missing == "impute" else [None] * 3)
    assert [row.key_int for row in result.assignments] == keys.tolist()
    excluded = [int(row.row_key) for row in result.view("excluded_rows")]
    assert sorted([*keys, *excluded]) == list(range(1, 81))
    assert (result.run.n_rows, result.run.n_excluded) == (len(keys), len(excluded))
    assert ("imputed_values" if missing == "impute" else "excluded_rows") in result.warnings


def test_a_feature_of_no_weight_takes_no_part_but_has_its_means(user):
    user.load("points", x=[0, 1, 10, 11], y=[0, 1000, 2, 2000], word=list("abaa"))
    result = user.fit("points", features=["x", "y", "word"], k=2, weights={"y": 0, "word": 0})
    assert result.partition == [[1, 2], [3, 4]]
    assert result.values("centroids", "value", "feature, cluster") == approx(
        [0.5, 1, 0.5, 0, 0.5, 10.5, 500, 1001]
    )


def test_a_vector_is_scaled_only_when_asked(user):
    user.execute("CREATE VIEW t (id, v) AS VALUES (1, ARRAY[0, 0]), (2, ARRAY[2, 200])")
    assert user.fit("t", k=1).metrics["tss"] == approx(2 + 20_000)
    assert user.fit("t", k=1, scale="standard").metrics["tss"] == approx(4)


def test_a_category_is_filled_with_the_commonest(user):
    user.load("t", word=["b", "b", "a", None])
    assert user.fit("t", features=["word"], k=2, missing="impute").labels == [1, 1, 2, 1]


def test_gower_weighs_features_and_skips_what_is_missing(user):
    user.load("t", x=[0, 10, None, None], word=["a", "a", "b", None])
    result = user.fit(
        "t",
        features=["x", "word"],
        algorithm="agglomerative",
        distance="gower",
        weights={"word": 3},
        missing="pairwise",
        k=2,
    )
    assert result.heights == approx([1 / 4, 1])
    assert result.values("excluded_rows", "reason", "1") == ["every feature is missing"]


def test_suspect_columns_are_named_in_warnings(user):
    rng = np.random.default_rng(0)
    columns = {
        "fine": rng.normal(size=300),
        "age": rng.integers(18, 80, 300),
        "flag": (rng.random(300) < 0.3) * 1,
        "same": np.full(300, 7),
        "spend": rng.lognormal(0, 2, 300),
        "store_id": rng.integers(1, 9, 300),
        "serial": rng.permutation(300) + 5000,
        "gappy": np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
        "code": rng.choice(["10", "20", "30"], 300),
    }
    user.load("t", **columns)

    def named(**options):
        found = user.fit("t", features=list(columns), k=2, **options).warnings
        found.pop("weak_structure", None)
        return {code: [name for name in columns if f'"{name}"' in found[code]] for code in found}

    always = {
        "constant_feature": ["same"],
        "looks_like_id": ["store_id", "serial"],
        "numeric_text": ["code"],
    }
    assert named(log=[], missing="skip") == always | {
        "heavy_skew": ["spend"],
        "excluded_rows": ["gappy"],
    }
    assert named() == always | {"imputed_values": ["gappy"]}
    assert named(log=["spend"], missing="impute") == always | {"imputed_values": ["gappy"]}


def test_kmedoids_says_when_it_fits_on_a_sample(user):
    user.execute(
        "CREATE VIEW t AS SELECT id, id % 2 * 9 + sin(id) AS x FROM generate_series(1, 20002) id"
    )
    result = user.fit("t", algorithm="kmedoids", k=2)
    assert "sample" in result.warnings["sampled_fit"]
    assert result.values("clusters", "size", "cluster") == [10_001, 10_001]
