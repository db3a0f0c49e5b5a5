"""The report of each algorithm and task says what the views say."""

import re

import numpy as np
import pytest
from scipy.cluster import hierarchy

from dbcluster.report.roster import PALETTE
from tests.support.report import report_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

ALWAYS = {"projection", "profiles", "silhouette"}
SIZES = [50, 30, 20]
KINDS = np.repeat(["ash", "birch", "cedar"], SIZES)
POINTS = np.repeat([[0, 0], [20, 0], [0, 30]], SIZES, axis=0) + np.random.default_rng(0).normal(
    size=(100, 2)
)


@pytest.fixture
def trees(ann):
    return ann.load("trees", POINTS, kind=KINDS)


def colours_in(section, tag):
    styles = " ".join(each.attributes.get("style", "") for each in section.all(tag))
    return [colour for colour in re.findall("#[0-9a-f]{6}", styles) if colour in PALETTE]


@pytest.mark.parametrize(
    ("job", "extra"),
    [
        ({}, {"choice"}),
        ({"k": 3, "truth": "kind"}, {"contingency"}),
        ({"algorithm": "kmedoids", "k": 3, "distance": "manhattan"}, set()),
        ({"algorithm": "kmedoids", "k": 3, "distance": "gower", "features": ["x1", "kind"]}, set()),
        ({"algorithm": "agglomerative", "k": 3, "distance": "haversine"}, {"dendrogram"}),
        ({"algorithm": "divisive", "k": 3}, {"dendrogram"}),
        ({"algorithm": "dbscan", "eps": 0.5}, set()),
        ({"algorithm": "som", "k": 3}, {"som"}),
        ({"algorithm": "som", "k": 3, "topology": "hexagonal", "grid": [31, 30]}, {"som"}),
        ({"algorithm": "som", "k": 3, "grid": [4, 3, 2]}, {"som"}),
    ],
    ids=str,
)
def test_each_algorithm_gets_its_pictures_in_the_same_colours(ann, trees, tmp_path, job, extra):
    result = ann.fit(trees, **job)
    page = report_of(result, tmp_path)

    assert page.pictures == ALWAYS | extra
    assert [line[1:3] for line in page["clusters"].lines] == [[f"{n}", f"{n}.0%"] for n in SIZES]
    for line, cluster, rule in zip(
        page["clusters"].lines,
        result.view("clusters", "cluster"),
        result.view("rules", "cluster"),
        strict=True,
    ):
        assert cluster.description in line[0]
        assert rule.condition in line[0]
    dots = colours_in(page["projection"], "use")
    assert [dots.count(colour) for colour in colours_in(page["clusters"], "span")] == SIZES
    assert colours_in(page["silhouette"], "path") == colours_in(page["clusters"], "span")
    assert f"mean {result.metrics['silhouette']:.2f}" in page["silhouette"].labels
    shown = {line[0].split()[-1]: line[1] for line in page["measures"].lines}
    assert shown.keys() == result.metrics.keys()
    assert float(shown["dunn"]) == pytest.approx(result.metrics["dunn"], rel=0.01)
    assert "Other" not in [heading.text for heading in page["measures"].all("th")]


def test_heat_maps_hold_the_medians_and_the_counts(ann, trees, tmp_path):
    page = report_of(
        ann.fit(trees, k=2, truth="kind", algorithm="agglomerative", scale="none"), tmp_path
    )

    medians = [np.median(part, axis=0) for part in (POINTS[:80], POINTS[80:])]
    assert {f"{value:.3g}" for value in np.ravel(medians)} <= set(page["profiles"].labels)
    assert {"ash", "birch", "cedar", "50", "30", "20"} <= set(page["contingency"].labels)
    assert "partly match" in page["summary"].text


def test_a_sampled_tree_and_its_cut_show_the_samples_dendrogram(ann, trees, tmp_path):
    tree = ann.fit(trees, k=3, algorithm="agglomerative", sample=70)
    for result in (tree, tree.cut(2)):
        assert "of 69 merges" in report_of(result, tmp_path)["dendrogram"].text


def test_one_cluster_shows_its_warning(ann, trees, tmp_path):
    result = ann.fit(trees, k=1, algorithm="agglomerative")
    page = report_of(result, tmp_path)

    assert page.pictures == {"projection", "profiles", "dendrogram"}
    assert result.warnings["weak_structure"] in page["warnings"].text
    assert ["Silhouette silhouette", "undefined"] in [line[:2] for line in page["measures"].lines]


def test_noise_is_listed_and_may_be_all_there_is(ann, tmp_path):
    some = report_of(ann.cluster([*POINTS, [90, 90]], algorithm="dbscan", eps=4), tmp_path)
    assert some["clusters"].lines[-1][:3] == ["-1 Noise", "1", "1.0%"]

    page = report_of(ann.cluster(POINTS, algorithm="dbscan", eps=1e-6), tmp_path)
    assert page.pictures == {"projection"}
    assert "found no cluster among 100 rows" in page["summary"].text
    assert "all_noise" in page["warnings"].text


@pytest.mark.parametrize("points", [[[1.0]], np.ones((5, 2)), POINTS * 1e-120])
def test_degenerate_rows_are_drawn(ann, tmp_path, points):
    page = report_of(ann.cluster(points, k=1, algorithm="agglomerative"), tmp_path)
    assert len(colours_in(page["projection"], "use")) == len(points)


def test_labels_made_elsewhere_keep_their_names(ann, trees, tmp_path):
    page = report_of(ann.evaluate(trees, labels="kind"), tmp_path)
    assert page.pictures == ALWAYS
    assert "birch · 2" in page["profiles"].labels

    bare = ann.load("bare", guess=KINDS, kind=KINDS[::-1])
    page = report_of(ann.evaluate(bare, labels="guess", truth="kind"), tmp_path)
    assert page.pictures == {"contingency"}
    assert page["clusters"].lines[0][0].startswith("1 ash")


def test_given_distances_have_no_profiles(ann, trees, tmp_path):
    ann.execute("""
        CREATE TABLE pairs AS SELECT a.id AS a, b.id AS b, abs(a.x1 - b.x1) + abs(a.x2 - b.x2) AS d
        FROM trees a JOIN trees b ON a.id < b.id""")
    result = ann.fit(
        "pairs", features=["a", "b", "d"], distance="precomputed", algorithm="agglomerative", k=3
    )
    assert report_of(result, tmp_path).pictures == {"projection", "silhouette", "dendrogram"}


def test_wide_vectors_show_the_dimensions_that_differ(ann, tmp_path):
    ann.execute("""
        CREATE TABLE embeddings AS
        SELECT id, ARRAY(SELECT sin(id * d) + 9 * (d = 200 + id % 2)::int
                         FROM generate_series(1, 384) d) AS v
        FROM generate_series(1, 60) id""")
    page = report_of(ann.fit("embeddings", k=2, distance="cosine"), tmp_path)

    dimensions = [label for label in page["centres"].labels if label.startswith("v[")]
    assert len(dimensions) == 24
    assert set(dimensions[:2]) == {"v[200]", "v[201]"}
    assert "v (384 dimensions)" in page["summary"].text


@pytest.mark.parametrize("key", ["id", "md5(id::text)::uuid", "'k' || id", "id / 8.0"])
def test_a_truncated_tree_has_its_cut_and_each_branch_its_cluster(ann, trees, tmp_path, key):
    ann.execute(f"CREATE TABLE keyed AS SELECT {key} AS id, x1, x2 FROM trees")
    tree = ann.fit("keyed", algorithm="agglomerative", linkage="single", k=2, scale="none")
    picture = report_of(tree.cut(k=3), tmp_path)["dendrogram"]

    heights = hierarchy.linkage(POINTS, "single")[:, 2]
    assert f"cut at {heights[-3:-1].mean():.3g}" in picture.labels
    leaves = [int(label) for label in picture.labels[:50]]
    assert sum(leaves) == 100
    # A leaf's stem is a path that starts on the floor.
    paths = [(each.attributes["d"].split(), colours_in_style(each)) for each in picture.all("path")]
    starts = [(float(d[1]), float(d[2]), colour) for d, colour in paths if len(d) == 6 and colour]
    floor = max(y for _, y, _ in starts)
    stems = [colour for _, y, colour in sorted(starts) if y == floor]
    rows = [sum(n for n, own in zip(leaves, stems, strict=True) if own == c) for c in PALETTE[:3]]
    assert rows == SIZES


def colours_in_style(element):
    return next((each for each in PALETTE if each in element.attributes.get("style", "")), None)


def test_a_cut_by_height_is_drawn_at_that_height(ann, trees, tmp_path):
    tree = ann.fit(trees, algorithm="agglomerative", k=2, scale="none")
    page = report_of(tree.cut(height=12.5), tmp_path)
    assert "cut at 12.5" in page["dendrogram"].labels
    assert f"Cutting the tree of run {tree.id} at height 12.5" in page["summary"].text


def test_no_level_line_is_drawn_through_an_inversion(ann, tmp_path):
    triangle = [[0, 0], [1, 0], [0.5, 0.9]]
    result = ann.cluster(triangle, algorithm="agglomerative", linkage="centroid", k=2)
    picture = report_of(result, tmp_path)["dendrogram"]
    assert "no level line" in picture.text
    assert "cut at" not in picture.text


def test_many_clusters_stay_within_bounds(ann, tmp_path):
    points = np.random.default_rng(0).normal(size=(1500, 3))
    tree = ann.cluster(points, algorithm="agglomerative", k=100)
    page = report_of(tree, tmp_path)
    numbers = {str(number) for number in range(1, 101)}
    for name in ("sizes", "silhouette", "dendrogram"):
        assert numbers <= set(page[name].labels)
    assert len(page["clusters"].lines) == 100

    page = report_of(tree.cut(k=1200), tmp_path)
    assert len(page["clusters"].lines) == 1000
    assert "100 largest of 1,200" in page["profiles"].text
    assert "The cut into 1,200 lies below" in page["dendrogram"].text
    assert len(page.source) < 2e6


def test_a_reader_sees_a_shared_model_move_and_drift(db, ann, trees, tmp_path):
    ann.fit(trees, k=2, model="woods", scale="none")
    second = ann.fit(trees, k=3, model="woods", scale="none", algorithm="agglomerative")
    ann.execute("CREATE TABLE later AS SELECT id, x1 + 3 AS x1, x2 FROM trees WHERE id <= 80")
    scoring = ann.score("woods", "later")
    ann.execute("SELECT dbcluster.share('woods', %s)", db.reader.role)
    ann.execute("SELECT dbcluster.forget('woods', '1')")

    page = report_of(second, tmp_path, db.reader)
    assert page.pictures == ALWAYS | {"transitions", "dendrogram"}
    counts = second.values("transitions", "count", "count")
    assert {str(count) for count in counts} <= set(page["transitions"].labels)
    assert "split from 1" in page["clusters"].text

    page = report_of(scoring, tmp_path, db.reader)
    assert page.pictures == ALWAYS | {"transitions", "share-drift", "feature-drift"}
    assert {"50.0% → 62.5%", "20.0% → 0.0%"} <= set(page["share-drift"].labels)
    assert re.search("Since the fit, .*x1.* changed markedly", page["summary"].text)


def test_a_scoring_may_be_all_noise(ann, trees, tmp_path):
    ann.fit(trees, algorithm="dbscan", eps=0.5, model="woods")
    ann.execute("CREATE TABLE far AS SELECT id, x1 + 500 AS x1, x2 FROM trees")
    page = report_of(ann.score("woods", "far"), tmp_path)

    assert [line[1] for line in page["clusters"].lines] == ["0", "0", "0", "100"]
    assert {"to noise", "50", "30", "20"} <= set(page["transitions"].labels)


def test_profiles_show_dates_shares_and_close_values(ann, tmp_path):
    ann.execute("""
        CREATE TABLE visits AS
        SELECT id, date '2024-01-01' + id % 2 AS day, 51.501 + id % 2 * 0.02 AS lat,
            timestamp '2020-05-05 10:00' + id % 2 * interval '1 day' AS seen, id % 4 = 1 AS paid,
            NULL::float8 AS blank
        FROM generate_series(1, 20) id""")
    result = ann.fit("visits", k=2, features=["day", "lat", "seen"], describe=["paid", "blank"])
    labels = set(report_of(result, tmp_path)["profiles"].labels)
    assert {"2024-01-02", "2020-05-06", "51.501", "51.521", "paid*", "50%", "0%"} <= labels
