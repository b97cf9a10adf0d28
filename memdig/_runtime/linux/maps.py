"""A process's mappings, from `/proc/PID/maps` and `smaps`. This needs only the standard library.

Reading raises OSError where there is no such listing, or no permission to read it.
"""

import bisect
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

# For code that must not run bytecode between listing the mappings and acting on them.
ANONYMOUS = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) rw-p 0+ 00:00 ", re.MULTILINE)
WRITABLE_SHARED = re.compile(rb"^(\w+)-(\w+) .w.s", re.MULTILINE)

_SHARED_FILES = ("/dev/shm/", "/dev/zero", "/memfd:", "/SYSV", "[anon_shmem")

# A sealed copy of the process can open no file, so it sets this to give its own `maps`.
own_listing: Callable[[], bytes] | None = None


class Region(NamedTuple):
    """One mapping. `file` is its device and inode; `name` is a path, a tag or empty."""

    start: int
    stop: int
    permissions: str
    file: tuple[bytes, bytes] | None
    name: str

    @property
    def is_shared_memory(self) -> bool:
        return self.permissions[3] == "s" and (not self.name or self.name.startswith(_SHARED_FILES))

    @property
    def is_copy_on_write(self) -> bool:
        """Whether it maps a file whose pages are copied when written to."""
        return self.permissions[1::2] == "wp" and self.file is not None


class Details(dict[bytes, bytes]):
    """What `smaps` adds to a region."""

    def size(self, field: bytes) -> int:
        """In bytes, of a field such as b"Rss" or b"Private_Dirty". 0 if the kernel has none."""
        return int(self.get(field, b"0").split()[0]) * 1024

    @property
    def flags(self) -> list[bytes]:
        return self.get(b"VmFlags", b"").split()


def parse(line: bytes) -> Region:
    span, permissions, _, device, inode, *name = line.rstrip(b"\n").split(maxsplit=5)
    start, stop = (int(address, 16) for address in span.split(b"-"))
    file = None if inode == b"0" else (device, inode)
    path = b"".join(name)
    return Region(start, stop, permissions.decode(), file, os.fsdecode(path))


def lines(pid: int | str = "self") -> list[bytes]:
    """In the order of their addresses, for `parse` or `find`."""
    with _open(pid, "maps") as listing:
        return listing.readlines()


def find(listing: list[bytes], address: int) -> Region | None:
    """The region that holds an address. Only that line is parsed."""
    after = bisect.bisect(listing, address, key=lambda line: int(line.partition(b"-")[0], 16))
    return region if after and address < (region := parse(listing[after - 1])).stop else None


def detailed(
    pid: int | str = "self", text: bytes | None = None
) -> Iterator[tuple[Region, Details]]:
    """From `smaps`, or its text. The kernel visits every resident page, so this is slow."""
    with _open(pid, "smaps") if text is None else io.BytesIO(text) as listing:
        for header in listing:
            details = Details()
            for line in listing:
                field, _, details[field] = line.partition(b":")
                if field == b"VmFlags":  # always the last
                    break
            yield parse(header), details


def _open(pid: int | str, name: str) -> BinaryIO:
    if sys.platform != "linux":  # under Wine the listing opens, but it is another process's
        raise OSError("only Linux lists a process's mappings")
    if own_listing and (pid, name) == ("self", "maps"):
        return io.BytesIO(own_listing())
    return open(f"/proc/{pid}/{name}", "rb")
