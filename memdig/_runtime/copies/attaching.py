"""Gets a process that knows nothing of memdig to start a reporting copy."""

import inspect
import os
import sys
import threading
import time
from contextlib import ExitStack, suppress
from typing import Self

from ..linux import debugger, processes, symbols
from . import reporting
from .rendezvous import Delivery, NoAnswer

_OLDEST, _NEWEST = (3, 11), (3, 15)
_YAMA = "/proc/sys/kernel/yama/ptrace_scope"
_TURN_SECONDS, _MOST_TRIES = 5.0, 5

# Nothing may be left in `__main__`, or printed. The name keeps its frames out of the snapshot.
_ARGUMENTS = "({source!a}, {{'__name__': 'memdig.attached'}})"
_SOURCE = """\
try:
    exec({reporting!a})
    start({request!a})
except BaseException:
    pass
globals().clear()
"""


class Attachment:
    """Raises `NoAnswer` if the process is none that memdig can get into."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._request = ""
        self._scripts, self._one_at_a_time = ExitStack(), threading.Lock()
        if not processes.is_listed():
            raise NoAnswer("that needs Linux")
        if processes.read_memory(pid, [], 0) is None:
            raise NoAnswer(_about_permission(pid))
        self._find_functions()

    def _find_functions(self) -> None:
        try:
            loaded = symbols.libraries(self.pid)
        except OSError as error:
            raise NoAnswer(_about_permission(self.pid)) from error
        if (python := _python_among(loaded)) is None:
            child = _python_below(self.pid)
            hint = f"try pid:{child}, which it started" if child else "name one that is"
            raise NoAnswer(f"it is not a CPython process; {hint}")
        if not _OLDEST <= self._version(python) <= _NEWEST:
            raise NoAnswer("its Python is not one of 3.11 to 3.15; run it with one that is")
        # The C library comes before those that stand in for its functions.
        system = [
            each
            for each in loaded
            if each.address_of("usleep") or each.address_of("pthread_detach")
        ]
        system.sort(key=lambda each: not each.address_of("__libc_start_main"))
        self._functions = {
            name: _address_of(name, [python, *system]) for name in debugger.FUNCTIONS
        }
        self._allocators = [
            each
            for each in loaded
            if each in system or each.address_of("malloc") or each.address_of("__tls_get_addr")
        ]

    def _version(self, python: symbols.Library) -> tuple[int, int]:
        address = python.address_of("Py_Version")  # since 3.11
        (word,) = processes.read_memory(self.pid, [address or 0], 4) or [b""]
        number = int.from_bytes(word, sys.byteorder)
        return number >> 24, number >> 16 & 0xFF

    def ask(self, request: str) -> Delivery | None:
        """A request that was only queued and comes again goes through the debugger."""
        source = _SOURCE.format(reporting=inspect.getsource(reporting), request=request)
        arguments, obstacle = _ARGUMENTS.format(source=source), debugger.obstacle()
        with self._one_at_a_time:
            is_repeated, self._request = request == self._request, request
            self._wait_for_turn()
            is_busy = processes.state(self.pid) == "R"
            if is_repeated and is_busy and obstacle:
                return Delivery.QUEUED
            self._scripts.close()
            if not is_repeated and (is_busy or obstacle) and self._queue(arguments):
                return Delivery.QUEUED
            if obstacle:
                raise NoAnswer(obstacle)
            return None if self._debug(arguments) else Delivery.QUEUED

    def _debug(self, arguments: str) -> bool:
        source = f"__import__('builtins').exec{arguments}"
        for _ in range(_MOST_TRIES):
            self._wait_for_turn()
            self._find_functions()  # it may have replaced its program since
            try:
                return debugger.start_thread(self.pid, source, self._functions, self._allocators)
            except debugger.NotAttached as error:  # as when another debugger came first
                is_refused = "not permitted" in str(error)
                failure = _about_permission(self.pid) if is_refused else str(error)
            except debugger.DebuggerError as error:
                failure = str(error)
                break
        raise NoAnswer(failure if processes.is_running(self.pid) else "it has ended")

    def _wait_for_turn(self) -> None:
        """Another memdig may be in it for a moment."""
        deadline = time.monotonic() + _TURN_SECONDS
        while (tracer := processes.status_field(self.pid, "TracerPid")) not in ([], ["0"]):
            if time.monotonic() > deadline:
                raise NoAnswer(f"process {tracer[0]} is debugging it; detach that first")
            time.sleep(0.05)
        if not processes.is_running(self.pid):
            raise NoAnswer("it has ended")
        if processes.state(self.pid) == "T":
            raise NoAnswer(f"it is stopped; `kill -CONT {self.pid}` resumes it")

    def _queue(self, arguments: str) -> bool:
        """With `sys.remote_exec`, which needs the same version of Python, from 3.14, in both."""
        if (remote_exec := getattr(sys, "remote_exec", None)) is None:
            return False
        folder = self._scripts.enter_context(processes.PrivateFolder(self.pid))
        # In the main thread, the script would swallow what a signal's handler raised meanwhile.
        with open(folder.ours("script.py"), "x") as script:
            script.write(f"__import__('_thread').start_new_thread(exec, {arguments})")
        folder.hand_over("script.py")
        try:
            remote_exec(self.pid, folder.theirs("script.py"))
        except Exception:
            return False

        def withdraw() -> None:
            """A process that came to a script which is gone would print an error."""
            with suppress(Exception):
                remote_exec(self.pid, os.devnull)

        self._scripts.callback(withdraw)
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._one_at_a_time:
            self._scripts.close()


def _address_of(function: str, libraries: list[symbols.Library]) -> int:
    for library in libraries:
        if address := library.address_of(function):
            return address
    raise NoAnswer(f"it has no function {function}, as when it is linked statically")


def _python_among(loaded: list[symbols.Library]) -> symbols.Library | None:
    return next((each for each in loaded if each.address_of("Py_IsInitialized")), None)


def _python_below(pid: int) -> int | None:
    """People often have the id of a shell or a launcher."""
    for child in processes.descendants(pid):
        with suppress(OSError):
            if _python_among(symbols.libraries(child)):
                return child
    return None


def _about_permission(pid: int) -> str:
    scope = "0"
    with suppress(OSError), open(_YAMA) as setting:
        scope = setting.read().strip()
    if processes.status_field(pid, "Uid")[:1] == [str(os.geteuid())] and scope != "0":
        cause = f"kernel.yama.ptrace_scope is {scope}"
    else:
        cause = "memdig has no permission to debug it"
    return f"{cause}; use sudo, or in a container add the SYS_PTRACE capability"
