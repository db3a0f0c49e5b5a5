"""Opens every section for every model in headless Chromium, and fails on a broken or empty chart.

Usage: python -m dashboards.browse SUPERSET_URL SCREENSHOT_FOLDER MODEL...
"""

import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

from dashboards.bundle import SLUG
from dashboards.source import CHARTS, DATASETS, SECTIONS, SERVICE_SECTION, Chart, charts_of

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    # Superset's pages would otherwise call a usage tracker.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# A chart is drawn once it is in view. The page's own header covers the top 130 pixels.
_SCROLL_TO = "header => window.scrollBy(0, header.getBoundingClientRect().top - 130)"
_DRAWN = "canvas, tbody td, .header-line"
_BROKEN = "[role=alert], .ant-alert, .ant-empty"


def browse(url: str, folder: Path, models: list[str]) -> None:
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        page = browser.new_page(viewport={"width": 1400, "height": 1550})
        _log_in(page, url)
        _require_one_copy(page, url)
        page.goto(f"{url}/superset/dashboard/{SLUG}/")
        before: dict[str, str] = {}
        for model in models:
            if before:  # the first model must come up unasked
                _choose(page, model)
            shown: dict[str, str] = {}
            for section in SECTIONS:
                shown |= _look_at(page, section, folder / f"{model}-{section.lower()}.png")
            _require_change(before, shown)
            before = shown
            print(f"{model}: {len(shown)} charts drawn")


def _log_in(page: Page, url: str) -> None:
    page.goto(f"{url}/login/")
    page.fill("#username", "admin")
    page.fill("#password", os.environ["SUPERSET_PASSWORD"])
    page.press("#password", "Enter")
    page.wait_for_url("**/welcome/")


def _require_one_copy(page: Page, url: str) -> None:
    counts = {"database": 1, "dataset": len(DATASETS), "chart": len(CHARTS), "dashboard": 1}
    for kind, expected in counts.items():
        if (found := page.request.get(f"{url}/api/v1/{kind}/").json()["count"]) != expected:
            sys.exit(f"Superset holds {found} of kind {kind}, not {expected}")


def _choose(page: Page, model: str) -> None:
    page.locator(".ant-select-selector").first.click()
    page.locator(".ant-select-item-option").get_by_text(model, exact=True).click()
    page.get_by_role("button", name="Apply").click()


def _look_at(page: Page, section: str, screenshot: Path) -> dict[str, str]:
    """What each chart of the section shows: its text, or its pixels."""
    page.locator(".dashboard-component-header", has_text=section).evaluate(_SCROLL_TO)
    try:
        for chart in charts_of(section):
            expect(_box(page, chart).locator(f"{_DRAWN}, {_BROKEN}").first).to_be_visible()
            expect(_box(page, chart).locator(".loading")).to_have_count(0)
        shown = None
        for _ in range(20):  # charts are animated, and a scatter plot is drawn in parts
            page.wait_for_timeout(1500)
            earlier, shown = shown, {c.title: _content(page, c) for c in charts_of(section)}
            if shown == earlier:
                return shown
        sys.exit(f"The charts of {section} never came to rest")
    finally:
        page.screenshot(path=screenshot)


def _box(page: Page, chart: Chart) -> Locator:
    return page.locator(f'[data-test-chart-name="{chart.title}"] .dashboard-chart')


def _content(page: Page, chart: Chart) -> str:
    box = _box(page, chart)
    text: str = box.inner_text()
    if box.locator(_BROKEN).count() or any(sign in text for sign in ("No data", "No results")):
        sys.exit(f'"{chart.title}" is broken or empty: {text}')
    if box.locator("td b").count():
        sys.exit(f'"{chart.title}" shows a name as markup')
    return text + "".join(box.locator("canvas").evaluate_all("all => all.map(c => c.toDataURL())"))


def _require_change(before: dict[str, str], after: dict[str, str]) -> None:
    filtered = charts_of(*(section for section in SECTIONS if section != SERVICE_SECTION))
    if same := [chart.title for chart in filtered if before.get(chart.title) == after[chart.title]]:
        sys.exit(f"The model filter did not change: {', '.join(same)}")


if __name__ == "__main__":
    browse(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
