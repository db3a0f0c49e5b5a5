"""The PostgreSQL server that the tests run on."""

import os
import secrets
from contextlib import contextmanager

from testcontainers.community.postgres import PostgresContainer

import docker
from dbcluster.embedded import DEFAULT_MAJOR, embedded_server

MAJOR = int(os.environ.get("DBCLUSTER_TEST_MAJOR", DEFAULT_MAJOR))


@contextmanager
def any_server():
    """A superuser's URL. The superuser only sets up roles and databases."""
    if url := os.environ.get("DBCLUSTER_TEST_URL"):
        yield url
    elif _docker_answers():
        image, password = f"pgvector/pgvector:pg{MAJOR}", secrets.token_hex()
        container = PostgresContainer(image, password=password, driver=None)
        with container.with_command("-c fsync=off"):
            yield container.get_connection_url()
    else:
        with embedded_server(MAJOR, fsync="off") as server:
            yield server.url()


def _docker_answers():
    try:
        return docker.from_env(timeout=5).ping()
    except docker.errors.DockerException:
        return False
