"""A server of a test's own, with roles whose names are the same from one to the next."""

import gzip
import json
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from dbcluster.embedded import embedded_server
from tests.support.database import LOGINS, Cluster, Database
from tests.support.everything import contents, relations
from tests.support.servers import MAJOR

FROZEN = Path(__file__).parent / "frozen"
MAJORS = [pytest.param(m, marks=[] if m == MAJOR else pytest.mark.long) for m in range(15, 19)]


class Site:
    """`db` is an empty database whose owner has CREATEROLE, and is no superuser."""

    def __init__(self, server):
        self.server = server
        self.cluster = Cluster(server.url())
        self.cluster.prefix = "site"
        self.db = Database(self.cluster, "site")

    def create(self):
        for login in LOGINS:
            self.cluster.admin(f"CREATE ROLE {self.cluster.role(login)} LOGIN")
        self.cluster.admin("ALTER ROLE site_owner CREATEROLE")
        self.cluster.admin("CREATE DATABASE site OWNER site_owner")
        self.db.owner.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")

    def grant_roles(self):
        for login, granted in LOGINS.items():
            if granted:
                self.db.owner.execute(f"GRANT {granted} TO {self.cluster.role(login)}")

    def dump(self, *flags, db=None, login="owner"):
        ours = "--schema=dbcluster", "--schema=dbcluster_private"
        return self._run("pg_dump", *ours, *flags, (db or self.db).url(login))

    def restore(self, dump):
        self.db.owner.execute("CREATE ROLE dbcluster_user; CREATE ROLE dbcluster_reader")
        self.grant_roles()
        self.load(dump)

    def load(self, dump):
        flags = "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-"
        self._run("psql", *flags, self.db.url("owner"), given=dump)

    def shown(self):
        """What each role sees in each public relation, but for those about the service."""
        service = {"dbcluster.workers", "dbcluster.queue", "dbcluster.options"}
        names = sorted(set(relations(self.db.owner, "dbcluster")) - service)
        shown = {}
        for login in ("ann", "bob", "reader"):
            session = getattr(self.db, login)
            session.execute("SET TimeZone = 'UTC'")
            shown[login] = {name: contents(session, name) for name in names}
        return shown

    def _run(self, program, *arguments, given=None):
        command = [self.server.binaries / program, *arguments]
        finished = subprocess.run(command, input=given, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout


def first_release_dump():
    return json.loads(gzip.decompress((FROZEN / "0.1.0.json.gz").read_bytes()))["dump"]


@contextmanager
def new_site(major=MAJOR, **settings):
    with embedded_server(major, fsync="off", **settings) as server:
        site = Site(server)
        with closing(site.db):
            site.create()
            yield site
