"""A database that restarts, goes silent, loses an answer or fills up."""

import pytest

from tests.service.processes import until
from tests.service.proxy import open_proxy
from tests.service.service import WRITES, every_point, open_service


@pytest.fixture(scope="module")
def proxy(own_server):
    with open_proxy(own_server[0]) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def served(own_server, proxy, tmp_path_factory):
    """One worker, which must outlive every fault here."""
    with open_service(*own_server, tmp_path_factory.mktemp("outages")) as service:
        worker = service.worker(url=proxy.url(service.db.url("owner"))).ready()
        yield service
        worker.stop()
        assert "Traceback" not in worker.log


@pytest.mark.parametrize("mode", ["fast", "immediate"])
@every_point(quick=["fit", "results"])
def test_a_restart_costs_an_attempt_only_if_it_cuts_a_transaction(served, point, mode):
    job = served.held(point)
    [worker] = served.workers
    before = len(worker.log)
    with served.outage(mode):
        until(lambda: "cannot use the database" in worker.log[before:])
    served.release(job)
    served.assert_succeeds(job, attempts=2 if point in WRITES else 1)
    served.assert_moves_on()


def test_a_job_that_reaches_its_write_in_an_outage_is_tried_again(served):
    job = served.held("write")
    with served.outage("fast"):
        (served.folder / f"{job}.write").unlink()
        served.workers[0].says(f"job {job}: attempt 1 ended")
    served.assert_succeeds(job, attempts=2)
    served.assert_moves_on()


@pytest.mark.parametrize(
    ("commit", "marker", "attempts", "logged"),
    [
        ("claim", b"points", 1, "succeeded in"),
        ("keys", b"keyset_claims VALUES", 1, "succeeded in"),
        ("run", b"succeeded", 1, "now succeeded"),
    ],
)
def test_a_lost_acknowledgement_publishes_once(served, proxy, commit, marker, attempts, logged):
    proxy.lose_commit_after(marker)
    job = served.submit(model=commit)
    until(proxy.has_lost.is_set)
    served.workers[0].says(f"job {job}: {logged}")
    served.assert_succeeds(job, attempts)
    assert served.db.ann.column("SELECT version FROM dbcluster.runs WHERE run_id = %s", job) == [1]
    served.assert_moves_on()


@pytest.mark.parametrize("point", WRITES)
def test_a_full_disk_fails_the_job_and_says_so(served, point):
    job = served.submit(at=point, action="fill", model="full")
    assert "No space left on device" in served.failure(job, attempts=3)
    assert not served.db.ann.rows("SELECT * FROM dbcluster.models WHERE model = 'full'")
    served.assert_moves_on()


@pytest.mark.long
def test_a_silent_database_holds_up_neither_the_limits_nor_a_stop(service):
    with open_proxy(service.server) as proxy:
        url = proxy.url(service.db.url("owner"))
        worker = service.worker("--time-limit", "10", "--lease-seconds", "2", url=url)
        job = service.held("read")
        proxy.speaking.clear()
        until(lambda: not worker.children())
        worker.process.terminate()
        assert worker.exit_code() == 1
        assert "without an answer from the database" in worker.log
    service.worker()
    service.assert_succeeds(job, attempts=2)
    service.assert_moves_on()
