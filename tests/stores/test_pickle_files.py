import collections
import dataclasses
import datetime
import functools
import os
import pickle
import re
import subprocess
import sys
import types

import cloudpickle
import joblib
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import scipy.spatial
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from stores.model_checks import bytes_under, dump, forms, savings, scan, tree_of
from stores.stored_checks import assert_stats, findings, rows

import memdig
from memdig._stores.models import contents


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_joblib(**options):
    return lambda value: joblib.dump(value, "model.joblib", **options)[0]


CODECS = ("zlib", "gzip", "bz2", "xz", "lzma", "lz4")
WRITERS = {
    **{f"protocol {n}": lambda value, n=n: dump(value, protocol=n) for n in range(2, 6)},
    "joblib": with_joblib(),
    "joblib 2": with_joblib(protocol=2),
    **{name: with_joblib(compress=(name, 1)) for name in CODECS},
}


def assorted():
    shared = types.SimpleNamespace(table=noise(40, 5))
    return {
        "c": noise(30, 20),
        "fortran": np.asfortranarray(noise(30, 20)),
        "permuted": noise(4, 50, 6).transpose(1, 2, 0),
        "small": [np.arange(3, dtype="i2"), np.zeros(0), np.array(2.5), np.array([True])],
        "times": np.arange(9).astype("M8[10ms]"),
        "records": np.zeros(4, [("a", "i1", (2,)), ("b", "U3"), ("c", "m8[s]")]),
        "objects": np.array([["a", noise(3)], [None, "b" * 2000]], dtype=object),
        "sparse": scipy.sparse.csr_array(np.eye(9)),
        (1, "key"): (collections.deque([noise(2)]), collections.OrderedDict(x=noise(3))),
        np.int64(7): collections.defaultdict(list, {2.5: [noise(4)]}),
        "it's": types.SimpleNamespace(first=shared, **{"not a name": noise(5)}),
        "again": shared,
        "when": datetime.date(2020, 1, 1),
    }


@pytest.mark.parametrize("writer", WRITERS)
def test_rows_equal_those_of_the_loaded_object(writer):
    name = WRITERS[writer](assorted())
    report, loaded = scan(name, analyze=True), joblib.load(name, ensure_native_byte_order=False)
    assert forms(report) == forms(memdig.dig(loaded))
    assert report.exact
    for key in ("c", "fortran", "permuted"):
        assert_stats(rows(report)[f"[{key!r}]"], loaded[key])
    assert_stats(rows(report)["['small'][0]"], range(3))


def forest():
    return RandomForestClassifier(6, random_state=0).fit(noise(200, 4), np.arange(200) % 3)


def text_pipeline():
    texts = [f"word{at} word{at % 7} common" for at in range(300)]
    return make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, np.arange(300) % 2)


def neighbours():
    return KNeighborsClassifier(algorithm="kd_tree").fit(noise(200, 3), np.arange(200) % 3)


@pytest.mark.parametrize("writer", ["protocol 4", "joblib", "zlib"])
@pytest.mark.parametrize("make", [forest, text_pipeline, neighbours])
def test_scikit_learn(make, writer):
    name = WRITERS[writer](make())
    report, live = scan(name), memdig.dig(joblib.load(name))
    assert forms(report).items() >= forms(live).items()
    assert report.logical_bytes == pytest.approx(live.logical_bytes, abs=16)  # a metric's own
    assert (report.root.type, report.by_role) == (live.root.type, {})


def test_a_forest_is_folded():
    tree = tree_of(scan(dump(forest())))[".estimators_[*].tree_"]
    assert (tree.count, tree.type) == (6, "sklearn.tree._tree.Tree")


def frame():
    count = 300
    words = [f"word {at}" for at in range(count)]
    columns = {
        "a": noise(count),
        "id": np.arange(count),
        "b": noise(count, seed=1),
        "text": words,
        "objects": pd.array(words, dtype=object),
        "kind": pd.Categorical(["x", "y", "z"] * 100),
        "when": pd.date_range("2020", periods=count),
        "utc": pd.date_range("2020", periods=count, tz="UTC"),
        "local": pd.date_range("2020", periods=count, tz="Europe/Paris"),
        "maybe": pd.array([1, None, 3] * 100, "UInt8"),
    }
    return pd.DataFrame(columns).set_axis(np.arange(count) * 3 % 301)


@pytest.mark.parametrize("writer", ["protocol 4", "protocol 5", "joblib", "gzip"])
@pytest.mark.parametrize(
    "make",
    [
        frame,
        lambda: {"a": frame()["a"], "kind": frame()["kind"]},
        lambda: pd.DataFrame(noise(50, 4), copy=False),
        lambda: pd.DataFrame(noise(3, 200), columns=[f"feature {at}" for at in range(200)]),
        lambda: pd.DataFrame([["a", "b" * 2000]] * 3, columns=["x", "x"], dtype=object),
        lambda: frame().groupby(["kind", "maybe"]).agg({"a": ["min", "max"]}),
    ],
)
def test_a_frame_has_a_row_for_each_column(make, writer):
    name = WRITERS[writer](make())
    live = forms(memdig.dig(joblib.load(name)))
    assert forms(scan(name)) == {path: form for path, form in live.items() if "._" not in path}


@pytest.mark.parametrize("protocol", [2, 5])
def test_columns_and_arrays_are_read_in_blocks(monkeypatch, protocol):
    monkeypatch.setattr(contents, "_BLOCK_BYTES", 1000)
    table = noise(700, 3)
    value = [pd.DataFrame(table, copy=False), pd.DataFrame(table, copy=True), noise(3, 2, 400)]
    found = rows(scan(dump(value, protocol=protocol), analyze=True))
    for column in range(3):
        assert_stats(found[f"[0][{column}]"], table[:, column])
        assert_stats(found[f"[1][{column}]"], table[:, column])
    assert_stats(found["[2]"], value[2])


def test_arrays_of_other_kinds():
    value = {
        "bfloat16": noise(900).astype(ml_dtypes.bfloat16),
        "masked": np.ma.masked_less(noise(300), 0),
        "strings": np.array(["a", "b"], "T"),
        "arrow": pa.table({"x": noise(200)}),
        "labels": (np.arange(900) % 2).astype(">i8"),
    }
    found = rows(scan(dump(value), analyze=True, sample=True))
    assert {path: (row.dtype, row.nbytes) for path, row in found.items()} == {
        "['bfloat16']": ("bfloat16", 1800),
        "['masked']": ("float64", 2400),
        "['masked']._mask": ("bool", 300),
        "['strings']": ("StringDType()", 32),
        "['arrow']['x']": ("double", 1600),
        "['labels']": (">i8", 7200),
    }
    assert_stats(found["['bfloat16']"], value["bfloat16"].astype(float))
    assert_stats(found["['arrow']['x']"], noise(200))
    assert found["['masked']"].stats is None
    assert found["['labels']"].value_counts == {0: 450, 1: 450}


class CountsArrays(pickle.Pickler):
    def __init__(self, *args):
        super().__init__(*args)
        self.sizes = []

    def reducer_override(self, value):
        if isinstance(value, np.ndarray):
            self.sizes.append(value.nbytes)
        return NotImplemented


class Tagged(np.ndarray):
    def __reduce__(self):
        rebuild, args, state = super().__reduce__()
        return rebuild, args, (state, {"unit": "m"})


Point = collections.namedtuple("Point", "x y")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("protocol", [2, 5])
def test_no_array_is_lost_however_its_holder_pickles(protocol, monkeypatch):
    monkeypatch.setitem(sys.modules, __name__, types.SimpleNamespace(Tagged=Tagged, Point=Point))
    points, labels = noise(60, 3), np.arange(60) % 2
    value = [
        *(kind(max_iter=3).fit(points, labels) for kind in (HistGradientBoostingClassifier, SVC)),
        *(np.random.default_rng(0), np.random.RandomState(0), scipy.spatial.KDTree(points)),
        *(functools.partial(np.add, noise(3)), ValueError(noise(4)), Point(noise(5), 1)),
        *(noise(6).view(Tagged), np.matrix(noise(7)), np.rec.array([(1, 2.5)]), noise(8).sum),
        *(collections.Counter(a=noise(9)), collections.ChainMap({1: noise(10)}), {frozenset("a")}),
        *(pd.arrays.SparseArray([0, 1]), pd.interval_range(0, 4), re.compile("a"), range(3)),
    ]
    with open("model.pkl", "wb") as stream:
        (pickler := CountsArrays(stream, protocol)).dump(value)
    assert sorted(row.nbytes for row in scan("model.pkl").arrays) == sorted(pickler.sizes)


def test_classes_that_were_saved_whole():
    @dataclasses.dataclass
    class Local:
        weights: object

    class Slotted:
        __slots__ = ("bias",)

    slotted = Slotted()
    slotted.bias = noise(3)
    with open("model.pkl", "wb") as stream:
        cloudpickle.dump([Local(noise(9)), slotted], stream)
    report = scan("model.pkl")
    assert set(rows(report)) == {"[0].weights", "[1].bias"}
    assert tree_of(report)["[0]"].type == "Local"


def test_each_part_has_its_bytes():
    words = {f"word {at}": at for at in range(5000)}
    value = {"booster": bytearray(os.urandom(50_000)), "words": words, "w": noise(999), "epoch": 3}
    report = scan(dump(value))
    assert (tree_of(report)["['booster']"].type, set(rows(report))) == ("bytearray", {"['w']"})
    assert bytes_under(report, "['booster']") == (50_000, 50_000)
    assert bytes_under(report, "['w']") == (7992, 7992)
    assert bytes_under(report, "['epoch']") == (2, 2)
    assert bytes_under(report, "['words']") == pytest.approx([len(pickle.dumps(words))] * 2, abs=40)


@pytest.mark.parametrize("codec", ["zlib", "gzip", "xz", "lz4"])
def test_a_compressed_file_shares_its_bytes_by_what_each_part_took(codec):
    report = scan(WRITERS[codec]({"zeros": np.zeros(40_000), "noise": noise(40_000)}))
    assert report.logical_bytes == 640_000
    assert rows(report)["['noise']"].held_bytes > 0.75 * report.total_bytes
    assert codec in findings(report, "compressed")[""]


def test_findings():
    table, blob = noise(20_000), os.urandom(100_000)
    value = {
        "table": table,
        "copy": table.copy(),
        "blobs": [blob, bytearray(blob)],
        "labels": np.arange(20_000) % 300,
        "thin": np.eye(200) * np.pi,
        "slice": pa.array(noise(20_000, seed=1))[:10],
    }
    assert savings(scan(dump(value))) == {("pinned-buffer", "['slice']"): 159_920}
    assert savings(scan(dump(value), analyze=True)) == {
        ("pinned-buffer", "['slice']"): 159_920,
        ("duplicate", "['copy']"): 160_000,
        ("duplicate", "['blobs'][1]"): 100_000,
        ("downcast", "['labels']"): 120_000,
        ("mostly-zero", "['thin']"): 320_000 - 200 * 12 - 201 * 4,
    }
    old, new = (os.path.getsize(dump(table, f"{n}.pkl", n)) for n in (2, 5))
    assert savings(scan("2.pkl")) == {("old-protocol", ""): pytest.approx(old - new, abs=100)}


def test_what_follows_the_first_pickle_is_pointed_out():
    with open("model.pkl", "wb") as stream:
        stream.write(pickle.dumps(1) + bytes(500))
    assert "500 bytes follow" in findings(scan("model.pkl"), "trailing-data")[""]


def test_exclude():
    report = scan(dump({"keep": noise(9), "cache": {"x": noise(999)}}), exclude="['cache']")
    assert set(rows(report)) == {"['keep']"}
    assert list(findings(report, "excluded")) == ["['cache']"]


class CreatesAFile:
    def __reduce__(self):
        return open, ("created", "w")


def test_nothing_is_run_or_imported():
    dump([CreatesAFile(), np.array([CreatesAFile()]), forest(), frame()])
    joblib.dump([CreatesAFile(), np.array([CreatesAFile()])], "model.joblib")
    program = (
        "import sys, memdig\n"
        "for name in ('model.pkl', 'model.joblib', '.'): print(memdig.scan(name, analyze=True))\n"
        "assert not {'sklearn', 'pandas', 'pyarrow', 'joblib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    assert not os.path.exists("created")
    joblib.load("model.joblib")[0].close()
    assert os.path.exists("created")
