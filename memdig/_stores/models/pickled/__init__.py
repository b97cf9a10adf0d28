"""Reads a pickle without running it, with a file for each library's way of pickling."""

from collections.abc import Mapping
from typing import Any

from ...._base.errors import InputError
from ..parts import Extent, Part
from ..streams import Stream
from . import numpy_, pandas_, pyarrow_, sklearn_, torch_
from .reader import UNFAMILIAR, Knowledge, Reader, describe
from .records import Pickled
from .unpickler import Unpickler

_ARRAYS = numpy_.ARRAYS | pyarrow_.ARRAYS | torch_.ARRAYS
_DESCRIBERS = (
    numpy_.DESCRIBERS
    | pandas_.DESCRIBERS
    | pyarrow_.DESCRIBERS
    | sklearn_.DESCRIBERS
    | torch_.DESCRIBERS
)


def parts_of(
    value: Any,
    unpickler: Unpickler,
    stream: Stream,
    expanded_bytes: int,
    storages: Mapping[str, Extent] | None = None,
) -> Part:
    """`value` is what `unpickler` loaded from `stream`, which has been read to its end."""
    reader = Reader(stream, Knowledge(arrays=_ARRAYS, describe=_describe), storages)
    return reader.read(value, unpickler, expanded_bytes)


def _describe(reader: Reader, pickled: Pickled, part: Part) -> None:
    known = torch_.describe_module if torch_.is_module(pickled) else _DESCRIBERS.get(pickled.name)
    if known is None and part.array is not None:
        return
    # Another version of a library may pickle in another way. Its state is then shown as it is.
    for attempt in filter(None, (known, describe)):
        try:
            attempt(reader, pickled, part)
        except InputError:
            raise
        except UNFAMILIAR:
            part.members, part.fields = [], ()
        else:
            part.is_rigid |= part.type.startswith("scipy.sparse.")
            return
    raise InputError(f"its pickle is damaged: it makes a {pickled.name} in a way that cannot work")
