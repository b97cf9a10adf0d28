import gc
import pickle
import sys
import threading
import tracemalloc
import warnings
import weakref
from unittest import mock

import numpy as np
import pytest
from helpers import MB, Box, check_sums, nodes, paths

import memdig
from memdig._runtime.cpython.interpreter import FREE_THREADED

SPECIAL = "getattr getattribute iter len repr str sizeof bool getitem dir reduce_ex array contains"


def spy_on(base, calls, *, meta=type):
    def record(name):
        def method(*arguments, **options):
            calls.append(name)
            raise RuntimeError(name)

        return method

    methods = {f"__{name}__": record(name) for name in SPECIAL.split()}
    methods |= {name: record(name) for name in ("items", "keys", "values", "copy")}
    properties = ("__class__", "base", "nbytes", "shape", "dtype", "flags", "size", "lazy")
    methods |= {name: property(record(name)) for name in properties}
    return meta("Spy", (base,), methods)


@pytest.mark.parametrize("base", [object, list, tuple, dict, set, str, int, bytes, np.ndarray])
@pytest.mark.parametrize("class_attrs", [False, True])
def test_no_code_of_the_object_runs(base, class_attrs):
    calls = []
    cls = spy_on(base, calls)
    spy = np.ones(4).view(cls) if base is np.ndarray else cls()
    object.__setattr__(spy, "payload", np.ones(100))
    obj = [spy] if base in (list, dict, set, np.ndarray) else [{spy: 1}, {spy}, spy]
    calls.clear()
    report = memdig.dig(obj, analyze=True, class_attrs=class_attrs, exclude=["*.nothing"])
    found = list(memdig.find_arrays(obj))
    with warnings.catch_warnings(action="ignore"):
        memdig.sizeof(obj)
    assert calls == []
    assert any(path.endswith("].payload") for path in found)
    assert report.exact or FREE_THREADED  # which cannot tell who holds the spy's class


def test_no_code_of_a_metaclass_runs():
    calls = []

    class Meta(type):
        __hash__ = None

        def __getattribute__(cls, name):
            calls.append(name)
            return super().__getattribute__(name)

        def __eq__(cls, other):
            calls.append("==")
            return False

    class Odd(metaclass=Meta):
        def __init__(self):
            self.x = np.ones(1)

    obj = {"odd": Odd(), Odd(): 1, "in a set": {Odd(), Odd()}}
    calls.clear()
    assert len(memdig.dig(obj, class_attrs=True).arrays) == 4
    assert calls == []


def test_instances_do_not_grow():
    class Plain:
        def __init__(self, n):
            self.data = np.ones(1)
            if n % 2:
                self.optional = n

    def generate(local):
        yield local

    memdig.dig([Plain(1), generate(1), generate])
    objects = [[Plain(n), generate(n), lambda: 0] for n in range(3000)]
    tracemalloc.start()
    try:
        first = memdig.dig(objects).total_bytes
        gc.collect()
        grown = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert grown < 3000 * 8
    assert memdig.dig(objects).total_bytes == first


def test_iterators_are_not_consumed():
    iterators = [iter([1, 2]), (n for n in (1, 2)), map(int, "12"), np.arange(1, 3).flat]
    memdig.dig(iterators, analyze=True)
    assert [list(iterator) for iterator in iterators] == [[1, 2]] * 4


def test_a_report_is_plain_data_that_keeps_nothing_alive():
    class Local:
        pass

    obj = Local()
    obj.data = np.ones(1000)[:5]
    watched = [weakref.ref(obj), weakref.ref(obj.data)]
    gc.disable()
    try:
        report = memdig.dig([obj, obj], analyze=True, exclude=".x")
        del obj
        assert [ref() for ref in watched] == [None, None]
    finally:
        gc.enable()
    assert pickle.loads(pickle.dumps(report)) == report
    watched, Local = weakref.ref(Local), None
    gc.collect()
    assert watched() is None
    with pytest.raises(AttributeError):
        report.total_bytes = 0
    with pytest.raises(TypeError):
        report.by_kind["heap"] = 0


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: Box(next=inner)])
def test_a_chain_200_000_deep(wrap):
    link = np.ones(1000)
    for _ in range(200_000):
        link = wrap(link)
    report = memdig.dig(link)
    assert report.array_bytes == 8000
    assert len(list(nodes(report.root))) < 100
    assert len(pickle.dumps(report.root)) < 20_000
    assert pickle.loads(pickle.dumps(report)) == report
    assert len(report.tree().splitlines()) < 24


def test_mocks_do_not_grow_and_dead_proxies_do_not_raise():
    fake = mock.MagicMock(spec=np.ndarray)
    fake.data = np.ones(10)
    obj = [fake, mock.Mock(), weakref.proxy(Box()), weakref.ref(Box())]
    report = memdig.dig(obj)
    assert paths(report) == {"[0].data"}
    assert (fake.mock_calls, memdig.dig(obj)) == ([], report)


@pytest.mark.parametrize("dtype", [float, object])
def test_a_broadcast_to_a_million_million_elements(dtype):
    huge = np.broadcast_to(np.ones(1, dtype), (MB, MB))
    report = memdig.dig(huge, analyze=True)
    assert (report.array_bytes, report.logical_bytes) == (8, 8 * 10**12)


def test_a_sliding_window_over_objects_lists_each_cell_once():
    cells = np.array([str(n) for n in range(20_000)], object)
    window = np.lib.stride_tricks.sliding_window_view(cells, 10_000)
    assert memdig.sizeof(window) == pytest.approx(memdig.sizeof(cells), abs=2000)


def test_another_thread_changing_containers():
    obj = Box(items=[], table={}, members=set(), fixed=np.ones(100))
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            for n in range(200):
                obj.items.append(np.ones(1))
                obj.table[str(n)] = Box(x=[n])
                obj.members.add(Box(n=n))
            for container in (obj.items, obj.table, obj.members):
                container.clear()

    thread, interval = threading.Thread(target=churn), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        for _ in range(100):
            report = memdig.dig(obj)
            assert ".fixed" in paths(report)
            check_sums(report)
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)


def test_the_whole_interpreter_can_be_walked():
    everything = [value for module in list(sys.modules.values()) for value in namespace(module)]
    check_sums(memdig.dig(everything))


def namespace(module):
    return list(vars(module).values()) if type(module) is type(sys) else []


@pytest.mark.parametrize("measure", [memdig.dig, memdig.sizeof])
def test_looking_leaves_no_cycle_that_keeps_the_object_alive(measure):
    obj = Box(data=np.ones(3), lock=threading.RLock(), act=lambda: None, text=b"bytes")
    watcher = weakref.ref(obj)
    gc.disable()
    try:
        measure(obj)
        del obj
        assert watcher() is None
    finally:
        gc.enable()
