import copy
import dataclasses
import pickle
import pickletools
from pathlib import Path

import pytest
from helpers import run_python
from saved.released.results import model, results

import memdig
from memdig import _pickles
from memdig.testing import assert_footprint

RELEASED = Path(__file__).with_name("released")
NAMES = ["dug", "scanned", "diff", "comparison", "shrunk"]


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return results(tmp_path_factory.mktemp("results"))


def released(name):
    return pickle.loads((RELEASED / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", NAMES)
def test_a_released_pickle_opens_before_memdig_is_imported(name):
    program = "import pickle, sys; print(ascii(repr(pickle.load(open(sys.argv[1], 'rb')))))"
    assert run_python(program, RELEASED / f"{name}.pickle").strip() == ascii(repr(released(name)))


@pytest.mark.parametrize("name", ["dug", "scanned"])
def test_a_released_report_is_whole(name):
    report = released(name)
    assert type(report) is memdig.Report
    assert report == memdig.load(RELEASED / f"{name}.json")


def test_released_results_equal_fresh_ones(fresh):
    """But for the sizes of objects' headers and of compressed data, which vary with versions."""
    for name in ("dug", "scanned"):
        assert released(name).arrays == fresh[name].arrays
        assert released(name).total_bytes == pytest.approx(fresh[name].total_bytes, rel=0.01)
    assert released("diff").changes == fresh["diff"].changes
    for field in ("total_bytes", "array_bytes", "pickle_bytes", "getsizeof_bytes", "pickle_parts"):
        expected = pytest.approx(getattr(fresh["comparison"], field), rel=0.01)
        assert getattr(released("comparison"), field) == expected
    [was], [now] = released("shrunk").datasets, fresh["shrunk"].datasets
    assert was == dataclasses.replace(now, after_bytes=was.after_bytes)
    assert released("shrunk").diff.before.arrays == fresh["shrunk"].diff.before.arrays


def test_the_released_baseline_still_judges():
    baseline = memdig.load(RELEASED / "baseline.json")
    assert_footprint(baseline, paths={"['layers']": "3 kB"})
    [grown] = [c for c in memdig.diff(baseline, memdig.dig(model(150))).changes if c.is_array]
    assert (grown.path, grown.delta_bytes) == ("['weights']", 80_000)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("name", NAMES)
def test_a_new_pickle_names_no_module_inside_memdig(fresh, name, protocol):
    result = fresh[name], fresh[name].table()
    data = pickle.dumps(result, protocol)
    words = [word for _, word, _ in pickletools.genops(data) if isinstance(word, str)]
    assert [word for word in words if word.startswith("memdig.")] == []
    assert pickle.loads(data) == result == copy.deepcopy(result)
    assert list(map(type, pickle.loads(data))) == list(map(type, result))


@pytest.mark.parametrize("name", _pickles._HOMES)
def test_the_table_says_where_each_class_is_defined(name):
    assert _pickles._class_named(name).__module__ == f"memdig.{_pickles._HOMES[name]}"


def test_an_error_pickled_by_the_release():
    error = pickle.loads(b"cmemdig._errors\nInputError\n(Vbad\ntR.")
    assert isinstance(error, memdig.MemdigError) and error.args == ("bad",)
