"""Databases and logins for tests, on a real server."""

import secrets
import threading
from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

import psycopg
from psycopg.conninfo import make_conninfo

from dbcluster.db import queue
from dbcluster.db.schema.migrate import migrate
from dbcluster.pipeline.connections import Connections
from dbcluster.pipeline.phase_monitor import Monitor
from dbcluster.service.child_main import attempt
from tests.support.session import Session

# Each login, with what it is granted once dbcluster is installed.
LOGINS = {
    "owner": None,
    "ann": "dbcluster_user",
    "bob": "dbcluster_user",
    "reader": "dbcluster_reader",
    "stranger": None,
}


class Cluster:
    """A server with our logins and a migrated template. Names are unique, as it may be shared."""

    def __init__(self, admin_url):
        self.admin_url = admin_url
        self.prefix = f"t{secrets.token_hex(4)}"
        self.password = secrets.token_hex()
        self.template = f"{self.prefix}_template"

    def __enter__(self):
        for login in LOGINS:
            rights = "CREATEROLE" if login == "owner" else ""
            self.admin(f"CREATE ROLE {self.role(login)} LOGIN {rights} PASSWORD '{self.password}'")
        self.admin(f"CREATE DATABASE {self.template} OWNER {self.role('owner')}")
        template = Database(self, self.template)
        migrate(template.engine)
        template.admin.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
        template.close()
        for login, granted in LOGINS.items():
            if granted:
                self.admin(f"GRANT {granted} TO {self.role(login)}")
        return self

    def __exit__(self, *_):
        self.admin(f"DROP DATABASE {self.template} WITH (FORCE)")
        self.admin(f"DROP ROLE {', '.join(map(self.role, reversed(LOGINS)))}")

    def role(self, login):
        return f"{self.prefix}_{login}"

    def admin(self, statement):
        with psycopg.connect(self.admin_url, autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def database(self, migrated=True, clauses=""):
        name = f"{self.prefix}_{secrets.token_hex(4)}"
        template = self.template if migrated else "template0"
        owner = self.role("owner")
        self.admin(f"CREATE DATABASE {name} TEMPLATE {template} OWNER {owner} {clauses}")
        database = Database(self, name)
        try:
            yield database
        finally:
            database.close()
            self.admin(f"DROP DATABASE {name} WITH (FORCE)")


class Database:
    """`db.ann`, `db.bob`, `db.reader`, `db.stranger`, `db.owner` and `db.admin` are sessions."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.connections = Connections(self.url("owner"))
        self.engine = self.connections.engine
        self._sessions = []

    def __getattr__(self, login):
        if login not in (*LOGINS, "admin"):
            raise AttributeError(login)
        setattr(self, login, self.connect(login))
        return getattr(self, login)

    def url(self, login):
        if login == "admin":
            return make_conninfo(self.cluster.admin_url, dbname=self.name)
        role, password = self.cluster.role(login), self.cluster.password
        return make_conninfo(self.cluster.admin_url, dbname=self.name, user=role, password=password)

    def connect(self, login):
        self._sessions.append(Session(self.url(login), self.work))
        return self._sessions[-1]

    def claim(self):
        worker = queue.WorkerInfo(uuid4(), "test", "", 1, 0, timedelta(minutes=10))
        with self.engine.begin() as connection:
            return queue.claim(connection, worker)

    def run(self, job):
        """A worker's steps for a claimed job, in this process."""
        ended = attempt(self.connections, job, Monitor(lambda phase, share: None))
        assert not ended.traceback, ended.traceback
        with self.engine.begin() as connection:
            queue.end_attempt(connection, job, ended.outcome, ended.cause)
        return ended

    def work(self):
        while job := self.claim():
            self.run(job)

    def close(self):
        self.engine.dispose()
        for session in self._sessions:
            session.connection.close()


def announced(db):
    """Makes it look as if a worker were alive."""
    worker = queue.WorkerInfo(uuid4(), "thread", db.owner.role, 1, 0, timedelta(hours=1))
    with db.engine.begin() as connection:
        queue.record_heartbeat(connection, worker, busy=False)


@contextmanager
def serving(db):
    """A worker in a thread, which starts faster than a process."""
    announced(db)
    stop = threading.Event()

    def serve():
        while not stop.wait(0.01):
            db.work()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
