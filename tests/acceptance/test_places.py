"""Clusters on the globe: across the date line, at the poles, and named after a row."""

import re

import numpy as np
import pytest
from sklearn.metrics.pairwise import haversine_distances

from tests.support.cases import assert_rules_hold

ON_GLOBE = {"features": ["lat", "lon"], "distance": "haversine"}
NUMBERINGS = {
    "from -180": lambda lon: (lon + 180) % 360 - 180,
    "from 0": lambda lon: lon % 360,
    "mixed": lambda lon: lon % 360 - 360 * (np.arange(len(lon)) % 2),
}
CENTRES = np.array([(-17, 180), (51, 0), (-17, 160), (-17, -160), (51, 20), (51, -20), (0, 90)])


def scattered(centres, n_each=40, seed=0):
    rng = np.random.default_rng(seed)
    return (np.repeat(centres, n_each, axis=0) + rng.normal(size=(len(centres) * n_each, 2))).T


def circle(description):
    pattern = r"within ([\d.]+) km of ([\d.]+)°([NS]) ([\d.]+)°([EW])"
    radius, lat, north, lon, east = re.search(pattern, description).groups()
    return float(radius), [float(lat) * (-1) ** (north == "S"), float(lon) * (-1) ** (east == "W")]


def titles(result):
    return [text.split(":")[0] for text in result.values("clusters", "description", "cluster")]


def test_a_cluster_across_the_date_line(user):
    user.load("t", lat=[-17.0] * 4, lon=[179.9, -179.9, 150, 150.1])
    result = user.fit("t", k=2, **ON_GLOBE)
    [lon] = [row for row in result.view("profiles") if (row.cluster, row.feature) == (1, "lon")]
    assert (lon.mean, lon.median, lon.overall_mean) == pytest.approx((180, 180, 165.025))
    assert (lon.typical, lon.effect > 0, lon.share_of_total) == ("180", True, None)
    rule = assert_rules_hold(result, "t")[0]
    assert (rule.precision, rule.coverage) == (1, 1)
    assert re.fullmatch(r'\("lon" >= 1\d\d OR "lon" <= -17\d\)', rule.condition)
    assert circle(result.values("clusters", "description", "cluster")[0]) == (11, [-17, 180])
    assert np.ptp(result.values("projections", "x", "x")) == pytest.approx(30.1)


@pytest.mark.parametrize("numbering", NUMBERINGS)
def test_figures_hold_however_longitudes_are_numbered(user, numbering):
    lat, lon = scattered(CENTRES)
    user.load("t", lat=lat, lon=NUMBERINGS[numbering](lon))
    result = user.fit("t", k=len(CENTRES), **ON_GLOBE)
    assert min(r.precision * r.coverage for r in assert_rules_hold(result, "t")) > 0.95
    means = {row.cluster: row.mean for row in result.view("profiles") if row.feature == "lon"}
    for cluster in result.view("clusters"):
        own = np.array(result.labels) == cluster.cluster
        assert NUMBERINGS["from -180"](means[cluster.cluster] - lon[own].mean()) == pytest.approx(0)
        radius, centre = circle(cluster.description)
        apart = 6371 * haversine_distances(np.radians([centre]), np.radians(np.c_[lat, lon][own]))
        assert np.mean(apart <= radius) >= (0.9 if "mostly" in cluster.description else 1)
        assert radius < 1.1 * apart.max()


def test_a_cluster_around_a_pole(user):
    lon = np.tile(np.arange(-180.0, 180, 10), 2)
    user.load("t", lat=np.repeat([89.0, 70], 36), lon=np.append(lon[:36], lon[36:] / 100))
    result = user.fit("t", k=2, **ON_GLOBE)
    radius, (lat, _) = circle(result.values("clusters", "description", "cluster")[0])
    assert (radius, lat) == (120, 90)
    assert assert_rules_hold(result, "t")[0][2:5] == ('"lat" >= 80', 1, 1)
    drawn = np.array([(row.x, row.y) for row in result.view("projections") if row.cluster == 1])
    assert np.ptp(drawn, axis=0).max() < np.ptp(result.values("projections", "x", "x")) / 5


def test_drift_does_not_depend_on_the_numbering(user):
    lat, lon = scattered([(-17, 180), (-20, 175)], 200)
    user.load("t", lat=lat, lon=NUMBERINGS["from -180"](lon))
    user.fit("t", k=2, model="fiji", **ON_GLOBE)
    scoring = user.score("fiji", user.load("later", lat=lat, lon=lon))
    rows = [row for row in scoring.view("drift") if row.feature == "lon"]
    [whole] = [row for row in rows if row.kind == "feature"]
    assert (whole.fit_value, whole.value) == pytest.approx((lon.mean(), lon.mean()))
    assert whole.psi < 1e-3
    assert [row.value - row.fit_value for row in rows] == pytest.approx([0] * 3, abs=1e-9)


def test_a_place_is_named_after_its_largest_or_most_central_row(user):
    lat, lon = scattered([(48, 2), (40, -4)], 30)
    lat[[3, 33]], lon[[3, 33]] = (
        (lat[:30].mean(), lat[30:].mean()),
        (lon[:30].mean(), lon[30:].mean()),
    )
    names = [f"Town {i}" for i in range(60)]
    user.load("t", lat=lat, lon=lon, name=names, population=np.arange(60) % 30)

    central = user.fit("t", k=2, describe=["name"], **ON_GLOBE)
    assert titles(central) == ["around Town 3", "around Town 33"]
    largest = user.fit("t", k=2, describe=["name", "population"], model="towns", **ON_GLOBE)
    assert titles(largest) == ["around Town 29", "around Town 59"]
    assert "name" not in largest.values("profiles", "feature", "rank")

    heaviest = user.fit("t", k=2, describe=["name"], row_weight="population", **ON_GLOBE)
    assert sorted(titles(heaviest)) == ["around Town 29", "around Town 59"]

    user.execute("SELECT dbcluster.forget('towns', 30)")
    assert re.fullmatch("(mostly )?within [^:]*", titles(largest)[0])
    assert titles(largest)[1] == "around Town 59"


@pytest.mark.parametrize("key", ["id", "name"])
def test_a_plain_request_names_towns_but_no_people(user, key):
    lat, lon = scattered([(48, 2), (40, -4)], 600)
    names = [f"Town {i}" for i in range(1200)]
    population = 100 + 7 * (np.arange(1200) % 600) ** 2
    user.load("t", lat=lat, lon=lon, name=names, population=population)
    result = user.fit("t", key=key, k=2, model=f"by {key}")
    assert sorted(titles(result)) == ["around Town 1199", "around Town 599"]
    assert sorted(titles(user.score(f"by {key}", "t"))) == sorted(titles(result))
    assert "name" not in result.values("profiles", "feature", "rank")
    user.execute(
        "SELECT dbcluster.forget(%s, %s)", f"by {key}", "600" if key == "id" else names[599]
    )
    assert "around Town 599" not in titles(result)

    for view, is_named in ("shops", True), ("customers", False):
        user.execute(f"CREATE TEMP VIEW {view} AS SELECT id, name, lat, lon FROM t")
        assert titles(user.fit(view, key=key, k=2))[0].startswith("around Town") == is_named
        user.execute(f"DROP VIEW {view}")


def test_a_place_is_named_by_what_its_rows_share(user):
    lat, lon = scattered([(48, 2), (40, -4)], 30)
    user.load("t", lat=lat, lon=lon, plan=["a", "b", "c"] * 20, land=["FR"] * 30 + ["ES"] * 30)
    result = user.fit("t", k=2, describe=["plan", "land"], **ON_GLOBE)
    assert result.values("clusters", "description", "cluster")[1].startswith("mostly land = ES: ")

    city = ["Paris" if i < 10 else "Madrid" if i >= 50 else f"Town {i // 2}" for i in range(60)]
    user.load("t", lat=lat, lon=lon, city=city)
    result = user.fit("t", k=2, describe=["city"], **ON_GLOBE)
    assert result.values("clusters", "description", "cluster")[1].startswith("including Madrid: ")
