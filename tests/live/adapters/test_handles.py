"""Handles of libraries that have no formula: the small raise no alarm, and the large do."""

import importlib

import numpy as np
import pytest
from helpers import MB, codes, run_python

import memdig

pytestmark = pytest.mark.linux


def test_a_small_handle_leaves_a_report_complete():
    for library in ("jsonschema", "polars", "pydantic", "sqlalchemy", "tokenizers"):
        pytest.importorskip(library)
    # In a process of its own, since what others have left in the heap can mislead a look.
    program = """
        import jsonschema, memdig, numpy, polars, pydantic, sqlalchemy.util, tokenizers
        for handle in (
            jsonschema.Draft202012Validator({"type": "object"}),
            sqlalchemy.util.immutabledict({"a": 1}),
            tokenizers.normalizers.Lowercase(),
            pydantic.TypeAdapter(dict[str, float]),
            pydantic.AnyUrl("https://example.org"),
            polars.when(polars.col("a") > 1).then(2),
        ):
            report = memdig.dig([numpy.empty(12_500_000), handle])
            assert report.complete and report.total_bytes < 101e6, report
    """
    assert run_python(program) == ""


def molecules(chem):
    return [chem.MolFromSmiles("CO" * 10) for _ in range(300)]


def atom(chem):
    """Boost.Python keeps its molecule alive, unseen."""
    return chem.MolFromSmiles("C" * 3000).GetAtomWithIdx(5)


@pytest.mark.parametrize(
    ("library", "make", "least"),
    [
        ("rdkit.Chem", molecules, 2 * MB),
        ("rdkit.Chem", atom, MB),
        ("rpds", lambda rpds: rpds.List([np.ones(MB)]), 8 * MB),
        ("lxml.etree", lambda etree: etree.fromstring("<a>" + "<b/>" * 20_000 + "</a>")[0], 2 * MB),
        (
            "tokenizers.models",
            lambda models: models.WordLevel({str(n): n for n in range(50_000)}, "?"),
            4 * MB,
        ),
    ],
)
def test_a_large_handle_is_flagged_and_native_measures_it(library, make, least):
    handle = make(pytest.importorskip(library))
    report = memdig.dig(handle)
    assert (report.complete, report.total_bytes < least) == (False, True)
    assert least < memdig.dig(handle, native=True).total_bytes < 3 * least


def test_a_polars_expression_that_holds_data_is_flagged():
    pl = pytest.importorskip("polars")
    numbers = np.arange(100_000)
    for expression in (pl.lit(pl.Series(numbers)), pl.col("a").is_in(numbers.tolist())):
        assert not memdig.dig(expression).complete


def test_data_in_a_handle_s_own_block_is_counted():
    array = pytest.importorskip("cffi").FFI().new("double[]", MB)
    for native in (False, True):
        assert memdig.dig(array, native=native).total_bytes == pytest.approx(8 * MB, rel=0.04)


def test_a_compiled_function_is_not_charged_the_compiler():
    table = np.ones(1000)
    function = pytest.importorskip("numba").njit(lambda at: table[at])
    report = memdig.dig(function)
    assert (codes(report), report.array_bytes, report.total_bytes < 20_000) == (
        ["estimate"],
        8000,
        True,
    )


@pytest.mark.parametrize("library", ["h5py", "netCDF4"])
def test_an_open_dataset_s_chunk_cache_is_flagged_and_can_be_measured(library, tmp_path):
    netcdf, path = pytest.importorskip("netCDF4"), tmp_path / "data.nc"
    with netcdf.Dataset(path, "w") as file:
        file.createDimension("n", 100_000)
        file.createVariable("x", "f8", ["n"], zlib=True, chunksizes=[10_000])[:] = 1
    opener = netcdf.Dataset if library == "netCDF4" else importlib.import_module(library).File
    with opener(path) as file:
        variable = file["x"]
        assert variable[:].sum() == 100_000
        report = memdig.dig(variable)
        assert (codes(report), "up to" in report.findings[0].message) == (["estimate"], True)
        assert 800_000 < memdig.dig(variable, native=True).total_bytes < 3 * MB
        assert variable[7] == 1
    assert memdig.dig(variable).exact
