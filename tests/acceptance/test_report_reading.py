"""What a manager reads: who the segments are, their worth, the verdict, and what changed."""

import re
from datetime import UTC

import numpy as np
import pytest

from dbcluster.core.explain.amounts import choose_amounts
from dbcluster.report.rules import in_words
from dbcluster.report.wording import quantity
from tests.support.report import report_of

SHOPS = """
    CREATE TABLE shops AS
    SELECT 'Shop ' || i AS name, (CASE WHEN i <= 20 THEN 6e6 ELSE 1e6 END + i)::float8 AS revenue,
        CASE WHEN i <= 20 THEN 1970 ELSE 2010 END + i % 7 AS year_opened,
        CASE WHEN i <= 20 THEN 50 ELSE 30 END + i % 5 AS manager_age,
        (i <= 5)::int AS has_cafe, 'x' AS chain
    FROM generate_series(1, 100) i"""


def test_it_opens_with_who_they_are_and_what_they_are_worth(ann, tmp_path):
    ann.execute(SHOPS)
    features = ["revenue", "year_opened", "manager_age"]
    result = ann.fit("shops", key="name", k=2, features=features, describe=["has_cafe"])
    page = report_of(result, tmp_path)

    order = ["summary", "clusters", "verdict", "columns", "choice", "profiles", "measures"]
    assert [name for name in page.sections if name in order] == order
    assert "Cluster 2 has 20% of the rows and 60% of all revenue." in page["summary"].text
    card = page.cards[1]
    assert card.of_class("shares")[0].facts == {"rows": "20%", "revenue": "60%"}
    assert card.of_class("traits")[0].facts == {
        "revenue": "6M",
        "year_opened": "1973",
        "manager_age": "52",
        "has_cafe": "25% vs 5%",
    }
    examples = [each.text for each in card.of_class("examples")[0].all("bdi")]
    assert len(examples) == 5
    assert set(examples) <= {f"Shop {i}" for i in range(1, 21)}
    assert page["profiles"].grid["has_cafe*"] == ["0%", "25%"]
    assert page["profiles"].grid["revenue"] == ["1M", "6M"]
    uses = page["columns"].facts
    assert all(name in uses["Clustered on"] for name in features)
    assert uses["Left out"].startswith("chain")
    assert "The number was given." in page["choice"].text


def test_the_weights_are_the_first_amount(ann, tmp_path):
    ann.execute(SHOPS)
    result = ann.fit("shops", key="name", k=2, features=["manager_age"], row_weight="revenue")
    page = report_of(result, tmp_path)
    assert "Rows count by their revenue." in page["summary"].text
    assert page.cards[1].of_class("shares")[0].facts == {"rows": "20%", "revenue": "60%"}


@pytest.mark.parametrize("algorithm", ["kmeans", "agglomerative", "som", "auto"])
def test_a_grouped_run_tells_each_cluster_within_its_group(ann, tmp_path, algorithm):
    x = np.arange(161) % 4 // 3 * 50 + np.arange(161) % 7 / 7
    ann.load("t", spend=x + 1, store=["<Leeds>"] * 120 + ["York"] * 40 + ["Hull"])
    ann.fit("t", group_by="store", algorithm=algorithm, k=2, model="m")
    for result in (ann.fit("t", model="m"), ann.score("m", "t")):
        page = report_of(result, tmp_path)
        assert "Share of store <Leeds>" in page.cards[0].text
        shares = [card.of_class("shares")[0].facts["rows"] for card in page.cards]
        assert sorted(shares) == ["25%", "25%", "75%", "75%"]
        assert [line[1:] for line in page["groups"].lines] == [["120", "2"], ["40", "2"], ["1", ""]]
        assert page["groups"].lines[-1][0].startswith("Hull Left out")
        assert page.pictures == {"projection"}
        assert len(page["projection"].of_class("legend")[0].all("li")) == 2


def test_rows_with_no_key_are_no_examples(ann, tmp_path):
    ann.execute("CREATE TABLE t AS SELECT i % 2 * 9 + i % 3 AS x FROM generate_series(1, 30) i")
    assert "Examples" not in report_of(ann.fit("t", k=2), tmp_path)["clusters"].text


@pytest.mark.parametrize(
    ("sizes", "title"),
    [
        ([166, 1], "One group and a few rows"),
        ([190, 10], "One large group"),
        ([100, 100], "Natural groups"),
    ],
)
def test_the_verdict_heeds_the_sizes(ann, tmp_path, sizes, title):
    points = np.random.default_rng(0).normal(size=(sum(sizes), 2))
    points[sizes[0] :] += 50
    result = ann.cluster(points, k=2, algorithm="agglomerative", clean=[])
    page = report_of(result, tmp_path)

    assert result.metrics["silhouette"] > 0.9
    assert page["verdict"].all("h2")[0].text == page["summary"].facts["Verdict"] == title
    assert ("separated" in page["verdict"].text) == (title == "Natural groups")


def test_random_rows_are_called_arbitrary(ann, tmp_path):
    result = ann.cluster(np.random.default_rng(0).normal(size=(300, 2)), k=4)
    assert report_of(result, tmp_path)["verdict"].text.startswith("An arbitrary division")


def test_it_says_how_the_method_and_the_components_were_set(ann, customers, tmp_path):
    result = ann.fit(ann.load("t", np.arange(60) % 3 * 9 + np.arange(60) / 60), algorithm="auto")
    lines = report_of(result, tmp_path)["choice"].lines
    assert len(lines) == len(result.view("candidates"))
    assert ["chosen" in line[0] for line in lines] == [True] + [False] * (len(lines) - 1)

    page = report_of(ann.fit(customers, k=4, reduce=2), tmp_path)
    assert "condensed to 2 principal components" in page["columns"].text


def test_a_mixture_says_how_sure_it_is(ann, tmp_path):
    points = np.random.default_rng(0).normal(size=(400, 2)) + np.arange(400)[:, None] % 2 * 2
    result = ann.cluster(points, algorithm="mixture", k=2)
    mean = np.mean([row.probability for row in result.assignments])
    assert f"{mean:.0%} sure" in report_of(result, tmp_path)["verdict"].text


def test_movement_and_drift_give_the_dates_that_they_count_from(db, ann, tmp_path):
    x = np.arange(100) % 2 * 50 + np.arange(100) / 100
    fit = ann.fit(ann.load("t", x), k=2, model="m")
    ann.execute("SELECT dbcluster.name_segment('m', i, 'Name ' || i) FROM generate_series(1, 2) i")
    first = ann.score("m", "t")
    for days, run in ((30, fit), (7, first)):
        back = "UPDATE dbcluster_private.runs SET finished_at = now()::date - %s WHERE run_id = %s"
        db.admin.execute(back, days, run.id)
    fitted, scored = (f"{each.run.finished_at.astimezone(UTC):%-d %b %Y}" for each in (fit, first))

    ann.execute("CREATE TABLE few AS SELECT id, x1 + 50 AS x1 FROM t WHERE x1 < 9 AND id <= 20")
    partial = ann.score("m", "few")
    page = report_of(partial, tmp_path)
    assert scored in page["movement"].text
    assert re.search(r"Name \d had 10 rows 10 to Name \d", page["movement"].text)
    assert fitted in page["drift"].text
    assert "Only 10 of the model's 100 rows" in page["drift"].text
    assert [line[1:] for line in page["drift"].lines[:2]] == [
        ["50.0%", "60.0%"],
        ["50.0%", "40.0%"],
    ]
    assert "refit" not in page["summary"].text
    assert page["summary"].facts["Verdict at the fit"] == "Natural groups"

    ann.execute("SELECT dbcluster.delete_run(%s)", partial.id)
    assert scored in report_of(ann.fit("t", model="m"), tmp_path)["movement"].text


def test_a_segment_keeps_its_colour_when_a_refit_renumbers_the_clusters(ann, tmp_path):
    def colours(sizes, **options):
        x = np.repeat([0, 50], sizes) + np.arange(sum(sizes)) / 100
        result = ann.fit(ann.load("t", x), k=2, model="m", **options)
        cards = report_of(result, tmp_path).cards
        return [(card.all("bdi")[0].text, card.attributes["style"]) for card in cards]

    before, after = colours([30, 20]), colours([30, 40], publish=False)
    assert after == before[::-1]


@pytest.mark.parametrize("job", [{"features": ["lat", "lon"], "distance": "haversine"}, {}])
def test_places_get_a_map_whose_scale_is_true(ann, tmp_path, job):
    """Two towns at 60°N, 2° apart, which is 111 km. Another feature does not take the map away."""
    ann.execute("""
        CREATE TABLE t AS SELECT i AS id, 60 + i % 7 * 1e-4 AS lat,
            10 + i % 2 * 2 + i % 5 * 1e-4 AS lon, 100 * (i % 2) + i % 9 + 0.5 AS height
        FROM generate_series(1, 40) i""")
    result = ann.fit("t", k=2, **job)
    picture = report_of(result, tmp_path)["places"]

    def across(colour):
        marks = picture.wide.all("use")
        return [float(each.attributes["x"]) for each in marks if colour in each.attributes["style"]]

    first, second = (np.mean(across(each)) for each in result.values("clusters", "colour", "1"))
    [kilometres] = [int(label.split()[0]) for label in picture.labels if label.endswith(" km")]
    scale = kilometres / np.ptp(across("#1c232e"))
    assert abs(first - second) * scale == pytest.approx(111.2, rel=0.01)
    assert "60°N" in picture.labels


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ('"a"::float8 <= 224.999 AND "b" > 0', "a ≤ 225 and b > 0"),
        ('"lat" BETWEEN 51.5012 AND 51.5034', "lat is between 51.5012 and 51.5034"),
        ('"year" >= 1973 AND "pay"::numeric < 2500000', "year ≥ 1973 and pay < 2,500,000"),
        ('("lon" >= 170 OR "lon" <= -170)', "(lon ≥ 170 or lon ≤ -170)"),
        ('NOT "paid" AND "x" IS NOT NULL', "not paid and x has a value"),
        ('''"a""::b AND 10000"::text COLLATE "C" = 'it''s IN ::x' ''',
         """a"::b AND 10000 is “it's IN ::x” """),
        (r""""c" NOT IN ('a', E'b\\c')""", r"c is none of (“a”, “b\c”)"),
        (""""at" >= TIMESTAMPTZ '2024-03-01 00:00:00+00'""", "at ≥ 2024-03-01 UTC"),
        ('extract(epoch FROM "wait") < 3 * 86400', "wait < 3 days"),
        ('extract(epoch FROM "wait")::float8 < 0.5', "wait in seconds < 0.5"),
    ],
)  # fmt: skip
def test_rules_are_put_into_words(condition, words):
    assert in_words(condition) == words


def test_only_what_adds_up_counts_as_worth():
    columns = ["Age", "recency", "avgOrderAmount", "Milk", "orders", "Net Revenue", "height"]
    means = dict.fromkeys(columns, 500.0)
    assert choose_amounts(means, long_tailed={"recency", "Milk"}) == ["Net Revenue", "orders"]
    levels = dict.fromkeys(["Spending Score", "latitude", "Delta 15 N", "GDPperCapita"], 50.0)
    assert choose_amounts(levels, long_tailed=set()) == []


def test_long_tails_are_amounts_only_where_they_look_like_spending_by_product():
    basket = {"Milk": 5800.0, "Fresh": 12_000.0, "Frozen": 3000.0, "Paper": 2900.0}
    assert choose_amounts(basket, long_tailed=basket) == ["Fresh", "Milk", "Frozen", "Paper"]
    blood = {"bilirubin": 3.2, "creatinine": 1.1, "ferritin": 77.0}
    assert choose_amounts(blood, long_tailed=blood) == []


def test_a_series_gives_one_amount():
    means = {"sales_2023": 90.0, "sales_2024": 95.0, "orders": 4.0}
    assert choose_amounts(means, long_tailed=set()) == ["sales_2024", "orders"]


def test_values_are_short_and_years_have_no_comma():
    values = [1973, 0.57142, 51_381.4, 999_999, 12_345_678, -2.5e9]
    assert [quantity(each) for each in values] == [
        "1973",
        "0.571",
        "51,381",
        "1M",
        "12.3M",
        "-2.5B",
    ]
