"""The threads of another process: which of them take memory, and holding them for a moment."""

import ctypes
import os
import platform
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

_SEIZE, _INTERRUPT = 0x4206, 0x4207
_SET_DEATH_SIGNAL = 1
# pause, rt_sigsuspend, nanosleep, and last clock_nanosleep. Without pause, glibc uses ppoll.
_SLEEPS = {"x86_64": (34, 130, 35, 230), "aarch64": (133, 101, 115)}
_PPOLL = {"x86_64": 271, "aarch64": 73}
# futex, poll, select, pselect6, ppoll, epoll_wait, epoll_pwait and wait4, where there are such.
_WAITS = {"x86_64": (202, 7, 23, 270, 271, 232, 281, 61), "aarch64": (98, 72, 73, 22, 260)}
_UNTIL_A_TIME = 1


class Thread(NamedTuple):
    is_running: bool
    page_faults: int


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(1 << 14)
    return b""


def levels(pid: int) -> tuple[int, int, int] | None:
    """The resident size, its high-water mark and the address space; None once it has ended."""
    status = _read(f"/proc/{pid}/status")
    if b"\nVmRSS:" not in status:
        return None
    resident, mark, reserved = (
        1024 * int(status.partition(name)[2][:24].partition(b"kB")[0] or 0)
        for name in (b"\nVmRSS:", b"\nVmHWM:", b"\nVmSize:")
    )
    return resident, mark, reserved


def threads_of(pid: int) -> dict[int, Thread]:
    found = {}
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/task"):
            if words := _read(f"/proc/{pid}/task/{name}/stat").rpartition(b")")[2].split():
                found[int(name)] = Thread(words[0] in b"RD", int(words[7]) + int(words[9]))
    return found


def hold(threads: Iterable[int]) -> Callable[[], None]:
    """Stop threads as a debugger does, which no process is told of. Call the result to let go.

    The kernel lets them go when the thread that stopped them ends, so none is ever left stopped.
    """
    is_over = threading.Event()

    def trace() -> None:
        ptrace = ctypes.CDLL(None).ptrace
        for thread in threads:
            if ptrace(_SEIZE, thread, None, None) == 0:
                ptrace(_INTERRUPT, thread, None, None)
        is_holding.set()
        is_over.wait()

    is_holding = threading.Event()
    threading.Thread(target=trace, name="memdig hold", daemon=True).start()
    is_holding.wait()
    return is_over.set


def was_busy(pid: int, thread: int) -> bool:
    """Whether a thread has been stopped, and not in a call that only waits."""
    machine, call = platform.machine(), _read(f"/proc/{pid}/task/{thread}/syscall").split()
    waits = (*_SLEEPS.get(machine, ()), *_WAITS.get(machine, ()))
    return call != [b"running"] and not (len(call) > 3 and int(call[0]) in waits)


def signal_main_thread(pid: int, number: int) -> bool:
    """False, with nothing sent, if it is in a wait that a signal would end early.

    Python sleeps until a given time, and so goes on sleeping. C code sleeps for a given time.
    """
    machine, call = platform.machine(), _read(f"/proc/{pid}/syscall").split()
    if len(call) > 3 and (sleeps := _SLEEPS.get(machine)):
        which, first, second = (int(word, 0) for word in call[:3])
        if which in sleeps and not (which == sleeps[-1] and second == _UNTIL_A_TIME):
            return False
        if which == _PPOLL[machine] and not first:
            return False
    # The kernel gives it to the main thread, unless that blocks it.
    if _is_in_mask(pid, b"SigBlk", number) or not catches(pid, number):
        return False
    with suppress(OSError):
        os.kill(pid, number)
        return True
    return False


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_SET_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))


def catches(pid: int, number: int) -> bool:
    """Whether a process has a handler for a signal."""
    return _is_in_mask(pid, b"SigCgt", number)


def _is_in_mask(pid: int, name: bytes, number: int) -> bool:
    words = _read(f"/proc/{pid}/status").partition(b"\n%b:" % name)[2].split()
    return bool(words and int(words[0], 16) >> (number - 1) & 1)
