"""What the sealed copy measures, and what it says when it cannot."""

import bz2
import ctypes
import mmap
import sqlite3
import threading
import time
import weakref

import numpy as np
import pytest
from helpers import MB, Box, check_sums, codes, row, run_python
from native_handles import LIBC, Handle, allocate

import memdig
from memdig._runtime.copies import sealed

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]
MIB = 1 << 20


def about(size):
    return pytest.approx(size, abs=10_000)


def doubts(report):
    return {f.path: f.message for f in report.findings if f.code == "unmeasured"}


def test_each_handle_s_bytes_go_to_its_path_once():
    small, large = Handle(MB), Handle(5 * MB)
    obj = Box(small=small, large=large, again=[large], data=np.ones(1000))
    report = memdig.dig(obj)
    assert (report.findings, report.total_bytes) == ((), about(6 * MB + 8000))
    assert row(report, ".small.pointer").held_bytes == about(MB)
    assert row(report, ".large.pointer").held_bytes == about(5 * MB)
    assert memdig.sizeof(obj) == about(report.total_bytes)
    assert memdig.dig(obj, exclude=".small").total_bytes == about(5 * MB + 8000)
    check_sums(report)


def test_handles_with_mappings_of_their_own_weigh_what_malloc_gave_them():
    handles = [Handle(40 * MB) for _ in range(4)]  # malloc never grows its heap for so much
    report = memdig.dig(handles)
    for number, each in enumerate(handles):
        given = LIBC.malloc_usable_size(each.pointer)
        assert row(report, f"[{number}].pointer").held_bytes == pytest.approx(given, abs=1000)


class ByAddress:
    def __init__(self, size):
        self.address = allocate(size)

    def __del__(self):
        LIBC.free(ctypes.c_void_p(self.address))


def finalized(size):
    box = Box(pointer=ctypes.c_void_p(allocate(size)))
    weakref.finalize(box, LIBC.free, ctypes.c_void_p(box.pointer.value))
    return box


@pytest.mark.parametrize("make", [ByAddress, finalized])
def test_other_ways_of_owning_an_address(make):
    handle = make(2 * MB)
    assert memdig.sizeof(handle) == about(2 * MB)


def test_python_objects_that_only_a_handle_holds_count():
    texts = [f"{n:0111}" for n in range(10_000)]
    handles = [Handle(MB), Handle(MB, texts.clear)]
    report = memdig.dig(handles)
    assert row(report, "[0].pointer").held_bytes == about(MB)
    assert row(report, "[1].pointer").held_bytes == pytest.approx(MB + 170 * 10_000, rel=0.1)


def test_ten_thousand_handles_add_up_and_the_large_one_is_named():
    handles = [ByAddress(8 * MB if n == 6371 else 2000) for n in range(10_000)]
    report = memdig.dig(handles)
    assert (report.exact, report.total_bytes) == (True, pytest.approx(29.3 * MB, rel=0.03))
    assert [(each.path, each.held_bytes) for each in report.arrays] == [("[6371]", about(8 * MB))]


def test_an_array_over_a_handle_s_memory_is_not_counted_twice():
    handle = Handle(4 * MB)
    view = np.frombuffer((ctypes.c_char * MB).from_address(handle.pointer.value), np.uint8)
    assert memdig.dig([handle, view]).total_bytes == about(4 * MB)


def test_freeing_nothing_is_no_proof_of_being_small():
    owner = Handle(3 * MB)
    borrowed = ctypes.c_void_p(owner.pointer.value)
    report = memdig.dig({"borrowed": borrowed, "other": Handle(MB)})
    assert list(doubts(report)) == ["['borrowed']"]
    assert "freed next to nothing" in doubts(report)["['borrowed']"]
    assert report.total_bytes == about(MB)
    # Beside its owner, it points at memory that has been counted.
    assert memdig.sizeof([borrowed, owner]) == about(3 * MB)


class Pair:
    def __init__(self):
        self.first, self.second = (ctypes.c_void_p(allocate(MB)) for _ in range(2))

    def __del__(self):
        LIBC.free(self.first)
        LIBC.free(self.second)


def test_one_destructor_can_free_several_pointers():
    assert memdig.sizeof(Pair()) == about(2 * MB)


class Mapped:
    """It has pages of its own, as a library with its own allocator does."""

    def __init__(self, size, how, descriptor=-1):
        flags = mmap.MAP_PRIVATE | (mmap.MAP_ANONYMOUS if descriptor < 0 else 0)
        mapper = ctypes.CFUNCTYPE(*[ctypes.c_long] * 7)(("mmap", LIBC))
        self.address, self.size, self.how = mapper(0, size, 3, flags, descriptor, 0), size, how
        ctypes.memset(self.address, 1, size if descriptor < 0 else 0)

    def __del__(self):
        address = ctypes.c_void_p(self.address)
        if self.how == "unmaps":
            LIBC.munmap(address, self.size)
        elif self.how == "drops some":
            LIBC.madvise(address, MIB, mmap.MADV_DONTNEED)


@pytest.mark.parametrize(
    ("how", "code", "size"),
    [
        ("unmaps", "estimate", 8 * MIB),
        ("drops some", "unmeasured", MIB),
        ("keeps", "unmeasured", 0),
    ],
)
def test_a_fall_in_resident_memory_is_a_lower_bound_unless_the_pages_were_unmapped(how, code, size):
    report = memdig.dig(Mapped(8 * MIB, how))
    assert (codes(report), report.total_bytes) == ([code], pytest.approx(size, abs=200_000))
    assert "allocator of its own" in report.findings[0].message


def test_a_file_that_a_handle_has_mapped_counts_as_mapped(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(4 * MIB))
    with open(tmp_path / "weights", "rb") as file:
        handle = Mapped(4 * MIB, "unmaps", file.fileno())
    assert memdig.dig(handle).by_kind["mapped"] == 4 * MIB


def spin():
    while True:
        pass


def wait_for_a_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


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
        monkeypatch.setattr(sealed, "TIME_LIMIT", 0.5)
    handles = [Handle(MB), Handle(8 * MB, fault), Handle(2 * MB)]
    report = memdig.dig(handles)
    assert list(doubts(report)) == ["[1].pointer"]
    assert cause in doubts(report)["[1].pointer"]
    assert report.total_bytes == about(3 * MB)


def test_a_class_whose_destructors_all_crash_is_given_up():
    handles = [Handle(2000, LIBC.abort) for _ in range(40)]
    report = memdig.dig({"bad": handles, "good": ByAddress(MB)})
    assert any("others of its class" in message for message in doubts(report).values())
    assert row(report, "['good']").held_bytes == about(MB)


def test_a_database_in_memory_is_measured_and_still_works():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (x)")
    database.executemany("insert into t values (?)", [(bytes(1000),)] * 2000)
    pages, page_size = (
        database.execute(f"pragma page_{n}").fetchone()[0] for n in ("count", "size")
    )
    report = memdig.dig(database)
    assert (report.complete, row(report, "").held_bytes) == (
        True,
        pytest.approx(pages * page_size, rel=0.2),
    )
    assert database.execute("select count(*) from t").fetchone() == (2000,)
    database.close()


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
        print(memdig.dig(database).complete, end=" ")
        print(os.listdir("/proc/self/fd") == descriptors, end=" ")
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []), end=" ")
        try:
            os.waitpid(-1, os.WNOHANG | 0x40000000)
        except ChildProcessError:
            print("childless", end=" ")
    """
    assert run_python(program) == "buffered True True set() childless exit\n"


def test_a_compressor_s_working_state_is_measured():
    report = memdig.dig([bz2.BZ2Compressor(9)])
    # bzip2's manual gives 400 kB plus eight times the block size.
    assert (report.exact, report.total_bytes) == (True, pytest.approx(7.6 * MB, rel=0.02))


def test_the_user_s_own_handles_are_measured_in_a_snapshot_and_a_watch():
    program = """
        import memdig, sqlite3
        kept = []
        with memdig.watch() as block:
            for _ in range(8):
                kept.append(database := sqlite3.connect(":memory:"))
                database.execute("create table t as select zeroblob(1000000)").close()
            del database
        grown = block.grown[0]
        print(grown.path, 8e6 < grown.delta_bytes < 10e6, block.diff.after.complete)
    """
    assert run_python(program) == "__main__.kept[*] True True\n"
