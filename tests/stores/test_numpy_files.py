"""Scanning .npy and .npz files and NGPU logs, and telling files apart."""

import os
import zipfile

import numpy as np
import pytest
from stores.stored_checks import assert_stats, findings, rows, scan

import memdig
from memdig._api.scan import recognises
from memdig._cli import main

VALUES = np.random.default_rng(0).normal(size=(500, 300))


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "array",
    [
        VALUES,
        VALUES.T.astype(">f4"),
        np.array(3),
        np.zeros((0, 4)),
        np.array(["a", "bc"]),
        np.zeros(3, [("温度", "f4", (2,))]),
        np.zeros(2, [(f"column{n}", "u1") for n in range(5000)]),
    ],
    ids=["plain", "fortran", "scalar", "empty", "text", "version 3", "version 2"],
)
def test_npy(array):
    np.save("a.npy", array)
    os.rename("a.npy", "no-suffix")
    report = scan("no-suffix", analyze=True, sample=True)
    (row,) = report.arrays
    assert (row.path, row.shape, row.dtype) == ("", array.shape, str(array.dtype))
    assert row.nbytes == row.held_bytes == array.nbytes
    assert (report.by_kind, report.findings) == ({"disk": os.path.getsize("no-suffix")}, ())
    if array.size and array.dtype.kind in "if":
        assert_stats(row, array)


def test_a_header_from_python_2():
    np.save("a.npy", np.arange(3))
    with open("a.npy", "rb+") as stream:
        text = stream.read().replace(b"(3,), } ", b"(3L,), }")
        stream.seek(0)
        stream.write(text)
    assert scan("a.npy").arrays[0].shape == (3,)


@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_a_header_over_a_mebibyte():
    dtype = np.dtype([(f"{'channel_' * 60}{at}", "u1") for at in range(2500)])
    np.save("wide.npy", np.zeros(2, dtype))
    assert os.path.getsize("wide.npy") > 2**20
    assert (scan("wide.npy").arrays[0].dtype, scan("wide.npy").logical_bytes) == (str(dtype), 5000)
    with open("huge.npy", "wb") as stream:
        stream.write(b"\x93NUMPY\x02\x00" + (17 << 20).to_bytes(4, "little"))
        stream.truncate(18 << 20)
    with pytest.raises(memdig.MemdigError, match="limit of 16 MiB"):
        memdig.scan("huge.npy")


def test_float8():
    float8 = pytest.importorskip("ml_dtypes").float8_e5m2
    values = np.linspace(-9, 9, 50).astype(float8)
    np.save("a.npy", values)
    np.savez("a.npz", x=values, records=np.zeros(3, [("a", float8), ("b", "i2")]))
    for row in (scan("a.npy", analyze=True).arrays[0], scan("a.npz", analyze=True).arrays[0]):
        assert (row.dtype, row.nbytes) == ("float8_e5m2", 50)
        assert_stats(row, values.astype(float))
    assert rows(scan("a.npz"))["records"].nbytes == 9


def test_more_arrays_in_one_npy_are_pointed_out():
    with open("a.npy", "wb") as stream:
        np.save(stream, [1])
        np.save(stream, VALUES)
    assert "1,200,128 bytes follow" in findings(scan("a.npy"), "trailing-data")[""]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    save("a.npz", x=VALUES, labels=np.arange(100) % 3, skipped=[1], **{"a/b.npy": [2]})
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.writestr("notes.txt", "hello")
        archive.writestr("bad.npy", "junk")
        stored = archive.getinfo("x.npy").compress_size
    report = scan("a.npz", analyze=True, sample=True, exclude="skipped")
    found = rows(report)
    assert set(found) == {"x", "labels", "a/b.npy", "bad"}
    assert found["x"].held_bytes == (VALUES.nbytes if save is np.savez else stored)
    assert_stats(found["x"], VALUES)
    assert found["labels"].value_counts == {0: 34, 1: 33, 2: 33}
    assert "not in the .npy format" in findings(report, "unreadable")["bad"]
    assert (report.total_bytes, report.exact) == (os.path.getsize("a.npz"), False)


def test_objects_are_never_unpickled():
    objects = np.array([Explosive()] * 4)
    np.save("a.npy", objects)
    np.savez("a.npz", x=objects)
    for name in ("a.npy", "a.npz"):
        report = scan(name, analyze=True, sample=True)
        assert (report.arrays[0].dtype, report.arrays[0].shape) == ("object", (4,))
        assert not report.exact


@pytest.mark.parametrize(
    ("name", "length", "message"),
    [("a.npy", 7, "not in the"), ("a.npy", 40, "cut short"), ("a.npy", 999, "truncated"),
     ("a.npz", 999, "truncated")],
)  # fmt: skip
def test_truncated_files(name, length, message):
    np.save("a.npy", VALUES)
    np.savez("a.npz", VALUES)
    os.truncate(name, length)
    assert recognises(name)
    with pytest.raises(memdig.MemdigError, match=message):
        memdig.scan(name)


def test_what_is_not_a_store():
    os.mkfifo("pipe")
    contents = {"empty": b"", "old.nc": b"CDF\x01", "text.h5": b"1,2,3"}
    for name, content in contents.items():
        with open(name, "wb") as stream:
            stream.write(content)
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("notes.txt", "")
    for source, message in {
        "pipe": "not a regular file",
        "absent": "No such file",
        "empty": "it is empty",
        "old.nc": "netCDF-3",
        "text.h5": "not an HDF5",
        "model.pt": "neither torch's nor numpy's",
        3: "memdig.dig",
    }.items():
        assert not recognises(source)
        with pytest.raises(memdig.MemdigError, match=message):
            memdig.scan(source)


def save_log(name, allocations, dtype="<u8", order="C"):
    packed = [
        [*(int.from_bytes(text.encode(), "little") for text in location.split("/")), size]
        for location, size in allocations
    ]
    np.save(name, np.array(packed, dtype, order=order).reshape(-1, 4))


@pytest.mark.parametrize(("dtype", "order"), [("<u8", "C"), (">u8", "F")])
def test_a_gpu_log_adds_up_by_location(dtype, order):
    log = [("vertices/OGeo/cibuf", 2**63), ("a\0b/OGeo/", 5), ("vertices/OGeo/cibuf", 2**63)]
    save_log("log.npy", [*log, ("//", 1), ("vertices/GL/x", 7)], dtype, order)
    report = scan("ngpu:log.npy", exclude="*/GL")
    sizes = {array.path: array.held_bytes for array in report.arrays}
    assert sizes == {"vertices/OGeo/cibuf": 2**64, "ab/OGeo/": 5, "//": 1}
    assert report.by_kind == {"device": 2**64 + 6}


def test_two_gpu_logs_side_by_side(capsys):
    save_log("a.npy", [("same/o/n", 10), ("grew/o/n", 100), ("gone/o/n", 1)])
    save_log("b.npy", [("same/o/n", 10), ("grew/o/n", 300)])
    assert main(["diff", "--all", "ngpu:a.npy", "ngpu:b.npy"]) == 0
    assert "same/o/n" in capsys.readouterr().out
    changes = memdig.diff(scan("ngpu:a.npy"), scan("ngpu:b.npy")).changes
    assert [(c.path, c.delta_bytes) for c in changes] == [("grew/o/n", 200), ("gone/o/n", -1)]


@pytest.mark.parametrize(
    "array", [np.zeros((2, 4), "i8"), np.zeros((2, 3), "u8"), np.zeros(4, "u8"), [Explosive()]]
)
def test_what_is_not_a_gpu_log(array):
    np.save("a.npy", array)
    with pytest.raises(memdig.MemdigError, match=r"uint64 of shape \(N, 4\), but this is"):
        memdig.scan("ngpu:a.npy")
