"""A report shows users' text as text, leaves nothing behind, and refuses clearly."""

import subprocess
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from psycopg import sql

from dbcluster.errors import InputError
from dbcluster.report.wording import percent, shortened
from tests.support.report import report_of, write_as

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

POINTS = [[0, 0], [0, 1], [1, 0], [9, 9], [9, 8]]


@pytest.mark.parametrize(
    "name", ["</svg><script>x", r"$\frac{a$ $x$", "_顧客 שלום 🙂", '&lt; id="a" url(#m']
)
def test_users_text_stays_text(ann, tmp_path, name):
    ann.load("points", POINTS)
    ann.execute(
        sql.SQL("""
            CREATE TABLE {0} AS SELECT {1} || id AS id, x1 AS {0}, x2, {1} AS kind FROM points
        """).format(sql.Identifier(name), name)
    )
    source = sql.Identifier(name).as_string()
    result = ann.fit(source, k=2, truth="kind", model="m", algorithm="agglomerative")
    ann.execute("SELECT dbcluster.name_segment('m', 1, %s)", name)
    page = report_of(result, tmp_path)

    assert name in page["summary"].text
    assert name in page["clusters"].text
    assert name in page["projection"].labels
    assert name in page["profiles"].grid
    assert name in page["contingency"].grid
    assert f"{name}1" in page["clusters"].text
    assert name in page["columns"].text
    assert sum(label.startswith(name[:5]) for label in page["dendrogram"].labels) == 5


def test_very_long_names_are_shortened_and_stay_apart(ann, tmp_path):
    kinds = ["W" * 1900 + "\n\x01" + end for end in "aaabb"]
    table = ann.load("long", POINTS, kind=kinds, guess=kinds)
    page = report_of(ann.evaluate(table, labels="guess", truth="kind"), tmp_path)

    assert [(len(name), name[-1]) for name in page["contingency"].grid] == [(60, "a"), (60, "b")]


def test_runs_without_results_for_the_caller_are_refused(db, ann, tmp_path):
    shared = ann.cluster(POINTS, k=2, model="m")
    private = ann.cluster(POINTS, k=2)
    ann.execute("SELECT dbcluster.share('m', %s)", db.reader.role)
    failed = ann.submit("points", k=2, init=[1, 99])
    db.work()
    cancelled, queued = ann.submit("points", k=2), ann.submit("points", k=2)
    ann.execute("SELECT dbcluster.cancel(%s)", cancelled)

    for session, run_id, words in [
        (ann, 999, "does not exist"),
        (ann, 10**30, "does not exist"),
        (ann, queued, "still queued"),
        (ann, cancelled, "was cancelled"),
        (ann, failed, "failed.*key 99"),
        (db.bob, shared.id, "not shared with you"),
        (db.bob, failed, "not shared with you"),
        (db.reader, private.id, "not shared with you"),
        (db.stranger, shared.id, "may not use dbcluster"),
    ]:
        with pytest.raises(InputError, match=words):
            write_as(session, run_id, tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


def test_an_unwritable_path_is_refused(ann, tmp_path):
    result = ann.cluster(POINTS, k=2)
    for path in (tmp_path, tmp_path / "missing" / "report.html", tmp_path / ("x" * 300)):
        with pytest.raises(InputError, match="cannot write"):
            write_as(ann, result.id, path)
    assert not list(tmp_path.iterdir())


def test_the_callers_matplotlib_settings_neither_matter_nor_change(ann, tmp_path):
    result = ann.cluster(POINTS, k=2)
    plain = report_of(result, tmp_path).source
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert report_of(result, tmp_path).source == plain
        assert matplotlib.rcParams["font.size"] == 30


def test_the_report_imports_neither_numba_nor_pyplot():
    code = "import sys, dbcluster.report; print({'numba', 'matplotlib.pyplot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


# Machado, Oliveira and Fernandes' simulations at full severity, on linear RGB.
@pytest.mark.parametrize(
    "eye",
    [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
    ids=["protanopia", "deuteranopia", "tritanopia"],
)
def test_colours_stay_apart_under_colour_blindness(ann, eye):
    palette = ann.cluster(range(12), k=12).values("clusters", "colour", "cluster")
    seen = (np.array([to_rgb(each) for each in palette]) ** 2.2 @ np.transpose(eye)).clip(0, 1)
    to_xyz = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]
    x, y, z = np.cbrt(seen @ np.transpose(to_xyz)).T
    lab = np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])
    assert min(np.linalg.norm(a - b) for a, b in combinations(lab, 2)) > 10


def test_wording_hides_nothing():
    shares = [0, 0.001, 0.5, 0.999, 1]
    assert [percent(share) for share in shares] == ["0%", "<1%", "50%", ">99%", "100%"]
    assert shortened("一二三四五六七八九十", 12) == "一二三…九十"
    assert shortened(" \n", 12) == "(blank)"
