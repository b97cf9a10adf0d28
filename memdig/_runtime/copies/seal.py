"""The seccomp filter that keeps a copy of this process from touching anything but its own memory.

A call that is not listed fails with EPERM, and closing or unlocking only seems to succeed, so that
a destructor goes on to free its memory. A wait could never end, as the copy has one thread, so it
is fatal.
"""

import ctypes
import errno
import mmap
import os
import struct
import sys

from ..memory import WORD

# The copy reads its own mappings, size and pages through these descriptors, and no others.
MAPS_FILE, SIZE_FILE, PAGES_FILE = 0, 1, 2

_MACHINES = ("x86_64", "aarch64")
# A number for each of those machines, from the kernel's headers.
_NUMBERS = {
    "architecture": (0xC000003E, 0xC00000B7),
    "brk": (12, 214),
    "clock_gettime": (228, 113),
    "clock_nanosleep": (230, 115),
    "clone": (56, 220),
    "close": (3, 57),
    "exit_group": (231, 94),
    "flock": (73, 32),
    "futex": (202, 98),
    "getpid": (39, 172),
    "getrandom": (318, 278),
    "gettid": (186, 178),
    "madvise": (28, 233),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "mremap": (25, 216),
    "munmap": (11, 215),
    "nanosleep": (35, 101),
    "prctl": (157, 167),
    "pread64": (17, 67),
    "read": (0, 63),
    "sched_yield": (24, 124),
}
_HARMLESS = (
    *("brk", "munmap", "mremap", "exit_group"),
    *("clock_gettime", "getpid", "gettid", "getrandom", "sched_yield"),
)
_FOR_SEALING = ("mprotect", "prctl")

_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_CALL, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _KILL, _PRETEND = 0x7FFF0000, 0x80000000, 0x00050000
_REFUSE = _PRETEND | errno.EPERM
_FUTEX_COMMAND, _FUTEX_WAKES = 0x7F, (1, 10)
_DISCARDS = (4, 8)  # MADV_DONTNEED and MADV_FREE, which leave a shared mapping's data alone

_Instruction = tuple[int, int, int, int]


class Filter(ctypes.Structure):
    """The kernel's sock_fprog."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def is_supported() -> bool:
    return sys.platform == "linux" and WORD == 8 and os.uname().machine in _MACHINES


def number(name: str) -> int:
    return _NUMBERS[name][_MACHINES.index(os.uname().machine)]


def make_filter(*, is_final: bool) -> Filter:
    """The first filter still lets the copy protect its mappings, and add the final one."""
    own_files = (MAPS_FILE, SIZE_FILE, PAGES_FILE)
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, number("architecture")),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _CALL),
        *_by_argument("mmap", 3, (mmap.MAP_ANONYMOUS,), mask=mmap.MAP_ANONYMOUS),
        *_by_argument("madvise", 2, _DISCARDS),
        *_by_argument("read", 0, own_files),
        *_by_argument("pread64", 0, own_files),
        *_by_argument("futex", 1, _FUTEX_WAKES, mask=_FUTEX_COMMAND, then=_PRETEND, other=_KILL),
        *_always(("close", "flock"), _PRETEND),
        *_always(("nanosleep", "clock_nanosleep"), _KILL),
        *_always(_HARMLESS if is_final else _HARMLESS + _FOR_SEALING, _ALLOW),
        (_RETURN, 0, 0, _REFUSE),
    ]
    return Filter(len(program), b"".join(struct.pack("HBBI", *step) for step in program))


def _always(calls: tuple[str, ...], verdict: int) -> list[_Instruction]:
    return _on_values(tuple(map(number, calls)), verdict)


def _by_argument(
    call: str,
    place: int,
    values: tuple[int, ...],
    *,
    mask: int = 0xFFFFFFFF,
    then: int = _ALLOW,
    other: int = _REFUSE,
) -> list[_Instruction]:
    test = [
        (_LOAD, 0, 0, _ARGUMENTS + place * WORD),
        (_AND, 0, 0, mask),
        *_on_values(values, then),
        (_RETURN, 0, 0, other),
    ]
    return [(_IF_EQUAL, 0, len(test), number(call)), *test]


def _on_values(values: tuple[int, ...], verdict: int) -> list[_Instruction]:
    return [
        step for value in values for step in ((_IF_EQUAL, 0, 1, value), (_RETURN, 0, 0, verdict))
    ]
