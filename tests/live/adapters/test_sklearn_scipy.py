import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial
from helpers import MB, allocated, check_sums, codes, follow, node_at, paths, row
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import memdig

X, Y = load_digits(return_X_y=True)


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(100, max_depth=8, random_state=0).fit(X, Y)


def test_a_forest_holds_its_trees_nodes_and_values(forest):
    report = memdig.dig(forest, analyze=True)
    states = [tree.tree_.__getstate__() for tree in forest.estimators_]
    trees = node_at(report, ".estimators_[*].tree_")
    assert trees.array_bytes == sum(s["nodes"].nbytes + s["values"].nbytes for s in states)
    assert (trees.count, report.exact, codes(report)) == (100, True, [])
    assert len(report.tree().splitlines()) < 15
    path = ".estimators_[3].tree_.value"
    assert row(report, path).shape == follow(forest, path).shape
    assert np.shares_memory(memdig.find_arrays(forest)[path], follow(forest, path))
    check_sums(report)


def test_a_view_of_a_tree_keeps_the_tree_alive(forest):
    tree = forest.estimators_[0].tree_
    alone, both = memdig.dig(tree.threshold), memdig.dig([tree, tree.threshold])
    assert alone.array_bytes == both.array_bytes == memdig.dig(tree).array_bytes
    assert alone.exact


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_a_neighbour_tree_shares_the_training_data(algorithm):
    data = X.copy()
    model = KNeighborsClassifier(algorithm=algorithm).fit(data, Y)
    report = memdig.dig(model)
    assert row(report, "._fit_X").held_bytes == data.nbytes
    assert data.nbytes < report.array_bytes < 1.2 * data.nbytes
    assert report.exact


def test_a_pipeline_raises_no_alarm():
    model = make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=2)).fit(X, Y)
    assert memdig.dig(model).findings == ()


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
def test_every_sparse_format(form):
    dense = np.triu(np.tril(np.random.default_rng(0).normal(size=(1000, 1000)), 9))
    matrix, truth = allocated(lambda: scipy.sparse.coo_array(dense).asformat(form))
    assert memdig.sizeof(matrix) == pytest.approx(truth, rel=0.05)


def test_kd_trees_and_factors_fill_no_cache():
    tree = scipy.spatial.KDTree(X[:, 20:23].copy())
    factors = scipy.sparse.linalg.splu(scipy.sparse.identity(1000, format="csc"))
    before = memdig.dig([tree, factors], analyze=True)
    assert paths(before) == {f"[0].{name}" for name in ("data", "indices", "maxes", "mins")}
    assert before == memdig.dig([tree, factors], analyze=True)
    assert factors.L.nnz and tree.tree
    after = memdig.dig([tree, factors])
    assert ("[1].L.data" in paths(after), after.exact) == (True, True)


def test_the_fix_for_an_array_of_mostly_zeros():
    def make():
        values = np.zeros((1000, MB // 1000))
        values[::7, ::9] = np.pi
        return values

    values, before = allocated(make)
    [finding] = memdig.dig(values, analyze=True).findings
    assert (finding.code, "csr_array(x)" in finding.message) == ("mostly-zero", True)
    _, after = allocated(lambda: scipy.sparse.csr_array(make()))
    assert before - after == pytest.approx(finding.saving_bytes, rel=0.01)
