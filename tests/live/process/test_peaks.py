import ctypes

import numpy as np
import pytest

from memdig._live.process.allocators import return_freed_memory
from memdig._live.process.peaks import PeakMeter
from memdig._runtime.linux import own_pages

MIB = 2**20
APP = """
    import os, resource, sys
    from itertools import chain, repeat
    from types import SimpleNamespace
    import numpy as np, psutil
    import memdig
    from memdig.testing import BudgetError, assert_peak

    def climb(mib):
        # Slowly, and so that no sampler can miss it however busy the machine is.
        return len([(np.ones(2**20, "u1"), sum(range(1_500_000))) for _ in range(mib)])

    def note(name, watch):
        results[name] = SimpleNamespace(peak=watch.peak, bytes=watch.peak_bytes, text=repr(watch))

    def mark():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    results = {}
    with memdig.watch() as watch:
        np.ones(300 * 2**20, "u1")
        results["children"] = psutil.Process().children()
    note("above", watch)
    before = mark()
    with memdig.watch() as watch:
        climb(100)
    note("below", watch)
    with memdig.watch() as watch:
        # One call that never lets go of the GIL. It holds the text while it counts.
        texts = chain.from_iterable(map(repeat, map("ab".__mul__, [50 * 2**20]), [5]))
        sum(map(str.count, texts, repeat("ba")))
    note("one call", watch)
    results["mark"] = before, mark()

    sys.frozen = True
    with memdig.watch() as watch:
        climb(100)
    note("no helper", watch)
    del sys.frozen

    with memdig.watch() as watch:
        try:
            with assert_peak("10 MB"):
                climb(100)
        except BudgetError as error:
            results["failure"] = str(error)
        with assert_peak("10 MB"):
            pass
    note("around", watch)
"""
CLIMB = APP.splitlines().index(next(line for line in APP.splitlines() if "range(mib)" in line)) + 1


def about(mib):
    return pytest.approx(mib * MIB, abs=5 * MIB)


def measuring():
    return_freed_memory()
    return PeakMeter(reset=True)


def temporary(mib):
    np.ones(mib * MIB, "u1")


@pytest.mark.linux
def test_a_temporary_counts_and_an_earlier_one_does_not():
    temporary(200)
    with measuring() as peak:
        temporary(40)
    assert (peak.peak_bytes, peak.exact) == (about(40), True)


@pytest.mark.linux
def test_memory_that_malloc_kept_does_not_hide_a_peak():
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

    def pieces():
        return [ctypes.memset(libc.malloc(60_000), 1, 60_000) for _ in range(700)]

    *freed, last = pieces()  # the last one keeps malloc from giving the others back
    for address in freed:
        libc.free(address)
    with measuring() as peak:
        for address in pieces():
            libc.free(address)
    libc.free(last)
    assert peak.peak_bytes == about(40)


@pytest.mark.linux
def test_blocks_nest():
    with measuring() as outer:
        temporary(80)
        with measuring() as inner:
            temporary(40)
        with measuring() as idle:
            pass
    assert [each.peak_bytes for each in (outer, inner, idle)] == [about(80), about(40), about(0)]


def test_a_system_that_cannot_reset_the_mark_is_sampled(monkeypatch, tmp_path):
    monkeypatch.setattr(own_pages, "_RESET_FILE", tmp_path / "proc" / "clear_refs")
    temporary(100)
    with measuring() as peak:
        data = np.ones(40 * MIB, "u1")
    assert not peak.exact
    assert peak.peak_bytes > 0.8 * data.nbytes


@pytest.fixture(scope="module")
def results(results_of):
    return results_of(APP)


@pytest.mark.linux
def test_a_watch_leaves_the_mark_alone_and_is_no_child_of_the_program(results):
    before, after = results["mark"]
    assert after >= before > 300 * 1024 and results["children"] == []


@pytest.mark.linux
def test_above_the_mark_the_peak_is_exact(results):
    above = results["above"]
    assert above.peak.exact and above.bytes == about(300) and "sampled" not in above.text


@pytest.mark.linux
@pytest.mark.parametrize("name", ["below", "one call", "no helper"])
def test_below_the_mark_it_is_sampled_and_says_so(results, name):
    below = results[name]
    assert not below.peak.exact and "(sampled)" in below.text
    assert 80 * MIB < below.bytes < 110 * MIB


@pytest.mark.linux
@pytest.mark.needs_gil
def test_a_reset_inside_a_watch_loses_nothing(results):
    assert results["around"].bytes == pytest.approx(100 * MIB, rel=0.1)


@pytest.mark.linux
@pytest.mark.needs_gil
def test_the_line_is_named(results):
    peak, line = results["below"].peak, f"app.py:{CLIMB}"
    assert peak.line == line and peak.source.startswith("return len([(np.ones(")
    assert max(peak.rises, key=peak.rises.get) == line
    for text in results["below"].text, results["failure"]:
        assert f"at {line}" in text and peak.source in text
