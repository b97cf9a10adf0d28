"""The C accelerator against the Python reference. CI also runs every test with each."""

import collections
import os
import random
import sys
import sysconfig
import tracemalloc

import numpy as np
import pytest
from helpers import Box, graphs, run_python, settle
from hypothesis import given, settings

import memdig

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    pytest.skip("free-threaded builds use the Python walker", allow_module_level=True)
pytest.importorskip("memdig._live.kernels._speedups")


def assert_same_reports(use_kernels, obj, **options):
    results = []
    for name in ("_speedups", "reference"):
        use_kernels(name)
        results.append((memdig.dig(obj, **options), memdig.sizeof(obj)))
    assert results[0] == results[1]


@settings(max_examples=100)
@given(graph=graphs())
def test_same_reports_on_graphs_of_arrays(use_kernels, graph):
    assert_same_reports(use_kernels, graph[0])


def mixture(seed):
    """Every kind of container, many with items that nothing else refers to."""
    pick = random.Random(seed)
    made = [np.ones(50), "text", None]

    def item():
        fresh = [pick.random(), str(pick.random()), [pick.random()], made[0][pick.randrange(9) :]]
        return pick.choice(fresh + pick.choices(made, k=4))

    makers = [
        lambda: [item() for _ in range(pick.randrange(9))],
        lambda: (item(), item()),
        lambda: {str(pick.random()): item(), pick.randrange(1000): item(), (1, 2): item()},
        lambda: collections.OrderedDict(a=item(), b=item()),
        lambda: collections.defaultdict(list, a=item()),
        lambda: collections.deque([item(), item()]),
        lambda: {Box(x=item()), pick.random()},
        lambda: Box(**{pick.choice("abc"): item(), "d": item()}),
        lambda: vars(Box(e=item())),
        lambda: lambda kept=item(): kept,  # noqa: B008
        lambda: memoryview(made[0]),
    ]
    for _ in range(300):
        made.append(pick.choice(makers)())
    for container in made:
        if type(container) is list:
            container.append(pick.choice(made))
    return made[-20:]


@pytest.mark.parametrize("seed", range(15))
def test_same_reports_on_every_kind_of_container(use_kernels, seed):
    obj = mixture(seed)
    assert_same_reports(use_kernels, obj)
    assert_same_reports(use_kernels, obj, exclude=["[3]", "*.d"], exclude_types=[tuple])


@pytest.mark.parametrize("seed", range(5))
def test_same_dominators_on_deep_graphs(use_kernels, seed):
    """These defeat the accelerator's quick method, so that it uses Lengauer and Tarjan's."""
    pick, links = random.Random(seed), [[] for _ in range(3000)]
    for at, link in enumerate(links[:-1]):
        link.append(links[at + 1])
        link.append(links[max(0, min(at + pick.randrange(-3, 4), 2999))])
        link.append(pick.choice(links[: at + 1]))
    assert_same_reports(use_kernels, links[0])


def test_an_adapter_that_reaches_into_a_container_counts_nothing_twice(use_kernels):
    class Window(Box):
        pass

    memdig.register(Window)(lambda obj: memdig.Contents(children={"first": obj.items[0]}))
    items = ["x" * random.randrange(10_000, 10_001)]
    use_kernels("_speedups")
    assert 10_000 < memdig.sizeof([items, Window(items=items)]) < 11_000


def test_no_reference_or_memory_leaks(use_kernels):
    use_kernels("_speedups")
    obj = mixture(0)
    watched = [obj, *obj, Box, vars(list)["__sizeof__"]]

    def exercise(times):
        for _ in range(times):
            memdig.dig(obj, exclude_objects=obj[:2])
            memdig.sizeof(obj)
        settle()

    exercise(3)
    counts = list(map(sys.getrefcount, watched))
    tracemalloc.start()
    try:
        exercise(20)
        settled = tracemalloc.get_traced_memory()[0]
        exercise(40)
        assert tracemalloc.get_traced_memory()[0] - settled < 40 * 100
    finally:
        tracemalloc.stop()
    assert list(map(sys.getrefcount, watched)) == counts


@pytest.mark.linux
def test_a_signal_interrupts_a_walk_and_releases_what_it_held():
    printed = run_python("""
        import signal, sys
        from memdig._live.kernels import _speedups, codes
        from memdig._live.walk import plans, scope
        items = [[n] for n in range(3_000_000)]
        planner = plans.Planner(scope.Scope())
        walker = _speedups.Walker(planner.plan_for, planner.stops_at_dict, codes.SplitDict, True)
        walker.start(items, planner.plan_for_root(list), [], set())
        before = sys.getrefcount(items[0])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        try:
            walker.run(int)
        except KeyboardInterrupt:
            print(0 < len(walker.objects) < len(items))
        del walker
        print(sys.getrefcount(items[0]) == before)
    """)
    assert printed.split() == ["True", "True"]


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer needs its address space")
@pytest.mark.linux
def test_running_out_of_memory_raises_memory_error():
    printed = run_python("""
        import resource, memdig
        items = [[[]] for _ in range(500_000)]
        expected = memdig.dig(items[:50_000]).total_bytes
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        for spare in (1, 10, 20, 30, 40, 50, 60):
            resource.setrlimit(resource.RLIMIT_AS, (used + spare * 10**6, hard))
            try:
                memdig.dig(items)
            except MemoryError:
                print("MemoryError")
            resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
        print(memdig.dig(items[:50_000]).total_bytes == expected)
    """)
    assert printed.split() == ["MemoryError"] * 7 + ["True"]


@pytest.mark.parametrize(("forced", "says"), [("", "C accelerator"), ("1", "pure Python")])
def test_version_says_which_walker_is_in_use(forced, says):
    program = "import runpy; runpy.run_module('memdig', run_name='__main__')"
    assert says in run_python(
        program, "--version", env={**os.environ, "MEMDIG_PURE_PYTHON": forced}
    )
