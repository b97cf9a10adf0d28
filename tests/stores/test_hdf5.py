"""Scanning HDF5 files, against h5py and numpy."""

import os
import subprocess
import sys

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
from h5py import h5d, h5s, h5t
from helpers import peak_while
from hypothesis import given, settings
from hypothesis import strategies as st
from stores.stored_checks import assert_stats, findings, nodes, rows, scan

import memdig

VALUES = np.random.default_rng(0).normal(5, 2, (600, 500))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.bin"


def test_datasets_are_listed_with_their_storage(path):
    with h5py.File(path, "w", userblock_size=2048) as file:
        file["a/plain"], file["null"], file["one"] = VALUES, h5py.Empty("f4"), np.int8(1)
        options = {"chunks": (60, 50), "shuffle": True, "compression": "gzip"}
        stored = file.create_dataset("a/b/packed", data=VALUES, **options).id.get_storage_size()
    original = path.read_bytes()
    report = scan(path)
    assert path.read_bytes() == original
    assert (report.by_kind, report.exact, report.findings) == ({"disk": len(original)}, True, ())
    assert report.logical_bytes == 2 * VALUES.nbytes + 1
    packed, null = rows(report)["/a/b/packed"], rows(report)["/null"]
    assert (packed.shape, packed.dtype, packed.held_bytes) == ((600, 500), "float64", stored)
    assert (packed.storage.chunks, packed.storage.filters) == ((60, 50), ("shuffle", "gzip"))
    assert (packed.stats, packed.attrs, packed.value_counts) == (None, None, None)
    assert (null.shape, null.nbytes) == (None, 0)
    assert report.root.children[0].retained_bytes == stored + VALUES.nbytes


def test_links_are_shown_but_not_followed(path):
    with h5py.File(path.with_name("other.h5"), "w") as other:
        other["big"] = VALUES
    with h5py.File(path, "w") as file:
        file["x"] = np.arange(10)
        file["g/again"], file["g/up"] = file["x"], file["/"]
        file["soft"], file["g/relative"] = h5py.SoftLink("/g/up/x"), h5py.SoftLink("again")
        file["broken"], file["loop"] = h5py.SoftLink("/x/y"), h5py.SoftLink("/loop")
        file["far"], file["lost"] = (h5py.ExternalLink(n, "/big") for n in ("other.h5", "no.h5"))
    report = scan(path, analyze=True)
    assert [(a.path, a.aliases, a.held_bytes) for a in report.arrays] == [("/x", ("/g/again",), 80)]
    assert {node.path: node.link for node in nodes(report.root) if node.link} == {
        "/g/again": "/x",
        "/g/up": "/",
        "/g/relative": "again",
        "/soft": "/g/up/x",
        "/broken": "/x/y (broken)",
        "/loop": "/loop (broken)",
        "/far": "other.h5:/big",
        "/lost": "no.h5:/big (broken)",
    }
    assert set(findings(report, "broken-link")) == {"/broken", "/loop", "/lost"}


def test_deep_nesting_and_odd_names(path):
    with h5py.File(path, "w") as file:
        file["g/" * 1200 + "x"], file[b"\xff\x1b[2J"] = [1], [2]
    report = scan(path, analyze=True, attrs=True)
    assert set(rows(report)) == {"/g" * 1200 + "/x", "/\\xff\x1b[2J"}
    assert "\x1b" not in report.table()


def test_attributes_are_plain_values(path):
    with h5py.File(path, "w") as file:
        file["g/x"] = [1]
        file.attrs.update(title="é", fixed=np.bytes_(b"a\xff"), none=h5py.Empty("f4"))
        file["g"].attrs.update(grid=np.eye(2, dtype="f4"), to=file["g/x"].ref)
        file["g/x"].attrs.update(on=True, pair=np.array((1, 0.5), "i2,f8"), z=1j)
    report = scan(path, attrs=True)
    assert report.root.attrs == {"title": "é", "fixed": "a\\xff", "none": None}
    assert report.root.children[0].attrs == {"grid": ((1, 0), (0, 1)), "to": "<reference to /g/x>"}
    assert report.arrays[0].attrs == {"on": True, "pair": (1, 0.5), "z": "1j"}
    report.save(path.with_name("saved.json"))
    assert memdig.load(path.with_name("saved.json")).root == report.root


def test_statistics_of_every_numeric_kind(path):
    counts = np.arange(24).reshape(4, 6)
    odd_integer = h5t.STD_I32BE.copy()
    odd_integer.set_precision(24)
    odd_integer.set_size(3)
    expected = {"wide": VALUES, "half": np.float16([1, np.nan, np.inf, 6e4, 6e4]), "scalar": 3}
    with h5py.File(path, "w") as file:
        file.update(expected | {"text": "a", "record": np.zeros(2, "i2,f8"), "empty": []})
        file.create_dataset("array-typed", (4,), (">u2", (6,)))[...] = counts
        for name, type_id in {b"bits": h5t.STD_B16BE, b"odd": odd_integer}.items():
            stored = h5d.create(file.id, name, type_id, h5s.create_simple(counts.shape))
            stored.write(
                h5s.ALL, h5s.ALL, counts.astype(">u2"), type_id if name == b"bits" else None
            )
    found = rows(scan(path, analyze=True))
    for name, values in (expected | dict.fromkeys(["array-typed", "bits", "odd"], counts)).items():
        assert_stats(found[f"/{name}"], values)
    assert found["/odd"].dtype == "3-byte integer"
    assert (found["/text"].stats, found["/record"].stats, found["/empty"].stats.mean) == (None,) * 3


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data())
def test_statistics_of_any_partly_written_layout(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("layout") / "data.h5"
    shape = data.draw(st.lists(st.integers(1, 12), min_size=1, max_size=3).map(tuple))
    chunks = tuple(data.draw(st.integers(1, side)) for side in shape)
    maxshape = tuple(data.draw(st.sampled_from([None, side, 30])) for side in shape)
    with h5py.File(path, "w", libver=data.draw(st.sampled_from([None, "v110"]))) as file:
        x = file.create_dataset("x", shape, "i2", chunks=chunks, maxshape=maxshape, fillvalue=-4)
        for value in range(data.draw(st.integers(0, 3))):
            starts = [data.draw(st.integers(0, side - 1)) for side in shape]
            x[tuple(slice(start, start + 4) for start in starts)] = value
        values = x[()]
    assert_stats(scan(path, analyze=True).arrays[0], values)


@pytest.mark.parametrize("maxshape", [None, (10**6, None)])
def test_what_was_never_written_is_never_read(path, maxshape):
    with h5py.File(path, "w", libver="v110" if maxshape else None) as file:
        options = {"chunks": (1000, 1000), "fillvalue": 1, "maxshape": maxshape}
        file.create_dataset("sparse", (10**6, 10**6), "f8", **options)[-1, -1] = 10**12 + 1
        file.create_dataset("blank", (10**13,), "f4", fillvalue=np.nan)
        layout = h5py.VirtualLayout((10**12,), "i8")
        file["few"] = [1, 2, 3]
        layout[:3] = layout[-3:] = h5py.VirtualSource(file["few"])
        file.create_virtual_dataset("virtual", layout, fillvalue=0)
    found = rows(scan(path, analyze=True))
    assert (found["/sparse"].stats.min, found["/sparse"].stats.mean) == (1, 2)
    assert found["/blank"].stats.nan_count == 10**13
    assert (found["/virtual"].stats.min, found["/virtual"].stats.mean) == (0, 12e-12)


@pytest.mark.parametrize("chunks", [None, (2, 12_000_000)])
def test_memory_is_bounded_even_for_one_long_row(path, chunks):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=np.ones((2, 12_000_000), "u1"), chunks=chunks)

    def analyze():
        assert memdig.scan(path, analyze=True).arrays[0].stats.mean == 1

    assert peak_while(analyze) < 8 << 20


def test_value_counts(path):
    with h5py.File(path, "w") as file:
        file["labels"] = np.repeat([7, 8, 9], [2, 5, 3])
        file["at the limit"], file["flat"] = np.arange(9) % 3, np.zeros((9, 9))
        file["words"], file["fixed"] = ["é"] * 4 + ["b"], np.array([b"x"] * 4)
        file["many"] = np.repeat(np.arange(150), np.arange(150) + 200)
        file["gaps"] = np.resize([np.nan, np.nan, 1], 600_000)
        file.create_dataset("sparse", (10**12,), "i1", chunks=(10,), fillvalue=3)[0] = 1
    counts = {a.path: a.value_counts for a in scan(path, sample=True).arrays}
    assert list(counts["/labels"].items()) == [(8, 5), (9, 3), (7, 2)]
    assert counts["/at the limit"] is counts["/flat"] is None
    assert (counts["/words"], counts["/fixed"]) == ({"é": 4, "b": 1}, {"x": 4})
    assert list(counts["/many"]) == list(range(149, 49, -1))
    assert list(counts["/gaps"].values()) == [400_000, 200_000]
    assert counts["/sparse"] == {3: 10**12 - 1, 1: 1}


def test_exclude(path):
    with h5py.File(path, "w") as file:
        file.update({name: [1] for name in ("raw/a", "raw/b", "raw2/a", "x_old", "x")})
        file["z/kept"] = file["raw/b"]
    report = scan(path, exclude=["/raw", "*_old"])
    assert set(rows(report)) == {"/raw2/a", "/x", "/z/kept"}
    assert report.total_bytes == path.stat().st_size
    assert "still the whole file's" in findings(report, "excluded")["/raw"]


def test_unreadable_datasets_are_listed_with_the_reason(path):
    with h5py.File(path.with_name("part.h5"), "w") as part:
        part["x"] = [1, 2, 3]
    sources = {
        "whole": ("part.h5", "x"),
        "no file": ("gone.h5", "x"),
        "no dataset": ("part.h5", "y"),
        "indirect": (".", "no file"),
        "loop": (".", "loop"),
    }
    with h5py.File(path, "w") as file:
        for name, source in sources.items():
            layout = h5py.VirtualLayout((4,), "i8")
            layout[:3] = h5py.VirtualSource(*source, shape=(3,))
            file.create_virtual_dataset(name, layout, fillvalue=9)
        for name, code in (("alien", 399), ("lzo", 305), ("damaged", 1)):
            options = {"chunks": (9,), "compression": code, "allow_unknown_filter": True}
            file.create_dataset(name, (9,), "f8", **options).id.write_direct_chunk((0,), b"junk")
    report = scan(path, analyze=True)
    reasons = findings(report, "unreadable")
    assert {array.path for array in report.arrays if array.stats is None} == set(reasons)
    assert_stats(rows(report)["/whole"], [1, 2, 3, 9])
    assert "gone.h5:x is missing" in reasons["/no file"]
    assert "gone.h5:x is missing" in reasons["/indirect"]
    assert "part.h5:y is missing" in reasons["/no dataset"]
    assert "its own source" in reasons["/loop"]
    assert "needs the filter number 399; set HDF5_PLUGIN_PATH" in reasons["/alien"]
    assert "lzo (number 305); only PyTables has it" in reasons["/lzo"]
    assert report.exact
    assert set(findings(scan(path), "unreadable")) == set(reasons) - {"/damaged"}


def test_sizes_that_the_file_does_not_hold_or_does_not_tell(path):
    with h5py.File(path, "w") as file:
        file["text"] = ["x" * 1000] * 100
        file.create_dataset("outside", data=VALUES, external=str(path.with_name("raw")))
    report = scan(path, analyze=True)
    assert (report.complete, report.exact) == (True, False)
    assert set(findings(report, "estimate")) == {"/text"}
    assert (report.total_bytes, rows(report)["/outside"].held_bytes) == (path.stat().st_size, 0)
    assert_stats(rows(report)["/outside"], VALUES)


def test_a_damaged_group_makes_the_report_incomplete(path):
    with h5py.File(path, "w") as file:
        file["fine"], file["g/x"] = [1], [2]
    head, _, tail = path.read_bytes().rpartition(b"SNOD")
    path.write_bytes(head + b"JUNK" + tail)
    report = scan(path)
    assert (set(rows(report)), set(findings(report, "unmeasured"))) == ({"/fine"}, {"/g"})


def test_a_damaged_root_group(path):
    h5py.File(path, "w").close()
    path.write_bytes(path.read_bytes().replace(b"HEAP", b"JUNK"))
    with pytest.raises(memdig.MemdigError, match="root group is damaged"):
        memdig.scan(path)


def test_a_truncated_file(path):
    with h5py.File(path, "w") as file:
        file["x"] = VALUES
    os.truncate(path, 5000)
    with pytest.raises(memdig.MemdigError, match="truncated"):
        memdig.scan(path)


def test_netcdf(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("x", 3)
        file.createVariable("heat", "f4", "x")[:] = [1, 2, 6]
    heat = rows(scan(path, analyze=True, attrs=True))["/heat"]
    assert (heat.stats.mean, heat.attrs["DIMENSION_LIST"]) == (3, (("<reference to /x>",),))


def run_python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def test_a_file_open_for_writing_stays_open(path):
    with h5py.File(path, "w") as file:
        file["x"] = [1, 2]
        assert memdig.scan(path, analyze=True).arrays[0].stats.max == 2
        elsewhere = run_python("import memdig, sys; memdig.scan(sys.argv[1])", path)
        assert "another process has it open for writing" in elsewhere.stderr
        assert file["x"][1] == 2


@pytest.mark.parametrize(
    ("absent", "expected"),
    [
        ("nothing", "4.5"),
        ("hdf5plugin", "lz4 (number 32004); most filters come with: pip install hdf5plugin"),
        ("h5py", "pip install 'memdig[hdf5]'"),
    ],
)
def test_optional_packages(path, absent, expected):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=np.arange(10), **hdf5plugin.LZ4())
    code = (
        f"import sys, memdig; sys.modules[{absent!r}] = None\n"
        "report = memdig.scan(sys.argv[1], analyze=True); print(report.arrays, report.findings)"
    )
    done = run_python(code, path)
    assert expected in done.stdout + done.stderr
