"""An HDF5 object's attributes as plain values."""

from collections.abc import Mapping
from typing import Any

import h5py
from h5py import h5, h5a, h5r

from ..._model.records import FrozenDict
from ..plain import decode, plain
from .files import HDF5_ERRORS, reason
from .heaps import GlobalHeaps
from .places import Places
from .walk import address


def attribute_names(object_id: Any) -> list[bytes]:
    """In the order they were made, if the file kept it, and otherwise by name."""
    if not h5a.get_num_attrs(object_id):
        return []
    tracked = object_id.get_create_plist().get_attr_creation_order()
    names: list[bytes] = []
    h5a.iterate(
        object_id, names.append, index_type=h5.INDEX_CRT_ORDER if tracked else h5.INDEX_NAME
    )
    return names


def read_attributes(
    places: Places, name: bytes, paths: Mapping[int, str], heaps: GlobalHeaps
) -> Mapping[str, Any]:
    """`paths` names objects by address, for attributes that refer to them."""

    def describe(value: Any) -> str:
        if not isinstance(value, h5py.Reference):
            return str(value)
        try:
            found = h5r.dereference(value, places.file_id) if value else None
            target = "nothing" if found is None else paths.get(address(found))
        except HDF5_ERRORS:
            target = "a lost object"
        return f"<reference to {target or 'an unlisted object'}>"

    def read(key: bytes) -> Any:
        try:
            heaps.require_sound(h5a.open(owner.id, key).get_type())
            value = stored[key]
        except HDF5_ERRORS as error:
            return f"<unreadable: {reason(error)}>"
        return None if isinstance(value, h5py.Empty) else plain(value, describe)

    group, link = places.of(name)
    owner = h5py.Group(group)[link]
    stored = owner.attrs
    return FrozenDict((decode(key), read(key)) for key in attribute_names(owner.id))
