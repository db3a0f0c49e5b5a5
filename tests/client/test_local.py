"""The throwaway service, and the example notebook on it."""

import subprocess
import sys
from pathlib import Path

import nbformat
import psutil
import pytest
from nbclient import NotebookClient
from psycopg.conninfo import conninfo_to_dict

import dbcluster
from tests.service.processes import until

NOTEBOOK = Path(__file__).parents[2] / "docs" / "example.ipynb"


def test_the_example_notebook(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    *_, moves, report = (
        output.data["text/html"]
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "execute_result"
    )
    assert "Loyal" in moves
    assert "<iframe" in report
    assert "Lapsed" in report


def test_nothing_outlives_a_crash():
    script = "import dbcluster; print(dbcluster.local().url, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        folder = Path(conninfo_to_dict(process.stdout.readline().strip())["host"])
        server = int((folder / "data" / "postmaster.pid").read_text().split()[0])
        started = [psutil.Process(server), *psutil.Process(process.pid).children(recursive=True)]
        process.kill()

    def is_gone(each):
        try:
            return each.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: not folder.exists() and all(map(is_gone, started)))


def test_a_failed_start_says_why(monkeypatch, tmp_path):
    monkeypatch.setenv("DBCLUSTER_PG_BIN", str(tmp_path))
    with pytest.raises(dbcluster.ClientError, match="has no initdb"):
        dbcluster.local()
