"""Handles of libraries that have no formula: the small raise no alarm, and the large count."""

import importlib
import io

import numpy as np
import pytest
from helpers import MB, codes, run_python

import memdig
from memdig._runtime.usage import malloc_usage
from memdig.testing import BudgetError, assert_footprint

pytestmark = pytest.mark.linux
WORDS = {str(n): n for n in range(50_000)}


def freed_by(action):
    before = malloc_usage().in_use
    action()
    return before - malloc_usage().in_use


def small_handles():
    """Functions that each make one."""
    names = "jsonschema pydantic pyproj rdkit.Chem rpds tokenizers".split()  # noqa: SIM905
    jsonschema, pydantic, pyproj, chem, rpds, tokenizers = map(pytest.importorskip, names)
    return {
        "validator": lambda: jsonschema.Draft202012Validator({"type": "object"}),
        "adapter": lambda: pydantic.TypeAdapter(dict[str, float]),
        "crs": lambda: pyproj.CRS("EPSG:4326"),
        "molecule": lambda: chem.MolFromSmiles("CCO"),
        "map": lambda: rpds.HashTrieMap({"a": (1, 2)}),
        "tokenizer": lambda: tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a")),
        "normaliser": tokenizers.normalizers.Lowercase,
    }


@pytest.mark.filterwarnings("ignore::memdig.InexactWarning")
def test_a_small_handle_passes_a_small_budget():
    pl, util = map(pytest.importorskip, ("polars", "sqlalchemy.util"))
    handles = [make() for make in small_handles().values()]
    handles += [util.immutabledict({"a": 1}), pl.when(pl.col("a") > 1).then(2)]
    handles.append(pytest.importorskip("pydantic").AnyUrl("https://example.org"))
    for subject in (handles, memdig.dig(handles)):
        assert_footprint(subject, "1 MB", native=False)


@pytest.mark.parametrize("name", ["molecule", "map", "tokenizer", "normaliser"])
def test_a_small_handle_reads_the_same_whatever_was_made_and_dropped_before(name):
    make, reports, kept = small_handles()[name], [], []
    tokenizers, chem = map(importlib.import_module, ("tokenizers", "rdkit.Chem"))
    for turn in range(6):
        large = tokenizers.models.WordLevel({str(n): n for n in range(3000 * turn + 1)}, "?")
        others = [tokenizers.Tokenizer(large), chem.MolFromSmiles("CO" * 40 * turn), np.ones(MB)]
        kept += [others.pop(turn % 3), make()]
        del large, others
        reports.append(memdig.dig(make()))
    totals = [report.total_bytes for report in reports]
    assert (all(report.exact for report in reports), max(totals) - min(totals) < 2000) == (
        True,
        True,
    )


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
            lambda models: models.WordLevel(WORDS, "?"),
            4 * MB,
        ),
    ],
)
def test_a_large_handle_is_measured(library, make, least):
    report = memdig.dig(make(pytest.importorskip(library)))
    assert report.exact and least < report.total_bytes < 3 * least


def test_a_handle_that_shares_its_data_with_one_outside_the_report_is_charged_for_it():
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(WORDS, "?"))
    whole, part = memdig.sizeof(tokenizer), memdig.dig(tokenizer.model)
    assert (codes(part), part.total_bytes) == (["estimate"], pytest.approx(whole, rel=0.01))
    assert memdig.sizeof([tokenizer.model, tokenizer]) == pytest.approx(whole, rel=0.01)


def test_a_suspended_greenlet_is_measured_and_goes_on():
    greenlet = pytest.importorskip("greenlet")

    def work():
        data = np.ones(MB)
        greenlet.getcurrent().parent.switch()
        return data.sum()

    (task := greenlet.greenlet(work)).switch()
    report = memdig.dig(task)
    assert (report.complete, report.total_bytes) == (True, pytest.approx(8 * MB, rel=0.01))
    assert task.switch() == MB


def test_a_handle_is_not_charged_the_context_that_its_library_keeps_for_the_thread():
    pyproj = pytest.importorskip("pyproj")
    others = [pyproj.CRS(f"EPSG:{32601 + zone}") for zone in range(30)]
    report = memdig.dig(others.pop())
    assert report.complete and report.total_bytes < 20_000


def test_a_swig_handle_is_not_charged_the_tables_that_all_of_them_share():
    """Its destructor frees its struct itself, and drops a reference to those tables."""
    index = pytest.importorskip("faiss").IndexBinaryFlat(256)
    index.add(np.ones((70_000, 32), "u1"))
    for report in [memdig.dig(index) for _ in range(5)]:
        assert report.exact and report.total_bytes == pytest.approx(70_000 * 32, rel=0.01)


def test_a_sentencepiece_model_is_measured():
    library, model = pytest.importorskip("sentencepiece"), io.BytesIO()
    text = iter(f"{word}a{word} " for word in WORDS)
    options = {"model_type": "word", "vocab_size": 10_000, "minloglevel": 3, "num_threads": 1}
    library.SentencePieceTrainer.train(sentence_iterator=text, model_writer=model, **options)
    box = [library.SentencePieceProcessor(model_proto=model.getvalue())]
    measured = memdig.sizeof(box[0])
    assert measured == pytest.approx(freed_by(box.clear), rel=0.05)


def test_a_pydantic_validator_is_measured_and_has_a_usual_size_only_without_a_copy(monkeypatch):
    core = pytest.importorskip("pydantic_core")
    schema = core.core_schema
    fields = {w: schema.typed_dict_field(schema.str_schema(pattern=f"{w}[a-z]+")) for w in "abc"}
    box = [core.SchemaValidator(schema.tuple_schema([schema.typed_dict_schema(fields)] * 100))]
    measured = memdig.sizeof(box[0])
    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    assert codes(memdig.dig(box[0])) == ["estimate"]
    assert measured == pytest.approx(freed_by(box.clear), rel=0.1)


def test_a_handle_that_borrows_from_another_in_the_report_is_no_doubt():
    table = pytest.importorskip("preshed.maps").PreshMap()
    for key in range(1, 100_000):
        table[key] = key
    assert memdig.sizeof(table) == pytest.approx(16 * table.capacity, rel=0.01)


def test_memory_that_a_library_s_own_allocator_keeps_fails_a_budget():
    rows = np.random.default_rng(0).random((100_000, 50))
    pool = pytest.importorskip("catboost").Pool(rows, np.zeros(len(rows)), thread_count=1)
    with pytest.raises(BudgetError, match=r"(?s)at least.*allocator of its own"):
        assert_footprint(pool, "1 GB")


def test_memory_that_a_library_s_own_allocator_unmaps_is_an_estimate():
    index = pytest.importorskip("usearch.index").Index(ndim=1024, dtype="f32")
    index.add(np.arange(2000), np.random.default_rng(0).random((2000, 1024), "f4"), threads=1)
    report = memdig.dig(index)
    assert (codes(report), report.total_bytes) == (["estimate"], pytest.approx(8.5 * MB, rel=0.15))


@pytest.mark.parametrize(
    ("setting", "verdict"), [("", "False 0"), ("dirty_decay_ms:0,muzzy_decay_ms:0", "True 24")]
)
def test_a_lazy_frame_is_measured_only_if_polars_gives_pages_back(setting, verdict, monkeypatch):
    pytest.importorskip("polars")
    monkeypatch.setenv("_RJEM_MALLOC_CONF", setting)
    program = """
        import memdig, polars
        report = memdig.dig(polars.select(polars.int_range(3_000_000)).lazy())
        print(report.complete, report.complete * round(report.total_bytes / 1e6))
    """
    assert run_python(program).strip() == verdict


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
