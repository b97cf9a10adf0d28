"""Reading this process's own memory, and asking what kind of memory an address is in."""

import ctypes
import functools
import os
import struct
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import windows
from .linux import maps

WORD = ctypes.sizeof(ctypes.c_void_p)
OBJECT_HEADER = object.__basicsize__

_WORD_BITS = WORD.bit_length() - 1
_WORDS = ctypes.cast(WORD, ctypes.POINTER(ctypes.c_ssize_t))
_ALL_WORDS = SimpleNamespace(
    __array_interface__={
        "version": 3,
        "data": (WORD, True),
        "shape": (sys.maxsize // WORD,),
        "typestr": np.dtype(np.intp).str,
    }
)


def word_at(address: int) -> int:
    """The word at an aligned address, which must be inside an object that the caller holds."""
    return int(_WORDS[address // WORD - 1])


def object_at(address: int) -> Any:
    """The object that a field of a held object refers to. It raises ValueError for NULL."""
    return ctypes.py_object.from_address(address).value


def words_at(addresses: NDArray[np.int64]) -> NDArray[np.int64]:
    """`word_at` for many addresses."""
    places = (addresses >> _WORD_BITS) - 1
    # Never bound to a name: a debugger that printed this array would crash.
    return np.asarray(_ALL_WORDS)[places].astype(np.int64, copy=False)


def bytes_at(addresses: NDArray[np.int64]) -> NDArray[np.uint8]:
    """The first byte of the word at each address."""
    return words_at(addresses).astype(np.intp, copy=False).view(np.uint8)[::WORD]


def type_addresses(addresses: NDArray[np.int64]) -> NDArray[np.int64]:
    """`id(type(x))` for held objects."""
    return words_at(addresses + (OBJECT_HEADER - WORD))


def try_read(address: int, size: int) -> bytes | None:
    """Up to a few kB from any address, or None if it cannot be read.

    The kernel does the reading, through a pipe, so a bad address is an error and not a crash.
    """
    if not 0 < address <= sys.maxsize - size:
        return None
    if os.name == "nt":
        return windows.try_read(address, size)
    reader, writer = os.pipe()
    try:
        written = os.write(writer, (ctypes.c_char * size).from_address(address))
        return os.read(reader, size) if written == size else None
    except OSError:
        return None
    finally:
        os.close(reader)
        os.close(writer)


def try_words(address: int, count: int) -> list[int] | None:
    data = try_read(address, count * WORD)
    return None if data is None else list(struct.unpack(f"{count}n", data))


def library_at(address: int) -> int | None:
    """Where the loaded library whose code or static data is at this address begins."""
    if os.name == "nt":
        return windows.library_at(address)
    found = (ctypes.c_void_p * 4)()
    is_found = _dladdr()(ctypes.c_void_p(address), found)
    return found[1] if is_found else None


@functools.cache
def _dladdr() -> Any:
    return ctypes.pythonapi["dladdr"]


class AddressSpace:
    """The process's mappings, where the system lists them. They are read on first use."""

    def kind_at(self, address: int) -> str | None:
        """ "heap", "shared", "mapped" or "nothing"; None where the system does not say."""
        if os.name == "nt":
            return windows.kind_at(address)
        if not self._listing:
            return "nothing" if try_read(address, 1) is None else None
        if (region := maps.find(self._listing, address)) is None:
            return "nothing"
        return "shared" if region.is_shared_memory else "mapped" if region.file else "heap"

    def is_copy_on_write(self, address: int) -> bool:
        region = maps.find(self._listing, address)
        return region is not None and region.is_copy_on_write

    @functools.cached_property
    def _listing(self) -> list[bytes]:
        try:
            return maps.lines()
        except OSError:
            return []
