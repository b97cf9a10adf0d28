"""Zarr 2 and 3: a folder for each group and array, with its metadata and a file for each chunk."""

import copy
import itertools
import json
import math
import os
import re
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import zarr

from .._base.errors import InputError
from .._base.progress import Progress
from .._model.records import FrozenDict
from .formats import ZARR_METADATA, MissingLibrary, cause
from .models import limits
from .models.parts import Extent, Part, StoredArray, note_unexplained
from .plain import plain
from .request import Request, Source
from .summary import Summary

_OWN_FILES = (*ZARR_METADATA, ".zattrs", ".zmetadata")
_CHUNK_KEY = re.compile(r"c|(?:c[./])?([0-9]{1,20}(?:[./][0-9]{1,20})*)")
_BLOCK_BYTES = 32 << 20
_LARGEST_CHUNK = 2 << 30

Index = tuple[int, ...]


def read(source: Source) -> Part:
    if int(zarr.__version__.partition(".")[0]) < 3:
        raise MissingLibrary("a Zarr store needs zarr 3; install it with: pip install -U zarr")
    with warnings.catch_warnings(), Progress("Reading") as progress:
        warnings.simplefilter("ignore")  # about how the store was written, which is past changing
        return _Store(source.request, progress).read(source.path)


class _Store:
    def __init__(self, request: Request, progress: Progress) -> None:
        self._request, self._progress = request, progress
        self._runs: list[tuple[Part, int]] = []
        self._seen: set[str] = set()
        self._total = 0

    def read(self, top: str) -> Part:
        root = Part("zarr.Group")
        waiting = deque([(top, "", root)])
        self._is_new(top)
        while waiting:
            folder, path, part = waiting.popleft()
            name, metadata = _metadata(folder, path)
            if self._request.attrs:
                found = metadata.get("attributes") or _json(folder, path, ".zattrs")
                part.attrs = FrozenDict((key, plain(value)) for key, value in dict(found).items())
            if name == ".zarray" or metadata.get("node_type") == "array":
                self._array(folder, path, part, metadata)
                continue
            for entry in sorted(os.scandir(folder), key=lambda each: each.name):
                if entry.is_dir() and self._is_new(entry.path):
                    part.members.append((f"/{entry.name}", member := Part("zarr.Group")))
                    waiting.append((entry.path, f"{path}/{entry.name}", member))
                elif entry.is_file():
                    self._add_other(part, entry.name, entry.stat().st_size)
        note_unexplained(root, self._runs)
        root.file_bytes = self._total
        return root

    def _is_new(self, folder: str) -> bool:
        """Symbolic links can lead to a folder twice, or in a ring."""
        count = len(self._seen)
        self._seen.add(os.path.realpath(folder))
        return len(self._seen) > count

    def _files(self, folder: str) -> Iterator[tuple[str, int]]:
        waiting = [("", folder)]
        while waiting:
            prefix, path = waiting.pop()
            with os.scandir(path) as entries:
                for entry in entries:
                    self._progress.advance()
                    if entry.is_file():
                        yield prefix + entry.name, entry.stat().st_size
                    elif entry.is_dir() and (not entry.is_symlink() or self._is_new(entry.path)):
                        waiting.append((f"{prefix}{entry.name}/", entry.path))

    def _add_other(self, part: Part, name: str, size: int) -> None:
        part.own_bytes += size
        self._total += size
        if name not in _OWN_FILES:
            self._runs.append((part, size))

    def _array(self, folder: str, path: str, part: Part, metadata: dict[str, Any]) -> None:
        part.type = "zarr.Array"
        try:
            store = zarr.storage.LocalStore(folder, read_only=True)
            array = zarr.Array.from_dict(zarr.storage.StorePath(store), copy.deepcopy(metadata))
            unit = tuple(array.shards or array.chunks)  # what one file holds
            grid = [-(-side // step) for side, step in zip(array.shape, unit, strict=True)]
            dtype = np.dtype(array.dtype)
        except Exception as error:  # such as for a codec or a type that another library adds
            part.own_bytes = sum(size for _, size in self._files(folder))
            self._total += part.own_bytes
            why = cause(error)[:200].rstrip(".")
            message = f"It counts by size and has no row, since zarr cannot open it: {why}."
            part.notes = (("unexplained", message),)
            return
        wanted = Request() if self._request.excludes(path) else self._request
        summary = Summary(wanted, array.shape, dtype)
        is_text = dtype.hasobject or dtype.kind == "T"
        reads = summary.wanted or (is_text and wanted.analyze)
        written, stored, count = list[Index](), 0, 0
        for name, size in self._files(folder):
            if (index := _chunk_index(name, grid)) is None:
                self._add_other(part, name, size)
                continue
            stored, count = stored + size, count + 1
            if reads:
                written.append(index)
        self._total += stored
        nbytes = math.prod(array.shape) * dtype.itemsize
        codecs = list(_codec_names(metadata))
        text_bytes = (
            self._read_values(array, unit, written, summary, codecs, part) if reads else None
        )
        nbytes += text_bytes or 0
        if is_text and text_bytes is None:
            message = "Its loaded size leaves out its items' contents; --analyze reads them."
            part.notes += (("estimate", message),)
        if count < math.prod(grid):
            what = "shards" if array.shards else "chunks"
            message = (
                f"{count:,} of its {math.prod(grid):,} {what} are written. The others take no "
                "space on disk, and load as its fill value."
            )
            part.notes += (("unwritten-chunks", message),)
        part.array = StoredArray(
            type=part.type,
            shape=array.shape,
            dtype=str(dtype),
            nbytes=nbytes,
            extents=(Extent(nbytes=nbytes, stored=stored),),
            chunks=tuple(array.chunks),
            filters=(*([f"shards {unit}"] if array.shards else []), *codecs),
            attrs=part.attrs,
            summary=None if text_bytes is None else summary,
        )

    def _read_values(
        self,
        array: Any,
        unit: Index,
        written: list[Index],
        summary: Summary,
        codecs: list[str],
        part: Part,
    ) -> int | None:
        """Returns the bytes of its variable-length items, or None if it cannot be read."""
        itemsize, left, text_bytes = array.dtype.itemsize, math.prod(array.shape), 0
        step = unit if math.prod(unit) * itemsize <= _BLOCK_BYTES else array.chunks
        try:
            if any("pickle" in codec for codec in codecs):
                raise InputError("its chunks are pickles, and decoding those would run them")
            if math.prod(step) * itemsize > _LARGEST_CHUNK:
                raise limits.exceeded(_LARGEST_CHUNK, "bytes in a chunk")
            for index in sorted(set(written)):
                for box in _boxes(index, unit, step, array.shape):
                    summary.add(piece := np.asarray(array[box]))
                    text_bytes += _item_bytes(piece)
                    left -= piece.size
                    self._progress.advance()
            if left and summary.wanted:
                fill = array.fill_value
                filler = np.zeros(1, array.dtype) if fill is None else np.full(1, fill, array.dtype)
                summary.add(filler, repeats=left)
        except Exception as error:  # each codec has errors of its own
            part.notes += (("unreadable", f"Its values cannot be read: {cause(error)[:200]}."),)
            return None
        return text_bytes


def _metadata(folder: str, path: str) -> tuple[str, dict[str, Any]]:
    for name in ZARR_METADATA:
        if os.path.isfile(os.path.join(folder, name)):
            return name, _json(folder, path, name)
    return "", {}


def _json(folder: str, path: str, name: str) -> dict[str, Any]:
    if not os.path.isfile(file := os.path.join(folder, name)):
        return {}
    if os.path.getsize(file) > limits.HEADER_BYTES:
        raise limits.exceeded(limits.HEADER_BYTES, f"bytes in {path}/{name}")
    try:
        with open(file, "rb") as stream:
            found = json.load(stream)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or not isinstance(found.get("attributes", {}), dict | None):
        raise InputError(f"its {path}/{name} is truncated or damaged: it is not a JSON object")
    return found


def _codec_names(metadata: dict[str, Any]) -> Iterator[str]:
    """In the order in which a chunk passes through them, without the plain turning into bytes."""
    codecs = metadata.get("codecs") or [
        *(metadata.get("filters") or ()),
        metadata.get("compressor"),
    ]
    for codec in filter(None, codecs):
        name = codec if isinstance(codec, str) else str(codec.get("name") or codec.get("id"))
        if name == "sharding_indexed":
            yield from _codec_names(codec["configuration"])
        elif name != "bytes":
            yield name.removeprefix("numcodecs.")


def _chunk_index(name: str, grid: list[int]) -> Index | None:
    """None for a file that is no chunk of the array, such as one left from before a resize."""
    if not (key := _CHUNK_KEY.fullmatch(name)):
        return None
    index = tuple(map(int, key[1].replace("/", ".").split("."))) if key[1] else ()
    if not grid:
        return () if index in ((), (0,)) else None
    is_inside = len(index) == len(grid) and all(map(int.__lt__, index, grid))
    return index if is_inside else None


def _boxes(index: Index, unit: Index, step: Index, shape: Index) -> Iterator[tuple[slice, ...]]:
    """Cut what one file holds into boxes of the shape `step`."""
    axes = [
        [slice(at, min(at + by, side)) for at in range(n * length, min((n + 1) * length, side), by)]
        for n, length, by, side in zip(index, unit, step, shape, strict=True)
    ]
    return itertools.product(*axes)


def _item_bytes(piece: Any) -> int:
    """What variable-length items take besides their places. numpy keeps short strings in place."""
    if piece.dtype.kind == "T":
        return sum(size for item in piece.flat if (size := len(item.encode())) >= piece.itemsize)
    return sum(map(len, piece.flat)) if piece.dtype.hasobject else 0
