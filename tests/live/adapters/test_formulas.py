"""Handles that are sized from what their libraries say. The accuracy benchmark checks how well."""

import numpy as np
import pytest
from helpers import MB, check_sums, codes, paths, peak_while, row

import memdig
from memdig.testing import assert_footprint

FEATURES = np.random.default_rng(0).normal(size=(400, 5))
LABELS = np.random.default_rng(1).integers(0, 2, 400)
VECTORS = np.random.default_rng(2).random((2000, 64), "f4")


@pytest.mark.filterwarnings("ignore::memdig.InexactWarning")
@pytest.mark.parametrize(
    ("library", "name", "options", "path"),
    [
        ("xgboost", "XGBClassifier", {"max_depth": 3}, ".steps[0][1]._Booster"),
        ("lightgbm", "LGBMClassifier", {"num_leaves": 8, "verbose": -1}, ".steps[0][1]._Booster"),
    ],
)
def test_a_budget_tells_10_trees_from_1000(library, name, options, path):
    pipeline = pytest.importorskip("sklearn.pipeline")
    kind = getattr(pytest.importorskip(library), name)
    few, many = (
        pipeline.make_pipeline(kind(n_estimators=trees, n_jobs=1, **options)).fit(FEATURES, LABELS)
        for trees in (10, 1000)
    )
    predicted = many.predict_proba(FEATURES)
    assert_footprint(few, "200 kB")
    with pytest.raises(AssertionError, match="_Booster"):
        assert_footprint(many, "200 kB")
    report = memdig.dig(many, analyze=True)
    assert (codes(report), report.arrays[0].path) == (["estimate"], path)
    assert np.array_equal(many.predict_proba(FEATURES), predicted)
    check_sums(report)


def test_a_booster_with_no_formula_is_not_guessed(monkeypatch):
    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    xgboost, lightgbm = map(pytest.importorskip, ("xgboost", "lightgbm"))
    options = {"verbose": -1, "num_threads": 1}
    data = lightgbm.Dataset(FEATURES, LABELS, params=options)
    for booster in (
        xgboost.train({"booster": "gblinear", "nthread": 1}, xgboost.DMatrix(FEATURES, LABELS), 2),
        lightgbm.train(options, data, 2, keep_training_booster=True),
    ):
        assert not memdig.dig(booster).complete


def test_trees_are_not_counted_while_they_are_being_added(monkeypatch):
    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    xgboost = pytest.importorskip("xgboost")
    seen = []

    class Look(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            seen.append(memdig.dig(model).complete)

    booster = xgboost.train(
        {"nthread": 1}, xgboost.DMatrix(FEATURES, LABELS), 1, callbacks=[Look()]
    )
    assert (seen, memdig.dig(booster).complete) == ([False], True)


def test_a_faiss_index_inside_another_counts_once():
    faiss = pytest.importorskip("faiss")
    flat = faiss.IndexFlatL2(64)
    with_ids = faiss.IndexIDMap(flat)
    with_ids.add_with_ids(VECTORS, np.arange(2000))
    everything = [with_ids, flat, faiss.downcast_index(with_ids.index)]
    assert peak_while(lambda: memdig.dig(everything)) < 4 * MB  # imports the adapter
    assert peak_while(lambda: memdig.dig(everything)) < VECTORS.nbytes / 2
    report = memdig.dig(everything)
    assert report.array_bytes == pytest.approx(VECTORS.nbytes + 8 * 2000, rel=0.02)
    assert (report.complete, with_ids.ntotal) == (True, 2000)


def test_a_faiss_wrapper_whose_index_has_gone_is_not_asked():
    faiss = pytest.importorskip("faiss")
    graph = faiss.IndexHNSWFlat(64, 8)
    storage = graph.storage
    del graph
    assert memdig.dig(storage).array_bytes == 0


def test_asking_duckdb_leaves_a_transaction_and_a_result_alone():
    duckdb = pytest.importorskip("duckdb")
    one, other = (duckdb.connect(config={"threads": 1}) for _ in range(2))
    for database in (one, other):
        database.execute("create table t as select range as n from range(1000000)")
    one.execute("begin; delete from t where n < 5; select count(*) from t")
    alone = memdig.dig(other).total_bytes
    assert alone > 8 * MB
    assert memdig.dig([other, other.cursor()]).total_bytes == pytest.approx(alone, rel=0.01)
    assert memdig.dig([one, other]).total_bytes >= 2 * alone
    assert one.fetchall() == [(999_995,)]
    assert one.execute("rollback; select count(*) from t").fetchall() == [(1_000_000,)]
    one.close()
    assert memdig.dig(one).total_bytes < 10_000


def test_an_onnx_model_s_weights_are_not_copied():
    onnx = pytest.importorskip("onnx")
    weights = onnx.numpy_helper.from_array(np.ones(MB, "f4"), "w")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [weights]))
    assert row(memdig.dig(model), "<w>").held_bytes == pytest.approx(4 * MB, rel=0.01)
    assert peak_while(lambda: memdig.dig(model)) < MB


def test_of_many_geometries_only_the_large_get_rows():
    shapely = pytest.importorskip("shapely")
    line = shapely.linestrings(np.ones((50_000, 2)))
    report = memdig.dig({"points": shapely.points(np.ones((500, 2))), "line": line})
    assert paths(report) == {"['points']", "['line']"}
    assert len(report.findings) == 2
