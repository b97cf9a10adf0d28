"""What differs between CPython's versions and builds. versions.h does the same for the C code."""

import ctypes
import operator
import sys
from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import TypeVar

from ..probes import attempt

T = TypeVar("T")

FREE_THREADED = "free-threading" in sys.version or "t" in getattr(sys, "abiflags", "")
# An instance's array of attribute values is in its own block, and not in a second one.
HAS_INLINE_VALUES = sys.version_info >= (3, 13)
# One word points to either that array, marked by the low bit, or the instance's dict.
HAS_TAGGED_VALUES = sys.version_info[:2] == (3, 12)
# The collector is shown one value by both the instance and its dict.
SHOWS_VALUES_TWICE = sys.version_info[:2] == (3, 13)
# Reading a frame's `f_locals` leaves no dict behind.
HAS_LOCALS_PROXY = sys.version_info >= (3, 13)
# A free-threaded build does not count all references to classes, modules and code, and adds a
# number above this to their counts.
DEFERRED_COUNT = 1 << 48


def _world_switches() -> list[partial[None]]:
    state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyInterpreterState_Get", ctypes.pythonapi))()
    switch = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
    names = "_PyEval_StopTheWorld", "_PyEval_StartTheWorld"
    return [partial(switch((name, ctypes.pythonapi)), state) for name in names]


_SWITCHES = attempt("the interpreter's threads", _world_switches) if FREE_THREADED else None


def at_once(items: Iterable[T]) -> list[T]:
    """Drain an iterator that runs no bytecode, with no other thread running meanwhile.

    It must call nothing of `gc`, nor `sys._current_frames`: those stop the threads too, and hang.
    """
    if not _SWITCHES:
        return list(items)
    found: list[T] = []
    stop, start = _SWITCHES
    steps = map(operator.call, (stop, partial(found.extend, items), start))
    try:
        deque(steps, 0)
    finally:
        deque(steps, 0)  # after an error, the last step is left
    return found
