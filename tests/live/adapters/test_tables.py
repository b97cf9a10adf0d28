import gc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import allocated, check_sums, codes, follow, node_at, paths, row, run_python

import memdig
from memdig._live.adapters import pyarrow_

ROWS = 50_000


def words(count=ROWS):
    return [f"word number {n}" for n in range(count)]


def mixed_frame():
    return pd.DataFrame(
        {
            "price": np.arange(ROWS) / 3,
            "tax": np.arange(ROWS) / 7,
            "name": pd.Series(words(), dtype=object),
            "note": pd.Series(words(), dtype=object),
            "text": pd.array(words(), "string[pyarrow]"),
            "count": pd.array(np.arange(ROWS), "Int64"),
            "kind": pd.Categorical(np.arange(ROWS) % 3),
            "when": pd.date_range("2020", periods=ROWS, freq="s", tz="Europe/Paris"),
            "span": pd.period_range("2020", periods=ROWS, freq="D"),
            7: pd.cut(np.arange(ROWS), 4),
        }
    )


def test_a_frame_has_a_row_for_each_column():
    frame = mixed_frame()
    report = memdig.dig(frame, analyze=True)
    for name in frame:
        column = row(report, f"[{name!r}]")
        assert (column.shape, column.dtype) == ((ROWS,), str(frame[name].dtype))
    usage = frame.memory_usage()
    assert all(row(report, f"[{n!r}]").held_bytes == usage[n] for n in ("price", "count", "when"))
    assert row(report, "['tax']").stats.max == frame["tax"].max()
    assert node_at(report, "['note'].iloc[*]").count == ROWS
    assert not any("_mgr" in path for path in paths(report))
    assert report.exact
    check_sums(report)


def test_pandas_paths_evaluate():
    cells = pd.Series([np.ones(3), np.ones(4)], dtype=object)
    twice = pd.concat([cells, pd.Series([1.0, 2.0])], axis=1, keys=["same", "same"])
    levels = pd.DataFrame(np.ones((2, 2)), columns=pd.MultiIndex.from_product([["a"], [1, 2]]))
    obj = [twice, levels, pd.Series([1, 2], pd.CategoricalIndex(["x", "y"]))]
    report = memdig.dig(obj)
    assert {"[0].iloc[:, 0].iloc[1]", "[0].iloc[:, 1]", "[1][('a', 2)]", "[2].index"} <= paths(
        report
    )
    for array in report.arrays:
        assert follow(obj, array.path).shape == array.shape


def test_an_index_s_hash_table_is_counted_and_never_built():
    def make(look_up):
        series = pd.Series(1.0, np.random.default_rng(0).permutation(ROWS))
        assert not look_up or series.loc[5]
        return series

    for look_up in (False, True):
        series, truth = allocated(lambda: make(look_up))  # noqa: B023
        assert memdig.sizeof(series) == pytest.approx(truth, rel=0.02)


def test_looking_at_a_frame_fills_no_cache():
    def make():
        return mixed_frame().set_index(["kind", "count"])

    def looked_at():
        frame = make()
        memdig.dig(frame, analyze=True)
        return frame

    assert allocated(looked_at)[1] - allocated(make)[1] < 5000


@pytest.mark.parametrize(
    ("base", "make"),
    [
        (pd.Series, lambda cls: cls([1])),
        (pd.DataFrame, lambda cls: cls({"a": [1]})),
        (pd.RangeIndex, lambda cls: cls(3)),
        (pd.MultiIndex, lambda cls: cls([[1]], [[0]])),
        (pd.arrays.IntegerArray, lambda cls: cls(np.ones(1, int), np.zeros(1, bool))),
    ],
)
def test_a_subclass_s_slots_are_followed(base, make):
    extended = make(type("Extended", (base,), {"__slots__": ("table", "unset")}))
    object.__setattr__(extended, "table", np.ones(ROWS))
    assert row(memdig.dig(extended), ".table").held_bytes == 8 * ROWS


def test_the_fixes_for_a_sliced_frame():
    head = pd.DataFrame({"x": np.arange(ROWS) / 3, "y": np.arange(ROWS) / 7}).iloc[:5]
    [finding] = memdig.dig(head).findings
    assert (finding.code, finding.saving_bytes) == ("pinned-buffer", 16 * (ROWS - 5))
    assert "`.copy()`" in finding.message
    assert (
        memdig.dig(head).array_bytes - memdig.dig(head.copy()).array_bytes >= finding.saving_bytes
    )

    text = pd.Series(words(), dtype="string[pyarrow]").iloc[:5]
    [finding] = memdig.dig(text).findings
    assert "`.array.take(range(len(x)))`" in finding.message
    assert memdig.sizeof(text.array.take(range(len(text)))) < 5000


def test_the_fix_for_a_wide_column():
    def make():
        return pd.DataFrame({"small": np.arange(ROWS) % 9, "large": np.arange(ROWS) << 40})

    frame, before = allocated(make)
    [finding] = memdig.dig(frame, analyze=True).findings
    assert (finding.path, "'int8')`, then `.copy()`" in finding.message) == ("['small']", True)
    _, after = allocated(lambda: make().astype({"small": "int8"}).copy())
    assert before - after == pytest.approx(finding.saving_bytes, rel=0.02)


def in_arrow_pool(make):
    gc.collect()
    before = pa.total_allocated_bytes()
    made = make()
    gc.collect()
    return made, pa.total_allocated_bytes() - before


ARROW = {
    "strings with nulls": lambda: pa.array([*words(), None]),
    "slice": lambda: pa.array(words())[10:12],
    "chunks": lambda: pa.chunked_array([words(), words()]),
    "dictionary": lambda: pa.array(words()).dictionary_encode(),
    "dictionary in a list": lambda: pa.array(
        [[w] for w in words()], pa.list_(pa.dictionary(pa.int32(), pa.string()))
    ),
    "struct": lambda: pa.array([{"a": n, "b": [n / 2]} for n in range(ROWS)]),
    "map": lambda: pa.array([[(w, 1)] for w in words()], pa.map_(pa.string(), pa.int8())),
    "views": lambda: pa.array(words(), pa.string_view()),
    "runs": lambda: pc.run_end_encode(pa.array(range(ROWS))),
    "batch": lambda: pa.record_batch({"a": range(ROWS), "b": words()}).slice(5, 1),
    "one column twice": lambda: pa.Table.from_arrays([pa.array(words())] * 2, ["a", "a"]),
    "to numpy": lambda: pa.array(range(ROWS))[3:5].to_numpy(),
    "to pandas": lambda: pa.table({"a": range(ROWS), "b": range(ROWS)}).to_pandas()["a"].to_numpy(),
    "buffer": lambda: pa.allocate_buffer(ROWS)[5:9],
}


@pytest.mark.parametrize("name", ARROW)
def test_arrow_against_its_own_pool(name):
    obj, truth = in_arrow_pool(ARROW[name])
    report = memdig.dig(obj, analyze=True)
    assert report.total_bytes == pytest.approx(truth, abs=8000)
    assert report.exact
    check_sums(report)


def notes():
    return {"notes": "x" * 1_000_000}


def with_notes():
    return pa.table({"a": range(50), "b": range(50)}, metadata=notes())


def noted_field():
    return pa.field("a", pa.int8(), metadata=notes())


NOTED = {
    "table": (with_notes, 1),
    "schema": (lambda: with_notes().schema, 1),
    "field": (noted_field, 1),
    "metadata": (lambda: pa.KeyValueMetadata(notes()), 1),
    "nested type": (lambda: pa.list_(pa.struct([noted_field()])), 1),
    "array": (lambda: pa.array([{"a": 1}], pa.struct([noted_field()])), 1),
    "chunks": (lambda: pa.chunked_array([[{"a": 1}]] * 3, pa.struct([noted_field()])), 1),
    "batches of one table": (lambda: with_notes().to_batches(10), 1),
    "selections": (lambda: [t := with_notes(), t.select(["a"]), t.select(["b"]), t.schema], 1),
    "tables made apart": (lambda: [with_notes() for _ in range(3)], 3),
}


@pytest.mark.parametrize("name", NOTED)
def test_arrow_metadata_counts_once_for_each_copy(name):
    make, copies = NOTED[name]
    report = memdig.dig(make())
    assert report.total_bytes == pytest.approx(copies * 1_000_000, abs=12_000)
    assert report.exact
    check_sums(report)


def test_arrow_metadata_that_cannot_be_told_apart_is_an_estimate(monkeypatch):
    monkeypatch.setattr(pyarrow_, "_route_to_metadata", lambda in_schema: None)
    report = memdig.dig(with_notes())
    assert (report.total_bytes > 1_000_000, codes(report)) == (True, ["estimate"])


def test_a_scalar_of_an_extension_type_is_judged_by_its_storage():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((100, 100)))
    assert not memdig.dig(tensors[0]).complete


def test_a_batch_keeps_nothing_from_being_looked_at():
    batch = pa.record_batch([pa.array([1])], ["a"])
    before = gc.get_referents(batch)
    memdig.dig(batch)
    assert gc.get_referents(batch) == before


def test_arrow_shares_with_numpy_and_pandas():
    data = np.arange(ROWS) / 3
    table = pa.table({"x": data})
    report = memdig.dig([table, data, table.column("x").chunk(0).to_numpy()], analyze=True)
    assert (report.array_bytes, report.exact) == (data.nbytes, True)
    assert (row(report, "[0]['x']").dtype, row(report, "[0]['x']").stats.max) == (
        "float64",
        data[-1],
    )
    assert memdig.dig(pa.array(data[5:7])).array_bytes == data.nbytes


def test_an_arrow_file_mapping_is_mapped(tmp_path):
    table = pa.table({"x": range(ROWS)})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as writer:
        writer.write(table)
    report = memdig.dig(pa.ipc.open_file(pa.memory_map(str(tmp_path / "t.arrow"))).read_all())
    assert report.by_kind["mapped"] == (tmp_path / "t.arrow").stat().st_size


def test_the_fix_for_an_arrow_slice():
    head, before = in_arrow_pool(ARROW["slice"])
    [finding] = memdig.dig(head).findings
    assert "`.take(list(range(len(x))))`" in finding.message
    _, after = in_arrow_pool(lambda: ARROW["slice"]().take(list(range(2))))
    assert before - after == pytest.approx(finding.saving_bytes, rel=0.01)


def test_polars_columns_are_lower_bounds_and_are_not_rechunked():
    half = pl.DataFrame({"n": range(ROWS), "s": words()}).with_columns(
        flag=pl.col("n") > 5,
        kind=pl.col("s").str.slice(-1).cast(pl.Categorical),
        pair=pl.concat_list("n", "n"),
        both=pl.struct("n", when=pl.col("n").cast(pl.Datetime)),
    )
    frame = pl.concat([half, half], rechunk=False)
    report = memdig.dig(frame, analyze=True)
    assert paths(report) == {f"[{name!r}]" for name in frame.columns}
    assert (codes(report), report.complete, frame.n_chunks()) == (["estimate"], True, 2)
    assert report.array_bytes == pytest.approx(memdig.dig(half).array_bytes, rel=0.01)
    numbers = memdig.dig(half["n"].slice(5, 10), analyze=True).arrays[0]
    assert (numbers.dtype, numbers.stats.min, numbers.stats.max) == ("int64", 5, 14)
    strings = half["s"].to_arrow(compat_level=pl.CompatLevel.newest())
    assert memdig.dig(half["s"]).array_bytes == strings.get_total_buffer_size()


def test_what_polars_hides_is_unmeasured():
    frame = pl.DataFrame({"n": range(ROWS)})
    assert not memdig.dig(frame.lazy()).complete
    assert not memdig.dig(pl.Series([object()], dtype=pl.Object)).complete


@pytest.mark.parametrize(
    "make",
    [
        "import polars; x = polars.Series([1])",
        "import pyarrow; x = pyarrow.allocate_buffer(9)",
        "x = []",
    ],
)
def test_memdig_imports_no_library_of_its_own_accord(make):
    printed = run_python(f"""
        import sys, memdig
        {make}
        memdig.dig
        before = set(sys.modules)
        memdig.dig(x, analyze=True)
        roots = {{name.partition(".")[0] for name in set(sys.modules) - before}}
        print(sorted(roots - sys.stdlib_module_names - {{"memdig", "numpy"}}))
        print(bool({{"pandas", "scipy", "torch", "tabulate", "pympler"}} & set(sys.modules)))
    """)
    assert printed.split() == ["[]", "False"]
