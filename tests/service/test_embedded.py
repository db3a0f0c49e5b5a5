"""The throwaway server that these tests and the demo run on."""

import psutil
import psycopg
import pytest

from dbcluster.embedded import embedded_server
from dbcluster.errors import InputError
from tests.service.processes import until
from tests.support.servers import MAJOR


def test_it_is_private_and_leaves_nothing_even_with_a_client_connected():
    with embedded_server(MAJOR) as server:
        client = psycopg.connect(server.url())
        assert client.execute("SHOW listen_addresses").fetchone() == ("",)
        assert server.folder.stat().st_mode & 0o777 == 0o700
        backend = psutil.Process(client.info.backend_pid)
    client.close()
    until(lambda: not backend.is_running())
    assert not server.folder.exists()


def test_a_server_that_cannot_start_says_why():
    with pytest.raises(InputError, match="no_such"), embedded_server(MAJOR, no_such="1"):
        pass


def test_binaries_that_are_not_there(monkeypatch, tmp_path):
    monkeypatch.setenv("DBCLUSTER_PG_BIN", str(tmp_path))
    with pytest.raises(InputError, match="has no initdb"), embedded_server():
        pass
