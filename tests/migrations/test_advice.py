"""`migrate` says what an administrator has left to do, and its statements work as printed."""

import os
import subprocess
import sys

import pytest

from dbcluster.db.schema.advice import advice
from dbcluster.db.schema.migrate import migrate
from tests.migrations.site import MAJORS, new_site
from tests.support.cases import HALVES, TWO_GROUPS


@pytest.mark.parametrize("major", MAJORS)
def test_an_owner_is_told_to_give_up_createrole_where_it_is_a_risk(major):
    with new_site(major) as site:
        migrate(site.db.engine)
        if major == 15:
            [told] = advice(site.db.engine)
            site.db.owner.execute(told.splitlines()[-1])
        assert not advice(site.db.engine)
        assert site.db.owner.refusal("GRANT pg_read_all_data TO site_owner")
        site.grant_roles()
        assert site.db.ann.cluster(TWO_GROUPS, k=2).partition == HALVES
        assert not migrate(site.db.engine)


@pytest.mark.parametrize("major", MAJORS[1:])
def test_a_second_owner_is_told_why_it_cannot_grant(major):
    with new_site(major) as site:
        migrate(site.db.engine)
        site.cluster.admin("ALTER ROLE site_bob CREATEROLE")
        site.cluster.admin("CREATE DATABASE second OWNER site_bob")
        printed = subprocess.run(
            [sys.executable, "-m", "dbcluster", "migrate"],
            env=os.environ | {"DBCLUSTER_URL": site.server.url("site_bob", "second")},
            capture_output=True, text=True, check=True,
        ).stdout  # fmt: skip
        assert "site_bob may not grant dbcluster_user" in printed
        grant = "GRANT dbcluster_user TO site_ann"
        assert "denied" in site.db.bob.refusal(grant)
        site.db.owner.execute(printed.splitlines()[-1])
        site.db.bob.execute(grant)
