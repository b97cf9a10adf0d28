"""Each leak is tried in one small child process, where a snapshot is quick."""

import json

import pytest
from helpers import run_python

import memdig
from memdig.testing import assert_no_leak

PROGRAM = """
import ctypes, functools, itertools, json, mmap, sys
import numpy as np
from memdig.testing import BudgetError, assert_no_leak, assert_peak

history, counter, replay = [], itertools.count(), np.zeros((100, 2**20), "u1")
libc = ctypes.CDLL(None) if sys.platform == "linux" else None

def arrays():
    history.append(np.ones(2**17))

def small_objects(log=[]):
    log.append([str(next(counter)) * 4 for _ in range(200)])

def with_malloc():
    libc.malloc(20 * 1024)

def with_mmap():
    libc.mmap.restype = ctypes.c_void_p
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    ctypes.memset(libc.mmap(None, ctypes.c_size_t(2**21), 3, flags, -1, ctypes.c_long(0)), 1, 2**21)

def temporaries():
    return [np.ones(10**6), [str(n) for n in range(50_000)]]

def cycles():
    cycle = [np.ones(10**6)]
    cycle.append(cycle)

@functools.lru_cache(maxsize=13)
def cached(key):
    return np.ones(10**5)

def late_cache():
    cached(next(counter))

def reserved_buffer(rows=itertools.count()):
    replay[next(rows)] = 1

def nested():
    with assert_peak("1 GB"):
        temporaries()

def outcome(func):
    try:
        with assert_peak("2 GB"):
            return assert_no_leak(func).delta_bytes
    except BudgetError as error:
        return str(error)

print(json.dumps({name: outcome(globals()[name]) for name in sys.argv[1:]}))
"""

LEAKS = {
    "arrays": r"arrays leaks 1\.0 MiB per call(?s:.*)__main__\.history\[\*\] +×10",
    "small_objects": r"leaks 1\d\.\d KiB per call(?s:.*)small_objects>\.__defaults__\[0\]\[\*\]",
    "with_malloc": r"leaks (19|20)\.\d KiB per call.*\n.* is native memory",
    "with_mmap": r"leaks (1\.9|2\.[01]) MiB per call.*\n.* is native memory",
}
CLEAN = ["temporaries", "cycles", "late_cache", "reserved_buffer", "nested"]


@pytest.fixture(scope="module")
def outcomes():
    return json.loads(run_python(PROGRAM, *LEAKS, *CLEAN))


@pytest.mark.linux
@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_fails_with_its_holder_and_its_bytes_per_call(outcomes, name):
    with pytest.raises(AssertionError, match=LEAKS[name]):
        raise AssertionError(outcomes[name])


@pytest.mark.linux
@pytest.mark.parametrize("name", CLEAN)
def test_what_is_no_leak_passes(outcomes, name):
    assert type(outcomes[name]) is int, outcomes[name]
    assert abs(outcomes[name]) < 64 * 1024


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("func", "settings", "cause"),
    [
        (None, {}, "takes a function"),
        (coroutine, {}, "has not run"),
        (lambda: (n for n in range(3)), {}, "has not run"),
        (list, {"repeats": 0}, "repeats must"),
        (list, {"warmup": 1.5}, "warmup must"),
        (list, {"tolerance": "64 K"}, "ambiguous"),
    ],
)
def test_what_could_not_fail_is_refused(func, settings, cause):
    with pytest.raises(memdig.MemdigError, match=cause):
        assert_no_leak(func, **settings)


CHECK = """
import json
from memdig.testing import BudgetError, assert_no_leak

def check(func):
    try:
        assert_no_leak(func)
    except BudgetError as error:
        return str(error)
"""


def test_memdig_s_own_work_is_no_leak_under_gevent():
    pytest.importorskip("gevent")
    source = "print([check(lambda: None) for _ in range(2)])"
    printed = run_python(f"from gevent import monkey; monkey.patch_all(){CHECK}{source}")
    assert printed == "[None, None]\n"


def test_another_thread_s_check_is_no_leak():
    source = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(2) as pool:
    print(list(pool.map(check, [lambda: None] * 4)))
"""
    assert run_python(CHECK + source) == "[None, None, None, None]\n"


def test_cuda_s_count_is_judged_and_an_allocator_that_keeps_none_is_no_error():
    """torch's CPU build has no such allocator, so its counters are stood in for."""
    source = """
import sys, types
cuda = sys.modules["torch.cuda"] = types.ModuleType("torch.cuda")
cuda.is_initialized, cuda.device_count, cuda.used = lambda: True, lambda: 1, 0
cuda.memory_allocated = cuda.memory_reserved = lambda device: cuda.used
def allocate():
    cuda.used += 2**30
def pluggable(device):
    raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats")
found = [check(allocate), check(lambda: None)]
cuda.memory_allocated = cuda.memory_reserved = pluggable
print(json.dumps([*found, check(lambda: None)]))
"""
    leak, *clean = json.loads(run_python(CHECK + source))
    assert "leaks 1.0 GiB per call" in leak and "CUDA memory" in leak
    assert clean == [None, None]
