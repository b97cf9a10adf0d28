"""Whatever memdig does to look at the process, its other threads see only that time has passed."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run_python

STRESS = Path(__file__).parents[3] / "benchmarks" / "beside_threads.py"
APP = """
    import _thread, gc, sys, threading, time, warnings
    import memdig
    from memdig.testing import assert_no_leak

    class Marker:
        pass

    marker, results, during = Marker(), {}, []

    @memdig.register(Marker)
    def in_the_middle_of_the_walk(_):
        for step in during:
            step()
        return memdig.Contents()

    def beside(work, step, look=memdig.snapshot):
        # The warnings of a look during which `step` runs, while a thread does `work`.
        thread = threading.Thread(target=work)
        thread.start()
        during.append(step)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            look()
        during.clear()
        over.set()
        thread.join()
        over.clear()
        return [(str(each.message), each.filename) for each in caught]

    over, turns, moves = threading.Event(), [0], []

    def spin():
        while not over.is_set():
            turns[0] += 1

    def release_the_gil():
        before = turns[0]
        time.sleep(0.03)
        moves.append(turns[0] - before)

    def watch():
        with memdig.watch():
            pass

    for name, look in {
        "snapshot": memdig.snapshot,
        "holders": lambda: memdig.holders(Marker),
        "watch": watch,
        "assert_no_leak": lambda: assert_no_leak(int, tolerance="1 GB"),
    }.items():
        warned = beside(spin, release_the_gil, look)
        results[name] = set(moves), warned
        moves.clear()

    # A thread that wakes during the walk runs not even the rest of its line.
    def sleeper(tracer=None):
        sys.settrace(tracer)
        def traced():
            is_asleep.set(); alarm.acquire(); turns.append("woke")
            return None
        traced()
        results["tracer"] = sys.gettrace() is tracer
        sys.settrace(None)

    def wake():
        alarm.release()
        time.sleep(0.03)
        moves.append(turns[1:])

    def trace(frame, event, _):
        if frame.f_code.co_name == "traced":
            events.append(event)
        return trace

    def once_asleep():
        is_asleep.wait()
        memdig.snapshot()

    for tracer in None, trace:
        events, is_asleep, alarm = [], threading.Event(), threading.Lock()
        alarm.acquire()
        beside(lambda: sleeper(tracer), wake, once_asleep)
        del turns[1:]
    results["woken"], results["events"] = moves[:], events
    moves.clear()

    # A thread that starts during the walk waits too.
    if sys.version_info >= (3, 12):
        beside(over.wait, lambda: (_thread.start_new_thread(spin, ()), release_the_gil()))
    results["new thread"] = sum(moves)

    def holds_a_lock():
        while not over.is_set():
            with lock:
                is_locked.set()
                is_needed.wait()

    def needs_the_lock():
        is_needed.set()
        over.set()
        with lock:
            results["collector when let go"] = gc.isenabled()

    lock, is_locked, is_needed = threading.Lock(), threading.Event(), threading.Event()
    results["stuck"] = beside(
        holds_a_lock, needs_the_lock, lambda: is_locked.wait() and memdig.snapshot()
    )

    # Ctrl-C reaches a paused main thread, once the walk is over.
    def interrupt():
        _thread.interrupt_main()
        time.sleep(0.3)
        order.append("walked")

    order, during[:] = [], [interrupt]
    looker = threading.Thread(target=lambda: (over.wait(), memdig.snapshot()))
    looker.start()
    try:
        over.set()
        while looker.is_alive():
            time.sleep(0.001)
    except KeyboardInterrupt:
        order.append("interrupted")
    looker.join()
    results["order"], results["collector"] = order, gc.isenabled()
"""
LIBRARY = """
    import sys, threading
    import memdig

    # Stands in for a library that has an adapter, and stops half way through its import.
    open("xarray.py", "w").write(
        "import sys; app = sys.modules['app']\\n"
        "class Variable:\\n __slots__ = '_data'\\n def __init__(self): self._data = None\\n"
        "app.made.append(Variable())\\n"
        "app.is_half_way.set(); app.go_on.wait()\\n"
    )
    __import__("importlib").invalidate_caches()
    made, is_half_way, go_on = [], threading.Event(), threading.Event()
    importer = threading.Thread(target=exec, args=("import xarray",))
    importer.start()
    is_half_way.wait()

    def state(report):
        reasons = [each.message for each in report.findings if each.code == "unmeasured"]
        return "memdig._live.adapters.xarray_" in sys.modules, " ".join(reasons)

    results = {"dig": state(memdig.dig(made)), "snapshot": state(memdig.snapshot())}
    go_on.set()
    importer.join()
    results["after"] = state(memdig.dig(made))
"""


@pytest.fixture(scope="module")
def results(results_of):
    return results_of(APP)


@pytest.mark.needs_gil
@pytest.mark.parametrize("look", ["snapshot", "holders", "watch", "assert_no_leak"])
def test_a_busy_thread_waits_even_while_the_walk_lets_go_of_the_gil(results, look):
    assert results[look] == ({0}, [])


def test_only_a_free_threaded_build_says_what_it_cannot_promise(results):
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert ["cannot promise" in text for text, _ in results["snapshot"][1]] == [True][has_gil:]


def test_a_thread_that_wakes_or_starts_waits_too(results):
    assert results["woken"] == [[], []] and results["new thread"] == 0


def test_a_threads_own_tracer_misses_nothing(results):
    assert results["tracer"] and results["events"] == ["call", "line", "line", "return"]


def test_an_adapter_that_needs_a_paused_thread_is_no_deadlock(results):
    text, file = results["stuck"][-1]
    assert "let the other threads go on" in text and file.endswith("app.py")
    assert results["collector when let go"] and results["collector"]


def test_a_paused_thread_gets_its_interrupt_afterwards(results):
    assert results["order"] == ["walked", "interrupted"]


def test_no_adapter_is_loaded_while_its_library_is_half_imported(results_of):
    results = results_of(LIBRARY)
    for look in "dig", "snapshot":
        is_loaded, reasons = results[look]
        assert not is_loaded and "xarray was still being imported" in reasons
    assert results["after"] == (True, "")


@pytest.mark.needs_gil
def test_threads_that_import_fork_resize_close_and_collect_notice_nothing():
    command = [sys.executable, "-X", "utf8", STRESS, "--snapshots", "8"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(job.__name__ in done.stdout for job in runpy.run_path(STRESS)["JOBS"])


@pytest.mark.linux
@pytest.mark.needs_gil
def test_what_a_fork_leaves_of_other_threads_is_no_crash():
    """A tuple that one was filling, and a frame that it was running."""
    source = """
        import os, sys, threading, memdig
        frames, is_there = [], threading.Event()
        def items():
            frames.append(sys._getframe(1))
            yield []
            is_there.set()
            threading.Event().wait()
        threading.Thread(target=lambda: tuple(items()), daemon=True).start()
        is_there.wait()
        os.environ["MEMDIG_NO_FORK"] = "1"
        if not os.fork():
            os._exit(not (memdig.dig(frames).total_bytes and memdig.snapshot().total_bytes))
        print(os.wait()[1])
    """
    assert run_python(source) == "0\n"
