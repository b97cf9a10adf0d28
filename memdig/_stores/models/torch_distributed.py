"""torch.distributed.checkpoint's folders: `.metadata` says where in `.distcp` files each tensor is.

Each rank's chunk of a tensor is a torch.save archive of its own.
"""

import math
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._base.errors import InputError
from ..._base.progress import Progress
from ..request import Request
from ..summary import Summary
from .archives import Archive
from .parts import Part, StoredArray, checked_counts, note_unexplained
from .pickled.reader import UNFAMILIAR
from .pickled.records import entries_of, items_of
from .pickled.unpickler import Unpickler
from .streams import Stream
from .torch_file import read_archive

_BLOCK_BYTES = 8 << 20


class _Chunk(NamedTuple):
    file: str
    offset: int
    length: int
    is_transformed: bool  # such as by compression


class Index:
    """What a `.metadata` file says."""

    def __init__(self, path: str) -> None:
        size = os.path.getsize(path)
        with Stream(path, size).open() as cursor:
            value = Unpickler(cursor, size).load()
        self._chunks: dict[str, list[_Chunk]] = defaultdict(list)
        self._shapes: dict[str, tuple[int, ...]] = {}
        try:
            state = entries_of(value.state)
            places = state["storage_data"]
            for key, item in zip(places.keys, places.items, strict=True):
                place = entries_of(item.state)
                offset, length = checked_counts([place["offset"], place["length"]])
                is_transformed = place.get("transform_descriptors") is not None
                chunk = _Chunk(str(place["relative_path"]), offset, length, is_transformed)
                self._chunks[str(entries_of(key.state)["fqn"])].append(chunk)
            for name, item in entries_of(state["state_dict_metadata"]).items():
                if (sides := entries_of(item.state).get("size")) is not None:
                    self._shapes[name] = checked_counts(items_of(sides))
        except UNFAMILIAR:
            raise InputError("it is laid out in a way that memdig does not know") from None
        self.files = sorted({chunk.file for chunks in self._chunks.values() for chunk in chunks})

    def read(self, paths: Mapping[str, str], request: Request) -> Part:
        """`paths` has the `files` that are not left out."""
        root, runs = Part("torch.distributed.checkpoint", has_bare_names=True), []
        with Progress("Reading", len(self._chunks)) as progress:
            for name, listed in self._chunks.items():
                progress.advance()
                if not (chunks := [chunk for chunk in listed if chunk.file in paths]):
                    continue
                if any(chunk.is_transformed for chunk in chunks):
                    part = Part("bytes", sum(chunk.length for chunk in chunks))
                    runs.append((part, part.own_bytes))
                else:
                    parts = [_read_chunk(chunk, paths[chunk.file]) for chunk in chunks]
                    part = self._joined(name, parts, request)
                root.members.append((name or "['']", part))
        note_unexplained(root, runs)
        return root

    def _joined(self, name: str, parts: list[Part], request: Request) -> Part:
        arrays = [part.array for part in parts if part.array is not None]
        if len(parts) == 1:
            return parts[0]
        if len(arrays) < len(parts) or name not in self._shapes:
            return Part("list", members=[(f"<chunk {at}>", each) for at, each in enumerate(parts)])
        shape = self._shapes[name]
        whole = replace(
            arrays[0],
            shape=shape,
            nbytes=sum(array.nbytes for array in arrays),
            extents=tuple(extent for array in arrays for extent in array.extents),
            view=None,
            summary=_summary(arrays, shape, request),
        )
        return Part(whole.type, array=whole)


def _read_chunk(chunk: _Chunk, path: str) -> Part:
    try:
        if (end := chunk.offset + chunk.length) > (size := os.path.getsize(path)):
            raise InputError(f"it is truncated: it should have {end:,} bytes, but has {size:,}")
        return read_archive(Archive(path, chunk.offset, chunk.length))
    except InputError as error:
        raise InputError(f"{chunk.file}: {error}") from None


def _summary(chunks: list[StoredArray], shape: tuple[int, ...], request: Request) -> Summary | None:
    """Each chunk is saved with a storage that is just its own."""
    views = [chunk.view for chunk in chunks if chunk.view is not None]
    if len(views) < len(chunks) or any(
        view.extent.nbytes != math.prod(view.shape) * view.dtype.itemsize for view in views
    ):
        return None
    summary = Summary(request, shape, views[0].dtype, bits_of=views[0].bits_of)
    for view in views:
        if summary.wanted and view.extent.stream is not None:
            with view.extent.stream.open() as cursor:
                for done in range(0, view.extent.nbytes, _BLOCK_BYTES):
                    data = cursor.read(min(_BLOCK_BYTES, view.extent.nbytes - done))
                    summary.add(np.frombuffer(data, view.dtype))
    return summary
