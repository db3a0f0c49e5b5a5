"""The dashboard's SQL, run as a reader. `make dashboard` looks at it in a real Superset."""

import re
from collections import Counter

import pytest
from psycopg.conninfo import conninfo_to_dict

from dashboards.history import SOURCES, make_history
from dashboards.install import with_password
from dashboards.source import CHARTS, DATASETS, SERVICE_SECTION, charts_of

SERVICE_DATASETS = {chart.dataset for chart in charts_of(SERVICE_SECTION)}
MODEL_DATASETS = sorted(set(DATASETS) - SERVICE_DATASETS)


@pytest.fixture(scope="module")
def shop(cluster):
    with cluster.database() as db:
        make_history(db.ann.connection, db.reader.role, db.ann.finish)
        db.ann.fit("customers", k=2, model="unshared")
        db.ann.score("unshared", "customers")
        db.ann.fit("customers", k=2)
        yield db


def rows(db, dataset, model="rfm"):
    return db.reader.rows(f"SELECT * FROM ({DATASETS[dataset]}) AS d WHERE model = %s", model)


def chart_query(chart):
    """A query that uses every column and expression that the chart names."""
    settings = chart.settings
    columns = []
    for key in ("x_axis", "groupby", "all_columns", "order_by", "formats"):
        named = settings.get(key, [])
        columns += [f'"{name}"' for name in ([named] if isinstance(named, str) else named)]
    metrics = (settings.get("metric", {}) | settings.get("metrics", {})).values()
    return f"""
        SELECT {", ".join([*columns, *metrics])} FROM ({DATASETS[chart.dataset]}) AS d
        WHERE {settings.get("where", "true")} GROUP BY {", ".join(columns) or "()"}
    """


@pytest.mark.parametrize("chart", CHARTS, ids=lambda chart: chart.title)
def test_a_chart_finds_its_columns_and_data(shop, chart):
    found = shop.reader.execute(chart_query(chart)).fetchall()
    if chart.dataset != "workers":  # these jobs ran with no worker process
        assert any(row[-1] is not None for row in found)


def test_titles_are_unique_and_every_dataset_is_used():
    assert len({chart.title for chart in CHARTS}) == len(CHARTS)
    assert {chart.dataset for chart in CHARTS} == set(DATASETS)


@pytest.mark.parametrize("dataset", MODEL_DATASETS)
def test_a_dataset_holds_the_shared_models_alone(shop, dataset):
    models = shop.reader.column(f"SELECT model FROM ({DATASETS[dataset]}) AS d")
    assert set(models) == set(SOURCES)


def test_datasets_use_public_views_and_read_no_labels(shop):
    def reads_labels(query):
        plan = "\n".join(shop.reader.column(f"EXPLAIN {query}"))
        return bool(re.search(r" on (keys|label_blocks|current_blocks)", plan))

    assert reads_labels("SELECT * FROM dbcluster.assignments")
    assert reads_labels("SELECT * FROM dbcluster.current_assignments")
    assert [name for name, query in DATASETS.items() if reads_labels(query)] == []
    assert [name for name, query in DATASETS.items() if "dbcluster_private" in query] == []


def test_movement_equals_a_count_of_the_labels(shop):
    history = "FROM dbcluster.assignment_history WHERE model = 'rfm'"
    runs = shop.ann.column(f"SELECT DISTINCT run_id {history} ORDER BY 1")
    before, after = (
        dict(shop.ann.rows(f"SELECT key_int, segment_name {history} AND run_id = %s", run))
        for run in runs[-2:]
    )
    pairs = Counter((before[key], after[key]) for key in after)
    assert {(row.from_segment, row.to_segment): row.rows for row in rows(shop, "moves")} == pairs
    latest = max(rows(shop, "movement"), key=lambda row: row.finished_at)
    assert latest.moved == pytest.approx(sum(before[key] != after[key] for key in after) / 5000)
    assert {row.segment: row.value for row in rows(shop, "share_drift")} == pytest.approx(
        {name: count / 5000 for name, count in Counter(after.values()).items()}
    )


def test_the_scatter_plot_keeps_rows_of_equal_x_apart(shop):
    stored = shop.reader.column(
        "SELECT x FROM dbcluster.projections WHERE model = 'value' AND is_published ORDER BY x"
    )
    shown = sorted({row.x for row in rows(shop, "projection", "value")})
    assert len(set(stored)) < len(stored)
    assert shown == pytest.approx(stored)


def test_a_password_reaches_superset_whole_or_is_refused():
    url, password = "postgresql://superset@host/shop", "p@:/ #?&'é100%"
    assert conninfo_to_dict(with_password(url, password)) == conninfo_to_dict(
        url, password=password
    )
    with pytest.raises(SystemExit, match="Choose another"):
        with_password(url, "a%41")


def test_the_filter_has_a_choice_before_any_model_is_shared(db):
    assert [row.model for row in db.reader.rows(DATASETS["models"])] == ["(none shared)"]
