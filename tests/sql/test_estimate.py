"""A submitter is told at once that a job will be long."""

import pytest

from dbcluster.service.messages import Advance
from dbcluster.service.time_left import TimeLeft
from tests.support.cases import ALGORITHMS


@pytest.fixture(scope="module")
def owner(cluster):
    with cluster.database() as db:
        db.owner.execute("""
            CREATE VIEW large AS
            SELECT id, id % 7 AS a, id % 11 AS b, id % 13 AS c, id % 17 AS d, id % 19 AS e
            FROM generate_series(1, 500000) AS id;
            CREATE VIEW small AS SELECT * FROM large LIMIT 1000;
            CREATE VIEW wide AS
            SELECT id, array_fill(id::float8, '{400}') AS v FROM generate_series(1, 1000) AS id;
        """)
        yield db.owner


def submit(user, source, **request):
    """The job, and what its submitter was told."""
    told = []

    def listen(notice):
        told.append(f"{notice.severity}: {notice.message_primary}. {notice.message_hint}")

    user.connection.add_notice_handler(listen)
    job = user.job(user.submit(source, key="id", **request))
    user.connection.remove_notice_handler(listen)
    return job, " ".join(told)


@pytest.mark.parametrize(
    ("algorithm", "read"), [("agglomerative", "snapshot"), ("divisive", "direct")]
)
def test_a_long_job_is_announced_with_a_sample_that_makes_it_short(owner, algorithm, read):
    job, told = submit(owner, "large", algorithm=algorithm, read=read)
    assert told.startswith(f"WARNING: job {job.id} will take roughly")
    assert "minutes, on 500,000 rows" in told
    sample = int(told.split('"sample": ')[1].split(",")[0])
    job, told = submit(owner, "large", algorithm=algorithm, read="direct", sample=sample)
    assert (told, job.expected_seconds < 15) == ("", True)


def test_a_method_that_takes_no_sample_is_not_given_one(owner):
    _, told = submit(owner, "large", k=5000, restarts=100, read="direct")
    assert "dbcluster.cancel" in told
    assert "sample" not in told


def test_a_map_of_many_units_takes_longer(owner):
    usual, flat, solid = (
        submit(owner, "large", algorithm="som", read="direct", **grid)[0].expected_seconds
        for grid in ({}, {"grid": [100, 100]}, {"grid": [25, 20, 20]})
    )
    assert flat == solid > 10 * usual


def test_the_options_choose_the_estimate(owner):
    request = {"algorithm": "agglomerative", "features": ["a", "b"], "read": "direct"}
    assert submit(owner, "large", linkage="single", **request)[1] == ""
    assert submit(owner, "large", linkage="average", **request)[1] != ""


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_small_job_is_small_and_grows_with_its_vectors(owner, algorithm):
    (small, told), (wide, _) = (
        submit(owner, name, algorithm=algorithm) for name in ("small", "wide")
    )
    assert told == ""
    assert 0 < small.expected_seconds < min(5, wide.expected_seconds)
    assert small.seconds_left is None


@pytest.mark.parametrize("expected", [30, 300, 3000])
def test_seconds_left_turns_from_the_estimate_to_the_pace(expected):
    """A read of 2 s, then a fit of 300 s."""
    left = TimeLeft(expected)
    assert left.update(Advance("read", 0.15), 2) == expected - 2
    left.update(Advance("fit", 0.2), 2)
    assert left.update(Advance("fit", 0.25), 32) == 270 + 2
    assert left.update(Advance("evaluate", 0.7), 302) == 2
