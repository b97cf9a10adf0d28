"""What `shrink` keeps, checked through h5py, netCDF4 and h5diff."""

import os
import pickle
import shutil
import subprocess

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
from h5py import h5a, h5d, h5p, h5s, h5t
from helpers import peak_while
from hypothesis import given, settings
from hypothesis import strategies as st
from shrink.hdf5_truth import content

import memdig

RAMP = np.arange(60_000.0).reshape(200, 300)


def types(file):
    record = np.dtype([("n", ">i2"), ("x", "<f8", (2,)), ("s", "S3")], align=True)
    for dtype in (">f4", "i1", "c16", "?", "S7", record, h5py.enum_dtype({"a": 0, "b": 1}, "i2")):
        file.create_dataset(f"{np.dtype(dtype).str} values", data=np.ones(20_000, dtype))
    file.create_dataset("array-typed", (5000,), ("f4", (3, 2)))[...] = np.ones((5000, 3, 2))
    bits = h5d.create(file.id, b"bits", h5t.STD_B16BE, h5s.create_simple((9000,)))
    bits.write(h5s.ALL, h5s.ALL, np.arange(9000, dtype=">u2"), h5t.STD_B16BE)
    file["text"] = ["é" * n for n in range(500)]
    for name, chunks in {"filled": None, "filled in chunks": (2,)}.items():
        file.create_dataset(name, (9,), h5py.string_dtype(), chunks=chunks, fillvalue="?")[::2] = (
            "x"
        )
    file.create_dataset("ragged", (3,), h5py.vlen_dtype("i4"))[1] = [1, 2]
    file["scalar"], file["null"], file["empty"] = 1.5, h5py.Empty("f4"), np.zeros((0, 3))


def attributes(file):
    group = file.create_group("group", track_order=True)
    for number in range(20, 0, -1):
        group.attrs[f"n{number}"] = np.int8(number)
    for owner in (file, group, file["bulk"]):
        owner.attrs.create("utf8", "é".encode(), dtype=h5py.string_dtype("utf-8", 4))
        owner.attrs.update(null=h5py.Empty("f8"), none=np.zeros(0), words=["a", "", "é"], z=1j)
        for padding in (h5t.STR_SPACEPAD, h5t.STR_NULLTERM):
            text = h5t.C_S1.copy()
            text.set_size(4)
            text.set_strpad(padding)
            stored = h5a.create(owner.id, b"pad%d" % padding, text, h5s.create(h5s.SCALAR))
            stored.write(np.array(b"full"), text)
    group.attrs["over 64 KiB"] = np.arange(20_000)
    file.id.set_comment(b"bulk", b"a long remark " * 100)


def links(file):
    group = file.create_group("z", track_order=True)
    group["y"], group["é"], group["a"] = RAMP, h5py.SoftLink("y"), file["bulk"]
    group["root"], group["self"], group[b"\xff"] = file["/"], group, 1
    file["broken"], file["far"] = h5py.SoftLink("/gone"), h5py.ExternalLink("other.h5", "/x")


def named_types(file):
    for name, dtype in {"t": "f8", "twin": "f8", "gone": "i4", "s": h5py.string_dtype()}.items():
        file[f"types/{name}"] = np.dtype(dtype)
    file["types/t"].attrs["unit"] = "m"
    file.create_dataset("large", data=RAMP, dtype=file["types/twin"])
    file.create_dataset("small", data=[1.0], dtype=file["types/t"])
    file.create_dataset("packed", data=RAMP, dtype=file["types/t"], shuffle=True, compression=9)
    file.create_dataset("orphan", data=[1], dtype=file["types/gone"])
    file.create_dataset("words", data=["a", "bc"], dtype=file["types/s"])
    file.attrs.create("typed", 2.0, dtype=file["types/twin"])
    del file["types/gone"]


def references(file):
    bulk, null = file["bulk"], h5py.Reference()
    file.create_dataset("objects", data=[bulk.ref, null, file.ref], dtype=h5py.ref_dtype)
    file.create_dataset("regions", (4,), h5py.regionref_dtype, chunks=(1,), compression=1)
    file["regions"][2] = bulk.regionref[3:5, ::7]
    record = np.dtype([("n", "i1"), ("to", h5py.ref_dtype), ("s", h5py.string_dtype())])
    file["records"] = np.array([(1, bulk.ref, "a"), (2, file["objects"].ref, "bc")], record)
    file.attrs.update(object=bulk.ref, region=bulk.regionref[0], records=file["records"][()])
    file["x"] = np.arange(300.0)
    file["x"].make_scale("x")
    bulk.dims[1].attach_scale(file["x"])
    bulk.dims[1].label = "across"


def layouts(file):
    sparse = file.create_dataset("sparse", (900, 900), "f8", chunks=(100, 100), fillvalue=7)
    sparse[100:200, 300:500], sparse[800:, :10] = 0, 1
    late = file.create_dataset("late", (200, 900), "f8", chunks=(50, 100), maxshape=(300, None))
    late[50:100, 400:500], late[150:, :10] = 2, 3
    file.create_dataset("checked", data=RAMP, chunks=(33, 77), fletcher32=True)
    file.create_dataset("tiny chunks", data=RAMP[:20], chunks=(1, 3), maxshape=(None, 300))
    file.create_dataset("unwritten", (10**4,), "f4", fillvalue=-1)
    file.create_dataset("lzf", data=RAMP, compression="lzf")
    file.create_dataset("scaled", data=RAMP.astype(int), scaleoffset=0)
    compact = h5p.create(h5p.DATASET_CREATE)
    compact.set_layout(h5d.COMPACT)
    file.create_dataset("compact", data=RAMP[:20], dcpl=compact)
    layout = h5py.VirtualLayout((2, 300), "f8")
    layout[0] = h5py.VirtualSource(".", "bulk", RAMP.shape)[5]
    file.create_virtual_dataset("virtual", layout, fillvalue=-2)
    outside = os.path.join(os.path.dirname(file.filename), "raw.bin")
    file.create_dataset("outside", data=RAMP[0], external=outside)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.h5"


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "dest.h5"


def shrunk(source, dest, **options):
    """Each dataset's result, from a shrink that did rewrite the file."""
    result = memdig.shrink(source, dest, **options)
    assert result.notes == ()
    return {dataset.path: dataset for dataset in result.datasets}


def h5diff(*paths):
    if not shutil.which("h5diff"):
        pytest.skip("needs h5diff on PATH")
    return subprocess.run(["h5diff", *paths], capture_output=True).returncode


@pytest.mark.parametrize("libver", ["earliest", ("v110", "v110")])
@pytest.mark.parametrize("fill", [types, attributes, links, named_types, references, layouts])
def test_nothing_is_lost(source, dest, fill, libver):
    with h5py.File(source, "w", libver=libver, userblock_size=1024) as file:
        file["bulk"] = RAMP
        fill(file)
    with open(source, "rb+") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")
    original = source.read_bytes()
    shrunk(source, dest)
    assert source.read_bytes() == original
    assert dest.stat().st_size < len(original) / 2
    assert content(dest) == content(source)
    (copy := dest.with_name("copy.h5")).write_bytes(original)
    assert h5diff(source, dest) == h5diff(source, copy)


@pytest.mark.parametrize("libver", ["earliest", ("v110", "v110")])
@pytest.mark.parametrize("fill", [types, layouts])
def test_nothing_is_lost_from_what_is_copied_as_it_is(source, dest, fill, libver):
    with h5py.File(source, "w", libver=libver) as file:
        file["bulk"] = RAMP
        fill(file)
        others = [f"/{name}" for name in file if name != "bulk"]
    results = shrunk(source, dest, exclude=others)
    assert {results[path].action for path in others} == {"copied"}
    assert content(dest) == content(source)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.data())
def test_any_layout_keeps_its_values_and_extends_with_the_fill_value(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("layout")
    shape = data.draw(st.lists(st.integers(10, 40), min_size=2, max_size=3).map(tuple))
    chunks = tuple(data.draw(st.integers(3, side)) for side in shape)
    maxshape = tuple(data.draw(st.sampled_from([None, 50])) for _ in shape)
    filters = data.draw(st.sampled_from([{"fletcher32": True}, {"compression": 1}]))
    expected = np.full((50,) * len(shape), 5.0)
    with h5py.File(folder / "a", "w", libver=data.draw(st.sampled_from([None, "v110"]))) as file:
        x = file.create_dataset(
            "x", shape, "f8", chunks=chunks, maxshape=maxshape, fillvalue=5, **filters
        )
        for value in range(data.draw(st.integers(1, 3))):
            box = tuple(slice(data.draw(st.integers(0, side - 1)), side) for side in shape)
            x[box] = expected[box] = value
    memdig.shrink(folder / "a", folder / "b", convert=data.draw(st.sampled_from([None, "float16"])))
    with h5py.File(folder / "b", "r+") as file:
        assert (file["x"].maxshape, file["x"].fletcher32) == (maxshape, "fletcher32" in filters)
        file["x"].resize(expected.shape)
        assert np.array_equal(file["x"], expected)


def test_the_result_describes_both_files(source, dest):
    with h5py.File(source, "w") as file:
        file["ramp"], file["few"] = RAMP, [1, 2]
    result = memdig.shrink(source, dest, level=6)
    assert result.diff.delta_bytes == dest.stat().st_size - source.stat().st_size
    ramp, few = result.datasets
    with h5py.File(dest) as file:
        assert (file["ramp"].shuffle, file["ramp"].compression_opts) == (True, 6)
        assert (ramp.before_bytes, ramp.after_bytes) == (
            480_000,
            file["ramp"].id.get_storage_size(),
        )
    assert (ramp.action, few.action) == ("compressed", "copied")
    assert "1 compressed, 1 copied\nNo value changed" in repr(result)
    assert pickle.loads(pickle.dumps(result)).datasets == result.datasets


def test_netcdf_still_reads_it(source, dest):
    with netCDF4.Dataset(source, "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 300)
        file.createVariable("x", "i4", "x")[:] = np.arange(300)
        heat = file.createVariable("heat", "f8", ("time", "x"), fill_value=-9999.9)
        heat[:], heat.units = np.ma.masked_less(RAMP, 3), "K"
        file.createVariable("name", str, "x")[1] = "é"
        pair = file.createCompoundType(np.dtype([("a", "f4"), ("b", "i4")]), "pair")
        file.createGroup("inner").createVariable("pairs", pair, "x")[:] = np.ones(300, pair.dtype)
        file.createVariable("ragged", file.createVLType("i4", "list"), "x")[2] = np.arange(3)
    shrunk(source, dest)
    assert content(dest) == content(source)
    assert h5diff(source, dest) == 0
    shrunk(source, dest, convert="float32", overwrite=True)
    with netCDF4.Dataset(dest) as file:
        assert list(file.variables) == ["x", "heat", "name", "ragged"]
        assert file["name"][:2].tolist() == ["", "é"]
        assert file.dimensions["time"].isunlimited()
        assert (file["heat"].dimensions, file["heat"].dtype) == (("time", "x"), "f4")
        assert file["heat"][0, :4].tolist() == [None, None, None, 3]
        assert file["inner/pairs"].datatype.name == "pair"
        assert file["ragged"][2].tolist() == [0, 1, 2]


def test_what_cannot_be_decoded_or_made_smaller_is_copied_as_it_is(source, dest):
    noise = np.random.default_rng(0).integers(0, 256, 20 << 20, "u1")
    with h5py.File(source, "w") as file:
        file["bulk"], file["noise"] = RAMP, noise
        file.create_dataset(
            "plugin", data=RAMP, chunks=RAMP.shape, **hdf5plugin.Zfp(reversible=True)
        )
        for name, code in (("alien", 399), ("damaged", 1)):
            dataset = file.create_dataset(
                name, (9,), "f8", chunks=(9,), compression=code, allow_unknown_filter=True
            )
            dataset.id.write_direct_chunk((0,), b"not what the filter wrote")
    results = shrunk(source, dest)
    assert "number 399" in results["/alien"].reason
    assert "cannot be decoded" in results["/damaged"].reason
    assert "not make it smaller" in results["/noise"].reason
    assert dest.stat().st_size < noise.size + RAMP.nbytes / 2
    with h5py.File(dest) as file:
        assert file["noise"].chunks is None
        assert np.array_equal(file["noise"], noise)
        assert np.array_equal(file["plugin"], RAMP)
        for name in ("alien", "damaged"):
            assert file[name].id.read_direct_chunk((0,))[1] == b"not what the filter wrote"


def test_a_file_that_cannot_be_rewritten_is_copied_whole(source, dest):
    with h5py.File(source, "w") as file:
        file["bulk"], file.attrs["note"] = RAMP, "text"
    source.write_bytes(source.read_bytes().replace(b"GCOL", b"JUNK"))
    result = memdig.shrink(source, dest, convert="float32")
    assert dest.read_bytes() == source.read_bytes()
    assert result.datasets[0].action == "copied"
    assert "cannot be rewritten without loss" in result.table()


def test_a_file_never_grows(source, dest):
    with h5py.File(source, "w") as file:
        file["x"] = [1, 2, 3]
    assert memdig.shrink(source, dest).diff.delta_bytes <= 0
    assert content(dest) == content(source)


def test_a_large_attribute_in_an_old_file_gets_a_newer_format(source, dest):
    h5py.File(source, "w").close()
    with h5py.File(source, "r+", libver="v108") as file:
        file.create_dataset("bulk", data=RAMP).attrs["large"] = np.arange(20_000)
    shrunk(source, dest)
    assert content(dest) == content(source)


def test_a_reference_to_a_deleted_object_becomes_null(source, dest):
    with h5py.File(source, "w") as file:
        file["bulk"] = RAMP
        file.attrs["lost"] = file.create_group("gone").ref
        del file["gone"]
    shrunk(source, dest)
    with h5py.File(dest) as file:
        assert not file.attrs["lost"]


@pytest.mark.parametrize("compression", [None, "lzf"])
def test_huge_chunks_are_cut_up_in_bounded_memory(source, dest, compression):
    with h5py.File(source, "w") as file:
        options = {"chunks": (3001, 2999), "compression": compression, "fillvalue": 9}
        file.create_dataset("x", (9000, 6000), "i2", **options)[2000:4000, 100:4000] = 1
    assert peak_while(lambda: shrunk(source, dest)) < 64 << 20
    with h5py.File(dest) as new, h5py.File(source) as old:
        assert np.prod(new["x"].chunks) * 2 <= 1 << 20
        assert np.array_equal(new["x"], old["x"])


def test_output_that_outgrows_memory_arrives_whole(source, dest):
    values = np.random.default_rng(0).integers(0, 256, 18 << 20, "u2")
    with h5py.File(source, "w") as file:
        file["x"] = values
    assert shrunk(source, dest, level=1)["/x"].after_bytes > 17 << 20
    with h5py.File(dest) as file:
        assert np.array_equal(file["x"], values)


@pytest.mark.parametrize("length", [3, 30_000])
@pytest.mark.parametrize(
    ("values", "dtype", "reason"),
    [
        ([0.1, np.nan, -np.inf], "float16", ""),
        ([0.1, 0, 7e4], "float32", "70000 would overflow in float16"),
        ([0.1, 0, 1e-9], "float32", "1e-09 would vanish in float16"),
        ([0.1, 0, 1e300], "float64", "1e+300 would overflow in float32"),
        ([0.1, 0, 1e-60], "float64", "1e-60 would vanish in float32"),
    ],
)
def test_convert_takes_the_narrowest_type_that_holds(source, dest, values, dtype, reason, length):
    values = np.resize(values, length)
    with h5py.File(source, "w") as file:
        file["x"], file["counts"] = values.astype(">f8"), RAMP.astype(int)
    result = shrunk(source, dest, convert="float16")["/x"]
    with h5py.File(dest) as file:
        assert (file["x"].dtype.name, file["counts"].dtype) == (dtype, int)
        assert np.array_equal(file["x"], values.astype(dtype), equal_nan=True)
    finite = values[np.isfinite(values)]
    assert result.max_error == abs(finite.astype(dtype) - finite).max()
    assert reason in result.reason


def test_convert_covers_every_layout_and_minds_the_fill_value(source, dest):
    with h5py.File(source, "w") as file:
        file["scalar"], file["null"], file["narrow"] = 0.1, h5py.Empty("f8"), np.float16([1])
        file.create_dataset("empty", (0,), "f8", maxshape=(None,))
        file.create_dataset("unwritten", (10**12,), "f8", fillvalue=0.1)
        file.create_dataset("filled", data=[1.0], fillvalue=1e36)
    results = shrunk(source, dest, convert="float16")
    with h5py.File(dest) as file:
        assert {name for name in file if file[name].dtype != "f2"} == {"filled"}
        assert file["scalar"][()] == file["unwritten"][5] == np.float16(0.1)
        assert file["filled"].fillvalue == np.float32(1e36)
    assert results["/narrow"].action == "copied"
    assert "fill value" in results["/filled"].reason


def test_exclude_keeps_a_dataset_as_it_is_under_any_of_its_names(source, dest):
    with h5py.File(source, "w") as file:
        file["x"], file["clock"] = RAMP, RAMP + 1.7e9
        file["keep/time"] = file["clock"]
    results = shrunk(source, dest, convert="float32", exclude="/keep")
    assert (results["/x"].action, results["/clock"].reason) == ("converted", "excluded")
    with h5py.File(dest) as file:
        assert np.array_equal(file["keep/time"], RAMP + 1.7e9)


@pytest.mark.parametrize("libver", ["earliest", ("v110", "v110")])
def test_mostly_empty_chunks_of_variable_length_data_are_not_kept(source, dest, libver):
    text, options = h5py.string_dtype(), {"chunks": (65536,), "maxshape": (None,)}
    with h5py.File(source, "w", libver=libver) as file:
        file.create_dataset("log", data=["a", "", "é"], dtype=text, **options)
        file.create_dataset("filled", (5,), text, fillvalue="?", **options)[1] = ""
        file.create_dataset("sparse", (150_000,), text, **options)[::50_001] = "x"
        ragged = file.create_dataset("ragged", (300, 90), h5py.vlen_dtype("i4"), chunks=(200, 70))
        ragged[199, 69] = ragged[299, 3] = np.arange(3)
        file.create_dataset("full", data=["word"] * 2000, chunks=(2000,))
    results = shrunk(source, dest)
    assert {path for path in results if "mostly empty" not in results[path].reason} == {"/full"}
    assert dest.stat().st_size < 200_000
    assert content(dest) == content(source)
    assert h5diff(source, dest) == 0


@pytest.mark.parametrize(
    ("shuffle", "level", "action"),
    [(False, 9, "compressed"), (True, 1, "compressed"), (True, 4, "copied")],
)
def test_data_that_is_already_gzipped(source, dest, shuffle, level, action):
    values = np.random.default_rng(0).poisson(3, (200, 300))
    with h5py.File(source, "w") as file:
        file["bulk"] = RAMP
        options = {"chunks": (64, 128), "shuffle": shuffle, "compression": level}
        x = file.create_dataset("x", data=values, **options)
        # A writer may skip any filter for a chunk.
        x.id.write_direct_chunk((0, 0), values[:64, :128].tobytes(), filter_mask=3)
        cut = file.create_dataset("cut", data=values, **options).id
        cut.write_direct_chunk((64, 0), cut.read_direct_chunk((64, 0))[1][:-9])
    results = shrunk(source, dest)
    assert (results["/x"].action, results["/cut"].action) == (action, "copied")
    assert content(dest) == content(source)


def test_deeply_nested_groups(source, dest):
    with h5py.File(source, "w") as file:
        deepest = file.create_group("g/" * 1100)
        deepest["x"], deepest["near"] = RAMP, h5py.SoftLink("x")
        file["g/g/far"], file.attrs["to"] = h5py.SoftLink(deepest.name), deepest.ref
    assert shrunk(source, dest)["/g" * 1100 + "/x"].action == "compressed"
    with h5py.File(dest) as file:
        assert np.array_equal(file["g/g/far/near"], RAMP)
        assert np.array_equal(file[file.attrs["to"]]["x"], RAMP)
