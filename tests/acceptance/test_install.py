"""The demo runs from the checkout, and from an installed package away from it."""

import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def assert_demo_works(python, folder):
    command = [python, "-m", "dbcluster", "demo"]
    printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    assert "kmeans found 4 clusters in 5,000 rows" in printed
    assert "<svg" in (folder / "dbcluster-demo.html").read_text()


def test_the_demo(tmp_path):
    assert_demo_works(sys.executable, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_of_an_installed_package(tmp_path, origin):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        subprocess.run(
            [python, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True
        )
        [package] = tmp_path.glob("*.whl")
    subprocess.run([python, "-m", "pip", "install", package, "pandas"], check=True)
    assert_demo_works(python, tmp_path)
    script = """
import dbcluster, pandas
with dbcluster.local() as db:
    assert db.run(pandas.DataFrame({"x": [1.5, 2.5, 9.5]}), k=2).labels.tolist() == [1, 1, 2]
"""
    subprocess.run([python, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.long
def test_the_demo_and_the_help_work_with_the_lowest_version_of_each_dependency(tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [requirement.replace(">=", "==") for requirement in needed]
    subprocess.run([python, "-m", "pip", "install", "--quiet", ROOT, *lowest], check=True)

    def printed(*arguments):
        command = [python, "-m", "dbcluster", *arguments]
        finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return finished.stdout + finished.stderr

    assert "Show this message and exit" in printed("run", "--help")
    assert "Missing argument" in printed("run")
    assert_demo_works(python, tmp_path)
