import ctypes
import gc

import numpy as np
import pytest
from helpers import MB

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
