"""An HDF5 object's attributes as plain values."""

from collections.abc import Mapping
from typing import Any

import h5py
from h5py import h5a, h5r

from ..._records import FrozenDict
from ..plain import decode, plain
from .files import HDF5_ERRORS, reason
from .walk import address


def attribute_names(object_id: Any) -> list[bytes]:
    """In the order they were made, if the file kept it, and otherwise by name."""
    ranked: list[tuple[int, bytes]] = []

    def record(name: bytes, info: Any) -> None:
        ranked.append((info.corder if info.corder_valid else 0, name))

    h5a.iterate(object_id, record, info=True)
    return [name for _, name in sorted(ranked)]


def read_attributes(file: h5py.File, name: bytes, paths: Mapping[int, str]) -> Mapping[str, Any]:
    """`paths` names objects by address, for attributes that refer to them."""

    def describe(value: Any) -> str:
        if not isinstance(value, h5py.Reference):
            return str(value)
        try:
            target = paths.get(address(h5r.dereference(value, file.id))) if value else "nothing"
        except HDF5_ERRORS:
            target = "a lost object"
        return f"<reference to {target or 'an unlisted object'}>"

    def read(key: bytes) -> Any:
        try:
            value = stored[key]
        except HDF5_ERRORS as error:
            return f"<unreadable: {reason(error)}>"
        return None if isinstance(value, h5py.Empty) else plain(value, describe)

    owner = file[name or b"/"]
    stored = owner.attrs
    return FrozenDict((decode(key), read(key)) for key in attribute_names(owner.id))
