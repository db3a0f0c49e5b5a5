"""The report of each algorithm and task says what the views say."""

import re

import numpy as np
import pytest
from scipy.cluster import hierarchy

from dbcluster.report.roster import GREY
from dbcluster.report.rules import in_words
from tests.support.report import report_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

ALWAYS = {"projection", "silhouette"}
SIZES = [50, 30, 20]
KINDS = np.repeat(["ash", "birch", "cedar"], SIZES)
POINTS = np.repeat([[0, 0], [20, 0], [0, 30]], SIZES, axis=0) + np.random.default_rng(0).normal(
    size=(100, 2)
)


@pytest.fixture
def trees(ann):
    return ann.load("trees", POINTS, kind=KINDS)


def colours_in(part, tag, palette):
    styles = " ".join(each.attributes.get("style", "") for each in part.all(tag))
    return [colour for colour in re.findall("#[0-9a-f]{6}", styles) if colour in palette]


def colours_of(result):
    return result.values("clusters", "colour", "size DESC, cluster")


def sizes_in(page):
    return [int(card.all("small")[0].text.split()[0]) for card in page.cards]


@pytest.mark.parametrize(
    ("job", "extra"),
    [
        ({}, {"choice"}),
        ({"k": 3, "truth": "kind"}, set()),
        ({"algorithm": "kmedoids", "k": 3, "distance": "manhattan"}, set()),
        ({"algorithm": "kmedoids", "k": 3, "distance": "gower", "features": ["x1", "kind"]}, set()),
        ({"algorithm": "agglomerative", "k": 3, "distance": "manhattan"}, {"dendrogram"}),
        ({"algorithm": "divisive", "k": 3}, {"dendrogram"}),
        ({"algorithm": "dbscan", "eps": 0.5}, set()),
        ({"algorithm": "mixture", "k": 3}, set()),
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
    assert sizes_in(page) == SIZES
    for card, cluster in zip(page.cards, result.view("clusters", "cluster"), strict=True):
        assert cluster.description in card.text
    rules = result.view("rules", "cluster")
    assert [line[0].split(maxsplit=3)[3] for line in page["rules"].lines] == [
        in_words(each.condition) for each in rules
    ]
    colours = colours_of(result)
    assert colours_in(page["clusters"], "article", colours) == colours
    dots = colours_in(page["projection"].wide, "use", colours)
    assert [dots.count(colour) for colour in colours] == SIZES
    assert colours_in(page["projection"].of_class("legend")[0], "span", colours) == colours
    assert colours_in(page["silhouette"].wide, "path", colours) == colours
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
    assert page["profiles"].grid["x2"] == [f"{each[1]:.3g}" for each in medians]
    assert page["contingency"].grid == {"ash": ["50", ""], "birch": ["30", ""], "cedar": ["", "20"]}
    assert "partly match" in page["verdict"].text


def test_a_sampled_tree_and_its_cut_show_the_samples_dendrogram(ann, trees, tmp_path):
    tree = ann.fit(trees, k=3, algorithm="agglomerative", sample=70)
    for result in (tree, tree.cut(2)):
        assert "of 69 merges" in report_of(result, tmp_path)["dendrogram"].text


def test_one_cluster_shows_its_warning(ann, trees, tmp_path):
    result = ann.fit(trees, k=1, algorithm="agglomerative")
    page = report_of(result, tmp_path)

    assert page.pictures == {"projection", "dendrogram"}
    assert result.warnings["weak_structure"] in page["warnings"].text
    assert ["Silhouette silhouette", "undefined"] in [line[:2] for line in page["measures"].lines]


def test_noise_is_listed_and_may_be_all_there_is(ann, tmp_path):
    some = report_of(ann.cluster([*POINTS, [90, 90]], algorithm="dbscan", eps=4), tmp_path)
    assert some.cards[-1].text.startswith("-1 Noise 1 row")
    assert "1 row (1%) as noise" in some["verdict"].text

    page = report_of(ann.cluster(POINTS, algorithm="dbscan", eps=1e-6), tmp_path)
    assert page.pictures == {"projection"}
    assert "found no cluster among 100 rows" in page["summary"].text
    assert "all_noise" in page["warnings"].text


@pytest.mark.parametrize("points", [[[1.0]], np.ones((5, 2)), POINTS * 1e-120])
def test_degenerate_rows_are_drawn(ann, tmp_path, points):
    result = ann.cluster(points, k=1, algorithm="agglomerative")
    dots = colours_in(report_of(result, tmp_path)["projection"].wide, "use", colours_of(result))
    assert len(dots) == len(points)


def test_labels_made_elsewhere_keep_their_names(ann, trees, tmp_path):
    page = report_of(ann.evaluate(trees, labels="kind"), tmp_path)
    assert page.pictures == ALWAYS
    assert "2 birch" in page["profiles"].text

    bare = ann.load("bare", guess=KINDS, kind=KINDS[::-1])
    page = report_of(ann.evaluate(bare, labels="guess", truth="kind"), tmp_path)
    assert "contingency" in page.sections
    assert page.cards[0].text.startswith("1 ash")


def test_given_distances_have_no_profiles(ann, trees, tmp_path):
    ann.execute("""
        CREATE TABLE pairs AS SELECT a.id AS a, b.id AS b, abs(a.x1 - b.x1) + abs(a.x2 - b.x2) AS d
        FROM trees a JOIN trees b ON a.id < b.id""")
    result = ann.fit(
        "pairs", features=["a", "b", "d"], distance="precomputed", algorithm="agglomerative", k=3
    )
    assert report_of(result, tmp_path).pictures == {"projection", "silhouette", "dendrogram"}


def test_embeddings_show_keywords_and_only_short_vectors_their_dimensions(ann, tmp_path):
    ann.execute("""
        CREATE TABLE embeddings AS
        SELECT id, ARRAY(SELECT sin(id * d) + 9 * (d = 200 + id % 2)::int
                         FROM generate_series(1, 384) d) AS v,
            ARRAY[10 * (id % 2), 7] AS pair,
            format('my %s is late again, order %s', (ARRAY['parcel', 'refund'])[1 + id % 2], id)
                AS body
        FROM generate_series(1, 60) id""")
    page = report_of(ann.fit("embeddings", k=2, features=["v"], describe=["body"]), tmp_path)
    assert "v (384 dimensions)" in page["summary"].text
    assert "v[" not in page.root.text
    first = [card.of_class("keywords")[0].text for card in page.cards]
    assert sorted("parcel" in text for text in first) == [False, True]

    page = report_of(ann.fit("embeddings", k=2, features=["v"], describe=[]), tmp_path)
    assert "v[" not in page.root.text
    assert "For keywords, run it again" in page["clusters"].text

    page = report_of(
        ann.fit("embeddings", k=2, features=["pair"], describe=[], distance="euclidean"), tmp_path
    )
    assert sorted(page["centres"].grid["pair[1]"]) == ["0", "10"]


@pytest.mark.parametrize("key", ["id", "md5(id::text)::uuid", "'k' || id", "id / 8.0"])
def test_a_truncated_tree_has_its_cut_and_each_branch_its_cluster(ann, trees, tmp_path, key):
    ann.execute(f"CREATE TABLE keyed AS SELECT {key} AS id, x1, x2 FROM trees")
    tree = ann.fit("keyed", algorithm="agglomerative", linkage="single", k=2, scale="none")
    cut = tree.cut(k=3)
    picture, colours = report_of(cut, tmp_path)["dendrogram"], colours_of(cut)

    heights = hierarchy.linkage(POINTS, "single")[:, 2]
    assert f"cut at {heights[-3:-1].mean():.3g}" in picture.labels
    leaves = [int(label) for label in picture.labels[:50]]
    assert sum(leaves) == 100
    # A leaf's stem is a path that starts on the floor.
    paths = [
        (each.attributes["d"].split(), colour_in_style(each, colours))
        for each in picture.wide.all("path")
    ]
    starts = [(float(d[1]), float(d[2]), colour) for d, colour in paths if len(d) == 6 and colour]
    floor = max(y for _, y, _ in starts)
    stems = [colour for _, y, colour in sorted(starts) if y == floor]
    rows = [sum(n for n, own in zip(leaves, stems, strict=True) if own == c) for c in colours]
    assert rows == SIZES


def colour_in_style(element, colours):
    return next((each for each in colours if each in element.attributes.get("style", "")), None)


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
        assert len(numbers & set(page[name].labels)) >= 45  # as many as fit
    assert (len(page.cards), len(page["smaller"].lines)) == (12, 88)

    page = report_of(tree.cut(k=1200), tmp_path)
    assert len(page.cards) + len(page["smaller"].lines) == 1000
    assert "100 largest of 1,200" in page["profiles"].text
    assert "The cut into 1,200 lies below" in page["dendrogram"].text
    assert len(page.source) < 3e6


def test_a_reader_sees_a_shared_model_move_and_drift(db, ann, trees, tmp_path):
    ann.fit(trees, k=2, model="woods", scale="none")
    second = ann.fit(trees, k=3, model="woods", scale="none", algorithm="agglomerative")
    ann.execute("CREATE TABLE later AS SELECT id, x1 + 3 AS x1, x2 FROM trees WHERE id <= 80")
    scoring = ann.score("woods", "later")
    ann.execute("SELECT dbcluster.share('woods', %s)", db.reader.role)
    ann.execute("SELECT dbcluster.forget('woods', '1')")

    page = report_of(second, tmp_path, db.reader)
    assert "Segment 1 had 80 rows 50 to Segment 3 30 to Segment 4" in page["movement"].text
    assert "Split from Segment 1" in page["clusters"].text

    page = report_of(scoring, tmp_path, db.reader)
    lines = page["drift"].lines
    assert ["3 Segment 3", "50.0%", "62.5%"] in lines
    assert ["2 Segment 2", "20.0%", "0.0%"] in lines
    [means] = [line[1:] for line in lines if line[0].startswith("x1 changed markedly")]
    expected = POINTS[:, 0].mean(), POINTS[:80, 0].mean() + 3
    assert [float(each) for each in means] == pytest.approx(expected, rel=1e-3)
    assert re.search("Since the fit, .*x1.* changed markedly", page["summary"].text)
    assert "distance to centre" not in page.root.text
    assert "from the middle of their segment" in page["drift"].text


def test_a_scoring_may_be_empty(ann, trees, tmp_path):
    ann.fit(trees, k=20, model="woods")
    ann.execute("CREATE TABLE nothing AS SELECT * FROM trees LIMIT 0")
    page = report_of(ann.score("woods", "nothing"), tmp_path)
    assert "placed 0 rows" in page["summary"].text
    assert not page.sections.keys() & {"movement", "drift"}


def test_a_scoring_may_be_all_noise(ann, trees, tmp_path):
    ann.fit(trees, algorithm="dbscan", eps=0.5, model="woods")
    ann.execute("CREATE TABLE far AS SELECT id, x1 + 500 AS x1, x2 FROM trees")
    scoring = ann.score("woods", "far")
    page = report_of(scoring, tmp_path)

    assert sizes_in(page) == [0, 0, 0, 100]
    assert all(f"had {size} rows {size} to Noise" in page["movement"].text for size in SIZES)
    assert set(colours_in(page["projection"], "use", [GREY, *colours_of(scoring)])) == {GREY}


def test_profiles_show_dates_shares_and_close_values(ann, tmp_path):
    ann.execute("""
        CREATE TABLE visits AS
        SELECT id, date '2024-01-01' + id % 2 AS day, 51.501 + id % 2 * 0.02 AS lat,
            timestamp '2020-05-05 10:00' + id % 2 * interval '1 day' AS seen, id % 4 = 1 AS paid,
            NULL::float8 AS blank
        FROM generate_series(1, 20) id""")
    result = ann.fit("visits", k=2, features=["day", "lat", "seen"], describe=["paid", "blank"])
    grid = report_of(result, tmp_path)["profiles"].grid
    assert {name: sorted(cells) for name, cells in grid.items() if any(cells)} == {
        "day": ["2024-01-01", "2024-01-02"],
        "seen": ["2020-05-05", "2020-05-06"],
        "lat": ["51.501", "51.521"],
        "paid*": ["0%", "50%"],
    }
