"""What the kernel tells this process about its own pages, beyond their number."""

import ctypes
import mmap
import os
import sys
from contextlib import suppress
from typing import NamedTuple

from . import maps, processes, threads

_RESET_FILE = "/proc/self/clear_refs"
_SET_PTRACER = 0x59616D61
# Places in `stat`, after the command's name, and the flag of a process that has not called exec.
_FLAGS, _MINOR_FAULTS, _IS_FORKED = 6, 7, 0x40


class Sharing(NamedTuple):
    """Bytes of ordinary memory: still `shared` since a fork, `private`, and `faulted` in so far."""

    shared: int
    private: int
    faulted: int
    is_forked: bool


def reset_high_water_mark() -> bool:
    """This lowers `ru_maxrss` too. False where a sandbox forbids it."""
    if sys.platform == "linux":
        with suppress(OSError):
            with open(_RESET_FILE, "wb") as control:
                control.write(b"5")
            return True
    return False


def let_read(pid: int) -> None:
    """Where Yama lets only ancestors read a process, let this one too, or with 0 no other."""
    ctypes.PyDLL(None).prctl(_SET_PTRACER, ctypes.c_ulong(pid), None, None, None)


def lazily_freed_bytes() -> int:
    """Given back with MADV_FREE. They stay resident, so taking them again shows as no rise."""
    with suppress(OSError):
        return sum(details.size(b"LazyFree") for _, details in maps.detailed())
    return 0


def thread_names() -> set[str]:
    names = set()
    for thread in threads.threads_of(os.getpid()):
        with suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as name:
            names.add(name.read().strip().decode(errors="replace"))
    return names


def sharing() -> Sharing | None:
    """None unless this process was forked, as a worker is, or has children."""
    if not processes.is_listed():
        return None
    try:
        with open("/proc/self/stat", "rb") as file:
            status = file.read().rpartition(b")")[2].split()
        is_forked = bool(int(status[_FLAGS]) & _IS_FORKED)
        if not is_forked and not processes.descendants(os.getpid()):
            return None
        own = [details for region, details in maps.detailed() if region.file is None]
    except OSError:
        return None
    shared, private = (
        sum(each.size(kind + b"_Dirty") + each.size(kind + b"_Clean") for each in own)
        for kind in (b"Shared", b"Private")
    )
    return Sharing(shared, private, int(status[_MINOR_FAULTS]) * mmap.PAGESIZE, is_forked)


def copied_since(before: Sharing | None) -> int:
    """How much of what a forked process shared it has since copied.

    Shared memory also falls when it is freed, and becomes private when the others end. Only a copy
    does both and takes a page fault.
    """
    if before is None or not before.is_forked or (now := sharing()) is None:
        return 0
    changes = before.shared - now.shared, now.private - before.private, now.faulted - before.faulted
    return max(min(changes), 0)
