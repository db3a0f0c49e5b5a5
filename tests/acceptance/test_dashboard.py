"""The dashboard's SQL, run as a reader. `make dashboard` looks at it in a real Superset."""

import re
from collections import Counter
from itertools import product

import pytest
from psycopg.conninfo import conninfo_to_dict

from dashboards.colours import GREY, LABEL_COLOURS, PALETTE, SERIES_NAME
from dashboards.history import MODELS, make_history
from dashboards.install import with_password
from dashboards.source import CHARTS, DATASETS, FILTERS, SERVICE_SECTION, charts_of
from tests.support.history import assert_history_matches_labels

SERVICE_DATASETS = {chart.dataset for chart in charts_of(SERVICE_SECTION)}
MODEL_DATASETS = sorted(set(DATASETS) - SERVICE_DATASETS)


@pytest.fixture(scope="module")
def shop(cluster):
    with cluster.database() as db:
        make_history(db.owner.connection, db.reader.role, db.owner.finish)
        db.owner.fit("tickets", k=2, model="unshared")
        db.owner.score("unshared", "tickets")
        db.owner.fit("tickets", k=2)
        yield db


def rows(db, dataset, model):
    query = DATASETS[dataset].replace("%", "%%")
    return db.reader.rows(f"SELECT * FROM ({query}) AS d WHERE model = %s", model)


def chart_query(chart, model=None):
    """A query that uses every column and expression that the chart names."""
    settings = chart.settings
    columns = [SERIES_NAME] if settings.get("by_segment") else []
    for key in ("x_axis", "groupby", "all_columns", "order_by", "formats"):
        named = settings.get(key, [])
        columns += [f'"{name}"' for name in ([named] if isinstance(named, str) else named)]
    metrics = (settings.get("metric", {}) | settings.get("metrics", {})).values()
    return f"""
        SELECT {", ".join([*columns, *metrics])} FROM ({DATASETS[chart.dataset]}) AS d
        WHERE {settings.get("where", "true")} {f"AND model = '{model}'" if model else ""}
        GROUP BY {", ".join(columns) or "()"}
    """


@pytest.mark.parametrize("chart", CHARTS, ids=lambda chart: chart.title)
def test_a_chart_finds_its_columns_and_data(shop, chart):
    found = shop.reader.execute(chart_query(chart)).fetchall()
    if chart.dataset != "workers":  # these jobs ran with no worker process
        assert any(row[-1] is not None for row in found)


@pytest.mark.parametrize("model", ["single fit", "topics"])
def test_an_empty_chart_has_a_reason(shop, model):
    unexplained = [c for c in CHARTS if not c.empty and c.dataset not in SERVICE_DATASETS]
    assert [c.title for c in unexplained if not shop.reader.column(chart_query(c, model))] == []


def test_titles_are_unique_and_every_dataset_is_used():
    assert len({chart.title for chart in CHARTS}) == len(CHARTS)
    assert {chart.dataset for chart in CHARTS} | {each.choices for each in FILTERS} == set(DATASETS)


def test_each_filter_finds_its_column(shop):
    for each in FILTERS:
        for dataset in each.choices, *each.narrows:
            assert shop.reader.column(f"SELECT {each.column} FROM ({DATASETS[dataset]}) d LIMIT 1")


@pytest.mark.parametrize("dataset", MODEL_DATASETS)
def test_a_dataset_holds_the_shared_models_alone(shop, dataset):
    assert set(shop.reader.column(f"SELECT model FROM ({DATASETS[dataset]}) AS d")) <= set(MODELS)


def test_datasets_use_public_views_and_only_the_lists_read_labels(shop):
    def reads_labels(query):
        plan = "\n".join(shop.reader.column(f"EXPLAIN {query}"))
        return bool(re.search(r" on (keys|label_blocks|current_blocks)", plan))

    assert [name for name, query in DATASETS.items() if reads_labels(query)] == ["members", "moves"]
    assert [name for name, query in DATASETS.items() if "dbcluster_private" in query] == []


def test_a_reader_s_counts_equal_the_labels(shop):
    assert_history_matches_labels(shop.reader)


@pytest.mark.parametrize("model", MODELS)
def test_the_figures_are_those_of_the_current_assignments(shop, model):
    sizes = Counter(row.segment for row in rows(shop, "members", model))
    [headline] = rows(shop, "models", model)
    assert (headline.n_rows, headline.k) == (sizes.total(), len(sizes.keys() - {"noise"}))
    assert {row.segment: row.rows for row in rows(shop, "segments", model)} == sizes

    moves = Counter((row.moved_from, row.segment) for row in rows(shop, "moves", model))
    movement = rows(shop, "movement", model)
    assert {(row.moved_from, row.segment): row.rows for row in movement if row.moved} == moves
    assert bool(moves) == (model not in ("refitted", "single fit", "topics"))
    for dataset in "shares", "movement", "profile_drift", "traits", "totals":
        assert {row.segment for row in rows(shop, dataset, model)} <= sizes.keys()


def test_drift_says_what_it_covers_and_judges_only_a_whole_scoring(shop):
    n_changed = shop.owner.value("SELECT count(*) FROM changed")
    [said] = rows(shop, "latest_scoring", "partly scored")
    assert f"scored {n_changed} of 5,000 rows" in said.drift
    assert {row.PSI for row in rows(shop, "feature_drift", "partly scored")} == {None}
    assert len({row.scoring for row in rows(shop, "drift_history", "partly scored")}) == 1
    assert None not in {row.PSI for row in rows(shop, "feature_drift", "customers")}


def test_each_group_has_its_own_members_and_totals(shop):
    plans = dict(shop.owner.rows("SELECT id::text, plan FROM customers"))
    assert {row.key: row.group_value for row in rows(shop, "members", "per plan")} == plans
    assert {row.group_value for row in rows(shop, "group_choices", "per plan")} == {"basic", "pro"}
    totals = Counter()
    for row in rows(shop, "totals", "per plan"):
        totals[row.group_value, row.feature] += row.share_of_total
    shown = product(("basic", "pro"), ("(rows)", "spend", "orders"))
    assert totals == pytest.approx(dict.fromkeys(shown, 1))


def test_only_amounts_are_totalled(db):
    db.ann.execute("""
        CREATE TABLE shops AS
        SELECT i id, 900 * (i % 2) + i % 7 revenue, 3 + i % 11 orders, 30 + i % 13 age,
            i % 9 / 9.0 return_rate, i % 3 = 0 paid, i % 17 - 3 profit
        FROM generate_series(1, 100) i""")
    run = db.ann.fit("shops", k=2, model="m")
    db.ann.execute("SELECT dbcluster.share('m', 'dbcluster_reader')")
    ranks = {row.column_name: row.amount_rank for row in run.view("run_columns") if row.amount_rank}
    assert ranks == {"revenue": 1, "orders": 2}
    assert {row.feature for row in rows(db, "totals", "m")} == {"(rows)", *ranks}
    assert all(row.share_of_total for row in run.view("profiles") if row.feature == "age")


def test_each_series_has_its_segment_s_colour(shop):
    series = shop.reader.rows(
        f"SELECT {SERIES_NAME} AS name, colour FROM dbcluster.segment_history"
    )
    assert [row for row in series if LABEL_COLOURS[row.name] != row.colour] == []
    numbers = [-1, *range(1, len(PALETTE) + 2)]
    stored = shop.reader.column("SELECT dbcluster_private.colour(unnest(%s::int[]))", numbers)
    assert stored == [GREY, *PALETTE, PALETTE[0]]


def test_the_scatter_plot_keeps_rows_of_equal_x_apart(db):
    db.ann.fit(db.ann.load("grid", [(i % 3, i) for i in range(30)]), k=2, model="m")
    db.ann.execute("SELECT dbcluster.share('m', 'dbcluster_reader')")
    stored = db.reader.column("SELECT x FROM dbcluster.projections ORDER BY x")
    shown = sorted({row.x for row in rows(db, "projection", "m")})
    assert len(set(stored)) < len(stored)
    assert shown == pytest.approx(stored)


def test_a_weighted_model_shows_each_segment_s_share_of_the_weight(db):
    db.ann.load("shops", x=[0, 1, 2, 50, 51], staff=[1, 1, 1, 3, 4])
    db.ann.fit("shops", features=["x"], k=2, row_weight="staff", model="m")
    db.ann.execute("SELECT dbcluster.share('m', 'dbcluster_reader')")
    totals = {(row.segment, row.feature): row.share_of_total for row in rows(db, "totals", "m")}
    small = min(rows(db, "segments", "m"), key=lambda row: row.rows).segment
    assert (totals[small, "(rows)"], totals[small, "(weight)"]) == pytest.approx((0.4, 0.7))
    assert "weighted by staff" in rows(db, "verdict", "m")[0].verdict


def test_a_password_reaches_superset_whole_or_is_refused():
    url, password = "postgresql://superset@host/shop", "p@:/ #?&'é100%"
    assert conninfo_to_dict(with_password(url, password)) == conninfo_to_dict(
        url, password=password
    )
    with pytest.raises(SystemExit, match="Choose another"):
        with_password(url, "a%41")


def test_the_filter_has_a_choice_before_any_model_is_shared(db):
    assert [row.model for row in db.reader.rows(DATASETS["models"])] == ["(none shared)"]
