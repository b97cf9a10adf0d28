"""What newer Pythons add. Each case runs on the versions that have it."""

import functools
import pickle
import sys
import sysconfig
import textwrap

import numpy as np
import pytest
from helpers import MB, allocated, follow, run_python

import memdig

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

# The first version, and the body of a function that returns a holder of `data`.
HOLDERS = {
    "annotation": (11, "def f(x: data): ...\nreturn f"),
    "evaluated annotation": (11, "def f(x: data): ...\nf.__annotations__\nreturn f"),
    "wrapped annotation": (11, "def f(x: data): ...\nreturn functools.wraps(f)(lambda: 0)"),
    "class's annotation": (11, "class C:\n x: data\nreturn C()"),
    "method's annotation": (11, "class C:\n def m(self, x: data): ...\nreturn C()"),
    "bound of a type parameter": (12, "def f[T: data](): ...\nreturn f"),
    "type alias": (12, "type A = data\nreturn A"),
    "template": (14, "return t'some {data!r:>9} here'"),
    "frozendict": (15, "return frozendict({'key' * 100_000: data})"),
    "frozendict's subclass": (15, "return Frozen({'key' * len(data): 1}, more=data)"),
}
PATHS = {
    "closure": (11, "return lambda: data", ".__closure__[0].cell_contents"),
    "template": (14, "return t'some {data} here'", ".interpolations[0].value"),
    "frozendict": (15, "return frozendict(weights=data)", "['weights']"),
}
if sys.version_info >= (3, 15):
    Frozen = type("Frozen", (frozendict,), {})  # noqa: F821


def here(cases):
    return [name for name, (minor, *_) in cases.items() if sys.version_info >= (3, minor)]


def maker(body):
    made = {}
    exec(
        compile(f"def make(data):\n{textwrap.indent(body, ' ')}", __file__, "exec"), globals(), made
    )
    return made["make"]


@pytest.mark.parametrize("name", here(HOLDERS))
def test_it_costs_what_the_allocator_says(name):
    make = maker(HOLDERS[name][1])
    held, truth = allocated(lambda: [make(bytes(MB))])
    report = memdig.dig(held)
    if FREE_THREADED and not report.complete:
        assert "does not count references" in report.findings[0].message
    else:
        assert (report.total_bytes, report.exact) == (pytest.approx(truth, rel=0.01), True)


@pytest.mark.parametrize("name", here(PATHS))
def test_its_path_is_source(name):
    _, body, path = PATHS[name]
    holder = maker(body)(data := np.ones(10))
    assert list(memdig.find_arrays(holder)) == [path]
    assert follow(holder, path) is data


def test_lazy_annotations_are_not_evaluated():
    calls = []

    def function(argument: calls.append("evaluated")): ...

    calls.clear()
    assert memdig.dig([function, functools.wraps(function)(lambda: 0)]).exact
    assert calls == []


@pytest.mark.needs_gil
def test_a_method_is_not_charged_for_a_class_that_the_program_holds():
    class Local:
        table = bytes(MB)

        def method(self, count: int): ...

    assert memdig.sizeof([Local.method]) < 2000


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_results_pickle(protocol):
    data = {"weights": np.ones(1000)}
    report = memdig.dig(data, analyze=True)
    results = [report, memdig.diff(memdig.dig({}), report), memdig.compare_sizes(data)]
    assert pickle.loads(pickle.dumps(results, protocol)) == results


def test_a_pickle_that_this_python_wrote_is_read(tmp_path):
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps({"weights": np.ones((40, 25))}))
    [row] = memdig.scan(path).arrays
    assert (row.path, row.shape, row.nbytes) == ("['weights']", (40, 25), 8000)


def test_other_threads_calls_and_fields_are_read_without_a_crash():
    program = """
        import io, sys, threading, memdig

        def descend(depth):
            data = [bytes(100) for _ in range(3)]
            stream.write(bytes(5000)), stream.seek(0), stream.truncate(0)
            function.__annotations__ = {"data": data}
            return depth and descend(depth - 1)

        def churn():
            while not stop.is_set():
                descend(60)

        stream, function, stop = io.BytesIO(), (lambda: lambda: 0)(), threading.Event()
        sys.setswitchinterval(1e-5)
        threads = [threading.Thread(target=churn, daemon=True) for _ in range(2)]
        [thread.start() for thread in threads]
        for _ in range(10):
            frames = sys._current_frames()
            memdig.dig([stream, function, *(frames[thread.ident] for thread in threads)])
        stop.set()
        [thread.join() for thread in threads]
        print("done")
    """
    assert run_python(program) == "done\n"
