"""An algorithm needs one file and one record. Its errors are treated by their kind."""

import numpy as np
import pytest

from dbcluster.algorithms import ALGORITHMS, Algorithm
from dbcluster.db.schema import installation
from dbcluster.db.schema.migrate import migrate
from dbcluster.errors import InputError, MachineError, UnreachableKError
from dbcluster.report import write_report
from tests.support import toy_algorithm

TOY = Algorithm(title="Banding", module=toy_algorithm.__name__, distances=("euclidean",))


@pytest.fixture
def table(db, ann):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ALGORITHMS, "toy", TOY)
        installation.checksum.cache_clear()
        assert migrate(db.engine)
        yield ann.load("t", x=np.arange(90) + 0.5)
    installation.checksum.cache_clear()


def test_models_scoring_drift_and_the_report_work_for_it(db, ann, table, tmp_path):
    fit = ann.fit(table, algorithm="toy", k=3, model="m")
    assert fit.labels == [1] * 30 + [2] * 30 + [3] * 30

    scoring = ann.score("m", ann.load("later", x=[29.0, 30.4, 30.6, 80.0]))
    assert scoring.labels == [1, 1, 2, 3]
    shares = [row.value for row in scoring.view("drift", "segment_id") if row.kind == "share"]
    assert shares == [0.5, 0.25, 0.25]

    refit = ann.fit(table, algorithm="toy", k=3, model="m")
    assert refit.values("segments", "event", "segment_id") == ["continued"] * 3
    write_report(db.engine, refit.id, tmp_path / "report.html")
    assert "Banding grouped 90 rows" in (tmp_path / "report.html").read_text()


def test_its_record_decides_what_the_insert_admits(ann, table):
    assert "cannot use the cosine" in ann.rejection(table, algorithm="toy", distance="cosine")
    assert "no effect on toy" in ann.rejection(table, algorithm="toy", sample=10)


@pytest.mark.parametrize("asked", [{"k_range": [2, 5]}, {"k": 2, "stability": 3}])
@pytest.mark.parametrize("error", [UnreachableKError, InputError, MachineError])
def test_a_sweep_skips_only_an_unreachable_k(ann, table, monkeypatch, error, asked):
    fits, cluster = [], toy_algorithm.Clustering

    def fail_the_second(*arguments):
        fits.append(arguments)
        if len(fits) == 2:
            raise error("no room left")
        return cluster(*arguments)

    monkeypatch.setattr(toy_algorithm, "Clustering", fail_the_second)
    if error is UnreachableKError:
        assert ann.fit(table, algorithm="toy", **asked).run.n_rows == 90
        assert len(fits) > 2
    else:
        assert ann.failure(table, algorithm="toy", **asked) == "no room left"


def test_migrate_notices_an_options_new_bounds(db, monkeypatch):
    schemas = installation.option_schemas()
    schemas["restarts"]["maximum"] = 5
    monkeypatch.setattr(installation, "option_schemas", lambda: schemas)
    monkeypatch.setattr(installation, "checksum", installation.checksum.__wrapped__)
    assert migrate(db.engine)
    assert "cannot be 6" in db.ann.rejection(db.ann.load("t", x=[1.5, 2.5]), restarts=6)
