"""The addresses of what another process's program and libraries export, read from its memory.

The files would not do: they may be in a container, or have been replaced since they were loaded.
"""

import functools
import struct

from . import maps, processes

_ELF_64 = b"\x7fELF\x02"
_LOADED, _DYNAMIC = 1, 2
_STRINGS, _SYMBOLS, _GNU_HASH = 5, 6, 0x6FFFFEF5
_SEGMENT, _SYMBOL = "IIQQQQQQ", "IBBHQQ"
_MOST_ENTRIES = 4096


class Library:
    """A program or library in a process. It exports nothing if it cannot be made sense of."""

    def __init__(self, pid: int, regions: list[maps.Region]) -> None:
        self._pid, self.regions = pid, regions
        self._tables: dict[int, int] = {}
        try:
            self._find_tables(regions[0].start)
        except (struct.error, LookupError):
            self._tables = {}

    def _unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(f"={layout}", self._read(address, struct.calcsize(f"={layout}")))

    def _read(self, address: int, size: int) -> bytes:
        return (processes.read_memory(self._pid, [address], size) or [b""])[0]

    def _find_tables(self, start: int) -> None:
        if self._read(start, len(_ELF_64)) != _ELF_64:
            return
        first, size, count = self._unpack("32xQ14xHH", start)
        segments = [self._unpack(_SEGMENT, start + first + at * size) for at in range(count)]
        addresses = {kind: address for kind, _, _, address, *_ in reversed(segments)}
        self._bias = start - addresses[_LOADED]
        for at in range(_MOST_ENTRIES):
            tag, value = self._unpack("qQ", self._bias + addresses[_DYNAMIC] + 16 * at)
            if not tag:
                break
            # Some loaders make these absolute, and others do not.
            self._tables[tag] = value + self._bias * (value < start)

    def address_of(self, name: str) -> int | None:
        try:
            return self._look_up(name.encode())
        except (struct.error, LookupError, ZeroDivisionError):
            return None

    def _look_up(self, name: bytes) -> int | None:
        """As the dynamic loader does, in the GNU hash table."""
        table = self._tables[_GNU_HASH]
        bucket_count, first_hashed, filter_words, _ = self._unpack("4I", table)
        buckets = table + 16 + 8 * filter_words
        code = functools.reduce(lambda code, byte: (code * 33 + byte) % 2**32, name, 5381)
        (first,) = self._unpack("I", buckets + 4 * (code % bucket_count))
        for index in range(first, first + _MOST_ENTRIES) if first else ():
            text, _, _, section, value, _ = self._unpack(
                _SYMBOL, self._tables[_SYMBOLS] + 24 * index
            )
            if section and self._read(self._tables[_STRINGS] + text, len(name) + 1) == name + b"\0":
                return self._bias + value
            (link,) = self._unpack("I", buckets + 4 * (bucket_count + index - first_hashed))
            if link & 1:  # the last of its bucket
                break
        return None


def libraries(pid: int) -> list[Library]:
    """Raises OSError without the right to read the process's mappings."""
    by_file: dict[object, list[maps.Region]] = {}
    for region in map(maps.parse, maps.lines(pid)):
        if region.file and region.permissions[3] == "p":
            by_file.setdefault(region.file, []).append(region)
    return [
        Library(pid, regions)
        for regions in by_file.values()
        if any("x" in region.permissions for region in regions)
    ]
