"""ONNX: a protobuf message with the graph, whose tensors are in it or in files beside it."""

import os
import posixpath
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ..._base.errors import InputError
from ..._values.onnx_tensors import Tensor, data_bytes, name_of, scopes, tensors_in
from ..plain import decode
from ..request import Source
from . import limits
from .dtypes import packed_tensor
from .parts import LARGE_RUN, Extent, Part, joined, note_unexplained
from .roles import STATE_DICT
from .streams import Stream

_DESCRIPTION = ("name", "dims", "data_type", "type", "doc_string")
# Writers pad external tensors to the size of a page, which on Windows is this.
_ALIGNMENT = 1 << 16


def read(source: Source) -> Part:
    return joined(read_by_file(source).values())


def read_by_file(source: Source) -> dict[str, Part]:
    """The model and its external data, by their paths from the model's folder."""
    model, size = _load(source.path)
    root = Part("onnx.ModelProto", file_bytes=size, has_bare_names=True, role=STATE_DICT)
    external = _ExternalData(source)
    try:
        for tensor in tensors_in(model):
            # Even a constant that gets no row may have a file of its own.
            if tensor.is_listed or any(map(_is_external, tensor.protos)):
                extents = [_extent(proto, tensor, external, source) for proto in tensor.protos]
                if tensor.is_listed:
                    file = external.part_with(extents) or root
                    file.members.append((tensor.name or "['']", _part(tensor, extents)))
    except InputError:
        raise
    except LookupError as error:
        raise InputError(
            f"it has a tensor of type {error}, which this version of onnx does not know"
        ) from None
    except (ValueError, TypeError) as error:
        raise InputError(f"a tensor in it is damaged: {str(error)[:200]}") from None
    note_unexplained(root, _compiled_parts(model, root))
    root.attrs = {decode(entry.key): decode(entry.value) for entry in model.metadata_props}
    return {os.path.basename(source.path): root} | external.finished_files()


def _load(path: str) -> tuple[Any, int]:
    if (size := os.path.getsize(path)) > limits.ONNX_BYTES:
        raise limits.exceeded(limits.ONNX_BYTES, "bytes")
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except (DecodeError, UnicodeError):
        raise InputError("it is truncated or damaged, or is not ONNX") from None
    # protobuf does not notice a cut between two fields. These two are required, and come last.
    if not model.HasField("graph") or (model.ir_version >= 3 and not model.opset_import):
        raise InputError("it is truncated, or is not an ONNX model: it lacks a graph or an opset")
    return model, size


def _is_external(proto: Any) -> bool:
    return isinstance(proto, onnx.TensorProto) and proto.data_location == proto.EXTERNAL


def _extent(proto: Any, tensor: Tensor, external: "_ExternalData", source: Source) -> Extent:
    is_list = isinstance(proto, onnx.AttributeProto)
    nbytes = tensor.nbytes if is_list else data_bytes(proto)
    wants_data = source.request.analyze or source.request.sample
    if _is_external(proto):
        return external.extent(proto, tensor.name, nbytes)
    if not is_list and proto.HasField("raw_data"):
        if len(content := proto.raw_data) != nbytes:
            raise ValueError(f"{tensor.name!r} needs {nbytes:,} bytes, but has {len(content):,}")
        return Extent(nbytes=nbytes, stored=nbytes, content=content if wants_data else None)
    # The elements are a list, in which integers take as many bytes as they need.
    names = [name for name in _DESCRIPTION if hasattr(proto, name) and getattr(proto, name)]
    description = type(proto)(**{name: getattr(proto, name) for name in names})
    stored = proto.ByteSize() - description.ByteSize()
    if tensor.dtype.startswith("float32") and tensor.protos[0] is proto:
        stored = min(stored, nbytes)
    extent = Extent(nbytes=nbytes, stored=stored)
    if wants_data and tensor.dtype != "object":
        values = onnx.helper.get_attribute_value if is_list else onnx.numpy_helper.to_array
        content = np.asarray(values(proto), tensor.dtype if is_list else None).tobytes()
        extent.content = content if len(content) == nbytes else None
    return extent


def _part(tensor: Tensor, extents: list[Extent]) -> Part:
    part = packed_tensor("onnx.TensorProto", tensor.shape, tensor.dtype, extents[0])
    assert part.array is not None
    part.array = replace(part.array, nbytes=tensor.nbytes, extents=tuple(extents))
    return part


def _compiled_parts(model: Any, root: Part) -> list[tuple[Part, int]]:
    """A runtime can keep a whole compiled model, weights and all, in one attribute."""
    runs = []
    for node in (node for scope in scopes(model) for node in scope.node):
        for attribute in node.attribute:
            if (size := len(attribute.s)) >= LARGE_RUN:
                root.members.append((name_of(node, attribute), part := Part("bytes", size)))
                runs.append((part, size))
    return runs


class _DataFile(NamedTuple):
    location: str
    part: Part
    extents: dict[tuple[int, int], Extent]  # by start and length


class _ExternalData:
    """The files that a model's tensors name. Each counts whole, and once."""

    def __init__(self, source: Source) -> None:
        self._source, self._folder = source, os.path.dirname(source.path)
        source.count(source.path)
        self._streams: dict[str, Stream] = {}  # by location, and by real path
        self._own: dict[Stream | None, _DataFile] = {}

    def extent(self, proto: Any, name: str, nbytes: int) -> Extent:
        entries = {entry.key: entry.value for entry in proto.external_data}
        location = decode(entries.get("location", ""))
        if location not in self._streams:
            self._streams[location] = self._open(location)
        stream = self._streams[location]
        start, length = int(entries.get("offset", 0)), int(entries.get("length", nbytes))
        if start < 0 or length < nbytes:
            raise ValueError(f"{name!r} needs {nbytes:,} bytes, but has {length:,} at {start:,}")
        if start + nbytes > stream.stored_bytes:
            raise InputError(
                f"its external data {location} is truncated: {name!r} ends at byte "
                f"{start + nbytes:,}, but it has {stream.stored_bytes:,}"
            )
        extent = Extent(nbytes=nbytes, stream=stream, start=start, length=nbytes)
        if stream not in self._own:  # another model in the folder has these bytes
            return extent
        return self._own[stream].extents.setdefault((start, nbytes), extent)

    def part_with(self, extents: list[Extent]) -> Part | None:
        """That of the file that has all of these, as a sparse tensor's may be in two."""
        file = self._own.get(extents[0].stream)
        is_whole = all(extent.stream is extents[0].stream for extent in extents)
        return file.part if file and is_whole else None

    def finished_files(self) -> dict[str, Part]:
        """Share each file's bytes among its tensors, and note those that are no tensor's."""
        for _, part, extents in self._own.values():
            unused = end = 0
            for (start, length), extent in sorted(extents.items()):
                extent.stored = max(start + length - max(start, end), 0)
                unused += start - end if start - end >= _ALIGNMENT else 0
                end = max(end, start + length)
            note_unexplained(part, [(part, unused + (part.file_bytes or 0) - end)])
        return {file.location: file.part for file in self._own.values()}

    def _open(self, location: str) -> Stream:
        path = os.path.join(self._folder, location)
        steps = location.replace("\\", "/").split("/")
        # In Hugging Face's cache, the model and its data are both links into one other folder.
        homes = os.path.realpath(self._folder), os.path.dirname(os.path.realpath(self._source.path))
        if (
            os.path.isabs(location)
            or ".." in steps
            or not any(map(Path(real := os.path.realpath(path)).is_relative_to, homes))
        ):
            raise InputError(f"its external data {location!r} leads out of the model's folder")
        if not os.path.isfile(path):
            raise InputError(f"its external data {location!r} is missing")
        if real not in self._streams:
            stream = self._streams[real] = Stream(path, os.path.getsize(path))
            if self._source.count(path):
                size = stream.stored_bytes
                part = Part("file", file_bytes=size, has_bare_names=True, role=STATE_DICT)
                self._own[stream] = _DataFile(posixpath.normpath("/".join(steps)), part, {})
        return self._streams[real]
