"""Spells the dashboard's source out in Superset's import format."""

import io
import json
from collections.abc import Collection
from itertools import takewhile
from typing import Any
from uuid import NAMESPACE_URL, uuid5
from zipfile import ZipFile

from dashboards.colours import LABEL_COLOURS, SERIES_NAME
from dashboards.source import (
    CHARTS,
    DATASETS,
    FILTERS,
    SECTIONS,
    SERVICE_SECTION,
    Chart,
    Filter,
    charts_of,
)

Json = dict[str, Any]

SLUG = "dbcluster"
REFRESH_SECONDS = 30  # of the service's section, so that an open page notices a dead worker
_CLEAR = "BACKGROUND_TRANSPARENT"

_MODEL_FILTER = Filter(
    "Model",
    "model",
    "models",
    narrows=sorted(DATASETS.keys() - {chart.dataset for chart in charts_of(SERVICE_SECTION)}),
    required=True,  # the charts would add several models up
)
_FILTERS = [_MODEL_FILTER, *FILTERS]
# There must always be a model, and Superset answers any way of clearing it with an error.
_NO_CLEARING = """
[data-test="filter-bar__clear-button"],
[data-test^="NATIVE_FILTER"].ant-select-single .ant-select-clear { display: none; }
"""


def identity(kind: str, name: str = SLUG) -> str:
    """The same in every import, so that an import replaces the one before."""
    return str(uuid5(NAMESPACE_URL, f"dbcluster/{kind}/{name}"))


def bundle(database_url: str) -> bytes:
    assets = [
        ("databases", SLUG, _database(database_url)),
        *(("datasets", name, _dataset(name)) for name in DATASETS),
        *(("charts", chart.title, _chart(chart)) for chart in CHARTS),
        ("dashboards", SLUG, _dashboard()),
    ]
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:  # JSON is YAML
        archive.writestr("bundle/metadata.yaml", json.dumps({"version": "1.0.0", "type": "assets"}))
        for kind, name, asset in assets:
            uuid = identity(kind, name)
            content = json.dumps(asset | {"uuid": uuid, "version": "1.0.0"})
            archive.writestr(f"bundle/{kind}/{uuid}.yaml", content)
    return buffer.getvalue()


def _database(url: str) -> Json:
    return {
        "database_name": "dbcluster",
        "sqlalchemy_uri": url,
        "expose_in_sqllab": True,
        "allow_csv_upload": False,
        "cache_timeout": -1,  # never cache: results change with each job, and shares are revoked
        "extra": {},
    }


def _dataset(name: str) -> Json:
    return {
        "table_name": f"dbcluster_{name}",
        "schema": "dbcluster",
        "sql": DATASETS[name],
        "database_uuid": identity("databases"),
        "columns": [],  # Superset reads them from the database after the import
        "metrics": [],
    }


def _chart(chart: Chart) -> Json:
    return {
        "slice_name": chart.title,
        "viz_type": chart.settings["viz_type"],
        "dataset_uuid": identity("datasets", chart.dataset),
        "params": _params(chart.settings),
    }


def _params(settings: Json) -> Json:
    params: Json = {"row_limit": 10_000, "adhoc_filters": []} | settings
    if "metric" in params:
        [params["metric"]] = _metrics(params["metric"])
    if "metrics" in params:
        params["metrics"] = _metrics(params["metrics"])
    if params.pop("by_segment", False):
        params["groupby"] = [_sql(SERIES_NAME) | {"label": "series"}]
    if where := params.pop("where", None):
        params["adhoc_filters"] = [_sql(where) | {"clause": "WHERE"}]
    if "all_columns" in params:
        order, formats = params.pop("order_by", {}), params.pop("formats", {})
        headings = params.pop("headings", {})
        params["order_by_cols"] = [json.dumps([name, way == "asc"]) for name, way in order.items()]
        params["column_config"] = {
            name: {
                "customColumnName": headings.get(
                    name, name[0].upper() + name[1:].replace("_", " ")
                ),
                "d3NumberFormat": formats.get(name),
                "d3SmallNumberFormat": formats.get(name),
            }
            for name in params["all_columns"]
        }
    return params


def _metrics(metrics: dict[str, str]) -> list[Json]:
    return [_sql(sql) | {"label": label, "hasCustomLabel": True} for label, sql in metrics.items()]


def _sql(expression: str) -> Json:
    return {"expressionType": "SQL", "sqlExpression": expression}


def _dashboard() -> Json:
    return {
        "dashboard_title": "dbcluster",
        "slug": SLUG,
        "published": True,
        "position": _layout(),
        "css": _NO_CLEARING + "".join(_reason(chart) for chart in CHARTS if chart.empty),
        "metadata": {
            "native_filter_configuration": [_filter(each) for each in _FILTERS],
            "filter_bar_orientation": "HORIZONTAL",
            "cross_filters_enabled": False,
            "label_colors": LABEL_COLOURS,
            "refresh_frequency": REFRESH_SECONDS,
            "timed_refresh_immune_slices": _numbers_of(_MODEL_FILTER.narrows),
        },
    }


def _reason(chart: Chart) -> str:
    """Superset has no setting for the words on an empty chart, so a style replaces them."""
    empty = f'[data-test-chart-name="{chart.title}"] [aria-label="empty"]'
    hint = '{ content: " Check the filters: they stay set when you change the model."; }'
    filtered = "".join(
        f'body:has([data-test="NATIVE_FILTER-{each.column}"] .ant-select-selection-item) '
        f"{empty}::after {hint}\n"
        for each in FILTERS
        if chart.dataset in each.narrows and not each.required
    )
    return f"""
{empty} > *, {empty} + * {{ display: none; }}
{empty} {{ color: #767676; text-align: center; }}
{empty}::before {{ content: "{chart.empty}"; }}
{filtered}"""


def _numbers_of(datasets: Collection[str]) -> list[int]:
    """Of the charts that show them."""
    return [number for number, chart in enumerate(CHARTS, 1) if chart.dataset in datasets]


def _filter(source: Filter) -> Json:
    dataset = identity("datasets", source.choices)
    parents = takewhile(lambda each: each != source, _FILTERS)
    return {
        "id": f"NATIVE_FILTER-{source.column}",
        "type": "NATIVE_FILTER",
        "name": source.name,
        "filterType": "filter_select",
        "targets": [{"datasetUuid": dataset, "column": {"name": source.column}}],
        "controlValues": {
            "multiSelect": not source.required,
            "enableEmptyFilter": source.required,
            "defaultToFirstItem": source.required,
            "creatable": False,
            "sortAscending": True,
        },
        "requiredFirst": source.required,
        "defaultDataMask": {"extraFormData": {}, "filterState": {}, "ownState": {}},
        "cascadeParentIds": [f"NATIVE_FILTER-{each.column}" for each in parents if each.required],
        "scope": {
            "rootPath": ["ROOT_ID"],
            "excluded": _numbers_of(DATASETS.keys() - source.narrows),
        },
    }


def _layout() -> Json:
    layout: Json = {
        "DASHBOARD_VERSION_KEY": "v2",
        "ROOT_ID": {"id": "ROOT_ID", "type": "ROOT", "children": ["GRID_ID"], "parents": []},
        "GRID_ID": {"id": "GRID_ID", "type": "GRID", "children": [], "parents": ["ROOT_ID"]},
    }

    def add(parent: str, kind: str, **meta: Any) -> str:
        key = f"{kind}-{len(layout)}"
        parents = [*layout[parent]["parents"], parent]
        layout[key] = {"id": key, "type": kind, "meta": meta, "children": [], "parents": parents}
        layout[parent]["children"].append(key)
        return key

    # One page: with tabs, Superset leaves a table blank if the filter changes while it is hidden.
    for name, rows in SECTIONS.items():
        add("GRID_ID", "HEADER", text=name, headerSize="LARGE_HEADER", background=_CLEAR)
        for charts in rows:
            row = add("GRID_ID", "ROW", background=_CLEAR)
            if isinstance(charts, str):
                add(row, "MARKDOWN", code=charts, width=12, height=10)
                continue
            for chart in charts:
                add(
                    row,
                    "CHART",
                    uuid=identity("charts", chart.title),
                    chartId=CHARTS.index(chart) + 1,
                    sliceName=chart.title,
                    width=chart.width,
                    height=chart.height,
                )
    return layout
