"""Parquet and Zarr, each against what its own library loads."""

import decimal
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from stores.model_checks import assert_survives_damage, bytes_under, scan
from stores.stored_checks import assert_stats, findings, rows

import memdig

ROWS = 20_000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def disk_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def table():
    numbers = np.random.default_rng(0).integers(0, 1 << 30, ROWS)
    holes, words = numbers % 3 == 0, np.array(["a", "m" * 90, "z"])[numbers % 3]
    lists = [list(range(n % 9)) for n in numbers.tolist()]
    return pa.table(
        {
            "float": numbers / 7,
            "small": pa.array(numbers % 5, pa.int8()),
            "small.holes": pa.array(numbers % 5, pa.int8(), mask=holes),
            "flag": holes,
            "maybe": pa.array(holes, mask=numbers % 2 == 0),
            "when": pa.array(numbers, pa.timestamp("ms", "UTC")),
            "money": pa.array([decimal.Decimal(n) for n in range(ROWS)], pa.decimal128(9, 2)),
            "unique": [f"text {n}" * (n % 7) for n in numbers.tolist()],
            "sparse": pa.array(numbers.astype(str), pa.large_string(), mask=~holes),
            "repeated": words,
            "constant": ["the same"] * ROWS,
            "category": pa.array(words).dictionary_encode(),
            "vector": pa.FixedSizeListArray.from_arrays(np.ones(8 * ROWS, "f4"), 8),
            "list": lists,
            "nested": [[each, each] for each in lists],
            "struct": pa.StructArray.from_arrays([numbers, words], ["n", "w"]),
            "map": pa.array([[("k", 1)]] * ROWS, pa.map_(pa.string(), pa.int32())),
            "nothing": pa.nulls(ROWS),
        }
    )


WRITERS = {
    "default": pq.write_table,
    "plain": lambda t, name: pq.write_table(t, name, use_dictionary=False, compression="zstd"),
    "groups": lambda t, name: pq.write_table(t, name, row_group_size=3000, data_page_version="2.0"),
    "no statistics": lambda t, name: pq.write_table(t, name, write_statistics=False),
    "polars": lambda t, name: pl.from_arrow(t.drop_columns("map")).write_parquet(name),
}


def assert_close(report, loaded):
    """Each column is within 10% of what Arrow loads, or is flagged. Returns the flagged ones."""
    flagged = findings(report, "estimate")
    assert len(report.arrays) == loaded.num_columns
    for name, column in zip(loaded.column_names, loaded.columns, strict=True):
        row = rows(report)[f"[{name!r}]"]
        assert (row.shape, row.dtype) == ((len(column),), str(column.type))
        if row.path not in flagged:
            assert row.nbytes == pytest.approx(column.nbytes, rel=0.1), name
    return set(flagged)


@pytest.mark.parametrize("writer", WRITERS)
def test_parquet(table, writer):
    WRITERS[writer](table, "t.parquet")
    report, loaded = scan("t.parquet"), pq.read_table("t.parquet")
    flagged = assert_close(report, loaded)
    assert not flagged & {"['float']", "['when']", "['money']"}
    assert ("['repeated']" in flagged) == (writer != "plain")
    if writer == "plain":
        assert flagged <= {"['nested']", "['category']"}
    metadata = pq.read_metadata("t.parquet")
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    on_disk = sum(group.column(0).total_compressed_size for group in groups)
    assert bytes_under(report, "['float']") == (on_disk, on_disk)
    assert report.complete
    assert not report.by_role
    analyzed = scan("t.parquet", analyze=True, sample=True)
    assert not analyzed.findings
    assert not assert_close(analyzed, loaded)
    assert_stats(rows(analyzed)["['float']"], table["float"].to_numpy())
    assert_stats(rows(analyzed)["['small.holes']"], table["small.holes"].drop_null().to_numpy())
    assert rows(analyzed)["['constant']"].value_counts == {"the same": ROWS}


def test_a_folder_of_parquet_files_is_one_table(table):
    pq.write_to_dataset(table.select(["float", "small", "unique"]), "data", ["small"])
    Path("data/_SUCCESS").touch()
    report = scan("data", analyze=True)
    assert not assert_close(report, pq.read_table("data"))
    assert report.total_bytes == disk_bytes("data")
    assert_stats(rows(report)["['float']"], table["float"].to_numpy())
    part = next(Path("data/small=2").iterdir())
    for length, cause in ((500, "it is truncated"), (0, "it is empty")):
        os.truncate(part, length)
        with pytest.raises(memdig.MemdigError, match=f"small=2/{part.name}: {cause}"):
            memdig.scan("data")


def test_beside_weights_parquet_files_keep_their_names(table):
    Path("data").mkdir()
    pq.write_table(table, "data/train.parquet")
    np.save("data/weights.npy", np.ones(9))
    report, size = scan("data"), os.path.getsize("data/train.parquet")
    assert bytes_under(report, "*.parquet") == (size, size)
    assert [(each.code, each.path) for each in report.findings] == [
        ("unexplained", "train.parquet")
    ]


def test_a_footer_that_aborts_pyarrow():
    pq.write_table(pa.table({"x": [1.5]}), "t.parquet")
    content = Path("t.parquet").read_bytes()
    chunk_of_doubles, chunk_of_text = b"\x1c\x15\x0a\x19", b"\x1c\x15\x0c\x19"
    assert content.count(chunk_of_doubles) == 1
    Path("t.parquet").write_bytes(content.replace(chunk_of_doubles, chunk_of_text))
    with pytest.raises(memdig.MemdigError, match=r"it is damaged: .*type does not match"):
        memdig.scan("t.parquet")


def test_tables_with_few_rows_or_none(table):
    pq.write_table(table[:3], "t.parquet")
    assert_close(scan("t.parquet"), pq.read_table("t.parquet"))
    pd.DataFrame({"x": [1.5], "s": "a"}).iloc[:0].to_parquet("t.parquet")
    assert (scan("t.parquet").logical_bytes, scan("t.parquet", analyze=True).exact) == (0, True)


def write_zarr(version, name="s.zarr"):
    values = np.random.default_rng(0).normal(size=(90, 70))
    group = zarr.open_group(name, mode="w", zarr_format=version, attributes={"title": "run"})
    group.create_array("heat", data=values, chunks=(40, 40), attributes={"unit": "K"})
    inner = group.create_group("in.ner")
    inner.create_array("few", shape=(1000,), dtype="i2", chunks=(100,), fill_value=7)[:150] = 1
    inner.create_array("scalar", shape=(), dtype="f4")[()] = 2
    inner.create_array("raw", data=np.arange(1, 51), chunks=(10,), compressors=None)
    if version == 3:
        group.create_array("sharded", data=values, chunks=(10, 10), shards=(50, 50))
    return group


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(version):
    group = write_zarr(version)
    report = scan("s.zarr", analyze=True, attrs=True)
    arrays = {f"/{n}": a for n, a in group.members(max_depth=None) if isinstance(a, zarr.Array)}
    assert rows(report).keys() == arrays.keys()
    assert report.total_bytes == disk_bytes("s.zarr")
    for path, array in arrays.items():
        row = rows(report)[path]
        assert (row.shape, row.dtype, row.nbytes) == (array.shape, array.dtype.name, array.nbytes)
        own = sum(file.stat().st_size for file in Path(f"s.zarr{path}").glob("[.z]*"))
        assert (row.storage.chunks, row.held_bytes) == (array.chunks, array.nbytes_stored() - own)
        assert_stats(row, np.asarray(array[...]))
    assert rows(report)["/in.ner/raw"].storage.filters == ()
    assert rows(report)["/heat"].storage.filters == (("zstd",) if version == 3 else ("blosc",))
    assert (report.root.attrs, rows(report)["/heat"].attrs) == ({"title": "run"}, {"unit": "K"})
    assert [(each.path, each.message[:7]) for each in report.findings] == [
        ("/in.ner/few", "2 of it")
    ]
    if version == 3:
        assert rows(report)["/sharded"].storage.filters == ("shards (50, 50)", "zstd")
    alone = scan("s.zarr/heat")
    assert (alone.arrays[0].path, alone.total_bytes) == ("", disk_bytes("s.zarr/heat"))
    assert "/heat" not in rows(scan("s.zarr", exclude="/heat"))


def test_a_huge_zarr_array_that_is_hardly_written():
    zarr.create_array("s.zarr", shape=(10**7, 10**7), dtype="f4", chunks=(10, 10))[:10, :10] = 1
    (row,) = scan("s.zarr", analyze=True).arrays
    assert (row.nbytes, row.stats.max, row.stats.mean) == (4 * 10**14, 1, pytest.approx(1e-12))


def test_zarr_text_is_an_estimate_until_it_is_read():
    zarr.create_array("s.zarr", shape=(50,), dtype=str)[:] = "x" * 1000
    assert not scan("s.zarr").exact
    report = scan("s.zarr", analyze=True)
    assert (report.exact, report.logical_bytes) == (True, 50 * 1016)


def test_zarr_chunks_that_are_pickles_unknown_or_damaged():
    write_zarr(2)
    for name, codec in (("heat", "pickle"), ("in.ner/few", "from-the-future")):
        file = Path(f"s.zarr/{name}/.zarray")
        file.write_text(json.dumps(json.loads(file.read_text()) | {"compressor": {"id": codec}}))
    Path("s.zarr/heat/0.0").write_bytes(b"cos\nmkdir\n(S'ran'\ntR.")
    Path("s.zarr/in.ner/raw/0").write_bytes(b"cut")
    Path("s.zarr/stray.bin").write_bytes(bytes(100_000))
    report = scan("s.zarr", analyze=True)
    assert not Path("ran").exists()
    assert findings(report, "unreadable").keys() == {"/in.ner/raw"}
    assert findings(report, "unexplained").keys() == {"/heat", "/in.ner/few", ""}
    assert (report.total_bytes, report.complete) == (disk_bytes("s.zarr"), True)
    os.truncate("s.zarr/heat/.zarray", 20)
    with pytest.raises(memdig.MemdigError, match=r"/heat/\.zarray is truncated"):
        memdig.scan("s.zarr")


@pytest.mark.parametrize(("name", "library"), [("t.parquet", "pyarrow"), ("s.zarr", "zarr")])
def test_a_missing_library(monkeypatch, table, name, library):
    pq.write_table(table[:5], "t.parquet")
    write_zarr(3)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(memdig.MemdigError, match=rf"needs {library}; .*\[{name[2:]}\]'$"):
        memdig.scan(name)


@pytest.mark.linux
def test_random_damage(table):
    pq.write_table(table[:20], "t.parquet")
    write_zarr(2, "2.zarr")
    write_zarr(3, "3.zarr")
    assert_survives_damage(["t.parquet", "2.zarr", "3.zarr"], rounds=15)
