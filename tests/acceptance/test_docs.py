"""The manual's examples run, and its tables and links match the product."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from dbcluster.options import Options
from tests.support.database import serving

ROOT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCK = re.compile(r"^```(sql|console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
STATEMENT = re.compile(r"(?:\$\$.*?\$\$|.)+?;[ \t]*(?:--[^\n]*)?$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(
    r"^\$ dbcluster ((?:run|score|export|report|status|migrate)(?:.*\\\n)*.*)", re.MULTILINE
)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCK.search(text)])
def test_the_examples_run(db, ann, customers, page, tmp_path, monkeypatch):
    monkeypatch.setenv("DBCLUSTER_URL", db.url("ann"))
    variables = {}
    ann.execute("SET statement_timeout = '3min'")
    with serving(db):
        for language, block in BLOCK.findall(PAGES[page]):
            for statement in STATEMENT.findall(block) if language == "sql" else []:
                ann.execute(statement)
            if language == "python":
                exec(block, variables)
            for command in COMMAND.findall(block):
                arguments = shlex.split(command.replace("\\\n", " "), comments=True)
                url = db.url("owner" if arguments[0] == "migrate" else "ann")
                subprocess.run(
                    [sys.executable, "-m", "dbcluster", *arguments],
                    env=os.environ | {"DBCLUSTER_URL": url},
                    cwd=tmp_path,
                    check=True,
                )
    assert ann.column("SELECT error FROM dbcluster.jobs WHERE status = 'failed'") == []


def test_the_table_of_options_is_their_declaration():
    lines = []
    for name, field in Options.model_fields.items():
        declared = field.json_schema_extra
        default = Options.model_json_schema()["properties"][name]["default"]
        shown = "" if default in (None, [], {}) else f"`{str(default).lower()}`"
        lines.append(f"| `{name}` | {declared['expects']} | {shown} | {field.description} |")
    table = "\n".join(lines)
    assert table in PAGES["docs/sql.md"], f"docs/sql.md should have:\n{table}"


def test_the_reference_names_every_view_column_and_function(ann):
    page = PAGES["docs/sql.md"]
    labelled = {"run_id", "model", "version", "is_published", "segment_id", "segment_name"}
    for view, columns in ann.execute("""
        SELECT table_name, array_agg(column_name::text)
        FROM information_schema.columns
        JOIN information_schema.views USING (table_schema, table_name)
        WHERE table_schema = 'dbcluster' GROUP BY 1
    """):
        [line] = re.findall(rf"^\| `{view}` \| [^|]* \| `([^|`]*)` \|$", page, re.MULTILINE)
        assert set(line.split(", ")) | labelled == set(columns) | labelled, view
    routines = "SELECT proname FROM pg_proc WHERE pronamespace = 'dbcluster'::regnamespace"
    assert [name for name in ann.column(routines) if f"{name}(" not in page] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
