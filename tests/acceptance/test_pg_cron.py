"""The manual's pg_cron schedule runs, with dbcluster in another database than pg_cron's."""

import re
import time
from pathlib import Path

import pytest

from dbcluster.db.schema.migrate import migrate
from dbcluster.service.background import background_worker
from tests.migrations.site import new_site
from tests.support.cases import TWO_GROUPS
from tests.support.session import Session

PAGE = (Path(__file__).parents[2] / "docs" / "weekly.md").read_text()
SECTION = PAGE.partition("## From pg_cron")[2].partition("\n## ")[0]
LIBRARIES = sorted(Path("/usr/lib/postgresql").glob("*/lib/pg_cron.so"))

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not LIBRARIES, reason="needs Debian's package postgresql-NN-cron"),
]


@pytest.mark.parametrize("background", ["off", "on"])
def test_the_schedule_runs(monkeypatch, tmp_path, background):
    monkeypatch.setenv("DBCLUSTER_PG_BIN", str(LIBRARIES[-1].parents[1] / "bin"))
    section = SECTION.replace("analyst", "site_ann").replace("'shop'", "'site'")
    grants, schedule = re.findall(r"```pgsql\n(.*?)```", section, re.DOTALL)
    settings = {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": background}
    with new_site(**settings) as site:
        migrate(site.db.engine)
        site.grant_roles()
        site.db.ann.fit(site.db.ann.load("customers", TWO_GROUPS), k=2, model="rfm")
        site.cluster.admin(f"CREATE EXTENSION pg_cron; {grants}")
        analyst = Session(site.server.url("site_ann"), None)
        analyst.execute(schedule)
        site.cluster.admin(f"""
            UPDATE cron.job SET schedule = '* * * * *', nodename = '{site.server.folder}'
        """)

        ended = """
            SELECT status, return_message FROM cron.job_run_details WHERE end_time IS NOT NULL
        """
        with background_worker(site.db.url("owner"), log=tmp_path / "log"):
            deadline = time.monotonic() + 300
            while len(runs := analyst.rows(ended)) < 2 and time.monotonic() < deadline:
                time.sleep(0.5)
        analyst.connection.close()
        assert [run.status for run in runs] == ["succeeded"] * 2, runs
        tasks = site.db.ann.column("SELECT task FROM dbcluster.runs ORDER BY 1")
        assert tasks == ["fit", "fit", "score"]
