"""Reading beside another thread gives the right values or none."""

import mmap
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memdig
from memdig._values.guarded import fetched, guarded


@pytest.fixture(scope="module")
def another_thread():
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    yield
    done.set()
    thread.join()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.sampled_from([1, -1, 2, -3, 17, 50]), min_size=3, max_size=3),
    st.permutations(range(3)),
    st.sampled_from(["u1", ">f8", "U3", "M8[s]"]),
)
def test_a_copy_has_the_values_of_any_view(another_thread, steps, axes, dtype):
    whole = np.arange(24_000).reshape(20, 30, 40).astype(dtype)
    view = whole[tuple(slice(None, None, step) for step in steps)].transpose(axes)
    for each in view, view[0, 0, 0, ...], np.broadcast_to(view[0], (3, *view[0].shape)):
        copy = fetched(guarded(each, lambda: True))
        assert np.array_equal(copy, each)
        assert not np.shares_memory(copy, whole)


def test_memory_that_has_gone_fails_the_guard(another_thread):
    mapping = mmap.mmap(-1, 1 << 26)
    view = guarded(np.ndarray(1 << 26, "u1", mapping), lambda: True)
    mapping.close()
    assert (fetched(view[:9]).tolist(), view.guard.has_failed) == ([0] * 9, True)


def test_a_view_left_behind_by_a_resize_is_not_read():
    owner = np.ones(1_000_000)
    view = owner[500_000:]
    owner.resize(10, refcheck=False)
    stats = [array.stats for array in memdig.dig([view], analyze=True).arrays]
    assert stats == [None]
