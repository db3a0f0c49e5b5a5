import resource
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

from dbcluster.runtime import memory, spill
from dbcluster.runtime.rowwise import map_rows
from dbcluster.service.background import background_worker
from tests.service.scale_cases import N_ROWS, REQUESTS, TABLE, differences


@pytest.fixture(scope="module")
def owner(cluster):
    with cluster.database() as database:
        database.owner.execute(TABLE)
        yield database.owner


@contextmanager
def spilling(folder):
    """Jobs take themselves for too large, whatever else this process holds."""
    reset = spill.reset
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(folder))
        patch.setattr(spill, "reset", lambda n_bytes=0: reset(1e15 if n_bytes else 0))
        memory.set_limit(1e12)
        try:
            yield
        finally:
            memory.set_limit(float("inf"))
            reset()


def files_in(folder, process=None):
    maps = (process or psutil.Process()).memory_maps()
    return [each.path for each in maps if each.path.startswith(str(folder))]


@pytest.mark.parametrize("asked", REQUESTS)
def test_a_spilled_fit_equals_one_in_memory(owner, tmp_path, asked):
    with spilling(tmp_path):
        spilled = owner.fit("big", **asked)
    assert spilled.run.n_rows + spilled.run.n_excluded == N_ROWS
    assert differences(spilled, owner.fit("big", **asked)) == {}


def test_a_spilled_scoring_equals_one_in_memory(owner, tmp_path):
    owner.fit("big", features=["a", "b", "kind"], k=5, model="spilled")
    with spilling(tmp_path):
        spilled = owner.score("spilled", "big")
    assert differences(spilled, owner.score("spilled", "big")) == {}


def test_a_spilled_tree_keeps_its_directly_read_input(owner, tmp_path):
    asked = {"features": ["a"], "algorithm": "agglomerative", "sample": 300, "read": "direct"}
    with spilling(tmp_path):
        tree = owner.fit("big", k=3, **asked)
    assert tree.cut(3).labels == tree.labels


def test_spilled_arrays_leave_with_their_last_reference(tmp_path):
    with spilling(tmp_path):
        spill.reset(1)
        [array] = spill.adopt(np.arange(100_000))
        assert files_in(tmp_path)
        assert array.sum() == 100_000 * 99_999 // 2
    del array
    assert not files_in(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_pass_that_outruns_the_trimming_thread_trims_for_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(spill._Store, "_trim_while_mapped", lambda _: None)
    monkeypatch.setattr(spill, "_TRIM_SECONDS", 0)
    with spilling(tmp_path):
        spill.reset(1)
        memory.set_limit(1e8)
        array, process = spill.allocate((2**22, 8)), psutil.Process()
        before = process.memory_info().rss
        resident = map_rows(lambda rows: rows.sum() + process.memory_info().rss, array)
    assert max(resident) - before < array.nbytes / 2


def test_a_full_spill_disk_fails_the_job_and_loses_nothing(owner, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    job = owner.submit("big", features=["a"], k=2)
    with spilling(tmp_path):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000_000, limits[1]))
        try:
            owner.work()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert owner.job(job).status == "failed"
    assert "could not spill" in owner.job(job).error
    assert "--spill-dir" in owner.job(job).error
    assert owner.fit("big", features=["a"], k=2).run.n_rows == N_ROWS


@pytest.mark.long
def test_a_table_larger_than_the_limit_stays_under_it(db, tmp_path):
    columns = ", ".join(f"id % 7 * {1 + i % 3} + random() AS x{i}" for i in range(16))
    db.owner.execute(
        f"CREATE TABLE huge AS SELECT id, {columns} FROM generate_series(1, 5000000) id"
    )
    flags = "--memory-limit", "600MB", "--spill-dir", str(tmp_path)
    with background_worker(db.url("owner"), *flags, log=tmp_path / "log") as worker:
        job = db.owner.submit("huge", k=7, read="direct")
        db.owner.execute("CALL dbcluster.finish(%s)", job)
        child = max(psutil.Process(worker.pid).children(), key=lambda each: each.memory_info().rss)
        status = Path(f"/proc/{child.pid}/status").read_text()
        assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < 600e6
    sizes = db.owner.column("SELECT size FROM dbcluster.clusters WHERE run_id = %s", job)
    assert sorted(sizes) == sorted(np.bincount(np.arange(1, 5_000_001) % 7))
