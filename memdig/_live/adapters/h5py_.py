"""h5py objects refer to a file, and hold none of its data unless the file is in memory."""

from typing import Any

import h5py

from ..._introspect import instances
from .contents import Contents


def _in_file(obj: object) -> Contents:
    return Contents(children={".id": instances.attributes(obj).get("_id")}, sealed=True)


def _identifier(identifier: Any) -> Contents:
    names_a_file = isinstance(identifier, h5py.h5g.GroupID | h5py.h5d.DatasetID)
    if names_a_file and identifier.valid:
        driver = h5py.h5i.get_file_id(identifier).get_access_plist().get_driver()
        if driver == h5py.h5fd.CORE:
            return Contents(unmeasured="Its file is kept in memory by HDF5.", sealed=True)
        if driver == h5py.h5fd.fileobj_driver:
            return Contents(estimate="The file object that it reads is not counted.", sealed=True)
    return Contents(sealed=True)


SMALL = ("h5py.h5r.",)

ADAPTERS = {
    "h5py.AttributeManager": _in_file,
    "h5py.HLObject": _in_file,
    "h5py._objects.ObjectID": _identifier,
}
