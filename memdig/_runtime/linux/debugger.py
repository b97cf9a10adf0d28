"""Has gdb start a thread in a Python process, which runs some source and ends.

A thread of its own needs nothing of the program's threads, so an idle process answers too. gdb
waits for no lock of Python's, and has let go before the source runs.
"""

import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack

from . import processes
from .symbols import Library

# The words just before the source, from the nearest on. The machine code finds them there.
_TABLE = (
    *("is_released", "thread", "pthread_self", "pthread_detach", "usleep", "Py_IsInitialized"),
    *("PyGILState_Ensure", "PyRun_SimpleStringFlags", "PyGILState_Release", "munmap"),
    *("pthread_create", "length"),
)
FUNCTIONS = (*_TABLE[2:-1], "mmap", "Py_AddPendingCall")

# Two functions for x86-64. Each takes the source's address.
_THREAD = bytes.fromhex(
    "53 55 50 4889fb"  # push rbx; push rbp; push rax; mov rbx, rdi
    "ff53e8 4889c7 ff53e0"  # pthread_detach(pthread_self())
    "bd60ea0000"  # ebp = 60000
    "48837bf800 750e"  # while (!is_released) {
    "bfe8030000 ff53d8"  #     usleep(1000)
    "ffcd 75ed eb19"  #     if (!--ebp) goto end }
    "ff53d0 85c0 7412"  # if (!Py_IsInitialized()) goto end
    "ff53c8 89c5"  # ebp = PyGILState_Ensure()
    "4889df 31f6 ff53c0"  # PyRun_SimpleStringFlags(source, NULL)
    "89ef ff53b8"  # PyGILState_Release(ebp)
    "488d3db7ffffff 488b73a0 488b43b0"  # end: the start of this code, length, munmap
    "59 5d 5b ffe0"  # pop rcx; pop rbp; pop rbx; return munmap(start, length)
)
_LAUNCH = bytes.fromhex(
    "50 4889f9 488d159fffffff 31f6 488d79f0 ff51a8"  # pthread_create(&thread, NULL, above, source)
    "31c0 59 c3"  # return 0
)
_SOURCE_AT = 256

# Starting a thread calls malloc, which must not happen in a thread that was stopped inside it. So
# the main thread does it at once in two cases. One is that it was blocked in a system call, which
# then gives EINTR or a code for a restart, and not on one of the C library's own locks, which is a
# futex with any operation but FUTEX_WAIT_BITSET. The other is that it is outside the allocator's
# libraries, or gets out in a few steps with no system call. Otherwise it is busy, and is left to
# start the thread before its next bytecode.
_SCRIPT = """\
set language c
set sysroot /nonexistent
set auto-solib-add off
set unwindonsignal on
handle all nostop noprint pass
handle SIGINT nostop noprint pass
attach {pid}
# The addresses are void if it has replaced its program since they were found.
if *(long *) {PyGILState_Ensure} != {first_word}
  quit
end
echo memdig: attached\\n
# gdb before 14 cannot restore the registers of some processors. Fail before any call, if so.
set $mxcsr = $mxcsr ^ 1
set $mxcsr = $mxcsr ^ 1
if $orig_rax >= 0 && ($rax == -4 || $rax <= -512 && $rax >= -516)
  set $is_safe = $rax != -513 && ($orig_rax != 202 || ($rsi & 127) == 9)
else
  set scheduler-locking on
  set $steps = 0
  while ({is_inside}) && *(unsigned short *) $pc != 0x050f && $steps++ < 500
    stepi
  end
  set scheduler-locking off
  set $is_safe = !({is_inside})
end
set $code = ((long (*)(long, long, int, int, int, long)) {mmap})(0, {length}, 7, 34, -1, 0)
if $code < 0
  echo memdig: refused\\n
  quit
end
restore /dev/fd/{image} binary $code
set $source = $code + {source_at}
if $is_safe
  call ((int (*)(long)) ($code + {launch_at}))($source)
else
  call ((int (*)(long, long)) {Py_AddPendingCall})($code + {launch_at}, $source)
  echo memdig: queued\\n
end
set *(long *) ($source - 8) = 1
detach
echo memdig: done\\n
"""
_PATIENCE_SECONDS = 60


class DebuggerError(Exception):
    """Its text is a clause that says why, and what to do."""


class NotAttached(DebuggerError):
    """Nothing was done to the process, so it is safe to try again."""


def obstacle() -> str | None:
    if os.uname().machine != "x86_64" or sys.maxsize < 2**32:
        return "memdig gets in through a debugger only on x86-64; start it with `memdig run`"
    return None if shutil.which("gdb") else "that needs gdb, which is not on the PATH; install it"


def start_thread(
    pid: int, source: str, found: Mapping[str, int], allocators: list[Library]
) -> bool:
    """`found` has the addresses of `FUNCTIONS`. False if it is left to a busy main thread."""
    text = source.encode() + b"\0"
    words = {**found, "length": _SOURCE_AT + len(text)}
    table = struct.pack(f"{len(_TABLE)}Q", *(words.get(name, 0) for name in reversed(_TABLE)))
    (code,) = processes.read_memory(pid, [found["PyGILState_Ensure"]], 8) or [b""]
    spans = [(each.regions[0].start, each.regions[-1].stop) for each in allocators]
    with ExitStack() as files:
        # They have no names, so nobody else can open them.
        image, script, output = (
            files.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)
        )
        image.write((_THREAD + _LAUNCH).ljust(_SOURCE_AT - len(table), b"\0") + table + text)
        commands = _SCRIPT.format(
            pid=pid,
            first_word=int.from_bytes(code, sys.byteorder, signed=True),
            is_inside=" || ".join(
                f"(long) $pc >= {low} && (long) $pc < {high}" for low, high in spans
            ),
            image=image.fileno(),
            source_at=_SOURCE_AT,
            launch_at=len(_THREAD),
            **words,
        )
        script.write(commands.encode())
        # Killed in the middle of a call, gdb would leave the process to crash. So Ctrl-C must not
        # reach it, and it finishes even if memdig does not.
        gdb = subprocess.Popen(
            [
                "gdb",
                "-nx",
                "-batch",
                "-readnever",
                "-iex",
                "set auto-load off",
                "-x",
                f"/dev/fd/{script.fileno()}",
            ],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=(image.fileno(), script.fileno()),
            env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"},
            start_new_session=True,
        )
        try:
            gdb.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise DebuggerError(f"gdb (process {gdb.pid}) is still waiting for it") from None
        output.seek(0)
        said = output.read().decode(errors="replace")
    if "memdig: done" not in said:
        raise (DebuggerError if "memdig: attached" in said else NotAttached)(_why_not(said))
    return "memdig: queued" not in said


def _why_not(said: str) -> str:
    if "memdig: refused" in said:
        return "it may not map code, or has no memory left; start it with `memdig run`"
    if "extended state" in said:
        return "this gdb does not know the processor's registers; install gdb 14 or later"
    return f"gdb failed: {(said.strip().splitlines() or ['it said nothing'])[-1]}"
