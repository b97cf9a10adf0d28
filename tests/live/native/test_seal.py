"""Destructors that run in the sealed copy leave everything of the real process as it was."""

import contextlib
import ctypes
import mmap
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import zlib

import pytest
from helpers import MB
from native_handles import LIBC, Handle

import memdig

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]


@pytest.fixture(autouse=True)
def busy_threads():
    """One wants the GIL, one is in malloc without it, and one keeps mapping shared memory."""
    stop = threading.Event()
    jobs = [lambda: sum(range(100)), lambda: zlib.compress(bytes(9000)), lambda: mmap.mmap(-1, 99)]

    def work(job):
        while not stop.is_set():
            job()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    threads = [threading.Thread(target=work, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    yield
    stop.set()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(interval)


def destroy_doing(*actions):
    """Run the actions in a destructor. That it is measured shows that they were all tried."""

    def before():
        for action in actions:
            with contextlib.suppress(Exception):
                action()

    assert memdig.sizeof(Handle(MB, before)) == pytest.approx(MB, abs=10_000)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_an_open_transaction_can_still_be_committed(tmp_path, journal):
    database = sqlite3.connect(tmp_path / "data.db")
    database.executescript(
        f"pragma journal_mode={journal}; pragma cache_size=5; create table t (x)"
    )
    database.executemany("insert into t values (?)", [(os.urandom(1000),)] * 300)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert database.in_transaction
    assert memdig.dig([database, Handle(MB)]).total_bytes > MB
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    database.commit()
    database.close()
    with contextlib.closing(sqlite3.connect(tmp_path / "data.db")) as again:
        assert again.execute("pragma integrity_check").fetchone() == ("ok",)
        assert again.execute("select count(*) from t").fetchone() == (300,)


def test_temporary_files_and_unflushed_output_stay(tmp_path):
    folder = tempfile.TemporaryDirectory(dir=tmp_path)
    with (
        folder,
        tempfile.NamedTemporaryFile(buffering=0, dir=tmp_path) as named,
        open(tmp_path / "log", "w") as log,
    ):
        log.write("once")
        names = set(tmp_path.iterdir())
        destroy_doing(folder.cleanup, named.close, log.flush, (tmp_path / "new").touch)
        assert (set(tmp_path.iterdir()), (tmp_path / "log").read_text()) == (names, "")
    assert (tmp_path / "log").read_text() == "once"


def test_a_file_s_position_stays(tmp_path):
    (tmp_path / "data").write_bytes(b"abcdef")
    with open(tmp_path / "data", "rb", buffering=0) as file:
        destroy_doing(lambda: file.read(2), lambda: file.seek(4))
        assert file.read() == b"abcdef"


def test_a_child_process_and_a_socket_are_left_alone():
    near, far = socket.socketpair()
    with (
        near,
        far,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
    ):
        far.send(b"waiting")
        destroy_doing(
            lambda: os.kill(child.pid, signal.SIGKILL),
            lambda: os.write(child.stdin.fileno(), b"from the copy"),
            lambda: near.recv(99),
            lambda: near.send(b"from the copy"),
            lambda: near.shutdown(socket.SHUT_RDWR),
        )
        near.send(b"hello")
        assert (near.recv(99), far.recv(99)) == (b"waiting", b"hello")
        assert (child.communicate(b"alive")[0], child.returncode) == (b"alive", 0)


def test_shared_memory_cannot_be_written():
    with mmap.mmap(-1, mmap.PAGESIZE) as shared:
        shared[:4] = b"kept"
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(shared)))

        def overwrite():
            LIBC.mprotect(address, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
            shared[:4] = b"lost"

        destroy_doing(lambda: shared.madvise(mmap.MADV_REMOVE))
        [finding] = memdig.dig(Handle(MB, overwrite)).findings
        assert (shared[:4], "crashed" in finding.message) == (b"kept", True)


def test_another_thread_s_own_data_is_not_destroyed_outside_the_seal(tmp_path):
    local, ready, done = threading.local(), threading.Event(), threading.Event()

    def hold():
        local.folder = tempfile.TemporaryDirectory(dir=tmp_path)
        ready.set()
        done.wait()
        local.folder.cleanup()

    thread = threading.Thread(target=hold)
    thread.start()
    ready.wait()
    try:
        destroy_doing()
        assert len(list(tmp_path.iterdir())) == 1
    finally:
        done.set()
        thread.join()
