"""Spells the dashboard's source out in Superset's import format."""

import io
import json
from typing import Any
from uuid import NAMESPACE_URL, uuid5
from zipfile import ZipFile

from dashboards.source import CHARTS, DATASETS, SECTIONS, SERVICE_SECTION, Chart, charts_of

Json = dict[str, Any]

SLUG = "dbcluster"
_CLEAR = "BACKGROUND_TRANSPARENT"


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
    if where := params.pop("where", None):
        params["adhoc_filters"] = [_sql(where) | {"clause": "WHERE"}]
    if "all_columns" in params:
        order, formats = params.pop("order_by"), params.pop("formats", {})
        params["order_by_cols"] = [json.dumps([name, way == "asc"]) for name, way in order.items()]
        params["column_config"] = {
            name: {
                "customColumnName": name[0].upper() + name[1:].replace("_", " "),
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
        "metadata": {
            "native_filter_configuration": [_model_filter()],
            "filter_bar_orientation": "HORIZONTAL",
            "cross_filters_enabled": False,
            "color_scheme": "supersetColors",
        },
    }


def _model_filter() -> Json:
    return {
        "id": "NATIVE_FILTER-model",
        "type": "NATIVE_FILTER",
        "name": "Model",
        "filterType": "filter_select",
        "targets": [{"datasetUuid": identity("datasets", "models"), "column": {"name": "model"}}],
        # Exactly one model at a time: the charts would add several up.
        "controlValues": {
            "multiSelect": False,
            "enableEmptyFilter": True,
            "defaultToFirstItem": True,
            "creatable": False,
        },
        "requiredFirst": True,
        "defaultDataMask": {"extraFormData": {}, "filterState": {}, "ownState": {}},
        "cascadeParentIds": [],
        "scope": {
            "rootPath": ["ROOT_ID"],
            "excluded": [CHARTS.index(chart) + 1 for chart in charts_of(SERVICE_SECTION)],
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
