"""h5py objects refer to a file, and hold none of its data unless the file is in memory."""

from typing import Any

import h5py

from ..._model.units import format_size
from ..._runtime.cpython import instances
from .contents import Contents
from .formula import Measurable


def _in_file(obj: object) -> Contents:
    return Contents(children={".id": instances.attributes(obj).get("_id")}, sealed=True)


def _identifier(identifier: Any) -> Contents:
    """It is only a number, behind which HDF5 keeps its caches."""
    names_a_file = isinstance(identifier, h5py.h5g.GroupID | h5py.h5d.DatasetID)
    if not (names_a_file and identifier.valid):
        return Contents(sealed=True)
    driver = h5py.h5i.get_file_id(identifier).get_access_plist().get_driver()
    if driver == h5py.h5fd.CORE:
        return Contents(unmeasured="Its file is kept in memory by HDF5.", sealed=True)
    if driver == h5py.h5fd.fileobj_driver:
        return Contents(estimate="The file object that it reads is not counted.", sealed=True)
    return Contents(estimate=Measurable(_caches(identifier)), sealed=True)


def _caches(identifier: Any) -> str:
    is_dataset = isinstance(identifier, h5py.h5d.DatasetID)
    if not is_dataset or identifier.get_create_plist().get_layout() != h5py.h5d.CHUNKED:
        return "What HDF5 keeps for an open file is not counted: half a megabyte or more."
    limit = format_size(identifier.get_access_plist().get_chunk_cache()[1])
    return f"HDF5's cache of its chunks is not counted: up to {limit}."


SMALL = ("h5py.h5r.",)

ADAPTERS = {
    "h5py.AttributeManager": _in_file,
    "h5py.HLObject": _in_file,
    "h5py._objects.ObjectID": _identifier,
}
