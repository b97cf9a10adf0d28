"""GGUF: a header of metadata and tensors' names, and then their data.

The gguf library gives the table of types. Its reader makes arrays for each token of a vocabulary,
which takes seconds and hundreds of megabytes, so the header is read here.
"""

import math
import os
import re
import struct
from typing import Any

from gguf.constants import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType

from ..._base.errors import InputError
from ..formats import require_regular_file
from ..plain import decode
from ..request import Source
from . import limits
from .dtypes import packed_tensor
from .parts import Extent, Part, joined, note_unexplained
from .roles import STATE_DICT
from .streams import Cursor, Stream

_VERSIONS = (2, 3)
_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_READ_AS = {
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}
_SPLIT = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})(\.gguf)", re.DOTALL | re.IGNORECASE)
_MOST_AXES = 8
_MOST_NESTING = 16
_SMALLEST_LISTED = 1024


def read(source: Source) -> Part:
    """Any one of a model's split files stands for them all."""
    return joined(read_by_file(source).values())


def read_by_file(source: Source) -> dict[str, Part]:
    """By each split file's name."""
    root, (folder, name) = _read_file(source.path), os.path.split(source.path)
    count = (root.attrs or {}).get("split.count", 0)
    if not isinstance(count, int) or count < 2:
        return {name: root}
    if not (split := _SPLIT.fullmatch(name)) or int(split[3]) != count:
        raise InputError(f"it is one of {count:,} split files, but is not named as one")
    names = (f"{split[1]}-{number:05}-of-{split[3]}{split[4]}" for number in range(1, count + 1))
    files = {each: root if each == name else _read_split(source, folder, each) for each in names}
    tensors = {step for part in files.values() for step, member in part.members if member.array}
    if (expected := (root.attrs or {}).get("split.tensors.count", len(tensors))) != len(tensors):
        raise InputError(f"its split files should have {expected} tensors, but have {len(tensors)}")
    return files


def _read_split(source: Source, folder: str, name: str) -> Part:
    if not os.path.exists(path := os.path.join(folder, name)):
        raise InputError(f"its split file {name} is missing")
    try:
        require_regular_file(path)
        source.count(path)
        return _read_file(path)
    except InputError as error:
        raise InputError(f"its split file {name}: {error}") from None


def _read_file(path: str) -> Part:
    stream = Stream(path, size := os.path.getsize(path))
    root = Part("gguf.File", file_bytes=size, has_bare_names=True, role=STATE_DICT)
    metadata: dict[str, Any] = {}
    with stream.open() as cursor:
        header = _Header(cursor)
        tensor_count, entry_count = header.numbers("QQ")
        if (total := tensor_count + entry_count) > limits.GGUF_ENTRIES:
            cursor.require(total)
            raise limits.exceeded(limits.GGUF_ENTRIES, "tensors and metadata entries")
        for _ in range(entry_count):
            key, start = header.text(), cursor.position
            if (value := header.value(*header.numbers("I"))) is not None:
                metadata[key] = value
            if (length := cursor.position - start) >= _SMALLEST_LISTED:
                root.members.append((f"<metadata {key}>", Part("metadata", length)))
        entries = [header.tensor() for _ in range(tensor_count)]
        end = cursor.position
    alignment = metadata.get("general.alignment", GGUF_DEFAULT_ALIGNMENT)
    if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
        raise InputError("its header is damaged: its alignment is not a power of two")
    data_start, names, unused = end + -end % alignment, set(), 0
    for offset, nbytes, name, shape, dtype in sorted(entries):
        if (start := data_start + offset) < end or name in names:
            fault = "is there twice" if name in names else "overlaps another tensor"
            raise InputError(f"its header is damaged: {name!r} {fault}")
        names.add(name)
        unused += (start - end) // alignment * alignment
        extent = Extent(
            nbytes=nbytes,
            stored=nbytes,
            stream=stream,
            start=start,
            length=nbytes,
            is_big_endian=header.order == ">",
        )
        tensor = packed_tensor("gguf.Tensor", shape, dtype, extent, read_as=_READ_AS.get(dtype, ""))
        root.members.append((name or "['']", tensor))
        end = start + nbytes
    if end > size:
        raise InputError(
            f"it is truncated: its header describes {end:,} bytes, but it has {size:,}"
        )
    note_unexplained(root, [(root, unused + size - end)])
    root.attrs = metadata
    return root


class _Header:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        if cursor.read(4) != b"GGUF":
            raise InputError("it is in a format that memdig does not know: it is not GGUF")
        version = cursor.read(4)
        self.order = "<" if version[0] else ">"
        if (number := struct.unpack(f"{self.order}I", version)[0]) not in _VERSIONS:
            raise InputError(f"it is GGUF of version {number}, which memdig does not know")

    def numbers(self, codes: str) -> tuple[Any, ...]:
        layout = self.order + codes
        return struct.unpack(layout, self._cursor.read(struct.calcsize(layout)))

    def text(self) -> str:
        (length,) = self.numbers("Q")
        self._require(length)
        return decode(self._cursor.read(length))

    def value(self, kind: int, depth: int = 0) -> Any:
        """None for an array, which is skipped."""
        if kind in _NUMBERS:
            return self.numbers(_NUMBERS[kind])[0]
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY or depth > _MOST_NESTING:
            raise InputError(f"its header has a value of type {kind}, which memdig does not know")
        kind, count = self.numbers("IQ")
        self._require(count * struct.calcsize(_NUMBERS.get(kind, "Q")))
        if kind in _NUMBERS:
            self._cursor.skip(count * struct.calcsize(_NUMBERS[kind]))
        elif kind == _STRING:
            read, length_of = self._cursor.read, struct.Struct(f"{self.order}Q").unpack
            for _ in range(count):
                if (length := length_of(read(8))[0]) > _SMALLEST_LISTED:
                    self._require(length)
                read(length)
        else:
            for _ in range(count):
                self.value(kind, depth + 1)
        return None

    def tensor(self) -> tuple[int, int, str, tuple[int, ...], str]:
        """Its offset, bytes, name, shape and type. GGUF lists the axes in the reverse of numpy."""
        name, (axes,) = self.text(), self.numbers("I")
        if axes > _MOST_AXES:
            raise InputError(f"its header is damaged: {name[:100]!r} has {axes:,} axes")
        *sides, code, offset = self.numbers(f"{axes}QIQ")
        if code not in GGML_QUANT_SIZES:
            raise InputError(
                f"{name[:100]!r} has the type {code}, which this version of gguf does not know"
            )
        elements, block_bytes = GGML_QUANT_SIZES[code]
        if math.prod(sides[:1]) % elements:
            raise InputError(f"its header is damaged: {name[:100]!r} is not made of whole blocks")
        nbytes = math.prod(sides) // elements * block_bytes
        return offset, nbytes, name, tuple(reversed(sides)), GGMLQuantizationType(code).name

    def _require(self, count: int) -> None:
        self._cursor.require(count)
        if self._cursor.position + count > limits.HEADER_BYTES:
            raise limits.exceeded(limits.HEADER_BYTES, "bytes in its header")
