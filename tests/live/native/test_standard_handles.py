"""The standard library's C types get the same look as any others."""

import gc
import pyexpat
import threading
import weakref

import pytest
from helpers import MB, Box, allocated, codes

import memdig


@pytest.mark.linux
def test_the_block_behind_a_lock_is_counted_without_a_doubt():
    locks, truth = allocated(lambda: [threading.Lock() for _ in range(5000)])
    assert memdig.sizeof(locks) == pytest.approx(truth, rel=0.1)


@pytest.mark.linux
def test_a_parser_s_buffer_is_flagged_and_can_be_measured():
    parser = pyexpat.ParserCreate()
    assert not memdig.dig(parser).exact
    parser.Parse("<unfinished text='" + "x" * 3 * MB)
    assert codes(memdig.dig(parser)) == ["unmeasured"]
    assert 3 * MB < memdig.dig(parser, native=True).total_bytes < 7 * MB


@pytest.mark.parametrize("native", [False, True])
def test_a_look_keeps_nothing_alive(native):
    box = Box(lock=threading.RLock(), parser=pyexpat.ParserCreate())
    watcher = weakref.ref(box)
    gc.disable()
    try:
        memdig.dig(box, native=native)
        del box
        assert watcher() is None
    finally:
        gc.enable()
