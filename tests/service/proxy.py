"""A relay to the tests' server that can lose a commit's acknowledgement, or fall silent."""

import select
import socket
import socketserver
import tempfile
import threading
from contextlib import contextmanager, suppress

from psycopg.conninfo import make_conninfo

_SOCKET = ".s.PGSQL.5432"
_COMMITTED = b"C\0\0\0\x0bCOMMIT\0"


@contextmanager
def open_proxy(server):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Proxy(folder, server) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.speaking.set()
            proxy.shutdown()


class Proxy(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, folder, server):
        super().__init__(f"{folder}/{_SOCKET}", None)
        self._folder, self._target = folder, str(server.folder / _SOCKET)
        self.speaking = threading.Event()
        self.speaking.set()
        self.has_lost = threading.Event()
        self._marker = None

    def url(self, url):
        return make_conninfo(url, host=self._folder)

    def lose_commit_after(self, marker):
        """The next transaction that carries these bytes commits, and its client is cut off."""
        self.has_lost.clear()
        self._marker = marker

    def finish_request(self, client, _):
        with socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(self._target)
            is_marked = False
            while True:
                [sender, *_], _, _ = select.select([client, server], [], [])
                if not (data := sender.recv(1 << 20)):
                    return
                self.speaking.wait()
                if self._marker and self._marker in data:
                    self._marker, is_marked = None, True
                if is_marked and _COMMITTED in data:
                    self.has_lost.set()
                    return
                (server if sender is client else client).sendall(data)
