import pytest

import memdig

MIB = 2**20
APP = """
    import atexit, ctypes, functools, gc, logging, sys, threading, weakref
    from types import SimpleNamespace
    import numpy as np
    import memdig

    def block(mib=1):
        return np.ones(mib * 2**20, "u1")

    def note(name, watch):
        results[name] = SimpleNamespace(
            grown=watch.grown, findings=watch.findings, peak=watch.peak_bytes, text=repr(watch),
            delta=watch.diff.delta_bytes,
        )

    class Service:
        def __init__(self):
            self.data = block()

        @functools.cache
        def size(self):
            return len(self.data)

        def close(self):
            pass

    class Link:
        def __init__(self, next):
            self.next, self.data = next, bytes(1000)

    def fail():
        batch = block(3)
        raise ValueError

    def work():
        payload = block()
        ready.release()
        stop.wait()

    gc.disable()
    results, errors, cache, head = {}, [None, "none yet"], {}, None
    old = [block() for _ in range(8)]
    ready, stop, doomed = threading.Semaphore(0), threading.Event(), weakref.ref(old[0])
    with memdig.watch() as watch:
        for i in range(6):
            Service().size()
            atexit.register(Service().close)
            cache[f"key {i}"] = block()
            threading.Thread(target=work, name=f"worker-{i}").start()
            ready.acquire()
            try:
                fail()
            except ValueError as error:
                errors.append(error)
        for _ in range(5000):
            head = Link(head)
        old.clear()
        is_freed_inside = doomed() is None
    stop.set()
    note("leaks", watch)
    results["is freed"] = is_freed_inside
    for thread in threading.enumerate()[1:]:
        thread.join()

    logging.seen, notes = ["first"], {f"note {i}": bytes(3000) for i in range(45)}
    with memdig.watch() as outer:
        with memdig.watch() as watch:
            block(40)
        logging.seen += [f"{i:1000}" for i in range(100)]
        notes |= {f"note {i}": bytes(3000) for i in range(45, 55)}
    note("idle", watch)
    note("small", outer)

    def churn():
        pieces = [b"%d" % i * 4000 for i in range(10_000, 11_000)]
        results["last piece"] = pieces[-1]

    churn()
    with memdig.watch() as watch:
        churn()
    note("steady", watch)

    try:
        with memdig.watch() as watch:
            cycle = [block(10)]
            cycle.append(cycle)
            del cycle
            fail()
    except ValueError:
        note("failed", watch)
    try:
        watch.__enter__()
    except memdig.MemdigError as error:
        results["reused"] = str(error)
"""


@pytest.fixture(scope="module")
def results(results_of):
    return results_of(APP)


@pytest.mark.needs_gil
def test_each_leak_is_one_row_with_its_count(results):
    rows = {
        row.path: (round(row.delta_bytes / MIB), row.count, row.mostly_in)
        for row in results["leaks"].grown
    }
    [cached] = [path for path in rows if path.startswith("app.Service.size")]
    assert rows.pop(cached)[:2] == (6, 6)
    assert rows == {
        "app.errors[*]": (18, 6, ".__traceback__.tb_next.tb_frame<local batch>"),
        "app.cache[*]": (6, 6, ""),
        "<thread worker-*>": (6, 6, "<frame work><local payload>"),
        "<held from C><Service.close callbacks>[*]": (6, 6, ".__self__.data"),
        "app.head.next.next.next": (5, 1, ""),
        "app.old[*]": (-8, 8, ""),
    }
    assert results["leaks"].delta == pytest.approx(39 * MIB, abs=MIB)


def test_the_first_screen_has_the_process_the_peak_and_the_holders(results):
    lines = results["leaks"].text.splitlines()
    assert [line.split()[0] for line in lines[:4] if line] == ["Process", "Peak", "Objects"]
    assert "app.errors[*]" in lines[4] and lines[4].endswith("6")
    assert len(lines) <= 25


def test_watching_keeps_nothing_alive(results):
    assert results["is freed"]


@pytest.mark.needs_gil
def test_an_idle_block_has_no_growth(results):
    idle = results["idle"]
    assert idle.grown == ()
    assert abs(idle.delta) < 8000


@pytest.mark.no_sanitizer
def test_an_idle_block_has_no_findings(results):
    assert results["idle"].findings == ()


@pytest.mark.linux
def test_the_peak_is_the_blocks_own(results):
    assert results["idle"].peak == pytest.approx(40 * MIB, abs=4 * MIB)


@pytest.mark.needs_gil
@pytest.mark.no_sanitizer
def test_temporaries_that_take_up_the_same_room_again_are_no_growth(results):
    assert results["steady"].findings == ()


def test_an_inner_watch_s_helper_is_no_child_of_the_outer_one(results):
    assert "child process" not in results["small"].text


def test_a_small_growth_in_a_library_is_named(results):
    row = results["small"].grown[0]
    assert (row.path, row.delta_bytes) == ("logging.seen[*]", pytest.approx(105_000, rel=0.05))


@pytest.mark.needs_gil
def test_a_dict_that_has_just_become_a_collection_shows_only_its_new_items(results):
    [row] = results["small"].grown[1:]
    assert (row.path, row.count) == ("app.notes[*]", 10)
    assert row.delta_bytes == pytest.approx(31_000, rel=0.05)


def test_a_block_that_raises_is_measured_with_what_its_exception_holds(results):
    failed = results["failed"]
    assert failed.grown[0].path == "<thread MainThread><frame fail><local batch>"
    assert [finding.code for finding in failed.findings] == ["garbage"]


def test_misuse_is_explained(results):
    assert "one block" in results["reused"]
    watch = memdig.watch()
    assert "not ended" in repr(watch)
    for name in ("diff", "grown", "findings", "peak_bytes"):
        with pytest.raises(memdig.MemdigError, match="after its `with` block"):
            getattr(watch, name)
