"""Streaming statistics, against numpy and exact arithmetic."""

import statistics

import numpy as np
import pytest
from helpers import peak_while
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.lib.stride_tricks import sliding_window_view

from memdig._values.stats import RunningStats, array_stats, blocks

# Hypothesis looks for its generator's holder among objects that conftest.py has frozen.
pytestmark = pytest.mark.filterwarnings("error", "ignore:.*`register_random` was passed")

NUMERIC = st.one_of(
    hnp.integer_dtypes(), hnp.unsigned_integer_dtypes(), hnp.floating_dtypes(), st.just(bool)
)
LAYOUTS = {
    "contiguous": lambda a: a,
    "fortran": np.asfortranarray,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "stepped": lambda a: a[::-1, 1::2, ::3],
    "flat": lambda a: a.ravel()[::2],
    "big-endian": lambda a: a.astype(">f4"),
    "window": lambda a: sliding_window_view(a[0, 0], 50),
    "scalar": lambda a: a[0, 0, 0, ...],
}


@pytest.fixture(scope="module")
def cube():
    return np.random.default_rng(0).normal(3, 2, (3, 400, 500))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(hnp.arrays(NUMERIC, hnp.array_shapes(min_dims=0, min_side=0, max_side=5)))
def test_any_values_agree_with_exact_arithmetic(array):
    stats = array_stats(array)
    finite = array[np.isfinite(array)].tolist()
    assert stats.nan_count == np.isnan(array).sum()
    assert stats.inf_count == np.isinf(array).sum()
    if not finite:
        assert (stats.min, stats.max, stats.mean, stats.std) == (None,) * 4
        return
    assert (stats.min, stats.max) == (min(finite), max(finite))
    assert type(stats.min) is (float if array.dtype.kind == "f" else int)
    assert stats.mean == pytest.approx(statistics.mean(finite), abs=max(map(abs, finite)) * 1e-14)
    assert stats.std == pytest.approx(statistics.pstdev(finite), rel=1e-12, abs=5e-324)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_agrees_with_numpy(cube, layout):
    array = LAYOUTS[layout](cube)
    stats, wide = array_stats(array), array.astype(float)
    assert (stats.min, stats.max) == (wide.min(), wide.max())
    assert (stats.mean, stats.std) == pytest.approx((wide.mean(), wide.std()), rel=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_blocks_are_small_and_in_c_order(cube, layout):
    array = LAYOUTS[layout](cube)
    pieces = list(blocks(array))
    assert max(piece.nbytes for piece in pieces) <= 2**20
    assert np.array_equal(np.concatenate(pieces), array.ravel())
    assert [len(p) for p in pieces] == [len(p) for p in blocks(array.copy())]


@pytest.mark.parametrize(
    ("array", "mean", "std"),
    [
        (np.array([1.7e308, 1.5e308]), 1.6e308, 1e307),
        (np.array([-1.7e308, 1.7e308]), 0, 1.7e308),
        (np.array([1e-300, 3e-300]), 2e-300, 1e-300),
        (np.array([60000, 64000] * 1000, np.float16), 62000, 2000),
        (np.array([2**63 + 1, 2**63 + 3], np.uint64), 2.0**63, 1),
        (np.repeat([1e15, 1e15 + 1], 300_001), 1e15 + 0.5, 0.5),
        (np.array([1, 3], np.longdouble), 2, 1),
        (np.full(300_001, 0.1), 0.1, 0),
    ],
)
def test_extreme_values(array, mean, std):
    stats = array_stats(array)
    assert (stats.mean, stats.std) == pytest.approx((mean, std), rel=1e-14, abs=0)


@pytest.mark.parametrize("dtype", ["U3", "O", "c16", "m8[s]", "M8[s]", "i4,f4"])
def test_other_types_have_no_statistics(dtype):
    assert array_stats(np.zeros(3, dtype)) is None


def test_a_broadcast_is_not_expanded():
    stats = array_stats(np.broadcast_to([1, 3, np.nan, np.inf], (10**6, 10**6, 4)))
    assert (stats.mean, stats.std, stats.nan_count, stats.inf_count) == (2, 1, 10**12, 10**12)


def test_a_huge_sliding_window_is_left_unread():
    assert array_stats(sliding_window_view(np.zeros(10**6), 500_000)) is None


def test_no_subclass_code_runs():
    class Touchy(np.ndarray):
        pass

    def refuse(*args, **kwargs):
        raise AssertionError("subclass code ran")

    array = np.arange(5).view(Touchy)
    for name in ("__getattribute__", "__getitem__", "__array_finalize__", "__array_ufunc__"):
        setattr(Touchy, name, refuse)
    assert array_stats(array).mean == 2


def test_repeats_weigh_a_piece():
    running = RunningStats()
    running.add(np.array([1, 2]))
    running.add(np.array([7]), repeats=5)
    running.add(np.array([99]), repeats=0)
    whole = np.array([1, 2, 7, 7, 7, 7, 7])
    stats = running.result()
    assert (stats.max, stats.mean, stats.std) == pytest.approx((7, whole.mean(), whole.std()))


def test_memory_stays_bounded():
    array = np.zeros((4000, 8000), np.uint8)[:, ::2]
    assert peak_while(lambda: array_stats(array)) < 4 * 2**20
