"""Point columns: PostgreSQL's own, and those of a real PostGIS."""

import os

import numpy as np
import pytest

from dbcluster.embedded import embedded_server
from tests.support.cases import assert_rules_hold
from tests.support.database import Cluster
from tests.support.servers import MAJOR

LON_LAT = "gis.ST_SetSRID(gis.ST_MakePoint(lon, lat), 4326)"
# The column's type, and its value.
POINTS = {
    "point": "point(lon, lat)",
    "spot": "point(lon, lat)",
    "gis.geometry(Point, 4326)": LON_LAT,
    "gis.geography(Point)": LON_LAT,
    "gis.geography": LON_LAT,
    "gis.geometry(Point)": "gis.ST_MakePoint(lon, lat)",
    "gis.geometry(PointZ, 3857)": f"gis.ST_Force3D(gis.ST_Transform({LON_LAT}, 3857))",
    "gis.geometry(MultiPoint, 2154)": f"gis.ST_Multi(gis.ST_Transform({LON_LAT}, 2154))",
    "gis.geometry": f"gis.ST_Transform({LON_LAT}, (ARRAY[4326, 3857, 32631])[1 + id % 3])",
}


@pytest.fixture(scope="module")
def owner():
    """On a server of its own, with PostGIS in a schema that is not on the search_path."""
    with (
        embedded_server(MAJOR, "postgis", fsync="off") as server,
        Cluster(server.url()) as cluster,
        cluster.database() as db,
    ):
        is_offered = db.admin.column("SELECT 1 FROM pg_available_extensions WHERE name = 'postgis'")
        if os.environ.get("DBCLUSTER_PG_BIN") and not is_offered:
            pytest.skip("the PostgreSQL in DBCLUSTER_PG_BIN has no PostGIS")
        db.admin.execute(f"""
            CREATE SCHEMA gis AUTHORIZATION {db.owner.role};
            CREATE EXTENSION postgis SCHEMA gis;
            CREATE DOMAIN spot AS point
        """)
        towns = np.repeat([(48.85, 2.35), (45.75, 4.85), (43.3, 5.4)], [30, 20, 10], axis=0)
        lat, lon = (towns + np.random.default_rng(0).normal(0, 0.1, towns.shape)).T
        db.owner.load("plain", lat=[*lat, None], lon=[*lon, None])
        db.owner.db = db
        yield db.owner


def table_of(owner, type_name):
    owner.execute(f"""
        DROP TABLE IF EXISTS t; CREATE TABLE t (id int, "My place" {type_name});
        INSERT INTO t SELECT id, {POINTS[type_name]} FROM plain
    """)
    return "t"


@pytest.mark.parametrize("type_name", POINTS)
def test_a_point_gives_what_its_coordinates_do(owner, type_name):
    expected = owner.fit("plain", features=["lat", "lon"], distance="haversine", k=3)
    table_of(owner, type_name)
    results = [
        owner.fit("t", features=["my place"], model=type_name, k=3),
        owner.fit("t", read="direct", k=3),
        owner.fit("t", model=type_name),
        owner.score(type_name, "t"),
    ]
    for result in results:
        assert (result.groups, result.run.n_excluded) == (expected.groups, 1)
        assert result.centres == pytest.approx(expected.centres, abs=1e-7)
        for_each = "clusters", "description", "cluster"
        assert result.values(*for_each) == expected.values(*for_each)
    assert {rule.precision * rule.coverage for rule in assert_rules_hold(results[0], "t")} == {1}

    predicted = owner.rows(
        "SELECT p.* FROM t, dbcluster.predict(%s, to_jsonb(t)) p ORDER BY id", type_name
    )
    scored = results[-1].assignments
    assert [row.segment_id for row in predicted] == [*(row.cluster for row in scored), None]
    distances = [row.distance for row in scored]
    assert [row.distance for row in predicted[:-1]] == pytest.approx(distances, abs=1e-3)


def test_a_model_takes_points_of_any_type(owner):
    fitted = owner.fit(table_of(owner, "point"), model="any", k=3)
    assert owner.score("any", table_of(owner, "gis.geometry")).groups == fitted.groups
    query = "SELECT segment_id FROM dbcluster.predict('any', jsonb_build_object('My place', %s))"
    for given, segment in [("(4.8, 45.7)", 2), ("POINT(5.4 43.3)", 3), ("POINT EMPTY", None)]:
        assert owner.value(query, given) == segment
    assert "The model reads it as a point" in owner.refusal(query, "Lyon")


def test_a_point_can_be_left_out_described_or_taken_as_flat(owner):
    table_of(owner, "gis.geography")
    owner.execute("ALTER TABLE t ADD spend float8; UPDATE t SET spend = id % 2 * 100 + id")

    def profiled(**asked):
        return {row.feature: row.described for row in owner.fit("t", k=2, **asked).view("profiles")}

    assert profiled(exclude=["My place"]) == {"spend": False}
    assert profiled(describe=["My place"])["My place.longitude"]
    assert len(profiled(features=["spend", "My place"], distance="euclidean")) == 3


@pytest.mark.parametrize("asked", [{}, {"distance": "haversine"}])
def test_a_point_gives_way_to_the_same_place_in_numbers(owner, asked):
    owner.execute("CREATE OR REPLACE VIEW twice AS SELECT *, point(lon, lat) AS lat_lon FROM plain")
    expected = owner.fit("twice", k=3, features=["lat_lon"], **asked)
    result = owner.fit("twice", k=3, **asked)
    assert set(result.values("centroids", "feature", "cluster")) == {"lat", "lon"}
    for_each = "clusters", "description", "cluster"
    assert result.values(*for_each) == expected.values(*for_each)


def test_a_plain_request_leaves_out_a_point_that_cannot_be_read(owner):
    table_of(owner, "gis.geometry")
    owner.execute("ALTER TABLE t ADD x float8; UPDATE t SET x = id % 2 * 100 + id % 7")
    owner.execute("GRANT SELECT ON t TO PUBLIC")
    ann = owner.db.ann
    assert ann.fit("t", k=2).values("centroids", "feature", "cluster") == ["x", "x"]
    assert "permission denied for schema gis" in ann.rejection("t", features=["My place"])
