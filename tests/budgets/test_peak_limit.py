import ctypes
import ctypes.util
import gc
import os

import numpy as np
import pytest
from helpers import MB, run_python

import memdig
from memdig.testing import BudgetError, assert_peak

pytestmark = pytest.mark.linux


def with_numpy(size):
    np.ones(size, "u1")


def with_malloc(size):
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    block = ctypes.c_void_p(libc.malloc(ctypes.c_size_t(size)))
    ctypes.memset(block, 1, size)
    libc.free(block)


def with_torch(size):
    torch = pytest.importorskip("torch")
    torch.ones(size, dtype=torch.uint8)


@pytest.mark.parametrize("temporary", [with_numpy, with_malloc, with_torch])
def test_a_brief_temporary_is_caught_also_when_it_fits_in_freed_memory(temporary):
    for _ in range(3):  # malloc learns to keep blocks of this size
        temporary(24 * MB)
    with assert_peak("32 MB"):
        temporary(24 * MB)
    with pytest.raises(BudgetError, match=r"peak is 2\d\.\d MiB.*temporary"), assert_peak("16 MB"):
        temporary(24 * MB)


def test_older_garbage_hides_nothing():
    cycle = [np.ones(60 * MB, "u1")]
    cycle.append(cycle)
    del cycle
    with pytest.raises(BudgetError), assert_peak("20 MB"):
        gc.collect()
        with_numpy(40 * MB)


def test_what_stays_is_told_from_a_temporary():
    kept = []
    with pytest.raises(BudgetError, match=r"MiB remained at its end; memdig"), assert_peak("10 MB"):
        kept.append(np.ones(40 * MB, "u1"))


def test_blocks_nest():
    passed_inside = False
    with pytest.raises(BudgetError, match="peak is 5"), assert_peak("40 MB"):
        with_numpy(60 * MB)
        with assert_peak("20 MB"):
            with_numpy(10 * MB)
        passed_inside = True
    assert passed_inside


def test_the_block_s_own_error_is_not_hidden():
    with pytest.raises(ZeroDivisionError), assert_peak(0):
        with_numpy(10 * MB)
        raise ZeroDivisionError


def test_a_bad_limit_is_refused_before_the_block():
    with pytest.raises(memdig.MemdigError, match="ambiguous"):
        assert_peak("2 G")


AFTER_A_WARM_UP = """
    import warnings
    import numpy as np
    from memdig.testing import BudgetError, assert_peak
    {setup}

    def outcome(limit, work):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                with assert_peak(limit):
                    work()
            except BudgetError:
                return "fails"
        return "warns" if caught else "passes"

    clean = outcome("1 MB", int)
    work()
    tight = outcome("1 MB", work)
    print(clean, tight, outcome("1 GB", work))
"""
POLARS = """
    import polars as pl
    kept = pl.int_range(3_000_000, eager=True)
    def work():
        pl.int_range(25_000_000, eager=True).sum()
"""
PIECES = "def work(): [np.ones(10_000) for _ in range(2000)]"


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc_minimal", "mimalloc"])
def test_another_malloc_is_made_to_give_its_free_pages_back(name):
    if (library := ctypes.util.find_library(name)) is None:
        pytest.skip(f"needs lib{name}")
    environment = os.environ | {"LD_PRELOAD": library}
    printed = run_python(AFTER_A_WARM_UP.format(setup=PIECES), env=environment)
    assert printed.split() == ["passes", "fails", "passes"]


@pytest.mark.parametrize(
    ("settings", "tight"), [("", "fails"), ("dirty_decay_ms:-1,oversize_threshold:0", "warns")]
)
def test_what_polars_keeps_is_waited_for_or_else_warned_of(settings, tight):
    pytest.importorskip("polars")
    environment = os.environ | {"_RJEM_MALLOC_CONF": settings}
    clean, *others = run_python(AFTER_A_WARM_UP.format(setup=POLARS), env=environment).split()
    assert (clean, others) == ("passes", [tight, "passes"])
