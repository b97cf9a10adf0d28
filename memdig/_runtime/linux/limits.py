"""How much memory a process may still take before the kernel kills something."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

PROC = "/proc"

# By the kind of mount: the files of the limit and of the usage, and the prefix of the statistics.
_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}
_NO_LIMIT = 1 << 62  # version 1 writes a number above this


class Cgroup(NamedTuple):
    """A control group with a memory limit, as of a container. `kind` is a key of `_FILES`."""

    folder: str
    kind: str
    limit_bytes: int

    def used_bytes(self) -> int:
        """Of all its processes, without the cached files that the kernel drops before it kills."""
        _, usage, prefix = _FILES[self.kind]
        figures = dict(map(str.split, _read(self.folder, "memory.stat").splitlines()))
        cached = sum(int(figures.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
        return max(int(_read(self.folder, usage)) - cached, 0)


def cgroups(pid: int | str = "self") -> list[Cgroup]:
    """Those that limit a process, the lowest limit first. There are none on other systems."""
    found = []
    with suppress(OSError):
        for kind, top, folder in _memberships(pid):
            while True:
                with suppress(OSError, ValueError):  # version 2 writes "max"
                    if (limit := int(_read(folder, _FILES[kind][0]))) < _NO_LIMIT:
                        found.append(Cgroup(folder, kind, limit))
                if len(folder) <= len(top):
                    break
                folder = os.path.dirname(folder)
    return sorted(found, key=lambda group: group.limit_bytes)


def room_bytes(groups: list[Cgroup]) -> int | None:
    """The least that the machine or any of these groups has left, or None if none of them tells."""
    rooms = []
    with suppress(OSError):
        rooms += [
            int(n) * 1024 for n in re.findall(r"MemAvailable: *(\d+)", _read(PROC, "meminfo"))
        ]
    for group in groups:
        with suppress(OSError, ValueError):
            rooms.append(max(group.limit_bytes - group.used_bytes(), 0))
    return min(rooms, default=None)


def _memberships(pid: int | str) -> list[tuple[str, str, str]]:
    """For each mount that accounts for memory: its kind, its top, and the process's folder."""
    paths = {}
    for line in _read(PROC, str(pid), "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    found = []
    for line in _read(PROC, "self", "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind in paths and (kind == "cgroup2" or "memory" in options.split(",")):
            root, top = map(_unescaped, mount.split(" ")[3:5])
            # A container's mount starts at its own group, which it may know by the host's name.
            below = os.path.relpath(paths[kind], root)
            folder = top if below.startswith("..") else os.path.normpath(os.path.join(top, below))
            found.append((kind, top, folder))
    return found


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _read(*parts: str) -> str:
    with open(os.path.join(*parts), "rb") as file:
        return os.fsdecode(file.read())
