"""An idle worker compiles every algorithm, so that no job waits for that."""

from contextlib import suppress

import psutil
import pytest

from dbcluster.algorithms import ALGORITHMS, Algorithm
from dbcluster.service.warm_up import rehearsals
from tests.service.processes import until


def test_a_new_algorithm_is_rehearsed_with_its_distances_and_choices(monkeypatch):
    toy = Algorithm("Bands", "tests.support.toy_algorithm", ("euclidean", "cosine"), ("stop",))
    monkeypatch.setitem(ALGORITHMS, "bands", toy)
    asked = [each.options for each in rehearsals() if each.algorithm == "bands"]
    assert {"distance": "cosine"} in asked
    assert {"stop": "ratio"} in asked


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_usual_rehearsals_work(name):
    """A worker passes over their errors in silence."""
    own = [each for each in rehearsals() if each.algorithm == name]
    for rehearsal in own[:2] + [each for each in own if "distance" in each.options]:
        assert len(rehearsal.fit().labelling.clustering.labels) >= 60
    own[0].fit_and_reuse()


def compilers(worker):
    found = []
    for process in worker.children():
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.nice() == 19)
    return found


@pytest.mark.long
def test_compiling_gives_way_to_a_job_and_leaves_first_jobs_nothing_to_compile(
    service, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(service.folder / "cache"))
    worker = service.worker("--precompile").ready()
    until(lambda: compilers(worker))
    job = service.held("fit")
    until(lambda: not compilers(worker), 10)
    service.release(job)
    until(lambda: "every algorithm is compiled" in worker.log, 1800)

    compiled = set(service.folder.glob("cache/**/*.nbc"))
    service.db.ann.execute("""
        CREATE TABLE people AS
        SELECT md5(id::text) AS id, id % 3 * 9 + random() AS a, exp(5 * random()) AS b,
            nullif(id % 40, 0) AS c, random() AS d, 'kind ' || id % 3 AS kind
        FROM generate_series(1, 2500) AS id
    """)
    for name in ALGORITHMS:
        for _ in ("fit", "refit"):
            job = service.db.ann.submit("people", algorithm=name, model=name)
            assert service.ended(job).status == "succeeded"
        job = service.db.ann.submit("people", "score", model=name)
        assert service.ended(job).status == "succeeded"
    assert {path.name for path in set(service.folder.glob("cache/**/*.nbc")) - compiled} == set()
