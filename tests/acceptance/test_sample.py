import numpy as np
import psutil
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist

from dbcluster.runtime import memory


@pytest.fixture
def points(ann):
    rng = np.random.default_rng(3)
    points = rng.normal(size=(3000, 2)) + 12 * np.array([[0, 0], [1, 0], [0, 1]] * 1000)
    ann.load("points", points, kind=np.arange(3000) % 3)
    return points


@pytest.mark.parametrize("algorithm", ["agglomerative", "divisive", "kmedoids", "dbscan"])
def test_every_row_is_labelled_and_the_run_says_how(ann, points, algorithm):
    asked = {"eps": 4} if algorithm == "dbscan" else {}
    run = ann.fit(
        "points", algorithm=algorithm, truth="kind", scale="none", sample=200, model="m", **asked
    )
    assert (run.run.k, run.run.n_rows, run.run.n_fitted) == (3, 3000, 200)
    assert run.metrics["ari"] == 1
    assert "200 of the 3,000 rows" in run.warnings["sampled_fit"]
    assert ann.score("m", "points").labels == run.labels


def test_the_tree_is_the_samples_and_others_follow_their_nearest_leaf(ann, points):
    asked = {"algorithm": "agglomerative", "linkage": "average", "truth": "kind", "scale": "none"}
    run = ann.fit("points", k=7, sample=150, seed=5, **asked)
    leaves = [int(row.row_key) - 1 for row in run.view("tree_nodes", "node") if row.row_key]
    assert run.values("merges", "step", "step") == list(range(1, 150))
    assert run.heights == pytest.approx(linkage(points[leaves], "average")[:, 2])
    labels = np.array(run.labels)
    assert (labels == labels[leaves][cdist(points, points[leaves]).argmin(axis=1)]).all()

    assert run.cut(4).labels == ann.fit("points", k=4, sample=150, seed=5, **asked).labels
    assert "the tree has 150 rows" in ann.refusal("SELECT dbcluster.cut(%s, 151)", run.id)
    assert ann.fit("points", k=7, sample=150, seed=6, **asked).heights != run.heights


def test_a_sample_of_every_row_is_no_sample(ann, points):
    run = ann.fit("points", algorithm="agglomerative", k=3, sample=3000)
    assert run.run.n_fitted == 3000
    assert "sampled_fit" not in run.warnings


def test_the_refusal_of_a_large_tree_names_the_option(ann):
    ann.execute("CREATE TABLE many AS SELECT id, random() AS x FROM generate_series(1, 70000) id")
    asked = {"algorithm": "agglomerative", "linkage": "average", "k": 2}
    memory.set_limit(psutil.Process().memory_info().rss + 1e9)
    try:
        assert 'the option "sample"' in ann.failure("many", **asked)
        assert ann.fit("many", sample=1000, **asked).run.n_rows == 70_000
    finally:
        memory.set_limit(float("inf"))
