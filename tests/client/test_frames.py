"""A DataFrame survives the trip, and its labels line up with it."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pytest

import dbcluster
from dbcluster.client.upload import upload

N = 60
SIDE = np.random.default_rng(0).permutation(N) < 40
X = np.where(SIDE, 0, 100) + np.arange(N) % 7 / 10
LABELS = np.where(SIDE, 1, 2).tolist()
SHUFFLED = np.random.default_rng(1).permutation(N)

INDEXES = {
    "default": pd.RangeIndex(N),
    "shuffled": pd.Index(SHUFFLED * 3 - 50),
    "repeating": pd.Index(SHUFFLED % 4),
    "text": pd.Index([f'=é "{n}",\\' for n in SHUFFLED], name="who"),
    "floats": pd.Index(SHUFFLED / 7, name="f"),
    "with a gap": pd.Index([None, *map(str, SHUFFLED[1:])], name="who"),
    "times": pd.date_range("2024-03-09", periods=N, freq="h", tz="America/New_York")[SHUFFLED],
    "two levels": pd.MultiIndex.from_arrays([SHUFFLED % 5, SHUFFLED // 5], names=["a", "B, c"]),
    "unnamed levels": pd.MultiIndex.from_arrays([SHUFFLED % 5, SHUFFLED // 5]),
    "named like a column": pd.Index(SHUFFLED, name="x"),
}


def test_a_model_forgets_a_row_by_its_label_in_an_index_of_several_levels(client):
    names = ["north", 'O\'B "x", \\ (y)', "", " é "]
    days = pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo")
    index = pd.MultiIndex.from_product([names, days, [7]], names=["shop", "day", "till"])
    client.run(pd.DataFrame({"x": np.arange(8.0)}, index=index), k=2, model="m")
    model = client.model("m")
    assert [model.forget(key) for key in index[::2]] == [1] * 4
    assert len(model.current_assignments) == 4


@pytest.mark.parametrize("index", INDEXES)
def test_labels_line_up_with_any_index(db, client, index):
    db.owner.execute(f"ALTER DATABASE {db.name} SET TimeZone = 'Asia/Tokyo'")
    client.engine.dispose()
    frame = pd.DataFrame({"x": X}, index=INDEXES[index])
    run = client.run(frame, k=2)
    frame["cluster"] = run.labels
    assert frame.cluster.tolist() == LABELS
    assert run.preparation.feature.tolist() == ["x"]


def test_a_row_that_is_left_out_has_no_label(client):
    frame = pd.DataFrame({"x": np.where(np.arange(N) == 5, np.nan, X)})
    labels = client.run(frame, k=2, missing="skip").labels
    assert labels.isna().tolist() == (np.arange(N) == 5).tolist()


WHO = uuid.UUID(int=7)
NOON = datetime.datetime(2024, 1, 2, 12)
UTC_NOON = NOON.replace(tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    ("values", "type_name", "first"),
    [
        (pd.array([2**62 + 1, None], "Int64"), "bigint", 2**62 + 1),
        (pd.array([2**64 - 1, None], "UInt64"), "numeric", 2**64 - 1),
        (np.array([0.5, np.nan], np.float32), "double precision", 0.5),
        (pd.array([0.5, None], "Float64"), "double precision", 0.5),
        (pd.array([True, None], "boolean"), "boolean", True),
        (pd.Series([True, np.nan], dtype=object), "boolean", True),
        (pd.Series([3, None], dtype=object), "bigint", 3),
        (pd.to_datetime([NOON, None]), "timestamp without time zone", NOON),
        (pd.to_datetime([UTC_NOON, None]), "timestamp with time zone", UTC_NOON),
        (pd.PeriodIndex(["2024-01", None], freq="M"), "timestamp without time zone",
         NOON.replace(day=1, hour=0)),
        (pd.to_timedelta([90, None], "s"), "interval", datetime.timedelta(seconds=90)),
        ([NOON.date(), None], "date", NOON.date()),
        ([decimal.Decimal("1.10"), None], "numeric", decimal.Decimal("1.10")),
        ([WHO, None], "uuid", WHO),
        (pd.Categorical([7, None]), "text", "7"),
        (pd.array(["a\tb\\N", None], "string"), "text", "a\tb\\N"),
        ([np.array([1, 2], np.float32), None], "double precision[]", [1, 2]),
        ([[1, 2.5], np.nan], "double precision[]", [1, 2.5]),
        ([["a"], None], "text", "['a']"),
        ([None, None], "text", None),
    ],
)  # fmt: skip
def test_dtypes_and_gaps_survive(ann, values, type_name, first):
    with ann.connection.transaction():
        upload(ann.connection, pd.DataFrame({"v": values}))
        rows = ann.rows("SELECT v, pg_typeof(v)::text FROM dataframe ORDER BY row")
    assert rows == [(first, type_name), (None, type_name)]


def test_any_label_names_a_column(client):
    question = "How satisfied were you with the service, on a scale from 1 to 10? "
    labels = [0, "xmin", 'a"%s{}:b', question + "(1)", question + "(2)", "row", ("t", 1)]
    frame = pd.DataFrame({i: X + i for i in range(len(labels))}).set_axis(labels, axis=1)
    run = client.run(
        frame, labels[:-1], k=np.int64(2), weights={0: np.float32(2)}, describe=[("t", 1)]
    )
    assert run.preparation.feature.tolist() == labels[:-1]
    assert run.preparation.weight.tolist()[:2] == [2, 1]
    assert run.labels.tolist() == LABELS
    with pytest.raises(dbcluster.BadRequestError, match='two columns named "0"'):
        client.run(frame[[0, 0]])


def test_a_column_of_vectors_and_a_bare_array(client):
    vectors = np.column_stack([X, 100 - X]).astype(np.float32)
    assert client.run(pd.DataFrame({"v": list(vectors)}), k=2).labels.tolist() == LABELS
    assert client.run(vectors, k=2).labels.tolist() == LABELS


def test_a_table_of_that_name_is_left_alone(ann, client):
    ann.load("dataframe", x=[1.5, 2.5])
    assert client.run(pd.DataFrame({"x": X}), k=2).info["n_rows"] == N
    assert client.run("dataframe", k=2).info["n_rows"] == 2


def test_a_model_knows_a_frames_rows_by_their_key(client):
    frame = pd.DataFrame({"Customer ID": SHUFFLED, "x": X})
    fit = client.run(frame, k=2, model="m")
    model = client.model("m")
    model.name_segment(fit.segment_ids[SIDE].iloc[0], "Low")

    later = frame.sample(frac=1, random_state=0).reset_index(drop=True).rename_axis("line")
    scoring = model.score(later)
    assert (scoring.segment_names == "Low").tolist() == (later.x < 50).tolist()
    assert (scoring.transitions.from_segment_id == scoring.transitions.to_segment_id).all()
    assert model.predict(later).segment_name.equals(scoring.segment_names)
    assert model.predict({"x": 0.3}).segment_name.tolist() == ["Low"]
    assert client.run(later, model="m").info["key"] == "Customer ID"


def test_a_frames_run_is_compared_promoted_and_explained(client):
    frame = pd.DataFrame({"x": [9.0, 0, 1, 8, 0.5], "y": [1.0, 2, 1, 2, 1]}, index=list("edcba"))
    run = client.run(frame, ["x", "y"], k=2, scale="none")
    version = run.promote("kept")
    assert version.labels.equals(run.labels)
    assert run.compare(version).to_numpy().tolist() == [[1, 1, 3, 1], [2, 2, 2, 1]]
    assert not run.promote("kept", publish=False).info["is_published"]

    reasons = client.model("kept").why(frame)
    assert list(reasons.index) == list("eeddccbbaa")
    assert list(reasons.feature) == ["x", "y"] * 5
    assert list(reasons.segment_name[::2]) == list(version.segment_names)
