"""The standard library's C types."""

import gc
import pyexpat
import ssl
import threading
import weakref

import pytest
from helpers import MB, Box, allocated, codes

import memdig
from memdig._runtime import usage


@pytest.mark.linux
def test_the_block_behind_a_lock_is_counted_without_a_doubt():
    locks, truth = allocated(lambda: [threading.Lock() for _ in range(5000)])
    assert memdig.sizeof(locks) == pytest.approx(truth, rel=0.1)


@pytest.mark.linux
@pytest.mark.needs_gil
def test_a_parser_s_buffer_is_measured():
    parser = pyexpat.ParserCreate()
    parser.Parse("<unfinished text='" + "x" * 3 * MB)
    assert 3 * MB < memdig.sizeof(parser) < 7 * MB


@pytest.mark.linux
@pytest.mark.needs_gil
def test_ssl_contexts_are_measured():
    contexts = [ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(200)]
    report = memdig.dig(contexts)
    before = usage.malloc_usage().in_use
    contexts.clear()
    freed = before - usage.malloc_usage().in_use
    assert (codes(report), report.total_bytes) == ([], pytest.approx(freed, rel=0.1))


@pytest.mark.parametrize("native", [False, True])
def test_measuring_keeps_nothing_alive(native):
    box = Box(lock=threading.RLock(), parser=pyexpat.ParserCreate())
    watcher = weakref.ref(box)
    gc.disable()
    try:
        memdig.dig(box, native=native)
        del box
        assert watcher() is None
    finally:
        gc.enable()
