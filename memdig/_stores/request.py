"""What a caller asked a scan to do."""

import os
from dataclasses import dataclass, field

from .._model.paths import PathPattern


@dataclass(frozen=True, kw_only=True)
class Request:
    analyze: bool = False
    sample: bool = False
    attrs: bool = False
    exclude: tuple[PathPattern, ...] = ()

    def excludes(self, path: str) -> bool:
        return any(pattern.covers(path) for pattern in self.exclude)


@dataclass(frozen=True)
class Source:
    """A file to read. `counted` has the identities of the files that are already in the total."""

    path: str
    request: Request
    counted: set[object] = field(default_factory=set)

    def count(self, path: str) -> bool:
        """Take in another file that this one refers to. False if it is already in the total."""
        identity = file_identity(path, os.stat(path))
        is_new = identity not in self.counted
        self.counted.add(identity)
        return is_new


def file_identity(path: str, status: os.stat_result) -> object:
    """What all links to one file share. Some network drives number every file 0."""
    return status.st_dev, status.st_ino or os.path.realpath(path)
