import ctypes

import numpy as np
import pytest

from memdig._live.process import peaks
from memdig._live.process.peaks import Peak

MIB = 2**20


def about(mib):
    return pytest.approx(mib * MIB, abs=5 * MIB)


def temporary(mib):
    np.ones(mib * MIB, "u1")


@pytest.mark.linux
def test_a_temporary_counts_and_an_earlier_one_does_not():
    temporary(200)
    with Peak() as peak:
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
    with Peak() as peak:
        for address in pieces():
            libc.free(address)
    libc.free(last)
    assert peak.peak_bytes == about(40)


@pytest.mark.linux
def test_blocks_nest():
    with Peak() as outer:
        temporary(80)
        with Peak() as inner:
            temporary(40)
        with Peak() as idle:
            pass
    assert [each.peak_bytes for each in (outer, inner, idle)] == [about(80), about(40), about(0)]


def test_a_system_without_the_mark_is_sampled(monkeypatch, tmp_path):
    monkeypatch.setattr(peaks, "_RESET_FILE", tmp_path / "proc" / "clear_refs")
    with Peak() as peak:
        data = np.ones(40 * MIB, "u1")
    assert not peak.exact
    assert peak.peak_bytes > 0.8 * data.nbytes
