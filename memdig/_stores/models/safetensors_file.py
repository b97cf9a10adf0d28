"""safetensors: the length of a JSON header, the header, and the tensors' data end to end."""

import json
import math
import os
from typing import Any

from ..._base.errors import InputError
from ..request import Source
from . import limits
from .dtypes import TENSOR_TYPES, packed_tensor
from .parts import Extent, Part, checked_counts
from .streams import Stream

_LENGTH_BYTES = 8
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F4": "float4_e2m1fn",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def read(source: Source) -> Part:
    size = os.path.getsize(source.path)
    stream = Stream(source.path, size)
    header, data_start = _header(stream)
    metadata = header.pop("__metadata__", None)
    tensors = {name: _tensor(name, entry, stream, data_start) for name, entry in header.items()}
    _require_end_to_end(tensors, data_start, size)
    root = Part("safetensors.File", file_bytes=size, has_bare_names=True)
    root.members = [(name or "['']", each) for name, each in tensors.items()]
    if isinstance(metadata, dict):
        root.attrs = {name: value for name, value in metadata.items() if isinstance(value, str)}
    return root


def _header(stream: Stream) -> tuple[dict[str, Any], int]:
    with stream.open() as cursor:
        length = int.from_bytes(cursor.read(_LENGTH_BYTES), "little")
        if length > limits.HEADER_BYTES:
            raise InputError(
                f"its header claims {length:,} bytes, past the limit of {limits.HEADER_BYTES:,}: "
                "it is damaged, or not safetensors"
            )
        cursor.require(length)
        text = cursor.read(length)
    try:
        header = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        why = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:100]
        raise InputError(f"its header is damaged, and is not valid JSON: {why}") from None
    if not isinstance(header, dict):
        raise InputError("its header is damaged: it is not a JSON object")
    return header, _LENGTH_BYTES + length


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in pairs:
        if name in entries:
            raise InputError(f"its header is damaged: it has {name!r} twice")
        entries[name] = value
    return entries


def _tensor(name: str, entry: Any, stream: Stream, data_start: int) -> Part:
    try:
        code, shape = entry["dtype"], checked_counts(entry["shape"])
        start, stop = checked_counts(entry["data_offsets"])
        dtype = TENSOR_TYPES.get(_DTYPES.get(code, ""))
    except (TypeError, ValueError, KeyError):
        raise InputError(
            f"its header is damaged: {name!r} lacks a valid dtype, shape or data_offsets"
        ) from None
    if dtype is None:
        raise InputError(f"{name!r} has the dtype {code!r}, which memdig does not know")
    bits, nbytes = math.prod(shape) * dtype.bits, stop - start
    if bits != 8 * nbytes:
        raise InputError(
            f"its header is damaged: the shape and dtype of {name!r} need {bits // 8:,} bytes, "
            f"but its offsets span {nbytes:,}"
        )
    extent = Extent(
        nbytes=nbytes, stored=nbytes, stream=stream, start=data_start + start, length=nbytes
    )
    return packed_tensor("safetensors.Tensor", shape, dtype.name, extent)


def _require_end_to_end(tensors: dict[str, Part], end: int, size: int) -> None:
    places = ((e.start, e.nbytes, name) for name, part in tensors.items() for e in part.extents)
    for start, nbytes, name in sorted(places):
        if start != end:
            fault = "overlaps another tensor" if start < end else "follows a gap in the data"
            raise InputError(f"its header is damaged: {name!r} {fault}")
        end += nbytes
    if end != size:
        fault = "truncated" if size < end else "damaged"
        raise InputError(f"it is {fault}: its header describes {end:,} bytes, but it has {size:,}")
