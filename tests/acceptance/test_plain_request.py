"""A request that names no features and no options: which columns count, and how values are read."""

import json

import numpy as np
import pytest

from tests.support.cases import assert_rules_hold
from tests.support.models import Model
from tests.support.session import Result

THREE = [list(range(start, 301, 3)) for start in (1, 2, 3)]
AMOUNT = "100 * (i % 3) + i % 7"


def table(user, columns, n_rows=300):
    user.execute("SELECT setseed(0.5); DROP TABLE IF EXISTS t")
    user.execute(f"CREATE TABLE t AS SELECT i id, {columns} FROM generate_series(1, {n_rows}) i")
    return "t"


def roles(result):
    return {row.column_name: row.role for row in result.view("run_columns", "position")}


def features(result):
    return [name for name, role in roles(result).items() if role == "feature"]


def outliers(result):
    return [row.key_int for row in result.assignments if row.is_outlier]


def without(partition, keys):
    return sorted([key for key in group if key not in keys] for group in partition)


def assert_model_repeats(user, fit, name="m"):
    """Scoring and predict() give the fit's own answer for each row of `t`."""

    def answers(run):
        return {
            row.key_int: (
                row.segment_id,
                pytest.approx(row.distance, rel=1e-15, abs=1e-9),
                row.is_outlier,
            )
            for row in run.view("assignment_history")
        }

    predicted = user.rows(
        "SELECT id, segment_id, distance, is_outlier "
        "FROM t, dbcluster.predict(%s, to_jsonb(t)) WHERE segment_id IS NOT NULL",
        name,
    )
    predicted = {key: tuple(answer) for key, *answer in predicted}
    assert predicted == answers(fit)
    assert predicted == answers(user.score(name, "t"))


def test_each_kind_of_column_gets_its_role(user):
    user.execute("CREATE TABLE shops AS SELECT generate_series(0, 999) AS id")
    columns = {
        "amount": (AMOUNT, "feature"),
        "paid": (f"{AMOUNT} + 1", "feature"),
        "days_to_store": (f"{AMOUNT} + 2", "feature"),
        "shop": ("(random() * 999)::int", "ignored"),
        "HOSTID": ("(random() * 1e6)::int", "ignored"),
        "customer_sk": ("(random() * 1e6)::int", "ignored"),
        "Order No": ("(random() * 1e6)::int", "ignored"),
        "provnum": ("30000 + (random() ^ 3 * 50)::int", "ignored"),
        "visit_id": ("i / 4 + 0.1 * (i % 4)", "ignored"),
        "correct_id": ("10.5 * (i % 3) + i % 2", "feature"),
        "price_index": ("100 + 10 * (i % 3) + random()", "feature"),
        "hospital": ("0.1 * (random() * 15)::int", "described"),
        "Student": ("CASE WHEN i % 4 = 0 THEN 'yes' ELSE 'no' END", "described"),
        "patient": ("(i % 5 = 0)::int", "described"),
        "date": ("2000 + i % 40 / 4.0", "described"),
        "line": ("i + 5000", "ignored"),
        "shuffled": ("i * 7 % 307", "ignored"),
        "panel": ("(i - 1) / 5", "ignored"),
        "county": ("(random() * 3000)::int", "ignored"),
        "same": ("7", "ignored"),
        "nothing": ("NULL::float8", "ignored"),
        "sparse": ("CASE WHEN i % 4 = 0 THEN random() END", "ignored"),
        "remark": ("md5(i::text) || ' and so on'", "ignored"),
        "price_text": ("(i * 1.5)::text", "ignored"),
        "flag": ("(random() < 0.5)::int", "described"),
        "active": ("random() < 0.5", "described"),
        "tier": ("1 + (random() * 2)::int", "described"),
        "region": ("(random() * 20)::int", "described"),
        "refunds": ("CASE WHEN i % 20 = 0 THEN random() ELSE 0 END", "described"),
        "plan": ("chr(97 + i % 4)", "described"),
        "joined": ("date '2020-01-01' + (random() * 900)::int", "described"),
        "year": ("2000 + i % 20", "described"),
    }
    table(user, ", ".join(f'{value} AS "{name}"' for name, (value, _) in columns.items()))
    user.execute("ALTER TABLE shops ADD PRIMARY KEY (id)")
    user.execute("ALTER TABLE t ADD FOREIGN KEY (shop) REFERENCES shops")
    result = user.fit("t", k=3)
    assert roles(result) == {"id": "key"} | {name: role for name, (_, role) in columns.items()}
    assert all(row.reason for row in result.view("run_columns"))
    assert result.partition == THREE
    described = {row.feature for row in result.view("profiles") if row.described}
    assert described == {name for name, (_, role) in columns.items() if role == "described"}


def test_a_sorted_column_is_an_id_only_if_its_groups_have_attributes(user):
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 20, 40)
    sorted_by = np.repeat(np.sort(rng.choice(9000, 40, replace=False)), sizes)
    x = rng.normal(size=len(sorted_by))
    for other, role in [(np.repeat(rng.random(40), sizes), "ignored"), (sorted_by**0.5, "feature")]:
        result = user.fit(user.load("t", g=sorted_by, other=other, x=x), k=2)
        assert result.values("run_columns", "role", "position")[1:] == [role, "feature", "feature"]


def test_an_unsorted_column_is_an_id_only_if_its_neighbouring_values_are_unalike(user):
    rng = np.random.default_rng(0)
    group = rng.choice(60, 1500) + 1
    noise = rng.normal(size=len(group))
    for effect, role in [
        (rng.normal(size=61)[group], "ignored"),
        (np.sin(group / 10), "feature"),
        (0, "feature"),
    ]:
        result = user.fit(user.load("t", g=group, y=effect + noise), k=2)
        assert roles(result)["g"] == role


def test_a_code_too_large_to_read_exactly_names_no_category(user):
    table(user, f"{AMOUNT} amount, 4000000000000000001 + 10000000000000 * (i % 3) AS region")
    assert set(user.fit("t", k=3).values("profiles", "category", "1")) == {None}


def test_codes_are_described_as_categories(user):
    codes = "1 + i % 3 / 2 channel, 5 * (i % 3) region, 1 + i % 12 AS month, i % 2 flag"
    table(user, f"{AMOUNT} amount, {codes}")
    user.execute("UPDATE t SET region = 999 WHERE id = 3")
    model = Model(user, "coded")
    for result in model.fit("t", k=3), model.fit("t"):
        found = {(r.feature, r.category): r for r in result.view("profiles") if r.cluster == 1}
        assert {key for key in found if key[0] != "month"} == {
            ("amount", None), ("flag", None), ("channel", "1"), ("channel", "2"),
            ("region", "0"), ("region", "5"), ("region", "10"),
        }  # fmt: skip
        assert (found["region", "5"].mean, found["region", "5"].typical) == (1, "5")
        assert found["channel", "1"].share_of_total == 0.5
        assert found["month", "11"].mean == 0.25
        assert '999 in "region"' in result.warnings["no_value_code"]
    named = user.fit("t", k=3, describe=["Region"])
    assert {row.category for row in named.view("profiles") if row.feature == "region"} == {None}


@pytest.mark.parametrize("kind", ["integer", "float8", "numeric(5, 1)"])
def test_a_rule_on_a_code_is_exact(user, kind):
    vector = "ARRAY[(i % 3 = 0)::int, (i % 3 > 0)::int, random() / 9, 1]::vector v"
    code = "CASE WHEN i % 50 = 0 THEN 999 WHEN i % 70 > 0 THEN sign(i % 3) * (1 + i % 10) END"
    result = user.fit(table(user, f"{vector}, ({code})::{kind} AS region"), k=2)
    assert "mostly region = 0" in result.values("clusters", "description", "cluster")
    assert [rule.condition for rule in assert_rules_hold(result, "t")] == [
        "\"region\" <> '0'",
        "\"region\" = '0'",
    ]


def test_a_named_feature_is_never_dropped(user):
    table(user, f"{AMOUNT} amount, i % 2 flag, i + 7 user_id, 1 same")
    names = ["amount", "flag", "user_id", "same"]
    assert features(user.fit("t", features=names, k=2)) == names
    assert features(user.fit("t", weights={"flag": 2}, k=2)) == ["amount", "flag"]


def test_flags_and_categories_serve_where_there_is_nothing_else(user):
    table(user, "i % 3 = 0 AS flag, chr(97 + i % 3) plan, i + 9 AS user_id")
    result = user.fit("t", k=3)
    assert features(result) == ["flag", "plan"]
    assert result.partition == THREE
    table(user, "i + 9 AS user_id, NULL::int nothing")
    assert '"user_id" was left out, as it is named like an id' in user.failure("t")


def test_a_questionnaire_is_no_set_of_codes(user):
    table(user, "i % 61 age, " + ", ".join(f"1 + (random() * 3)::int q{n}" for n in range(5)))
    assert len(features(user.fit("t", k=2))) == 6


def test_an_embedding_wins_over_the_numbers_beside_it(user):
    elements = ", ".join(f"(i % 4 = {n})::int + random() / 9" for n in range(4))
    table(user, f"ARRAY[{elements}]::vector v, (random() * 500)::int n_tokens")
    result = user.fit("t", k=4)
    assert roles(result) == {"id": "key", "v": "feature", "n_tokens": "described"}
    assert result.partition == [list(range(start, 301, 4)) for start in (1, 2, 3, 4)]


def test_text_gives_keywords_beside_a_short_array_too(user):
    words = "(ARRAY['my parcel was lost', 'my card was charged'])[1 + i % 2] || ' in order ' || i"
    result = user.fit(table(user, f"ARRAY[i % 2, 1 - i % 2] v, {words} AS body"), k=2)
    first, second = result.values("clusters", "description", "cluster")
    assert ("card" in first, "parcel" in second) == (True, True)


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "som", "agglomerative", "divisive"])
def test_far_rows_neither_take_a_cluster_nor_set_the_scale(user, algorithm):
    table(
        user,
        "CASE i WHEN 1 THEN 50000 WHEN 150 THEN -7000 ELSE 100 + 200 * (i % 3) + i % 17 END spend",
    )
    result = user.fit("t", algorithm=algorithm, k=3, model=algorithm)
    assert without(result.partition, {1, 150}) == without(THREE, {1, 150})
    labels = result.labels
    assert (labels[0], labels[149]) == (labels[1], labels[2])  # the highest and the lowest
    assert outliers(result) == [1, 150]
    assert sorted(result.centres[:, 0]) == pytest.approx([108, 308, 508], abs=2)
    assert result.view("preparation")[0].spread == pytest.approx(163, abs=1)
    assert result.metrics["silhouette"] > 0.9
    assert '2 rows lie far from all others in "spend"' in result.warnings["far_rows"]
    if algorithm in ("agglomerative", "divisive"):
        cut = result.cut(k=3)
        assert (cut.labels, outliers(cut)) == (labels, [1, 150])
        assert outliers(user.score(algorithm, "t")) == [1, 150]
    else:
        assert_model_repeats(user, result, algorithm)
    assert [1] in user.fit("t", k=3, clean=[]).partition


def test_a_far_vector_takes_no_cluster(user):
    table(user, "ARRAY[cos(i % 3 * 2), sin(i % 3 * 2), 0, 1000 * (i = 1)::int]::vector v")
    result = user.fit("t", k=3, model="vectors")
    assert (result.partition, outliers(result)) == (THREE, [1])
    assert_model_repeats(user, result, "vectors")


def test_a_far_row_is_noise_where_the_algorithm_has_noise(user):
    table(user, f"CASE i WHEN 1 THEN 1e6 ELSE {AMOUNT} END amount")
    assert user.fit("t", algorithm="dbscan").groups[-1] == [1]


def test_a_small_real_group_survives(user):
    rng = np.random.default_rng(0)
    centres = np.repeat([[0, 0], [10, 0], [90, 0]], [1000, 985, 15], axis=0)
    result = user.fit(user.load("t", 100 + centres + rng.normal(size=(2000, 2))), k=4)
    assert list(range(1986, 2001)) in result.partition
    assert "far_rows" not in result.warnings


@pytest.mark.parametrize(
    ("code", "value", "named"),
    [
        ("999", "20 + 25 * (i % 3) + i % 7", "999"),
        ("-1", "20 + 25 * (i % 3) + i % 7", "-1"),
        ("-999.9::real", "(20 + 25 * (i % 3) + i % 7)::real", "-999.9"),
        ("date '9999-12-31'", "date '2020-01-01' + 300 * (i % 3) + i % 7", "9999-12-31"),
        (
            "timestamp '1970-01-01'",
            "timestamp '2020-01-01' + (i % 3) * interval '90d'",
            "1970-01-01",
        ),
    ],
)
def test_a_code_for_no_value_is_missing(user, code, value, named):
    table(user, f"CASE WHEN i % 5 = 0 THEN {code} ELSE {value} END age")
    name = f"code {named}"
    result = user.fit("t", k=3, model=name)
    assert result.partition == without(THREE, range(5, 301, 5))
    assert f'{named} in "age"' in result.warnings["no_value_code"]
    assert f"{named} taken as missing" in result.view("run_columns", "position")[1].treatment
    assert_model_repeats(user, result, name)
    assert user.fit("t", k=3, scale="standard").run.n_rows == 300


@pytest.mark.parametrize(
    "value", ["i % 100", "i * 3 + 99", "i % 3 - 1", "(ARRAY[9, 19, 29, 99])[1 + i % 4]"]
)
def test_a_value_among_its_like_is_no_code(user, value):
    result = user.fit(table(user, f"{value} AS x"), features=["x"], k=2)
    assert (result.run.n_rows, "no_value_code" in result.warnings) == (300, False)


def test_spellings_of_one_category_are_one(user):
    table(
        user,
        "CASE WHEN i = 1 THEN '' WHEN i % 2 = 0 THEN (ARRAY['pro', 'Pro', 'pro '])[1 + i % 3] "
        "WHEN i % 3 = 0 THEN 'Été' ELSE 'été' END plan",
    )
    result = user.fit("t", features=["plan"], k=2, model="spelled")
    assert result.partition == [list(range(2, 301, 2)), list(range(3, 301, 2))]
    assert "'Pro', 'pro' and 'pro '" in result.warnings["merged_spellings"]
    assert result.values("excluded_rows", "row_key", "1") == ["1"]
    assert_model_repeats(user, result, "spelled")
    assert (
        user.value("""SELECT distance FROM dbcluster.predict('spelled', '{"plan": " PRO"}')""") == 0
    )
    assert user.fit("t", features=["plan"], k=6, clean=[]).run.k == 6


def test_a_scoring_names_a_renamed_category(user):
    user.fit(table(user, "chr(97 + i % 3) plan"), k=3, model="renamed")
    user.execute("UPDATE t SET plan = CASE plan WHEN 'a' THEN 'alpha' ELSE upper(plan) END")
    warning = user.score("renamed", "t").warnings["unseen_category"]
    assert "on 'alpha' in \"plan\" (100 of the rows)." in warning


def test_a_long_tail_is_shortened_whatever_its_unit(user):
    rng = np.random.default_rng(0)
    spend = 10.0 ** (np.arange(1, 301) % 3) * rng.lognormal(0, 0.2, 300)
    fits = [
        user.fit(user.load("t", spend=spend * unit), k=3, model=f"unit {unit}")
        for unit in (1e-6, 1e6)
    ]
    assert fits[0].partition == fits[1].partition == THREE
    small, large = (each.values("assignments", "distance", "key_int") for each in fits)
    assert small == pytest.approx(large)
    assert sorted(fits[1].centres[:, 0]) == pytest.approx([1e6, 1e7, 1e8], rel=0.06)
    assert json.loads(fits[1].run.options)["log"] == ["spend"]
    assert_model_repeats(user, fits[1], f"unit {1e6}")
    assert not user.fit("t", k=3, log=[]).view("preparation")[0].log


def test_small_groups_far_from_a_large_one_are_no_tail(user):
    table(user, "CASE i % 20 WHEN 0 THEN 100 WHEN 1 THEN 200 ELSE 0 END + 7 * random() AS x")
    assert user.fit("t", k=3).values("clusters", "size", "cluster") == [270, 15, 15]


def test_a_row_with_most_of_its_features_joins_its_group(user):
    columns = ", ".join(
        f"CASE WHEN i % 10 <> {n} AND (i > 6 OR {n} = 0) THEN {AMOUNT} + {n} END x{n}"
        for n in range(3)
    )
    result = user.fit(table(user, columns), k=3, model="gaps")
    assert result.partition == without(THREE, range(1, 7))
    assert set(result.values("excluded_rows", "reason", "1")) == {
        "half or more of the features are missing"
    }
    assert "imputed_values" in result.warnings
    assert_model_repeats(user, result, "gaps")


def test_columns_that_would_cost_many_rows_are_described(user):
    gappy = ", ".join(f"CASE WHEN i % 5 > 1 THEN random() END g{n}" for n in range(3))
    result = user.fit(table(user, f"{AMOUNT} x, {AMOUNT} y, {gappy}"), k=3)
    assert result.run.n_rows == 300
    assert sorted(roles(result).values()).count("described") == 2


def test_columns_are_not_given_up_for_a_few_rows_where_many_must_go(user):
    scores = ", ".join(f"CASE WHEN i % 100 >= 35 THEN random() END s{n}" for n in range(3))
    result = user.fit(table(user, f"CASE WHEN i % 100 >= 30 THEN {AMOUNT} END x, {scores}"), k=3)
    assert (features(result), result.run.n_excluded) == (["x", "s0", "s1", "s2"], 105)


def test_a_scoring_leaves_out_any_number_of_rows(user):
    user.fit(table(user, f"{AMOUNT} x, ARRAY[i % 3, 1] v"), features=["x", "v"], k=3, model="few")
    user.execute("UPDATE t SET v = '{}' WHERE id > 1")
    scoring = user.score("few", "t")
    assert (scoring.run.n_rows, scoring.run.n_excluded) == (1, 299)
    assert_model_repeats(user, scoring, "few")


def test_predict_reads_a_real_as_scoring_does(user):
    table(user, "(1000 + 0.001 * (i % 9))::real x, ARRAY[0.1 * (i % 3), 123456789]::real[] v")
    result = user.fit("t", features=["x", "v"], k=3, model="real")
    assert_model_repeats(user, result, "real")


def test_a_rare_flag_lies_as_far_out_as_an_even_one(user):
    table(user, "(i % 100 = 0)::int rare, i % 2 even")
    result = user.fit("t", features=["rare", "even"], k=2)
    assert result.values("preparation", "spread", "position") == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    "total",
    [
        "a / (a + b + c) + b / (a + b + c) + c / (a + b + c)",
        "a::real / (a + b + c)::real + b::real / (a + b + c)::real + c::real / (a + b + c)::real",
        "a + b - a - b",
    ],
)
def test_a_constant_but_for_rounding_is_constant(user, total):
    user.execute(f"""
        CREATE TABLE t AS SELECT i id, 100 * (i % 2) + i % 7 x, {total} total
        FROM generate_series(1, 200) i,
            LATERAL (SELECT sqrt(i) a, sqrt(i % 13 + 1) b, sqrt(i % 29 + 1) c) s
    """)
    assert user.value("SELECT count(DISTINCT total) FROM t") > 1
    assert features(user.fit("t", k=2)) == ["x"]
    named = user.fit("t", features=["x", "total"], k=2)
    assert named.values("preparation", "weight", "position") == [1, 0]


def test_gower_counts_a_constant_in_its_mean(user):
    user.load("t", x=[1, 2, 3], a=list("aab"), z=list("zzz"))
    result = user.fit(
        "t", features=["x", "a", "z"], algorithm="agglomerative", distance="gower", k=2
    )
    assert result.heights[0] == pytest.approx(1 / 6)


def test_gower_leaves_out_a_row_with_one_of_two_features(user):
    table(user, f"CASE WHEN i > 1 THEN {AMOUNT} END x, 'a' || (i % 3 = 0) AS word")
    result = user.fit("t", features=["x", "word"], algorithm="dbscan", distance="gower", eps=0.05)
    assert result.partition == without(THREE, [1])


def test_coordinates_alone_are_on_the_globe(user):
    place = "5 + i % 4 + 0.001 * (i % 11) longitude, 45 + 0.001 * (i % 7) latitude"
    towns = [list(range(start, 301, 4)) for start in (1, 2, 3, 4)]
    table(user, place)
    user.execute("UPDATE t SET latitude = 0, longitude = 0 WHERE id = 9")
    result = user.fit("t", k=4, model="towns")
    assert (result.run.distance_name, result.partition) == ("haversine", without(towns, [9]))
    assert user.fit("t", model="towns").partition == result.partition

    ward = user.fit("t", k=4, algorithm="agglomerative", linkage="ward")
    assert (ward.run.distance_name, ward.partition) == ("euclidean", result.partition)
    beside = user.fit(table(user, place + ", i % 4 + random() / 9 AS x"), k=4)
    east, north, _ = beside.values("preparation", "spread", "position")
    assert (beside.partition, north / east) == (towns, pytest.approx(0.5**0.5, rel=1e-3))


def test_a_refit_keeps_the_treatment(user):
    table(
        user,
        "CASE i WHEN 1 THEN -999 ELSE exp(6 * random()) END x, random() y, random() z, i % 2 flag",
    )
    model = Model(user, "kept")
    first, second = model.fit("t", k=3), model.fit("t")
    assert json.loads(first.run.options) == json.loads(second.run.options)
    assert first.labels == second.labels
    for view, column in ("preparation", "log_unit"), ("run_columns", "treatment"):
        assert first.values(view, column, "position") == second.values(view, column, "position")


@pytest.mark.parametrize("fixed", [{"scale": "standard"}, {"log": []}, {"init": [2, 3]}])
def test_a_fixed_space_takes_the_numbers_as_they_are(user, fixed):
    values = np.append(1e7, np.random.default_rng(0).lognormal(0, 2, 299))
    [row] = user.fit(user.load("t", values), k=2, **fixed).view("preparation")
    assert (row.log, row.spread) == (False, pytest.approx(values.std()))


def messy_column(rng, n_rows):
    values = [
        lambda: rng.normal(size=n_rows) * 10.0 ** rng.integers(-100, 100),
        lambda: rng.lognormal(0, 3, n_rows) * (rng.random(n_rows) < rng.random()),
        lambda: rng.standard_cauchy(n_rows),
        lambda: rng.integers(0, rng.integers(1, 40), n_rows) * 1.0,
        lambda: (rng.random(n_rows) < 0.03) * 1.0,
        lambda: np.arange(n_rows) * 1.0,
    ][rng.integers(6)]()
    for odd in rng.choice([np.nan, np.nan, np.inf, 999, -1, 1e9], rng.integers(3)):
        values[rng.random(n_rows) < rng.choice([0.01, 0.2, 0.7])] = odd
    return values


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.long) for n in range(12, 150))]
)
def test_a_messy_table_gets_an_answer_that_its_model_repeats(user, seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([8, 35, 200]))
    columns = {f"x{i}": messy_column(rng, n_rows) for i in range(rng.integers(1, 7))}
    words = rng.choice(["a", "A", "b ", "b", "c", ""], n_rows).tolist()
    user.load("t", **columns, word=words, good=rng.normal(size=n_rows))
    named = {"features": [*columns, "word", "good"]} if seed % 3 == 0 else {}
    job = user.submit("t", k=2, model=f"messy {seed}", **named)
    user.work()
    if error := user.job(job).error:
        assert named
        assert "over half of the rows" in error or "is missing in every row" in error
        return
    fit = Result(user, job)
    assert fit.run.n_rows + fit.run.n_excluded == n_rows
    assert len(outliers(fit)) >= fit.run.n_rows - fit.run.n_fitted
    assert_model_repeats(user, fit, f"messy {seed}")
