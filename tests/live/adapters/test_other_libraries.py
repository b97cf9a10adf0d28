import io
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
from helpers import MB, allocated, check_sums, codes, follow, paths, row
from PIL import Image

import memdig


def dataset():
    noise = np.random.default_rng(0).normal(size=(500, 200))
    return xr.Dataset({"a": (("t", "x"), noise), "b": ("t", noise[:, 0])}, {"t": np.arange(500)})


def test_xarray_variables_are_named_as_users_write_them():
    data, truth = allocated(dataset)
    report = memdig.dig(data)
    assert report.total_bytes == pytest.approx(truth, rel=0.02)
    assert {"['a']", "['b']"} < paths(report)
    assert all(follow(data, array.path).shape == array.shape for array in report.arrays)
    assert row(memdig.dig(data["a"]), "").held_bytes == 800_000
    check_sums(report)


def test_lazy_xarray_variables_stay_lazy(tmp_path):
    dataset().to_netcdf(tmp_path / "data.nc")
    with xr.open_dataset(tmp_path / "data.nc") as data:
        report = memdig.dig(data, analyze=True)
        assert (report.total_bytes < 100_000, report.exact) == (True, True)
        assert not data["a"].variable._in_memory
        assert data["a"].values.size
        assert row(memdig.dig(data), "['a']").held_bytes == 800_000


@pytest.mark.parametrize(("mode", "size"), [("1", 1), ("L", 1), ("I;16", 2), ("RGB", 4), ("F", 4)])
def test_an_image_holds_its_pixels(mode, size):
    [pixels] = memdig.dig(Image.new(mode, (300, 200))).arrays
    assert (pixels.shape, pixels.dtype, pixels.held_bytes) == ((200, 300), mode, 60_000 * size)


def test_an_image_shares_with_its_array_and_a_lazy_one_stays_lazy(tmp_path):
    data = np.zeros((1000, 1000), np.uint8)
    report = memdig.dig([data, Image.fromarray(data)])
    assert (report.array_bytes, report.exact) == (MB, True)
    Image.fromarray(data).save(tmp_path / "image.png")
    with Image.open(tmp_path / "image.png") as image:
        assert [memdig.dig(image, analyze=True).array_bytes for _ in range(2)] == [0, 0]
        image.load()
        assert memdig.dig(image).array_bytes == MB


def test_h5py_objects_hold_no_data_unless_the_file_is_in_memory(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"] = np.ones(MB)
        handles = [file, file["/"], file["x"], file["x"].attrs, file["x"].ref]
        assert file["x"][0] == 1
        report = memdig.dig(handles)
        assert (report.total_bytes < 10_000, set(codes(report))) == (True, {"estimate"})
    assert memdig.sizeof(handles) < 10_000
    with h5py.File("memory", "w", driver="core", backing_store=False) as file:
        file["x"] = np.ones(MB)
        report = memdig.dig(file)
        assert (
            8 * MB < report.total_bytes < 10 * MB
            if sys.platform == "linux"
            else not report.complete
        )
    with h5py.File(io.BytesIO(), "w") as file:
        assert not memdig.dig(file).exact


def test_a_native_class_with_no_adapter_is_caught_by_its_pointers(monkeypatch):
    import pyarrow.csv
    import scipy.spatial

    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    reader = pyarrow.csv.open_csv(io.BytesIO(b"a\n" + b"1\n" * MB))
    mesh = scipy.spatial.Delaunay(np.random.default_rng(0).random((3000, 3)), incremental=True)
    for obj in (reader, mesh):
        assert "unmeasured" in codes(memdig.dig(obj))


def test_a_string_dtype_s_text_is_counted_as_an_estimate():
    text = [f"{n:0100}" for n in range(10_000)]
    strings, truth = allocated(lambda: np.array(text, np.dtypes.StringDType()))
    report = memdig.dig([strings, strings[:5]])
    assert report.array_bytes == pytest.approx(truth, rel=0.01)
    assert (codes(report), report.complete) == (["estimate"], True)
