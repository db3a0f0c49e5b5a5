"""Opens each model in headless Chromium as a manager, and checks it against the model's labels.

Usage: python -m dashboards.browse SUPERSET_URL DATABASE_URL WORKER_PID SCREENSHOT_FOLDER MODEL...

It kills that worker, which `dashboards.check` started for the purpose.
"""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

from dashboards.bundle import REFRESH_SECONDS
from dashboards.install import VIEWER_ROLE, Superset
from dashboards.labels import Labels, read_labels
from dashboards.page import Dashboard, open_dashboard
from dashboards.source import CHARTS, DATASETS

_FEATURE_DRIFT = "Features at the fit and in the latest scoring"


def browse(url: str, database: str, worker: int, folder: Path, models: list[str]) -> None:
    password = os.environ["SUPERSET_PASSWORD"]
    superset = Superset(url, "admin", password)
    _require_one_copy(superset)
    _add_manager(superset, password)
    with open_dashboard(url, "manager", password) as dashboard:
        for number, model in enumerate(models):
            if number:  # the first must come up unasked
                dashboard.choose("model", model)
            dashboard.wait_for_charts(folder / f"{model}.png")
            labels = read_labels(database, model)
            _check_figures(dashboard, labels)
            _check_colours(dashboard, labels)
            if number == 0:
                _check_lists(dashboard, labels)
                _require("Live workers", dashboard.text("Live workers"), "1")
                os.kill(worker, signal.SIGKILL)
            print(
                f"{model}: {len(CHARTS)} charts agree with {len(labels.current)} labels", flush=True
            )
        # The Model filter does not reach this chart, so only the page's own refresh can change it.
        dashboard.wait_for_text("Live workers", "0", seconds=4 * REFRESH_SECONDS)


def _require(what: str, shown: object, expected: object) -> None:
    if shown != expected:
        sys.exit(f"{what}: expected {expected!r:.500}, found {shown!r:.500}")


def _require_one_copy(superset: Superset) -> None:
    counts = {"database": 1, "dataset": len(DATASETS), "chart": len(CHARTS), "dashboard": 1}
    _require("Copies", {kind: superset.call("GET", f"{kind}/")["count"] for kind in counts}, counts)


def _add_manager(superset: Superset, password: str) -> None:
    """With the roles that docs/dashboards.md names."""
    roles = [
        role["id"] for role in superset.find("roles") if role["name"] in ("Gamma", VIEWER_ROLE)
    ]
    names = dict.fromkeys(("username", "first_name", "last_name"), "manager")
    login = {"email": "manager@example.com", "password": password, "active": True, "roles": roles}
    superset.call("POST", "security/users/", json=names | login)


def _number(text: str) -> int:
    return int(text.replace(",", ""))


def _check_figures(dashboard: Dashboard, labels: Labels) -> None:
    n_rows = len(labels.current)
    _require("Rows", _number(dashboard.text("Rows")), n_rows)
    _require("Version", _number(dashboard.text("Published version")), labels.version)
    _require("Date", dashboard.text("Sizes as of"), f"{labels.as_of.day} {labels.as_of:%b %Y}")

    sizes = Counter(name for name in labels.current.values() if name in labels.colours)
    shown = {name: (_number(n), share) for name, n, share, *_ in dashboard.cells("Who they are")}
    _require("Sizes", {name: n for name, (n, _) in shown.items()}, sizes)
    wrong = [n for n, share in shown.values() if abs(float(share[:-1]) - 100 * n / n_rows) > 0.051]
    _require("Sizes with a wrong share", wrong, [])

    cells = dashboard.cells("Moves in the latest scoring")
    moves = Counter(move for move in labels.moves.values() if move[1] in labels.colours)
    _require("Moves", {(a, b): _number(n) for a, b, n, _ in cells}, moves)
    # Only a scoring of the published version has drift, and only a whole one is judged.
    is_judged = {not row[-1].startswith("not judged") for row in dashboard.cells(_FEATURE_DRIFT)}
    _require("Drift", is_judged, {labels.n_scored == n_rows} if labels.n_scored else set())


def _check_colours(dashboard: Dashboard, labels: Labels) -> None:
    for title in "Rows per segment today", "A sample of the fitted rows, in two dimensions":
        missing = set(labels.colours.values()) - dashboard.colours(title)
        _require(f"Colours missing from {title}", missing, set())


def _check_lists(dashboard: Dashboard, labels: Labels) -> None:
    """Each downloads whole, and follows the filter."""
    moves = sorted([key, *pair] for key, pair in labels.moves.items())
    _require("Who moved", sorted(dashboard.download("Who moved")), moves)

    segment = moves[0][-1]
    dashboard.choose("segment", segment)
    dashboard.wait_for_charts()
    members = sorted([key, name] for key, name in labels.current.items() if name == segment)
    _require("Members", sorted(row[:2] for row in dashboard.download("Members today")), members)
    joined = [move for move in moves if move[-1] == segment]
    _require("Who joined", sorted(dashboard.download("Who moved")), joined)
    dashboard.clear("segment")


if __name__ == "__main__":
    browse(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]), sys.argv[5:])
