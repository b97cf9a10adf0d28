import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memdig
from memdig._budgets.baseline import condensed


def changed(before, after):
    diff = memdig.diff(memdig.dig(before), memdig.dig(after))
    paths = [change.path for change in diff.changes]
    sizes = [abs(change.delta_bytes) for change in diff.changes]
    assert len(set(paths)) == len(paths)
    assert sizes == sorted(sizes, reverse=True)
    assert sum(change.delta_bytes for change in diff.changes) == diff.delta_bytes
    return diff


def words(count, length=40):
    return {f"word{at}": f"{at:0{length}}" for at in range(count)}


def test_added_removed_and_resized_arrays():
    diff = changed(
        {"same": np.zeros(50), "grows": np.zeros(1000), "goes": np.zeros(300, "f4")},
        {"same": np.zeros(50), "grows": np.zeros(5000), "news": np.zeros((20, 10), "i2")},
    )
    rows = [(c.path, c.before_bytes, c.after_bytes) for c in diff.changes if c.is_array]
    assert rows == [("['grows']", 8000, 40000), ("['goes']", 1200, None), ("['news']", None, 400)]
    grows, goes, news = (change for change in diff.changes if change.is_array)
    assert (grows.before_shape, grows.after_shape) == ((1000,), (5000,))
    assert (goes.before_dtype, goes.after_dtype) == ("float32", None)
    assert (news.before_shape, news.after_shape) == (None, (20, 10))


def test_a_new_dtype_or_shape_at_equal_size_is_a_change():
    diff = changed(
        [np.zeros(100, "f8"), np.zeros((10, 20))], [np.zeros(100, "i8"), np.zeros((20, 10))]
    )
    assert diff.delta_bytes == 0
    assert {change.path for change in diff.changes} == {"[0]", "[1]"}
    assert "float64 → int64" in diff.table()
    assert "(10, 20) → (20, 10)" in diff.table()


def test_equal_objects_have_no_changes():
    diff = changed({"a": np.ones(9), "b": words(50)}, {"a": np.ones(9), "b": words(50)})
    assert diff.changes == ()
    assert "no change" in repr(diff)
    assert "['a']" in diff.table(unchanged=True)


@pytest.mark.parametrize(("few", "many"), [(0, 500), (10, 2000), (2000, 20000), (9000, 12000)])
def test_a_growing_dict_of_strings_is_one_row(few, many):
    def model(count):
        text = SimpleNamespace(vocabulary=words(count), stop=words(300, 30))
        return SimpleNamespace(weights=np.zeros(1000), text=text)

    diff = changed(model(few), model(many))
    first = diff.changes[0]
    assert (first.path, first.is_array) == (".text.vocabulary", False)
    assert first.delta_bytes == pytest.approx(diff.delta_bytes, rel=0.01)
    assert len(diff.changes) <= 2


def test_many_long_strings_are_one_row_and_one_huge_string_its_own():
    after = words(400, 30_000) | {"huge": "x" * 5_000_000}
    diff = changed({"texts": words(10, 30_000)}, {"texts": after})
    assert [change.path for change in diff.changes] == ["['texts']", "['texts']['huge']"]


@pytest.mark.parametrize(("few", "many"), [(4, 6), (6, 4), (5, 50), (1, 5)])
def test_folding_on_one_side_makes_no_rows_that_cancel(few, many):
    def layers(count):
        return [SimpleNamespace(w=np.zeros(500), notes=words(40)) for _ in range(count)]

    diff = changed(layers(few), layers(many))
    assert all(change.delta_bytes * (many - few) > 0 for change in diff.changes)
    arrays = {change.path for change in diff.changes if change.is_array}
    assert arrays == {f"[{at}].w" for at in range(min(few, many), max(few, many))}


def test_what_an_object_array_points_to_is_apart_from_its_buffer():
    def names(length):
        return {"names": np.array([f"{at:0{length}}" for at in range(1000)], dtype=object)}

    (change,) = changed(names(10), names(110)).changes
    assert change.path.startswith("['names']")
    assert (change.is_array, change.delta_bytes) == (False, 100 * 1000)


def test_gaining_a_shorter_path_moves_nothing():
    def run(best):
        history = [{"w": np.zeros(5000), "log": words(500)} for _ in range(3)]
        return {"history": history, "best": history[1] if best else None}

    for before, after in ((False, True), (True, False)):
        diff = changed(run(before), run(after))
        assert all(abs(change.delta_bytes) <= sys.getsizeof(None) for change in diff.changes)


def test_reading_a_mapped_file_in_is_a_change(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(10_000))
    diff = changed([np.load(tmp_path / "x.npy", mmap_mode="r")], [np.load(tmp_path / "x.npy")])
    assert "mapped → heap" in diff.table()


def test_a_file_against_an_object(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(1000))
    diff = memdig.diff(memdig.scan(tmp_path / "x.npy"), memdig.dig(np.zeros(3000)))
    assert (diff.changes[0].before_bytes, diff.changes[0].after_bytes) == (8000, 24000)
    assert sum(change.delta_bytes for change in diff.changes) == diff.delta_bytes
    assert len({change.path for change in diff.changes}) == len(diff.changes)


_LEAVES = st.one_of(
    st.integers(0, 3000).map(lambda size: ("array", size)),
    st.integers(2, 30_000).map(lambda size: ("text", size)),
)
_PLANS = st.recursive(
    _LEAVES,
    lambda inner: (
        st.lists(inner, max_size=7) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3)
    ),
    max_leaves=25,
)


def build(plan):
    if isinstance(plan, list):
        return [build(item) for item in plan]
    if isinstance(plan, dict):
        return {key: build(item) for key, item in plan.items()}
    return np.zeros(plan[1]) if plan[0] == "array" else "x" * plan[1]


@settings(max_examples=80, derandomize=True, deadline=None)
@given(_PLANS, _PLANS)
def test_any_two_objects_add_up(first, second):
    before, after = build(first), build(second)
    diff = changed(before, after)
    was, now = (
        {path: array.nbytes for path, array in memdig.find_arrays(side).items()}
        for side in (before, after)
    )
    expected = {(p, was.get(p), now.get(p)) for p in was | now if was.get(p) != now.get(p)}
    assert {(c.path, c.before_bytes, c.after_bytes) for c in diff.changes if c.is_array} == expected
    assert diff.delta_bytes == memdig.sizeof(after) - memdig.sizeof(before)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(_PLANS, max_size=7), st.lists(_PLANS, min_size=1, max_size=4))
def test_appending_never_shows_something_shrinking(start, more):
    assert all(c.delta_bytes >= 0 for c in changed(build(start), build(start + more)).changes)


def as_baseline(obj):
    return memdig.Report._of(condensed(memdig.dig(obj)))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(_PLANS, min_size=1, max_size=4), st.sampled_from([1, 4, 30]))
def test_a_baseline_differs_from_its_object_only_by_what_is_new(plans, repeats):
    def make():
        return {f"part{at}": build([plans] * repeats) for at in range(repeats % 7)}

    baseline = as_baseline(make())
    assert memdig.diff(baseline, memdig.dig(make())).changes == ()
    assert memdig.diff(memdig.dig(make()), baseline).changes == ()
    grown = make() | {"log": "x" * 10_000_000}
    for after in (memdig.dig(grown), as_baseline(grown)):
        first, *others = memdig.diff(baseline, after).changes
        assert (first.path, first.after_bytes) == ("['log']", sys.getsizeof(grown["log"]))
        assert sum(abs(change.delta_bytes) for change in others) < 500  # the key, and its slot


def test_the_tree_sums_changes_by_path():
    def model(size):
        return {"encoder": [np.zeros(size), np.zeros(size)], "head": np.zeros(size)}

    lines = changed(model(128), model(256)).tree().splitlines()
    assert lines[0].split() == ["(root)", "+3.0", "KiB"]
    assert lines[1].split() == ["├─", "['encoder']", "+2.0", "KiB"]


def test_a_diff_pickles():
    diff = changed([np.zeros(1)], [np.zeros(2)])
    assert pickle.loads(pickle.dumps(diff)).changes == diff.changes


def test_only_reports_can_be_compared():
    with pytest.raises(memdig.MemdigError, match="after must be a Report, not ndarray"):
        memdig.diff(memdig.dig([]), np.zeros(3))
