"""Reaching any object of a file in one step.

HDF5 follows a path from the root each time, which over a deeply nested file is quadratic.
"""

import functools
from typing import Any

from h5py import h5o, h5r

_OPEN_GROUPS = 16


class Places:
    """Takes whole paths, as HDF5 stores them, that lead through hard links. The root's is b""."""

    def __init__(self, file_id: Any) -> None:
        self.file_id = file_id
        self._references = {b"": h5r.create(file_id, b"/", h5r.OBJECT)}
        self._group = functools.lru_cache(_OPEN_GROUPS)(self._open_group)

    def of(self, name: bytes) -> tuple[Any, bytes]:
        """The open group that has, or is to have, this link, and the link's name in it."""
        parent, _, link = name.rpartition(b"/")
        return self._group(parent), link or b"."

    def open(self, name: bytes) -> Any:
        return h5o.open(*self.of(name))

    def _open_group(self, name: bytes) -> Any:
        unknown = []
        while name not in self._references:
            unknown.append(name)
            name = name.rpartition(b"/")[0]
        group = h5r.dereference(self._references[name], self.file_id)
        for name in reversed(unknown):
            self._references[name] = h5r.create(group, name.rpartition(b"/")[2], h5r.OBJECT)
            group = h5r.dereference(self._references[name], self.file_id)
        return group
