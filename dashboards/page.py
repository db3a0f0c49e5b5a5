"""The dashboard, open in headless Chromium."""

import csv
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, Page, ViewportSize, expect, sync_playwright

from dashboards.bundle import SLUG
from dashboards.source import CHARTS

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    # Superset's pages would otherwise call a usage tracker.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# A chart is drawn only once it is in view.
_WHOLE_PAGE: ViewportSize = {"width": 1400, "height": 9600}
# Each chart's text, by its title. Null while it is not yet drawn.
_CONTENTS = """() => {
    const contents = {};
    for (const chart of document.querySelectorAll('[data-test-chart-name]')) {
        const box = chart.querySelector('.dashboard-chart');
        const has = selector => !!box?.querySelector(selector);
        const broken = has('[role=alert], .ant-alert');
        const drawn = has('canvas, tbody td, .header-line, [aria-label=empty]') && !has('.loading');
        contents[chart.dataset.testChartName] = !drawn && !broken ? null : {
            text: box.innerText,
            markup: has('td b'),
            broken,
        };
    }
    return contents;
}"""
_PIXEL_COLOURS = """canvases => canvases.flatMap(canvas => {
    const pixels = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
    return [...new Set(new Uint32Array(pixels.buffer))];
})"""


class Dashboard:
    def __init__(self, page: Page) -> None:
        self.page = page

    def choose(self, column: str, value: str) -> None:
        """Sets the filter on that column, and applies it."""
        self.page.locator(f'[data-test="NATIVE_FILTER-{column}"] .ant-select-selector').click()
        self.page.keyboard.insert_text(value)
        options = self.page.locator(".ant-select-item-option:visible")
        options.get_by_text(value, exact=True).click()
        self.page.keyboard.press("Escape")
        self.page.wait_for_timeout(1000)  # the filters that depend on it then load
        expect(self.page.locator('[data-test="filter-bar"] .loading')).to_have_count(0)
        self.page.get_by_role("button", name="Apply").click()

    def clear(self, column: str) -> None:
        """Takes the one value out of a filter. The next choice applies that."""
        control = self.page.locator(f'[data-test="NATIVE_FILTER-{column}"]')
        control.locator(".ant-select-selection-item-remove").click()

    def wait_for_charts(self, screenshot: Path | None = None) -> None:
        """Fails if one is broken, or is empty and gives no reason."""
        shown: dict[str, Any] = {}
        for _ in range(150):
            self.page.wait_for_timeout(2000)
            earlier, shown = shown, self.page.evaluate(_CONTENTS)
            if is_at_rest := shown == earlier and all(shown.get(chart.title) for chart in CHARTS):
                break
        if screenshot:
            self.page.screenshot(path=screenshot)
        if not is_at_rest:
            sys.exit("The charts never came to rest")
        for title, content in shown.items():
            if content["broken"] or re.search("No (data|results)", content["text"]):
                sys.exit(f'"{title}" is broken, or empty for no stated reason: {content["text"]}')
            if content["markup"]:
                sys.exit(f'"{title}" shows a name as markup')

    def wait_for_text(self, title: str, text: str, seconds: float) -> None:
        expect(self._box(title)).to_have_text(text, timeout=1000 * seconds)

    def text(self, title: str) -> str:
        text: str = self._box(title).inner_text()
        return text.strip()

    def cells(self, title: str) -> list[list[str]]:
        rows = self._box(title).locator("tbody tr:has(td)").all_inner_texts()
        return [[cell.strip() for cell in row.split("\t")] for row in rows]

    def colours(self, title: str) -> set[str]:
        pixels = self._box(title).locator("canvas").evaluate_all(_PIXEL_COLOURS)
        return {f"#{pixel.to_bytes(4, 'little')[:3].hex()}" for pixel in pixels}

    def download(self, title: str) -> list[list[str]]:
        """The rows of a chart's CSV file."""
        button = self._chart(title).get_by_label("More Options")
        button.click()
        # Another chart's menu may still be fading out.
        menu = str(button.get_attribute("id")).replace("controls", "menu")
        self.page.locator(f'[data-menu-id="{menu}-download"]').hover()
        with self.page.expect_download() as started:
            self.page.locator(f'[data-menu-id^="{menu}"]', has_text="Export to .CSV").click()
        with started.value.path().open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))[1:]

    def _chart(self, title: str) -> Locator:
        return self.page.locator(f'[data-test-chart-name="{title}"]')

    def _box(self, title: str) -> Locator:
        return self._chart(title).locator(".dashboard-chart")


@contextmanager
def open_dashboard(url: str, user: str, password: str) -> Iterator[Dashboard]:
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        page = browser.new_page(viewport=_WHOLE_PAGE)
        page.set_default_timeout(120_000)
        page.goto(f"{url}/login/")
        page.fill("#username", user)
        page.fill("#password", password)
        page.press("#password", "Enter")
        page.wait_for_url("**/welcome/")
        page.goto(f"{url}/superset/dashboard/{SLUG}/")
        yield Dashboard(page)
