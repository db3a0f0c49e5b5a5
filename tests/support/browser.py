"""Opens a page in Chromium, and finds what a reader could not see whole."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_FIND_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()

# The width in pixels. Paper is A4, less the page's margins.
MEDIA = {
    "small phone": ("screen", 360),
    "phone": ("screen", 390),
    "notebook": ("screen", 900),
    "desktop": ("screen", 1280),
    "paper": ("print", 703),
}


@contextmanager
def browser_tab():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS).new_page()


def show_as(tab, medium):
    media, width = MEDIA[medium]
    tab.emulate_media(media=media)
    tab.set_viewport_size({"width": width, "height": 900})


def layout_faults(tab):
    """By medium, with every fold open, and in the widest of the common fonts."""
    tab.add_style_tag(content="body { font-family: 'DejaVu Sans', Verdana, sans-serif }")
    tab.eval_on_selector_all(".switch", "all => all.forEach(each => each.checked = true)")
    faults = {}
    for medium in MEDIA:
        show_as(tab, medium)
        faults[medium] = tab.evaluate(_FIND_FAULTS)
    return {medium: found[:8] for medium, found in faults.items() if found}
