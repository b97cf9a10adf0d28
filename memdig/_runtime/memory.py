"""Reading this process's own memory, and asking what kind of memory an address is in.

`word_at`, `words_at` and `object_at` crash on a bad address, so only this package may call them.
"""

import ctypes
import functools
import os
import struct
import sys
from collections.abc import Callable, Container
from contextlib import suppress
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import windows
from .cpython.interpreter import FREE_THREADED, at_once
from .linux import maps
from .probes import attempt

Words = NDArray[np.int64]

WORD = ctypes.sizeof(ctypes.c_void_p)
OBJECT_HEADER = object.__basicsize__

_LIST_ITEMS = OBJECT_HEADER + WORD
_MOST_RUNS = 1024  # IOV_MAX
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

# A sealed copy of the process can open no pipe, so it sets this.
direct_reader: Callable[[int, int], bytes | None] | None = None


def word_at(address: int) -> int:
    """The word at an aligned address, which must be inside an object that the caller holds."""
    return int(_WORDS[address // WORD - 1])


def object_at(address: int) -> Any:
    """The object that a field of a held object refers to. None for NULL."""
    field = ctypes.py_object.from_address(address)
    try:
        return at_once(map(attrgetter("value"), [field]))[0] if FREE_THREADED else field.value
    except ValueError:
        return None


def words_at(addresses: Words) -> Words:
    """`word_at` for many addresses."""
    places = (addresses >> _WORD_BITS) - 1
    # Never bound to a name: a debugger that printed this array would crash.
    return np.asarray(_ALL_WORDS)[places].astype(np.int64, copy=False)


def ints_at(addresses: Words) -> Words:
    """The unsigned 32-bit number that starts the word at each address."""
    words = words_at(addresses)
    return words >> 32 if sys.byteorder == "big" and WORD == 8 else words & 0xFFFFFFFF


def word_in(obj: object, offset: int) -> int:
    """A word of an object's own struct."""
    return word_at(id(obj) + _inside(type(obj), offset))


def words_in(cls: type, addresses: Words, offset: int) -> Words:
    """`word_in` for held instances of a class."""
    return words_at(addresses + _inside(cls, offset))


def _inside(cls: type, offset: int) -> int:
    if not 0 <= offset <= vars(type)["__basicsize__"].__get__(cls) - WORD:
        raise IndexError(f"the struct has no word at offset {offset}")
    return offset


def type_addresses(addresses: Words) -> Words:
    """`id(type(x))` for held objects."""
    return words_at(addresses + (OBJECT_HEADER - WORD))


def lengths(addresses: Words) -> Words:
    """`len(x)` for held strings, bytes, tuples or lists."""
    return words_at(addresses + OBJECT_HEADER)


def addresses_of(objects: list[Any]) -> Words:
    """`id` of each, read from the list's own array."""
    if not _HEADERS_KNOWN:
        return np.fromiter(map(id, objects), np.int64, len(objects))
    first = word_at(id(objects) + _LIST_ITEMS)
    return words_at(first + WORD * np.arange(len(objects), dtype=np.int64))


def reference_counts(objects: list[Any]) -> Words:
    """Without the list's own references."""
    if _HEADERS_KNOWN and not FREE_THREADED:
        return (words_at(addresses_of(objects)) & 0xFFFFFFFF) - 1  # flags follow, since 3.14
    counts = np.fromiter(map(sys.getrefcount, [*objects, []]), np.int64, len(objects) + 1)
    return counts[:-1] - (counts[-1] + 1)  # type: ignore[no-any-return]


def try_read(address: int, size: int) -> bytes | None:
    """Up to a few kB from any address, or None if it cannot be read.

    The kernel does the reading, through a pipe, so a bad address is an error and not a crash.
    """
    if not 0 < address <= sys.maxsize - size:
        return None
    if os.name == "nt":
        return windows.try_read(address, size)
    if direct_reader:
        return direct_reader(address, size)
    reader, writer = os.pipe()
    try:
        written = os.write(writer, (ctypes.c_char * size).from_address(address))
        return os.read(reader, size) if written == size else None
    except OSError:
        return None
    finally:
        _close(reader, writer)


def try_words(address: int, count: int) -> list[int] | None:
    data = try_read(address, count * WORD)
    return None if data is None else list(struct.unpack(f"{count}n", data))


def gather(starts: Words, length: int, destination: int) -> bool:
    """Copy `length` bytes from each start, end to end; False if one cannot be read."""
    if sys.platform == "win32":  # where ctypes turns a fault into an exception
        try:
            for at, start in enumerate(starts.tolist()):
                ctypes.memmove(destination + at * length, start, length)
        except OSError:
            return False
        return True
    runs = np.empty((len(starts), 2), np.int64)
    runs[:, 0], runs[:, 1] = starts, length
    reader, writer = os.pipe()
    try:
        os.set_blocking(writer, False)
        done, first_run = 0, runs.ctypes.data
        while done < len(starts) * length:
            at, part = divmod(done, length)
            runs[at] = starts[at] + part, length - part
            count = _call("writev", writer, first_run + 16 * at, min(len(runs) - at, _MOST_RUNS))
            if count <= 0 or _call("read", reader, destination + done, count) != count:
                return False
            done += count
    finally:
        _close(reader, writer)
    return True


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.closerange(descriptor, descriptor + 1)  # gevent would put off an `os.close`


def _call(name: str, descriptor: int, address: int, count: int) -> int:
    """A system call that keeps the GIL, which takes milliseconds to get back from a busy thread."""
    function = getattr(ctypes.pythonapi, name)
    return int(function(descriptor, ctypes.c_void_p(address), ctypes.c_size_t(count)))


def try_object(pointer: int, kinds: Container[int]) -> Any:
    """The object that a held one owns through this pointer, if `kinds` has its type's address."""
    [kind] = try_words(pointer + OBJECT_HEADER - WORD, 1) or [0]
    return ctypes.cast(pointer, ctypes.py_object).value if kind in kinds else None


def _probe_headers() -> bool:
    probes = [bytes(77), "probe " * len(__name__), [None] * 5] * 2
    addresses = np.array(list(map(id, probes)))
    return (
        try_words(word_at(id(probes) + _LIST_ITEMS), len(probes)) == addresses.tolist()
        and type_addresses(addresses).tolist() == list(map(id, map(type, probes)))
        and lengths(addresses).tolist() == list(map(len, probes))
        and (FREE_THREADED or bool((words_at(addresses[:2]) & 0xFFFFFFFF == 2).all()))
    )


_HEADERS_KNOWN = attempt("objects' headers", _probe_headers)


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

    _lines: list[bytes] | None = None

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

    @property
    def _listing(self) -> list[bytes]:
        if self._lines is None:
            self._lines = []
            with suppress(OSError):
                self._lines = maps.lines()
        return self._lines
