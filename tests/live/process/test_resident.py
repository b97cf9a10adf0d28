import sys
from types import ModuleType
from unittest.mock import MagicMock

import pytest

from memdig._live.process import resident
from memdig._render.views.process import process_change_lines, process_lines
from memdig._runtime.linux import maps

MIB = 2**20
APP = """
    import ctypes, threading
    import numpy as np
    import memdig
    from memdig._live.process.allocators import bytes_in_use

    MIB = 2**20
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    results, kept = {}, []

    def note(name):
        report = memdig.snapshot()
        results[name] = report.process.parts, [finding.code for finding in report.findings]

    def fragment():
        pieces = [b"%d" % i * 4000 for i in range(10_000, 13_000)]
        kept.extend(pieces[49::50])

    memdig.snapshot()
    note("start")
    reserved = np.zeros(1000 * MIB, "u1")
    reserved[: 20 * MIB] = 1
    note("reserved")
    np.ones(60 * MIB, "u1").tofile("data")
    mapped = np.memmap("data", mode="r")
    mapped[: 20 * MIB].sum()
    note("mapped")
    thread = threading.Thread(target=fragment)
    thread.start()
    thread.join()
    note("fragmented")
    libc.malloc_trim(0)
    note("trimmed")
    in_use = bytes_in_use()
    ctypes.memset(libc.malloc(100 * MIB), 1, 100 * MIB)
    results["in use"] = bytes_in_use() - in_use
    note("leaked")
"""


@pytest.fixture(scope="module")
def results(results_of):
    return results_of(APP)


@pytest.mark.linux
@pytest.mark.parametrize(
    ("before", "after", "objects", "unexplained"),
    [
        ("start", "reserved", 20, 0),
        ("reserved", "mapped", 20, 0),
        ("mapped", "fragmented", 1, 0),
        ("fragmented", "trimmed", 0, 0),
        ("trimmed", "leaked", 0, 100),
    ],
)
@pytest.mark.needs_gil
def test_each_change_lands_in_its_part(results, before, after, objects, unexplained):
    for part, mib in (("objects", objects), ("unexplained", unexplained)):
        assert (results[after][0][part] - results[before][0][part]) / MIB == pytest.approx(
            mib, abs=4
        )


@pytest.mark.linux
@pytest.mark.needs_gil
def test_only_free_memory_that_is_resident_counts(results):
    assert results["fragmented"][0]["allocator-free"] > 50 * MIB
    assert results["trimmed"][0]["allocator-free"] < 15 * MIB


@pytest.mark.linux
@pytest.mark.needs_gil
def test_only_large_parts_are_findings(results):
    found = {name: results[name][1] for name in ("start", "mapped", "fragmented", "leaked")}
    assert found == {
        "start": [],
        "mapped": [],
        "fragmented": ["allocator-free"],
        "leaked": ["unexplained"],
    }


@pytest.mark.linux
def test_the_allocators_count_a_native_block(results):
    assert results["in use"] == pytest.approx(100 * MIB, abs=MIB / 10)


def test_a_system_without_mappings_gives_fewer_parts(monkeypatch, tmp_path):
    monkeypatch.setattr(maps, "_open", lambda pid, name: (tmp_path / name).open("rb"))
    process = resident.split(resident.read_figures(), 10**15, 0)
    assert "code" not in process.parts
    assert process.parts["objects"] == sum(process.parts.values()) == process.rss_bytes > 0


@pytest.mark.parametrize("is_started", [False, True])
def test_cuda_is_asked_only_once_it_has_started(monkeypatch, is_started):
    cuda = ModuleType("torch.cuda")
    vars(cuda).update(
        is_initialized=lambda: is_started,
        device_count=lambda: 2,
        memory_allocated=lambda device: (1 + device) * MIB,
        memory_reserved=lambda device: 4 * MIB,
    )
    before = resident.split(resident.read_figures(), 0, 0)
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    process = resident.split(resident.read_figures(), 0, 0)
    lines = (
        process_lines(process, si=False)[1:] + process_change_lines(before, process, si=False)[1:]
    )
    expected = [
        "CUDA 3.0 MiB allocated, 8.0 MiB reserved",
        "CUDA +3.0 MiB allocated, +8.0 MiB reserved",
    ]
    assert [line for line in lines if "CUDA" in line] == (expected if is_started else [])


def test_libraries_that_a_test_has_mocked_are_not_asked(monkeypatch):
    stand_in = MagicMock()
    for name in ("torch.cuda", "pyarrow.lib"):
        monkeypatch.setitem(sys.modules, name, stand_in)
    assert resident.read_figures().cuda is None
    assert stand_in.mock_calls == []
