"""Why an HDF5 file is large. A saving is held against a file that is written without the fault."""

import h5py
import numpy as np
import pytest
from stores.stored_checks import scan

NOISE = np.random.default_rng(0).normal(size=200_000)
WORDS = [f"word {n} " * 20 for n in range(5000)]


@pytest.fixture
def write(tmp_path):
    def write_file(fill, *arguments, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.h5"
        with h5py.File(path, "w", **options) as file:
            fill(file, *arguments)
        return path

    return write_file


def savings(path, **options):
    found = scan(path, **options).findings
    return {(each.code, each.path): each.saving_bytes for each in found if each.saving_bytes}


def about_the_difference(bloated, lean):
    return pytest.approx(bloated.stat().st_size - lean.stat().st_size, rel=0.05)


def numbers(file):
    file.create_dataset("packed", data=NOISE, chunks=(1000,), compression=1)


def text(file):
    file["words"] = WORDS
    file.create_dataset("ragged", (9,), h5py.vlen_dtype("f8"), chunks=(3,))[4] = NOISE


def attributes(file):
    file.attrs["settings"] = "x" * 500_000
    for number in range(300):
        file.create_group(f"group{number}").attrs.update(note="y" * 900, table=NOISE[:100])


def types_without_links(file):
    for number in range(40):
        file["type"] = h5py.enum_dtype({f"a long name for value {n}": n for n in range(150)}, "i2")
        make = file.attrs.create if number % 2 else file.create_dataset
        make(f"x{number}", data=[1], dtype=file["type"])
        del file["type"]


@pytest.mark.parametrize("options", [{}, {"libver": "latest", "userblock_size": 4096}])
@pytest.mark.parametrize("rest", [numbers, text, attributes, types_without_links])
def test_space_left_by_a_deleted_dataset(write, rest, options):
    def fill(file, with_waste):
        if with_waste:
            file["gone"] = NOISE
        rest(file)
        file["last"] = NOISE[:1000]
        if with_waste:
            del file["gone"]

    bloated, lean = write(fill, True, **options), write(fill, False, **options)
    assert savings(bloated) == {("unused-space", ""): about_the_difference(bloated, lean)}
    assert savings(lean) == {}


def test_what_is_excluded_is_not_called_unused(write):
    assert savings(write(numbers), exclude="/packed") == {}


@pytest.mark.parametrize(("count", "length"), [(1, 20_000), (40, 500)])
def test_chunks_that_their_index_outweighs(write, count, length):
    def fill(file, chunk):
        for number in range(count):
            file.create_dataset(f"x{number}", data=NOISE[:length], chunks=(chunk,))

    bloated, lean = write(fill, 1), write(fill, length)
    assert savings(bloated) == {("tiny-chunks", "/x0"): about_the_difference(bloated, lean)}
    assert ("39 more" in scan(bloated).findings[0].message) == (count == 40)
    assert savings(lean) == {}


@pytest.mark.parametrize("chunks", [(200, 200), (4000, 201)])
def test_edge_chunks_that_are_mostly_padding(write, chunks):
    def fill(file, chunks, compression=None):
        values = NOISE[: 201 * 201].reshape(201, 201)
        options = {"chunks": chunks, "maxshape": (None, 201), "compression": compression}
        file.create_dataset("x", data=values, **options)

    bloated, lean = write(fill, chunks), write(fill, (67, 67))
    assert savings(bloated) == {("chunk-padding", "/x"): about_the_difference(bloated, lean)}
    assert savings(lean) == savings(write(fill, chunks, "gzip")) == {}
