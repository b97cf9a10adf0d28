"""Objects that the collector is not shown, and blocks that are larger than their objects."""

import datetime
import json
import os
import pickle
import threading
import time

import numpy as np
import pytest
from helpers import allocated, follow, run_python

import memdig


class DetailedSnapshot(datetime.datetime):
    pass


class Text(str):
    __slots__ = ("a", "b", "c")


UNTRACKED = {
    "parsed datetime": lambda n: datetime.datetime.fromisoformat("2024-03-01T10:00:00+05:30"),
    "its subclass": lambda n: DetailedSnapshot.fromisoformat("2024-03-01T10:00:00+05:30"),
    "parsed time": lambda n: datetime.time.fromisoformat("10:00:00+05:30"),
    "naive datetime": lambda n: datetime.datetime(2024, 3, 1),
    "named zone": lambda n: datetime.timezone(datetime.timedelta(minutes=1), f"zone {n}"),
    "lock": lambda n: threading.Lock(),
    "reentrant lock": lambda n: threading.RLock(),
    "range": lambda n: range(10**6 + n, 10**7 + n),
    "struct sequence": lambda n: time.struct_time((0,) * 9),
    "str subclass": lambda n: Text(f"text {n}"),
    "memoryview": lambda n: memoryview(b"%50d" % n),
    "memoryviews of one export": lambda n: (view := memoryview(b"%50d" % n), view[1:], view[2:]),
    "dtype of subarrays": lambda n: np.dtype(([(f"field {n}", "f8"), (f"other {n}", "i4")], 3)),
}


@pytest.mark.parametrize("name", UNTRACKED)
def test_they_cost_what_the_allocator_says(name):
    objects, truth = allocated(lambda: list(map(UNTRACKED[name], range(8000))))
    report = memdig.dig(objects)
    assert report.total_bytes == pytest.approx(truth, rel=0.03)
    assert report.exact


def test_a_generator_s_own_state_is_counted_and_is_no_row():
    generators, truth = allocated(lambda: list(map(np.random.default_rng, range(1000, 2000))))
    report = memdig.dig(generators)
    assert report.total_bytes == pytest.approx(truth, rel=0.05)
    assert (len(report.arrays), report.exact) == (0, True)


@pytest.mark.parametrize("is_pickled", [False, True])
def test_numpy_s_strings_count_the_copy_that_pickling_leaves(is_pickled):
    def build():
        words = [np.str_(f"{n:500}") for n in range(2000)]
        if is_pickled:
            pickle.dumps(words)
        return words

    words, truth = allocated(build)
    assert memdig.sizeof(words) == pytest.approx(truth, rel=0.03)


def test_a_lock_s_subclass_keeps_its_attributes():
    class Guarded(type(threading.RLock())):
        pass

    lock = Guarded()
    lock.table = np.ones(9)
    assert list(memdig.find_arrays(lock)) == [".table"]


def test_a_buffered_iterator_is_an_estimate():
    assert not memdig.dig(np.nditer(np.ones(9, "u1"), ["buffered"], op_dtypes="f8")).exact


def test_a_path_leads_through_a_field():
    class Zone(datetime.tzinfo):
        pass

    moment = datetime.datetime(2024, 3, 1, tzinfo=Zone())
    moment.tzinfo.transitions = np.ones(10)
    [(path, array)] = memdig.find_arrays(moment).items()
    assert (path, follow(moment, path) is array) == (".tzinfo.transitions", True)


def test_rounding_is_overhead_and_not_array_bytes():
    report = memdig.dig([np.ones(1, np.uint8) for _ in range(1000)])
    assert report.array_bytes == 1000
    assert report.total_bytes > 1000 * (memdig.sizeof(np.ones(1, np.uint8)) + 31)


AGAINST_MALLOC = """
    import ctypes, gc, hashlib, json, ssl
    import memdig, numpy as np

    class Usage(ctypes.Structure):
        _fields_ = [(f"field{at}", ctypes.c_size_t) for at in range(10)]

    def in_use():
        usage = libc.mallinfo2()
        return usage.field4 + usage.field7

    def drained():
        bio = ssl.MemoryBIO()
        bio.write(bytes(300_000))
        bio.read(200_000)
        return bio

    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = Usage
    makers = {
        "tiny arrays": lambda: [np.zeros(3) for _ in range(5000)],
        "tiny views": lambda: list(np.zeros((5000, 2))),
        "memory BIO": drained,
        **{
            name: lambda name=name: [hashlib.new(name, b"x") for _ in range(2000)]
            for name in ("md5", "sha256", "sha512", "sha3_256")
        },
    }
    ratios = {}
    for name, make in makers.items():
        made = make()
        size = memdig.sizeof(made)
        gc.collect()
        before = in_use()
        del made
        ratios[name] = size / (before - in_use())
    print(json.dumps(ratios))
"""


@pytest.mark.linux
@pytest.mark.needs_gil
def test_native_blocks_cost_what_malloc_says():
    environment = {**os.environ, "PYTHONMALLOC": "malloc"}
    environment.pop("LD_PRELOAD", None)  # a sanitizer's malloc keeps no such figures
    environment["MEMDIG_PURE_PYTHON"] = "1"
    ratios = json.loads(run_python(AGAINST_MALLOC, env=environment))
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.05)
