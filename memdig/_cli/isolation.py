"""Keeping the command in control while HDF5 works, which on a damaged file can loop or crash.

Python acts on a signal only between two of its own steps, so a loop in C never hears of Ctrl-C.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable
from typing import NoReturn, TypeVar

from .._base.errors import InputError

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1


def isolated(work: Callable[[], T], task: str) -> T:
    """The result of `work`, which Ctrl-C always ends. `task` words it, such as "scan 'a.h5'"."""
    if sys.platform == "linux":
        return _in_child(work, task)
    previous = signal.getsignal(signal.SIGINT)
    if previous is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # the system then ends the process itself
    try:
        return work()
    finally:
        signal.signal(signal.SIGINT, previous)


def isolated_if_hdf5(work: Callable[[], T], path: str) -> T:
    """The result of `work`, which scans `path`. A `.keras` file has HDF5 in it."""
    from .._stores import formats

    name = formats.store_name(path)
    is_hdf5 = os.path.isfile(name) and formats.file_format(name) in ("hdf5", "keras")
    return isolated(work, f"scan {name!r}") if is_hdf5 else work()


def _in_child(work: Callable[[], T], task: str) -> T:
    stops = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    stops = [number for number in stops if signal.getsignal(number) is not signal.SIG_IGN]
    reading, writing = os.pipe()
    # Whatever cleans up after the child holds the pipe too, so its end means that all is done.
    os.set_inheritable(writing, True)
    parent, mask = os.getpid(), signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    if not (child := os.fork()):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _serve(work, writing, parent)
    os.close(writing)
    received = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        os.kill(child, signal.SIGKILL)

    handlers = {number: signal.signal(number, stop) for number in stops}
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if received:
        if os.isatty(2):
            os.write(2, b"\r\x1b[K")  # the child's progress bar
        signal.raise_signal(received[0])
    if status:
        raise InputError(f"cannot {task}: {_cause_of_death(status)}")
    result: T | Exception = pickle.loads(answer)
    if isinstance(result, Exception):
        raise result
    return result


def _serve(work: Callable[[], object], pipe: int, parent: int) -> NoReturn:
    status = 1
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() == parent:
            with open(pipe, "wb") as stream:
                pickle.dump(_outcome(work), stream)
            status = 0
    finally:
        os._exit(status)


def _outcome(work: Callable[[], object]) -> object:
    try:
        return work()
    except Exception as error:
        import traceback

        error.add_note(traceback.format_exc())  # a traceback does not pickle
        return error


def _cause_of_death(status: int) -> str:
    if status > 0:
        return f"the process that read it ended with status {status}"
    name = signal.strsignal(-status)
    if -status in (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE):
        return f"HDF5 crashed on it ({name}), so it is probably damaged"
    hint = "; the memory may have run out" if -status == signal.SIGKILL else ""
    return f"the process that read it was stopped ({name}){hint}"
