"""The commands `score`, `export` and `report`, and what a spreadsheet gets."""

import csv
import json

import openpyxl
import pytest

import dbcluster
from tests.service.processes import cli

KEYS = ["007", '=HYPERLINK("x")', "@a", 'café, "y"\nz', "{=1}", "z"]


@pytest.fixture
def model(ann, client):
    ann.load(
        '"Odd One"',
        id=KEYS,
        x=[-1.5, -1.25, -1.0, 8.0, 8.5, -1.1],
        Note=["-1", "+b", None, "c", "", "d"],
    )
    client.run('"Odd One"', ["x"], k=2, model="7")
    client.model("7").name_segment(2, "=Big")
    return client.model("7")


def read(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_text_is_no_formula_and_numbers_stay_numbers(model, tmp_path):
    assert model.export(tmp_path / "out.csv", columns=["x", "note"]) == 6
    found = {
        row["id"]: (row["segment_name"], row["x"], row["Note"])
        for row in read(tmp_path / "out.csv")
    }
    assert found == {
        "007": ("Segment 1", "-1.5", "'-1"),
        '\'=HYPERLINK("x")': ("Segment 1", "-1.25", "'+b"),
        "'@a": ("Segment 1", "-1", ""),
        'café, "y"\nz': ("'=Big", "8", "c"),
        "{=1}": ("'=Big", "8.5", ""),
        "z": ("Segment 1", "-1.1", "d"),
    }


def test_excels_own_format_keeps_text_exactly(model, tmp_path):
    model.published.export(tmp_path / "out.xlsx", columns=["*"])
    header, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows
    assert [cell.value for cell in header][-2:] == ["x", "Note"]
    assert {(row[0].value, row[0].data_type) for row in rows} == {(key, "s") for key in KEYS}
    assert min(row[-2].value for row in rows) == -1.5


@pytest.mark.parametrize("key", ["(a, day)", "day"])
def test_any_key_joins_its_source(ann, client, tmp_path, key):
    ann.execute(
        "CREATE TABLE t AS SELECT i % 2 AS a, DATE '2024-01-01' + i AS day, i / 5 AS x "
        "FROM generate_series(0, 8) i"
    )
    client.run("t", ["x"], key=key, k=2).export(tmp_path / "out.csv", segment=2, columns=["x"])
    assert [row["x"] for row in read(tmp_path / "out.csv")] == ["1"] * 4


def test_a_key_that_was_spelled_in_another_time_zone_joins_its_source(ann, client, tmp_path):
    ann.execute("""
        SET TimeZone = 'Asia/Tokyo';
        CREATE TABLE t AS SELECT i % 2 AS a, to_timestamp(i) AS at, i / 5 AS x
        FROM generate_series(0, 8) i
    """)
    ann.execute("CALL dbcluster.run('t', '{x}', key => '(a, at)', k => 2, model => 'm')")
    client.model("m").export(tmp_path / "out.csv", segment=2, columns=["x"])
    assert [row["x"] for row in read(tmp_path / "out.csv")] == ["1"] * 4
    frame = client.query("SELECT * FROM t")
    assert client.model("m").score(frame).labels.tolist() == [1] * 5 + [2] * 4


def test_a_failed_export_leaves_the_old_file(ann, model, tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    ann.execute('CREATE VIEW broken AS SELECT id, 1 / (x - 8) AS y FROM "Odd One"')
    for request, words in [
        ({"segment": "Small"}, "The segments are: Segment 1, =Big"),
        ({"columns": ["y"]}, 'no column "y"'),
        ({"columns": ["y"], "source": "broken"}, "division by zero"),
    ]:
        with pytest.raises(dbcluster.ClientError, match=words):
            model.export(path, **request)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    with pytest.raises(dbcluster.BadRequestError, match="cannot write"):
        model.export(tmp_path / "nowhere" / "out.csv")


def test_the_weekly_routine_from_the_command_line(db, ann, model, tmp_path):
    def printed(*arguments):
        finished = cli(*map(str, arguments), url=db.url("ann"))
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    ann.execute(
        """CREATE VIEW week AS SELECT id, 8.2 AS x FROM "Odd One" WHERE id IN ('z', '{=1}')"""
    )
    scored = printed("score", "7", "week")
    assert "1 of 2 known rows changed segment" in scored
    assert "PSI" in scored

    printed("export", "7", "-o", tmp_path / "out.csv", "--segment", "=Big")
    assert [row["id"][0] for row in read(tmp_path / "out.csv")] == ["c", "z", "{"]
    printed("report", "7", "-o", tmp_path / "out.html")
    assert "week, scored by 7" in (tmp_path / "out.html").read_text()


def test_a_refit_from_the_command_line_sends_only_what_was_typed(db, client, model):
    client.run('"Odd One"', model="7", algorithm="kmedoids", seed=5)
    run = json.loads(cli("run", '"Odd One"', "--model", "7", "--json", url=db.url("ann")).stdout)
    assert (run["algorithm"], run["k"], run["options"]["seed"]) == ("kmedoids", 2, 5)
