"""Starting a program so that signals, the terminal and the exit status pass through memdig."""

import ctypes
import os
import shutil
import signal
import struct
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from .._runtime.linux import processes, threads

_PASSED_ON = ("HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "WINCH", "PWR", "XCPU")
# `timeout` signals its child first, and then the whole group.
_GROUP_SECONDS = 0.02
# Windows' JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with only its flags set.
_EXTENDED_LIMITS, _JOB_LIMITS = 9, "16xI124x" if sys.maxsize > 2**32 else "16xI92x"
_KILL_ON_CLOSE, _MAY_LEAVE_JOB, _MAY_ASSIGN = 0x2000, 0x800, 0x101


def python_command(words: Sequence[str]) -> list[str]:
    """This interpreter, with the options of `python -u -X dev -m memdig`."""
    *options, last = sys.orig_argv[1 : -len(sys.argv)] or [""]
    if not (last.startswith("-") and last.endswith("m")):  # a launcher's options are not the user's
        return [sys.executable, *words]
    return [sys.executable, *options, *[last[:-1]] * (last != "-m"), *words]


class Program:
    """It shares memdig's process group, so that the terminal and the shell treat both alike.

    Once it has ended, `status` is its exit status, or minus the signal that killed it.
    `highest_bytes` is then the system's peak for it or any child that it waited for, if known.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], folder: str) -> None:
        self.status: int | None = None
        self.highest_bytes: int | None = None
        self._received: deque[int] = deque()
        self._handlers: dict[int, object] = {}
        if sys.platform == "win32":  # the console gives Ctrl-C to both
            self._process = subprocess.Popen(command, env=environment, close_fds=False)
            self._spare_children = _end_with_us(self._process.pid)
            self._catch([signal.SIGINT, signal.SIGBREAK], lambda *_: None)
        else:
            names = (f"SIG{name}" for name in _PASSED_ON)
            numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
            try:
                # Or the system would discard the status. The program still inherits the setting.
                on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)

                def prepare() -> None:
                    signal.signal(signal.SIGCHLD, on_child or signal.SIG_DFL)
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                    if sys.platform == "linux":
                        threads.die_with_parent()

                self._process = subprocess.Popen(
                    command, env=environment, close_fds=False, preexec_fn=prepare
                )
                self._bystander = _Bystander(self._process.pid, folder)
                self._catch(numbers, lambda number, _: self._received.append(number))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.pid = self._process.pid

    def _catch(self, numbers: Sequence[int], handler: Callable[[int, object], object]) -> None:
        self._handlers = {number: signal.signal(number, handler) for number in numbers}

    def signals_to_pass_on(self) -> list[int]:
        """Those that were sent to memdig alone. The program has had those of the group."""
        numbers = [self._received.popleft() for _ in range(len(self._received))]
        return [number for number in numbers if not self._bystander.got(number)]

    def was_signalled(self) -> bool:
        return bool(self._received)

    def send(self, number: int) -> None:
        if self.status is None:
            with suppress(OSError):
                os.kill(self.pid, number)

    def has_ended(self) -> bool:
        if self.status is not None:
            return True
        if sys.platform == "win32":
            self.status = self._process.poll()
        elif sys.platform != "linux" or processes.has_exited(self.pid):
            pid, status, usage = os.wait4(self.pid, os.WNOHANG)
            if pid:
                self.status = self._process.returncode = os.waitstatus_to_exitcode(status)
                self.highest_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
                self._bystander.got(0)
        return self.status is not None

    def close(self) -> None:
        if sys.platform == "win32":
            self._spare_children()
        else:
            self._bystander.close()
        for number, handler in self._handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)  # type: ignore[arg-type]


def die_by(number: int) -> int:
    """End as the program did. A container's first process cannot, and gets the shell's status."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the program's
        with suppress(OSError):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
    return 128 + number


if sys.platform == "win32":

    def _end_with_us(pid: int) -> Callable[[], object]:
        """Have Windows end a process and its children when we end, until the result is called."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))

        def set_flags(flags: int) -> object:
            limits = struct.pack(_JOB_LIMITS, flags | _MAY_LEAVE_JOB)
            return kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))

        set_flags(_KILL_ON_CLOSE)
        process = ctypes.c_void_p(kernel.OpenProcess(_MAY_ASSIGN, False, pid))
        kernel.AssignProcessToJobObject(job, process)
        return lambda: set_flags(0)

else:

    class _Bystander:
        """An idle process in the group, which tells the group's signals from those to memdig alone.

        If memdig is killed, it also ends the program and removes the run's folder.
        """

        def __init__(self, program: int, folder: str) -> None:
            questions, self._questions = os.pipe()
            self._answers, answers = os.pipe()
            self.pid = os.fork()
            if not self.pid:
                try:
                    low, high = sorted((questions, answers))
                    for start, stop in ((0, low), (low + 1, high), (high + 1, 1024)):
                        os.closerange(start, stop)
                    self._stand_by(questions, answers, program, folder)
                finally:
                    os._exit(0)
            os.close(questions)
            os.close(answers)

        @staticmethod
        def _stand_by(questions: int, answers: int, program: int, folder: str) -> NoReturn:
            while asked := os.read(questions, 1):
                if not (number := asked[0]):
                    program = 0
                elif number not in signal.sigpending():
                    time.sleep(_GROUP_SECONDS)
                if has_come := number in signal.sigpending():
                    signal.sigwait([number])
                with suppress(OSError):
                    os.write(answers, bytes([has_come]))
            with suppress(OSError):
                if program:
                    os.kill(program, signal.SIGKILL)
            shutil.rmtree(folder, ignore_errors=True)
            os._exit(0)

        def got(self, number: int) -> bool:
            """Whether it got this signal too. 0 tells it that the program has ended."""
            with suppress(OSError):
                os.write(self._questions, bytes([number]))
                return os.read(self._answers, 1) == b"\1"
            return False

        def close(self) -> None:
            os.close(self._questions)
            os.close(self._answers)
            with suppress(OSError):
                os.waitpid(self.pid, 0)
