import array
import collections
import ctypes
import io
import mmap
import multiprocessing
import pickle
import sys
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
from helpers import MB, Box, allocated, check_sums, codes, paths, row
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import memdig


class Bits(np.random.PCG64):
    pass


def with_a_table(obj):
    obj.table = np.ones(MB // 8)
    return obj


def overlapping():
    data = np.ones(MB // 8)
    return [data[start:] for start in range(50)]


def written(stream, data):
    stream.write(data)
    return stream


HOLDERS = {
    "plain": lambda: np.ones(MB // 8),
    "small view": lambda: np.ones(MB // 8)[5:9],
    "overlapping views": overlapping,
    "broadcast": lambda: np.broadcast_to(np.ones(MB // 8), (50, MB // 8)),
    "sliding window": lambda: sliding_window_view(np.ones(MB // 8), 64),
    "as_strided": lambda: as_strided(np.ones(MB // 8), (2, 2), (16, 8)),
    "over bytes": lambda: np.frombuffer(bytes(MB), count=2),
    "over a bytearray": lambda: np.frombuffer(bytearray(MB))[:2],
    "over an array.array": lambda: np.frombuffer(array.array("b", bytes(MB)), count=2),
    "over a memoryview": lambda: np.asarray(memoryview(np.ones(MB // 8))[:2]),
    "over ctypes": lambda: np.ctypeslib.as_array((ctypes.c_double * (MB // 8))())[:2],
    "over a BytesIO": lambda: np.frombuffer(written(io.BytesIO(), bytes(MB)).getbuffer()),
    "masked": lambda: np.ma.masked_less(np.arange(MB // 9, dtype=float), 5),
    "unpickled": lambda: pickle.loads(pickle.dumps(np.ones(MB // 8))),
    "unpickled, protocol 5": lambda: pickle.loads(pickle.dumps(np.ones(MB // 8), 5)),
    "record": lambda: np.zeros(MB // 8, [("a", "f4"), ("b", "f4")])[3],
    "record of its own": lambda: np.void(bytes(MB)),
    "flat iterator": lambda: np.ones(MB // 8).flat,
    "nditer": lambda: np.nditer(np.ones(MB // 8)),
    "a generator's seed": lambda: np.random.default_rng(np.arange(MB // 8)),
    "a bit generator's attribute": lambda: with_a_table(Bits(0)),
    "a callback's attribute": lambda: with_a_table(ctypes.CFUNCTYPE(None)(print)),
    "PickleBuffer": lambda: pickle.PickleBuffer(np.ones(MB // 8)),
    "object view": lambda: np.array([np.ones(MB // 8), None], object)[1:],
    "BytesIO that shares": lambda: io.BytesIO(bytes(MB)),
    "BytesIO": lambda: written(io.BytesIO(), bytes(MB)),
    "StringIO": lambda: io.StringIO("x" * (MB // 4)),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_a_holder_is_charged_what_it_keeps_alive(name):
    obj, truth = allocated(HOLDERS[name])
    report = memdig.dig(obj)
    assert truth > 0.99 * MB
    assert report.total_bytes == pytest.approx(truth, rel=0.01)
    assert report.exact
    check_sums(report)


class Three:
    def __init__(self, n):
        self.a, self.b, self.c = n / 2, None, None


class Many:
    def __init__(self, n):
        for at in range(40):
            setattr(self, f"attribute{at}", None)


class Slots:
    __slots__ = ("a", "b")

    def __init__(self, n):
        self.a = n + 1000


class Subclass(dict):
    def __init__(self, n):
        self.extra = n / 2


def with_dict(n):
    obj = Three(n)
    vars(obj)
    return obj


Pair = collections.namedtuple("Pair", "a b")

INSTANCES = {
    "inline values": Three,
    "with a dict": with_dict,
    "unpickled": lambda n: pickle.loads(pickle.dumps(Three(n))),
    "too many to share": Many,
    "slots": Slots,
    "dict subclass": Subclass,
    "named tuple": lambda n: Pair(n / 2, n + 1000),
    "exception": lambda n: ValueError(n / 2),
    "closure": lambda n: lambda: n + 1,
    "containers": lambda n: ({f"key{n}": [n / 2]}, {n + 1000}, collections.deque([str(n) * 9])),
}


@pytest.mark.parametrize("name", INSTANCES)
def test_instances_cost_what_the_allocator_says(name):
    objects, truth = allocated(lambda: list(map(INSTANCES[name], range(3000))))
    assert memdig.sizeof(objects) == pytest.approx(truth, rel=0.03)


def test_small_ints_are_the_interpreter_s():
    # Many lists, since a free-threaded build allocates a few kB of its own meanwhile.
    numbers, truth = allocated(lambda: [list(range(2000)) for _ in range(30)])
    assert memdig.sizeof(numbers) == pytest.approx(truth, rel=0.01)


def test_like_instances_have_like_sizes_however_many_were_made():
    class Fresh(Three):
        pass

    assert len({memdig.sizeof(Fresh(1)) for _ in range(40)}) == 1


@pytest.mark.parametrize(
    "value", ["", "text", "téxt €", b"bytes", 1.5, 10**40, [], np.ones((2, 3))]
)
def test_a_lone_value_costs_what_getsizeof_says(value):
    assert memdig.sizeof(value) == sys.getsizeof(value)


def test_the_owner_holds_a_buffer_and_its_views_hold_nothing():
    data = np.ones(1000)
    report = memdig.dig(Box(view=data[:10], owner=data))
    view, owner = row(report, ".view"), row(report, ".owner")
    assert (view.held_bytes, view.nbytes, view.is_view) == (0, 80, True)
    assert (owner.held_bytes, owner.is_view, owner.shape) == (8000, False, (1000,))
    assert (report.array_bytes, report.logical_bytes) == (8000, 8080)
    assert report.by_dtype == {"float64": 8000}


def test_views_share_a_base_that_has_no_row():
    data = np.ones(1000)
    report = memdig.dig([data[:750], data[750:]])
    assert [(a.path, a.held_bytes) for a in report.arrays] == [("[0]", 6000), ("[1]", 2000)]


def test_a_memmap_is_mapped(tmp_path):
    mapped = np.memmap(tmp_path / "data", "f8", "w+", shape=MB // 8)
    report = memdig.dig([mapped[:5], np.asarray(mapped)[5:9]])
    assert (report.by_kind["mapped"], report.array_bytes, codes(report)) == (MB, MB, [])
    assert {array.kind for array in report.arrays} == {"mapped"}
    assert "mapped 976.6 KiB" in repr(report)


def test_multiprocessing_arrays_are_charged_their_own_part_of_the_arena():
    arrays = [multiprocessing.Array("d", 100) for _ in range(3)]
    view = np.frombuffer(arrays[0].get_obj()).reshape(10, 10)
    report = memdig.dig([arrays[0], view, view[0], arrays[1]])
    assert (report.by_kind["shared"], row(report, "[1]").held_bytes) == (1600, 800)
    assert (row(report, "[1]").kind, report.exact) == ("shared", True)


def test_shared_memory_is_counted_once_and_holds_nothing_once_closed():
    segment = SharedMemory(create=True, size=mmap.PAGESIZE * 100)
    try:
        view = np.ndarray(10, "f8", segment.buf)
        for obj in ([segment, view], segment, view):
            assert memdig.dig(obj).by_kind["shared"] == segment.size
    finally:
        segment.close()
        segment.unlink()
    report = memdig.dig([segment, view], analyze=True)
    assert (set(report.by_kind), paths(report), report.array_bytes) == ({"heap"}, {"[1]"}, 0)
    assert report.arrays[0].stats is None


def test_memory_from_an_unknown_lender_is_an_estimate():
    data = np.ones(1000)
    lender = Box(__array_interface__=data[:10].__array_interface__)
    report = memdig.dig(np.asarray(lender))
    assert (report.array_bytes, codes(report), report.complete) == (80, ["estimate"], True)
    both = memdig.dig([np.asarray(lender), data])
    assert (both.array_bytes, both.exact) == (8000, True)


def test_a_business_day_calendar_holds_its_holidays():
    days = np.arange(10_000).astype("M8[D]")
    calendar = np.busdaycalendar(weekmask="1111111", holidays=days)
    assert memdig.sizeof(calendar) - memdig.sizeof(np.busdaycalendar()) == days.nbytes
