"""Named datatypes, which have to exist before the datasets and attributes that share them."""

from typing import Any

from h5py import h5g

from .._stores.hdf5.walk import address


class NamedTypes:
    """Copies each on first use into a nameless group, which vanishes when the file closes."""

    def __init__(self, dest: Any) -> None:
        self._dest = dest
        self._group: Any = None
        self._copies: dict[int, Any] = {}

    def counterpart(self, type_id: Any) -> Any:
        """The type to create something with: the copy of a named type, or any other as it is."""
        if not type_id.committed():
            return type_id
        key = address(type_id)
        if key not in self._copies:
            if self._group is None:
                self._group = h5g.create(self._dest, None)
            self._copies[key] = type_id.copy()
            self._copies[key].commit(self._group, b"%d" % key)
        return self._copies[key]
