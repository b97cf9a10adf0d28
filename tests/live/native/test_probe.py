"""What native=True measures, and what it says when it cannot."""

import bz2
import ctypes
import sqlite3
import threading
import time
import weakref

import numpy as np
import pytest
from helpers import MB, Box, check_sums, codes, row, run_python
from native_handles import LIBC, Handle, allocate

import memdig
from memdig._live.walk.native import probe, release, seal

linux = pytest.mark.linux


def about(size):
    return pytest.approx(size, abs=10_000)


def doubts(report):
    return {f.path: f.message for f in report.findings if f.code == "unmeasured"}


@linux
def test_each_handle_s_bytes_go_to_its_path_once():
    small, large = Handle(MB), Handle(5 * MB)
    obj = Box(small=small, large=large, again=[large], data=np.ones(1000))
    assert set(doubts(memdig.dig(obj))) == {".small.pointer", ".large.pointer"}
    report = memdig.dig(obj, native=True)
    assert (report.findings, report.total_bytes) == ((), about(6 * MB + 8000))
    assert row(report, ".small.pointer").held_bytes == about(MB)
    assert row(report, ".large.pointer").held_bytes == about(5 * MB)
    assert memdig.sizeof(obj, native=True) == about(report.total_bytes)
    assert memdig.dig(obj, native=True, exclude=".small").total_bytes == about(5 * MB + 8000)
    check_sums(report)


def test_an_unmeasured_handle_points_to_native():
    [finding] = memdig.dig(Handle(MB)).findings
    assert "native=True" in finding.message


class ByAddress:
    def __init__(self, size):
        self.address = allocate(size)

    def __del__(self):
        LIBC.free(ctypes.c_void_p(self.address))


def finalized(size):
    box = Box(pointer=ctypes.c_void_p(allocate(size)))
    weakref.finalize(box, LIBC.free, ctypes.c_void_p(box.pointer.value))
    return box


@linux
@pytest.mark.parametrize("make", [ByAddress, finalized])
def test_other_ways_of_owning_an_address(make):
    handle = make(2 * MB)
    assert not memdig.dig(handle).complete
    assert memdig.sizeof(handle, native=True) == about(2 * MB)


@linux
@pytest.mark.parametrize("quick", [0, 1000])
def test_python_objects_that_only_a_handle_holds_count(quick, monkeypatch):
    monkeypatch.setattr(release, "_QUICK", quick)
    texts = [f"{n:0111}" for n in range(10_000)]
    handles = [Handle(MB), Handle(MB, texts.clear)]
    report = memdig.dig(handles, native=True)
    assert row(report, "[0].pointer").held_bytes == about(MB)
    assert row(report, "[1].pointer").held_bytes == pytest.approx(MB + 170 * 10_000, rel=0.1)


@linux
def test_many_handles_add_up():
    handles = [Handle(9000) for _ in range(1000)]
    report = memdig.dig(handles, native=True)
    hidden = report.total_bytes - memdig.dig(handles).total_bytes
    assert (report.complete, hidden) == (True, pytest.approx(9 * MB, rel=0.03))


@linux
def test_an_array_over_a_handle_s_memory_is_not_counted_twice():
    handle = Handle(4 * MB)
    view = np.frombuffer((ctypes.c_char * MB).from_address(handle.pointer.value), np.uint8)
    assert memdig.dig([handle, view], native=True).total_bytes == about(4 * MB)


@linux
def test_freeing_nothing_is_no_proof_of_being_small():
    owner = Handle(3 * MB)
    borrowed = ctypes.c_void_p(owner.pointer.value)
    report = memdig.dig({"borrowed": borrowed, "other": Handle(MB)}, native=True)
    assert list(doubts(report)) == ["['borrowed']"]
    assert "freed next to nothing" in doubts(report)["['borrowed']"]
    assert report.total_bytes == about(MB)
    # Beside its owner, it is seen to point at memory that has been counted.
    assert memdig.sizeof([borrowed, owner], native=True) == about(3 * MB)


def wrapper_of(payload, *, counted):
    """A handle to a small block that points to the payload, as a shared_ptr does if `counted`."""
    count = ctypes.c_size_t.from_address(payload)
    count.value += 1
    wrapper = Handle(2000, lambda: setattr(count, "value", count.value - counted))
    ctypes.c_size_t.from_address(wrapper.pointer.value + 16).value = payload
    return wrapper


@linux
def test_memory_that_something_else_keeps_alive_stays_in_doubt():
    payload = Handle(3 * MB)
    report = memdig.dig(wrapper_of(payload.pointer.value, counted=True), native=True)
    assert "something else holds it" in doubts(report)[".pointer"]
    assert report.total_bytes < 10_000


@linux
def test_a_library_s_global_state_does_not_count():
    table = Handle(3 * MB)
    report = memdig.dig(wrapper_of(table.pointer.value, counted=False), native=True)
    assert (codes(report), report.total_bytes < 10_000) == (["estimate"], True)


def spin():
    while True:
        pass


def wait_for_a_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


@linux
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: ctypes.string_at(8), "crashed"),
        (LIBC.abort, "crashed"),
        (lambda: LIBC._exit(0), "crashed"),
        (wait_for_a_lock, "waits"),
        (lambda: time.sleep(1000), "waits"),
        (spin, "time limit"),
    ],
)
def test_a_failing_destructor_loses_no_other_measurement(fault, cause, monkeypatch):
    if fault is spin:
        monkeypatch.setattr(probe, "TIME_LIMIT", 1.5)
    handles = [Handle(MB), Handle(8 * MB, fault), Handle(2 * MB)]
    started = time.monotonic()
    report = memdig.dig(handles, native=True)
    assert time.monotonic() - started < 30
    assert list(doubts(report)) == ["[1].pointer"]
    assert cause in doubts(report)["[1].pointer"]
    assert report.total_bytes == about(3 * MB)


@linux
def test_a_class_whose_destructors_all_crash_is_given_up():
    handles = [Handle(2000, LIBC.abort) for _ in range(40)]
    report = memdig.dig({"bad": handles, "good": ByAddress(MB)}, native=True)
    assert any("others of its class" in message for message in doubts(report).values())
    assert row(report, "['good']").held_bytes == about(MB)


@linux
def test_a_database_in_memory_is_measured_and_still_works():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (x)")
    database.executemany("insert into t values (?)", [(bytes(1000),)] * 2000)
    pages, page_size = (
        database.execute(f"pragma page_{n}").fetchone()[0] for n in ("count", "size")
    )
    report = memdig.dig(database, native=True)
    assert (report.complete, row(report, "").held_bytes) == (
        True,
        pytest.approx(pages * page_size, rel=0.2),
    )
    assert database.execute("select count(*) from t").fetchone() == (2000,)
    database.close()


@linux
def test_a_copy_that_cannot_be_sealed_runs_no_destructor(tmp_path, monkeypatch):
    monkeypatch.setattr(seal, "make_filter", lambda is_final: seal.Filter(0, b""))
    report = memdig.dig(Handle(MB, (tmp_path / "ran").touch), native=True)
    assert "sealed" in doubts(report)[".pointer"]
    assert not (tmp_path / "ran").exists()


def test_on_another_system_the_doubt_stays_and_says_why(monkeypatch):
    monkeypatch.setattr(seal, "is_supported", lambda: False)
    report = memdig.dig([Handle(MB), np.ones(10)], native=True)
    assert (codes(report), report.array_bytes) == (["unmeasured"], 80)
    assert "needs Linux" in report.findings[0].message
    assert memdig.dig([np.ones(10), threading.Lock()], native=True).exact


@linux
def test_the_program_sees_no_child_no_hook_and_no_second_output():
    program = """
        import atexit, os, signal, sqlite3, memdig
        print("buffered", end=" ")
        signal.signal(signal.SIGCHLD, lambda *_: print("SIGCHLD"))
        os.register_at_fork(before=lambda: print("hook"), after_in_child=lambda: os.write(1, b"!"))
        atexit.register(print, "exit")
        database = sqlite3.connect(":memory:")
        database.execute("create table t (x)")
        descriptors = os.listdir("/proc/self/fd")
        print(memdig.dig(database, native=True).complete, end=" ")
        print(os.listdir("/proc/self/fd") == descriptors, end=" ")
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []), end=" ")
        try:
            os.waitpid(-1, os.WNOHANG | 0x40000000)
        except ChildProcessError:
            print("childless", end=" ")
    """
    assert run_python(program) == "buffered True True set() childless exit\n"


@linux
def test_a_compressor_s_working_state_is_measured():
    report = memdig.dig([bz2.BZ2Compressor(9)], native=True)
    # bzip2's manual gives 400 kB plus eight times the block size.
    assert (report.exact, report.total_bytes) == (True, pytest.approx(7.6 * MB, rel=0.02))
