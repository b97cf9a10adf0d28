"""The files in a folder, through its symbolic links."""

import os
import stat
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from ..request import Request
from . import limits


@dataclass(frozen=True)
class File:
    """`name` is from the top of the folder, with slashes. Links to one file share an `identity`."""

    name: str
    path: str
    size: int
    identity: object

    @property
    def is_hidden(self) -> bool:
        """Git and download tools keep copies and unfinished files under such names."""
        return self.name.startswith(".") or "/." in self.name


def files_in(folder: str, request: Request) -> Iterator[File]:
    """The nearest come first. A link that leads nowhere is a file of no size."""
    waiting, seen, count = deque([("", folder)]), {os.path.realpath(folder)}, 0
    while waiting:
        prefix, path = waiting.popleft()
        for name in sorted(os.listdir(path)):
            if (count := count + 1) > limits.FILES:
                raise limits.exceeded(limits.FILES, "files")
            inner = os.path.join(path, name)
            if request.excludes(prefix + name):
                continue
            if not os.path.exists(inner):
                yield File(prefix + name, inner, 0, inner)
            elif stat.S_ISREG((status := os.stat(inner)).st_mode):
                # Some network drives number every file 0.
                identity = status.st_dev, status.st_ino or os.path.realpath(inner)
                yield File(prefix + name, inner, status.st_size, identity)
            elif stat.S_ISDIR(status.st_mode) and (real := os.path.realpath(inner)) not in seen:
                seen.add(real)
                waiting.append((f"{prefix}{name}/", inner))
