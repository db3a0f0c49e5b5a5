"""Real `dbcluster` processes, and waiting for what they do."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "dbcluster"]
# Generous, as a first job may have to compile its kernels on a busy machine.
PATIENCE = 300


def until(condition, seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def cli(*arguments, url):
    return subprocess.run(
        [*COMMAND, *arguments],
        env=os.environ | {"DBCLUSTER_URL": url},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


class Worker:
    """A worker in its own process group, whose child obeys the files in `faults`."""

    def __init__(self, url, flags, faults, log):
        paths = [str(Path(__file__).parent / "hooks"), os.environ.get("PYTHONPATH")]
        environment = {
            "DBCLUSTER_URL": url,
            "FAULTS": str(faults),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }
        self._log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [*COMMAND, "worker", "--threads", "2", *flags],
                env=os.environ | environment,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    def says(self, words):
        until(lambda: self.process.poll() is not None or words in self.log)
        assert words in self.log
        return self

    def ready(self):
        return self.says("ready for jobs")

    def group(self):
        """Its live processes, orphans included."""
        found = []
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(process.pid) == self.process.pid and process.status() != "zombie":
                    found.append(process)
        return found

    def children(self):
        found = []
        for process in self.group():
            with suppress(psutil.NoSuchProcess):
                if "--multiprocessing-fork" in process.cmdline():
                    found.append(process)
        return found

    @property
    def child(self):
        [child] = self.children()
        return child

    def signal_all(self, number):
        os.killpg(self.process.pid, number)

    def exit_code(self):
        """Waits for it to end, and for all that it started."""
        code = self.process.wait(PATIENCE)
        until(lambda: not self.group())
        return code

    def stop(self):
        self.process.terminate()
        assert self.exit_code() == 0

    def destroy(self):
        if self.group():
            self.signal_all(signal.SIGKILL)
        self.process.wait()
