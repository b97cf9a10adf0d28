"""Handles over memory from malloc, made as a library that uses ctypes would make them."""

import ctypes
import os
import sys

LIBC = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
LIBC.malloc.restype = ctypes.c_void_p


def allocate(size):
    address = LIBC.malloc(ctypes.c_size_t(size))
    ctypes.memset(address, 0, size)
    return address


class Handle:
    """It calls `before`, but only in a copy of the process that made it, and then frees."""

    def __init__(self, size, before=None):
        self.pointer = ctypes.c_void_p(allocate(size))
        # A string, so that the walk does not follow it to what the test watches.
        self.name = f"action {id(self)}"
        ACTIONS[self.name] = os.getpid(), before

    def __del__(self):
        maker, before = ACTIONS[self.name]
        if before and os.getpid() != maker:
            before()
        LIBC.free(self.pointer)
        if os.getpid() == maker:  # or the copy would take the action for part of the handle
            del ACTIONS[self.name]


ACTIONS = {}
