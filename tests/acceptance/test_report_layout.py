"""In a real browser, each kind of report is whole on a phone, on a desktop and on paper."""

import io

import numpy as np
import pytest
from pypdf import PdfReader

from dbcluster.report import render_report
from tests.support.browser import CHROMIUM, browser_tab, layout_faults, show_as

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")

LONG = "a_very_long_column_name_WITHOUTANYPLACETOBREAKITINTOLINESATALL"
TABLE = f"""
    CREATE TABLE t AS
    SELECT md5(i::text)::uuid AS id, 1e8 * (i % 4) + 1e6 * (i % 9) AS revenue,
        12345.6 * (i % 3) + i AS "{LONG}",
        timestamptz '2024-01-01' + i % 5 * interval '9 days' AS seen,
        -30 + i % 4 * 9 + sin(i) AS lat, 100 + i % 3 * 25 + cos(i * i) AS lon,
        repeat('Long class ', 4) || i % 3 AS kind, ARRAY[i % 2 * 9 + sin(i), cos(i)] AS embedding,
        format('my %s is late again, order %s', (ARRAY['parcel', 'refund'])[1 + i % 2], i) AS body
    FROM generate_series(1, 240) i"""
FEATURES = ["revenue", LONG, "seen"]


def scoring(ann):
    ann.fit("t", features=FEATURES, k=5, model="m")
    ann.execute("SELECT dbcluster.name_segment('m', 1, repeat('W', 60))")
    ann.execute("UPDATE t SET revenue = 3e8 - revenue, seen = seen + interval '20 days'")
    return ann.score("m", "t")


def refit(ann):
    ann.fit("t", features=FEATURES, k=3, model="m")
    return ann.fit("t", k=7, model="m")


KINDS = {
    "chosen k": lambda ann: ann.fit("t", features=FEATURES, truth="kind", k_range=[2, 6]),
    "tree of many": lambda ann: ann.fit("t", features=FEATURES, algorithm="agglomerative", k=40),
    "som": lambda ann: ann.fit("t", features=["revenue", LONG], algorithm="som", k=12),
    "places with noise": lambda ann: ann.fit(
        "t", features=["lat", "lon"], distance="haversine", algorithm="dbscan", eps=45_000
    ),
    "topics by auto": lambda ann: ann.fit(
        "t", features=["embedding"], describe=["body"], algorithm="auto"
    ),
    "weighted groups": lambda ann: ann.fit(
        "t", features=["revenue", LONG], group_by="kind", row_weight="lon", k=6
    ),
    "scoring": scoring,
    "refit": refit,
}


@pytest.fixture(scope="module")
def tab():
    with browser_tab() as tab:
        yield tab


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_cut_off(db, ann, tab, kind):
    ann.execute(TABLE)
    tab.set_content(render_report(db.engine, KINDS[kind](ann).id))
    assert layout_faults(tab) == {}


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("<section style='overflow: auto'><p style='width: 500px; text-align: right'>a", "cut off"),
        ("<p style='width: 20px; overflow-wrap: anywhere'>1,234,567", "broken number"),
        ("<svg viewBox='0 0 2000 99' width='300'><text y='50'>a</text></svg>", "too small"),
        ("<svg viewBox='0 0 300 99'><text y='50'>a</text><text y='51'>b</text></svg>", "overlap"),
    ],
)
def test_the_check_finds_faults(tab, body, fault):
    tab.set_content(f"<!DOCTYPE html>{body}")
    assert layout_faults(tab)["phone"][0].startswith(fault)


def test_print_has_the_clusters_that_the_screen_folds_away(db, ann, tab):
    names = [f"Kind{i:02}" for i in range(40)]
    result = ann.evaluate(ann.load("t", range(80), kind=names * 2), labels="kind")
    tab.set_content(render_report(db.engine, result.id))

    show_as(tab, "desktop")
    assert not all(name in tab.inner_text("body") for name in names)
    show_as(tab, "paper")
    paper = "".join(page.extract_text() for page in PdfReader(io.BytesIO(tab.pdf())).pages)
    assert [name for name in names if name not in paper] == []
    show_as(tab, "desktop")
    tab.click("label[for=smaller-switch]")
    assert all(name in tab.inner_text("body") for name in names)


def test_tags_leave_the_maps_dots_in_view(db, ann, tab):
    rng = np.random.default_rng(0)
    centres = [(x, y) for x in range(4) for y in range(3)]
    result = ann.cluster(np.repeat(centres, 20, axis=0) + rng.normal(0, 0.02, (240, 2)), k=12)
    tab.set_content(render_report(db.engine, result.id))
    colours = result.values("clusters", "colour", "cluster")

    for medium, layout in (("desktop", "wide"), ("phone", "narrow")):
        show_as(tab, medium)
        picture = tab.locator(f"#projection .{layout}")
        picture.scroll_into_view_if_needed()
        on_top = picture.evaluate(
            """(svg, colours) => [...svg.querySelectorAll('use')]
                .filter(dot => colours.some(each => dot.getAttribute('style').includes(each)))
                .map(dot => dot.getBoundingClientRect())
                .map(box => document.elementFromPoint(
                    box.x + box.width / 2, box.y + box.height / 2))
                .map(element => element.tagName)""",
            colours,
        )
        assert on_top.count("use") > 0.9 * 240
        assert tab.locator("#projection .legend li").count() == 12
