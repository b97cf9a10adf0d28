"""Named datatypes, which have to exist before the datasets and attributes that share them."""

from typing import Any

from h5py import h5g, h5o, h5p, h5t

from .._sources.hdf5.walk import address


def copy_without_attributes(
    source: Any, name: bytes, dest: Any, new_name: bytes, link_options: Any = None
) -> None:
    """HDF5's own copy of an object, which decodes nothing that it need not."""
    options = h5p.create(h5p.OBJECT_COPY)
    options.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG)
    h5o.copy(source, name, dest, new_name, options, link_options)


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
            copy_without_attributes(type_id, b".", self._group, b"%d" % key)
            self._copies[key] = h5t.open(self._group, b"%d" % key)
        return self._copies[key]
