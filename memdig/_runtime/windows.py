"""Windows' answers to what `memory` asks about an address."""

import ctypes
import functools
from ctypes import c_size_t, c_uint32, c_void_p
from typing import Any

_COMMITTED, _SECTION_VIEW, _LIBRARY = 0x1000, 0x40000, 0x1000000
_THIS_PROCESS = c_void_p(-1)


class _Region(ctypes.Structure):
    """MEMORY_BASIC_INFORMATION."""

    _fields_ = (
        ("start", c_void_p),
        ("allocation", c_void_p),
        ("first_protection", c_uint32),
        ("size", c_size_t),
        ("state", c_uint32),
        ("protection", c_uint32),
        ("type", c_uint32),
    )


def try_read(address: int, size: int) -> bytes | None:
    data = ctypes.create_string_buffer(size)
    read = _kernel().ReadProcessMemory
    return data.raw if read(_THIS_PROCESS, c_void_p(address), data, c_size_t(size), None) else None


def library_at(address: int) -> int | None:
    region = _region_at(address)
    return region.allocation if region.type == _LIBRARY else None


def kind_at(address: int) -> str:
    region = _region_at(address)
    if region.state != _COMMITTED:
        return "nothing"
    if region.type == _LIBRARY:
        return "mapped"
    if region.type != _SECTION_VIEW:
        return "heap"
    name = ctypes.create_unicode_buffer(1 << 15)
    has_file = _kernel().K32GetMappedFileNameW(_THIS_PROCESS, c_void_p(address), name, len(name))
    return "mapped" if has_file else "shared"


def _region_at(address: int) -> _Region:
    region = _Region()
    _kernel().VirtualQuery(c_void_p(address), ctypes.byref(region), c_size_t(ctypes.sizeof(region)))
    return region


@functools.cache
def _kernel() -> Any:
    """A handle of our own, since others change the signatures in `ctypes.windll`."""
    return ctypes.CDLL("kernel32")
