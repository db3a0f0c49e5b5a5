"""The lines of docs/weekly.md, each run as its scheduler would run it."""

import os
import re
import subprocess
from pathlib import Path

import psycopg
import pytest

from dbcluster.embedded import postgres_binaries
from dbcluster.service.background import background_worker
from tests.support.models import Model
from tests.support.servers import MAJOR

PAGE = (Path(__file__).parents[2] / "docs" / "weekly.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def cron(session):
    """The exit code of each line."""
    path = f"{postgres_binaries(MAJOR)}:{os.defpath}"
    [crontab] = blocks("crontab")
    assert "%" not in crontab  # which cron takes for a line break
    commands = [line.split(maxsplit=5)[5] for line in crontab.splitlines()[1:]]
    environment = {"PATH": path, "DBCLUSTER_URL": session.url}
    return [subprocess.run(each, shell=True, env=environment).returncode for each in commands]


def dbt(session):
    """Each model is built in one transaction with its hooks."""
    for name, source in zip(
        ["customer_features", "customer_segments"], blocks("jinja"), strict=True
    ):
        source = source.replace("{{ this }}", name)
        source = re.sub(r"\{\{ ref\('(\w+)'\) \}\}", r"\1", source)
        when, hook, query = re.search(
            r'(pre|post)_hook="(.*)"\) \}\}(.*)', source, re.DOTALL
        ).groups()
        build = f"DROP TABLE IF EXISTS {name} CASCADE; CREATE TABLE {name} AS {query}"
        with session.connection.transaction():
            for statement in (hook, build) if when == "pre" else (build, hook):
                session.execute(statement)


def history(model):
    return [f"{run.task} {run.version}" for run in model.view("runs", "true ORDER BY run_id")]


def test_the_weekly_routine(db, ann, customers, tmp_path):
    model = Model(ann, "rfm")

    with background_worker(db.url("owner"), log=tmp_path / "worker.log"):
        for statement in "".join(blocks("sql")).split(";"):
            ann.execute(statement)
        assert history(model) == ["fit 1", "score 1", "fit 2"]
        assert {row.segment_name for row in Model(db.reader, "rfm").current.values()} > {
            "Occasional"
        }

        assert cron(ann) == [0, 0]
        assert history(model)[3:] == ["score 2", "fit 3"]

        [scheduled] = blocks("pgsql")
        for command in scheduled.split("$$")[1::2]:
            ann.execute(command)
        assert history(model)[5:] == ["score 3", "fit 4"]

        ann.execute("UPDATE customers SET recency = 45, orders = 6, spend = 350")
        dbt(ann)
        assert ann.column("SELECT segment_name FROM customer_segments") == ["Occasional"] * 5000

        ann.execute("UPDATE customers SET spend = NULL")
        assert cron(ann) == [1, 1]
        with pytest.raises(psycopg.Error, match=r"did not succeed: .*spend"):
            dbt(ann)
        assert history(model)[7:] == ["score 4"]
